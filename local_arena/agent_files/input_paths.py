"""The user's files that a player is read from, which no output may replace."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from local_arena.agent_files.agent_directory import find_named_entries
from local_arena.agent_files.player import Player, expand_user_path


def list_source_paths(players: Iterable[Player]) -> Iterator[Path]:
    """Yield the file, bundle or notebook of each of `players`, its modules and its weights file."""
    for player in players:
        if player.sources:
            path = expand_user_path(player.name)
            yield from filter(Path.is_file, [path, *path.parents])  # as in work.ipynb/second.py
            if directory := player.sources.directory:
                yield from (directory / name for name in player.sources.code)
        elif "weights" in player.settings:
            yield expand_user_path(player.settings["weights"])


def list_data_paths(players: Iterable[Player]) -> Iterator[Path]:
    """Yield the files beside each of `players` that were read into its `sources`."""
    for player in players:
        if player.sources and (directory := player.sources.directory):
            yield from (directory / name for name in player.sources.files)


def list_named_paths(players: Iterable[Player]) -> Iterator[Path]:
    """Yield all that the code of each of `players` names, with the contents of subdirectories."""
    for player in players:
        if player.sources and (directory := player.sources.directory):
            names = find_named_entries(player.sources, directory)
            yield from (directory / name for name in names)
