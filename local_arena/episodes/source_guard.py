"""Keeping the file that an episode was read from out of a function's outputs."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from local_arena.common.outputs import require_distinct
from local_arena.episodes.record import Episode


def guard_source_files(
    episodes: Iterable[Episode], outputs: list[Path | str | None]
) -> Iterator[Episode]:
    """Yield `episodes`. Raises InputError at the first whose `source_path` is among `outputs`."""
    checked_path = None
    for episode in episodes:
        if episode.source_path != checked_path:
            checked_path = episode.source_path
            require_distinct(outputs, [checked_path])
        yield episode
