"""The files that an agent depends on, as trial games show. Only those may leave this computer."""

import bisect
import dataclasses
import glob
import importlib.util
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from local_arena.agent_files.agent_directory import list_entries, select_copied_names, walk_paths
from local_arena.agent_files.channel import GameSettings, SeatChannel
from local_arena.agent_files.interpreted import play_interpreted_game
from local_arena.agent_files.jobs import Terms, order_by_seat
from local_arena.agent_files.loader import AgentFile
from local_arena.agent_files.placeholders import OmittedPathError
from local_arena.agent_files.player import Player
from local_arena.agent_files.player_transfer import call_in_worker
from local_arena.agent_files.seat import play_seat
from local_arena.agent_files.sources import Sources, find_named_files, require_size_limit
from local_arena.agent_files.workers import create_worker_executor
from local_arena.common.console import print_notice
from local_arena.common.errors import InputError
from local_arena.common.paths import MAX_UNPACKED_BYTES
from local_arena.rules import generate_randomness

TRIAL_OPPONENT = Player("vegas")
CONFIRMATION_COUNT = 6  # pairs of trials, for a file that changes only the actions
DETERMINISM_TRIAL_COUNT = 24
NONDETERMINISM_WARNING = (
    "{!r} never plays a game the same way twice, so a file that only native code reads may have "
    "been missed. --include adds one."
)


class Dependencies(NamedTuple):
    sources: Sources  # self-contained: they refer to no directory
    excluded_names: list[str]  # the modules and files that the code names, but that no trial used


class TrialResult(NamedTuple):
    """The result of one game in each seat."""

    actions: list[bytes]
    forfeits: list[object]
    read_files: set[str]  # relative to the agent's directory; imported modules are among them

    def has_same_games(self, other: TrialResult) -> bool:
        """Return whether `other` has the same actions and forfeits."""
        return (self.actions, self.forfeits) == (other.actions, other.forfeits)


def collect_dependencies(
    player: Player, terms: Terms, include: Sequence[str] = (), is_for_upload: bool = False
) -> Dependencies:
    """Find the files that `player` needs away from its directory, by playing trial games.

    These are the main file, each module and file that a trial imports or opens, and each file
    without which a trial goes differently. A bundle keeps all its files.

    Args:
        player: An agent file or a function.
        terms: The rules, seed and time bank of the trial games.
        include: Glob patterns of further files to take.
        is_for_upload: If false, the result lists what was not taken in its `omitted_names`, so
            that a rare game on a cluster stops instead of playing without it.

    Raises:
        InputError: If the files are too large, or no set of files reproduces the trial games.
    """
    assert player.sources
    sources = player.sources
    if not sources.directory:
        return Dependencies(sources, [])
    included_files = find_included_files(sources.directory, include)
    with create_worker_executor(1) as executor:
        required_files = executor.submit(
            find_required_files, player, terms, included_files
        ).result()
        packed_player = dataclasses.replace(player, sources=_read_files(player, required_files))
        if not is_for_upload:
            packed_player = executor.submit(
                _add_omitted_names, packed_player, sources, terms
            ).result()
    assert packed_player.sources
    mentioned_files = {name for _, name in find_named_files(sources.code, sources.directory)}
    unused_files = (mentioned_files | sources.files.keys()) - required_files
    excluded_names = sorted(
        name for name in unused_files if not _is_hidden_by_standard_library(name)
    )
    return Dependencies(packed_player.sources, excluded_names)


def format_dependencies(dependencies: Dependencies) -> str:
    """Return a message that lists the files in `dependencies`, and those that were left out."""
    message = f"{list(dependencies.sources.files)}."
    if dependencies.excluded_names:
        message += f" Left out, though it names them: {dependencies.excluded_names}."
    return message


def play_trial(player: Player, terms: Terms) -> TrialResult:
    """Play `player` against `TRIAL_OPPONENT` under `terms`, once in each seat."""
    trial_result = TrialResult([], [], set())
    for game_index in range(2):
        players = order_by_seat([player, TRIAL_OPPONENT], game_index)
        randomness = generate_randomness(terms.rules, terms.seed, game_index)
        game_settings = GameSettings(terms.rules, terms.bank, False, randomness.player_seed)
        episode, report = call_in_worker(
            play_interpreted_game, players, randomness, game_settings, _play_seat_recording_reads
        )
        trial_result.actions.append(episode.actions.tobytes())
        # A traceback is no part of the comparison, since its paths differ between copies.
        trial_result.forfeits.extend(forfeit._replace(traceback="") for forfeit in report.forfeits)
        trial_result.read_files.update(report.observations)
    return trial_result


def omit_names(player: Player, names: Iterable[str]) -> Player:
    """Return `player` with the relative paths `names` as its `Sources.omitted_names`."""
    assert player.sources
    sources = player.sources._replace(omitted_names=frozenset(names))
    return dataclasses.replace(player, sources=sources)


def find_used_names(player: Player, terms: Terms) -> frozenset[str]:
    """Return the `omitted_names` of `player` that stop a trial under `terms`; none if it ends."""
    try:
        play_trial(player, terms)
    except OmittedPathError as error:
        if not error.names:
            raise
        return error.names
    return frozenset()


def list_candidate_files(sources: Sources) -> list[str]:
    """Return the relative paths that a seat gets from `sources`, except the main file.

    The paths of directories end in a slash.
    """
    return [
        name
        for name in (*sources.files, *select_copied_names(sources))
        if name != sources.main_name
    ]


def find_included_files(directory: Path, patterns: Sequence[str]) -> set[str]:
    """Return the relative paths of the files in `directory` that match any of `patterns`.

    A pattern is a glob, relative to `directory` or to the working directory. A directory that
    matches stands for all the files under it.
    """
    root = Path(os.path.normpath(directory))
    matched_paths = {
        Path(os.path.abspath(match))  # noqa: PTH100 (it drops each `..`)
        for pattern in patterns
        for base_directory in (glob.escape(str(directory)), ".")
        for match in glob.glob(os.path.join(base_directory, pattern), recursive=True)  # noqa: PTH118, PTH207
    }
    paths = (
        path for match in matched_paths if match.is_relative_to(root) for path in walk_paths(match)
    )
    return {path.relative_to(root).as_posix() for path in paths if path.is_file()}


def require_matching_patterns(players: Iterable[Player], patterns: Sequence[str]) -> None:
    """Raise InputError if one of `patterns` matches no file in the directory of any `players`."""
    directories = {player.sources.directory for player in players if player.sources}
    for pattern in patterns:
        if not any(find_included_files(path, [pattern]) for path in directories if path):
            raise InputError(f"--include {pattern} names no file in an agent file's directory")


def minimize_file_set(
    candidates: list[str], is_sufficient: Callable[[list[str]], bool], confirmation_count: int
) -> set[str] | None:
    """Find the `candidates` that are needed, by bisection. This detects reads by native code.

    Args:
        candidates: File names. The shortest sufficient prefix of them ends with a needed file.
        is_sufficient: Plays a trial with the given files, and returns whether it went as expected.
        confirmation_count: How often each needed file is tried again, both present and absent.

    Returns:
        A minimal sufficient subset. None if there is none or if trials disagree, since a file
        must never be uploaded by chance.
    """
    required_files: list[str] = []

    def is_prefix_sufficient(last_index: int) -> bool:
        return is_sufficient(required_files + candidates[: last_index + 1])

    while not is_sufficient(required_files):
        index = bisect.bisect(range(len(candidates)), False, key=is_prefix_sufficient)
        if index == len(candidates):
            return None
        for _ in range(confirmation_count):
            if not is_prefix_sufficient(index) or is_prefix_sufficient(index - 1):
                return None
        required_files.append(candidates[index])
        candidates = candidates[:index]
    return set(required_files)


def find_required_files(player: Player, terms: Terms, included_files: set[str]) -> set[str]:
    """Return the paths of `included_files` and of the files that `player` needs under `terms`.

    The trials run in the calling thread's worker. Raises InputError as `collect_dependencies` does.
    """
    sources = player.sources
    assert sources and sources.directory
    reference_trial = play_trial(player, terms)
    required_files = {sources.main_name, *included_files} | {
        name
        for name in reference_trial.read_files
        if name in sources.files or (sources.directory / name).is_file()
    }
    candidates = [name for name in list_candidate_files(sources) if name not in required_files]
    candidates = _select_smallest_files(sources.directory, candidates)

    def play_with_files(extra_files: list[str]) -> TrialResult:
        reduced_sources = _read_files(player, {*required_files, *extra_files})
        return play_trial(dataclasses.replace(player, sources=reduced_sources), terms)

    def has_same_games(extra_files: list[str]) -> bool:
        return play_with_files(extra_files).has_same_games(reference_trial)

    def has_same_forfeits(extra_files: list[str]) -> bool:
        return play_with_files(extra_files).forfeits == reference_trial.forfeits

    isolated_trial = play_with_files([])
    if isolated_trial.has_same_games(reference_trial):
        return required_files
    if isolated_trial.forfeits != reference_trial.forfeits:
        required_files |= minimize_file_set(candidates, has_same_forfeits, 1) or set()
    extra_files = minimize_file_set(candidates, has_same_games, CONFIRMATION_COUNT)
    if extra_files is not None:
        return required_files | extra_files
    repetitions = (play_trial(player, terms) for _ in range(DETERMINISM_TRIAL_COUNT))
    if all(trial_result.actions == reference_trial.actions for trial_result in repetitions):
        raise InputError(
            f"{player.name} plays differently away from its directory, whatever small files "
            "go with it: name those that it needs with --include"
        )
    if any(not name.endswith((".py", "/")) for name in candidates):
        print_notice(NONDETERMINISM_WARNING.format(player.name))
    return required_files


def _add_omitted_names(player: Player, original_sources: Sources, terms: Terms) -> Player:
    """Omit each entry of `original_sources` that `player` lacks, unless a trial accesses it.

    An agent may access an entry without needing it, as when it overwrites an old log.
    """
    assert player.sources and original_sources.directory
    packed_names = player.sources.files.keys()
    parents = {f"{parent}/" for name in packed_names for parent in Path(name).parents[:-1]}
    parents |= {"", *(name for name in packed_names if name.endswith("/"))}
    entries = {
        name for parent in parents for name in list_entries(original_sources.directory, parent)
    }
    for name in (
        original_sources.files.keys() - packed_names
    ):  # a notebook's files need not be on the disk
        prefixes = [*(f"{parent}/" for parent in Path(name).parents[-2::-1]), name]
        entries.add(next(prefix for prefix in prefixes if prefix not in parents))
    omitted_names = {name.removesuffix("/") for name in entries - parents - packed_names}
    while omitted_names and (
        used_names := find_used_names(omit_names(player, omitted_names), terms)
    ):
        omitted_names -= used_names
    return omit_names(player, omitted_names)


def _select_smallest_files(directory: Path, names: list[str]) -> list[str]:
    """The subdirectories among `names`, then the files by size, as far as a job can carry them."""

    def get_size(name: str) -> int:
        return (directory / name).stat().st_size if (directory / name).is_file() else 0

    sorted_names = sorted(names, key=lambda name: (not name.endswith("/"), get_size(name)))
    cumulative_sizes = list(itertools.accumulate(map(get_size, sorted_names)))
    return sorted_names[: bisect.bisect(cumulative_sizes, MAX_UNPACKED_BYTES)]


def _read_files(player: Player, file_names: Iterable[str]) -> Sources:
    """The sources of `player` with exactly `file_names`, and no directory."""
    sources = player.sources
    assert sources and sources.directory
    files = {name: sources.files.get(name, b"") for name in sorted(file_names)}
    unread_paths = {
        name: sources.directory / name
        for name in files.keys() - sources.files.keys()
        if not name.endswith("/")
    }
    require_size_limit(
        Path(player.name), sum(path.stat().st_size for path in unread_paths.values())
    )
    files.update({name: path.read_bytes() for name, path in unread_paths.items()})
    return Sources(sources.main_name, files)


def _is_hidden_by_standard_library(file_name: str) -> bool:
    """Whether an import never finds `file_name`, as with `random.py`."""
    return file_name.endswith(".py") and file_name.removesuffix(".py") in sys.stdlib_module_names


def _play_seat_recording_reads(
    channel: SeatChannel, agent_file: AgentFile, seat: int, game_settings: GameSettings
) -> None:
    """`play_seat`, which also sends the name of each file read in the agent's directory."""
    prefix = f"{agent_file.path.parent}/"
    sent_paths = set()

    def handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        is_read = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC)
        if not (is_read or event == "sqlite3.connect") or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100 (it drops each `..`)
        if not path.startswith(prefix) or path in sent_paths:
            return
        sent_paths.add(path)
        if "__pycache__" not in path:
            channel.send_message("observed", path.removeprefix(prefix))
        elif path.endswith(f".{sys.implementation.cache_tag}.pyc"):  # opened by an import
            channel.send_message(
                "observed", importlib.util.source_from_cache(path).removeprefix(prefix)
            )

    sys.addaudithook(handle_audit_event)
    play_seat(channel, agent_file, seat, game_settings)
