"""Collecting a command's input and output paths, for the rule in `common.outputs`."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from local_arena.agent_files.input_paths import list_data_paths, list_named_paths, list_source_paths
from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import Player
from local_arena.agent_files.workers import create_worker_executor
from local_arena.common.errors import InputError
from local_arena.common.outputs import OptionalPaths, is_unmodified_output, require_distinct
from local_arena.contests.store import SQLITE_FILE_SUFFIXES
from local_arena.episodes.sources import EpisodeScanner
lazy from local_arena.uploads.dependencies import (
    find_included_files,
    find_used_names,
    list_candidate_files,
    omit_names,
)

SAVED_LOG_SUFFIX = ".json.gz"


def require_distinct_paths(
    outputs: OptionalPaths,
    *,
    save_path: Path | None = None,
    store_path: Path | None = None,
    inputs: OptionalPaths = (),
    players: Sequence[Player] = (),
    include_patterns: Sequence[str] | None = None,
    scan: EpisodeScanner | None = None,
) -> None:
    """Check that none of a command's outputs is one of its inputs or another output.

    Args:
        outputs: The files that the command writes, besides the next two.
        save_path: The value of `--save`.
        store_path: The results database.
        inputs: The files and directories named on the command line, besides players.
        players: The players, whose code, weights and data files are inputs.
        include_patterns: The values of `--include`.
        scan: The episodes to be read, whose files are inputs.

    Raises:
        InputError: Two of the paths collide.
    """
    replaced_paths = [Path(path) for path in outputs if path is not None]
    output_paths = replaced_paths.copy()
    if output_paths:  # the store and the saved games may lie among these, as they replace nothing
        require_distinct(output_paths, possible_inputs=list_named_paths(players))
        included_paths = _list_included_paths(players, include_patterns or ())
        require_distinct(output_paths, possible_inputs=included_paths)
    if store_path:
        database_path = store_path.resolve()
        output_paths += [Path(f"{database_path}{suffix}") for suffix in SQLITE_FILE_SUFFIXES]
    explicit_inputs = [*inputs, *list_source_paths(players)]
    possible_inputs = [*list_data_paths(players), *(scan.files if scan else ())]
    require_distinct(output_paths, explicit_inputs, possible_inputs)
    if save_path:
        other_paths = _exclude_directory_contents(output_paths, save_path)
        require_distinct([save_path, *other_paths], explicit_inputs, possible_inputs)
    for path, player in itertools.product(replaced_paths, players):
        if _is_used_in_trial(path, player):
            require_distinct([path], [path])


def _is_used_in_trial(path: Path, player: Player) -> bool:
    """Return whether `player` uses the user's file `path`, by a name that its code computes."""
    sources = player.sources
    if not (sources and sources.directory and path.is_file()) or is_unmodified_output(path):
        return False
    names = [
        name for name in list_candidate_files(sources) if path.samefile(sources.directory / name)
    ]
    if not names:  # a game that uses any other file is stopped
        return False
    with create_worker_executor(1) as executor:
        return bool(executor.submit(find_used_names, omit_names(player, names), Terms()).result())


def _exclude_directory_contents(output_paths: Iterable[Path], save_path: Path) -> Iterator[Path]:
    """Yield the `output_paths` outside `save_path`, where any name but a log's may be used."""
    for path in output_paths:
        if save_path.resolve() not in path.resolve().parents:
            yield path
        elif path.resolve().name.lower().endswith(SAVED_LOG_SUFFIX):
            raise InputError(f"{path} may be a game that --save writes: choose another name")


def _list_included_paths(players: Sequence[Player], patterns: Sequence[str]) -> Iterator[Path]:
    """Yield the files in the directories of `players` that `patterns` match."""
    for player in players if patterns else ():
        if player.sources and (directory := player.sources.directory):
            yield from (directory / name for name in find_included_files(directory, patterns))
