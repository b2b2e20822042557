"""Deciding which stored games of agent files a contest may use."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from local_arena.agent_files.jobs import PlayerPair, Terms
from local_arena.common.console import print_notice
from local_arena.contests.directory_snapshot import MAX_ENTRY_COUNT, DirectorySnapshot
from local_arena.contests.spot_check import ReplayFunction, get_agent_file_names, spot_check_games
from local_arena.contests.store import DirectoryState, Store


class PairingResolver:
    """Finds the pairing in `store` that holds each pair's games, during one contest.

    Args:
        store: The results store.
        output_paths: The command's outputs, which do not count as changes to a directory.
        can_resume: Whether agent files' games from a stopped contest may be used.
        can_reuse: Whether those from a finished contest may be used too.

    Attributes:
        active_ids: The pairings with an agent file that this contest has used so far.
    """

    def __init__(
        self, store: Store, output_paths: Iterable[Path | str], can_resume: bool, can_reuse: bool
    ) -> None:
        self.store = store
        self.can_resume = can_resume
        self.can_reuse = can_reuse
        self.active_ids: set[int] = set()
        self._output_paths = frozenset(
            str(Path(path).resolve()) for path in (*store.file_paths, *output_paths)
        )
        self._snapshots: dict[Path, DirectorySnapshot] = {}
        self._directory_states: dict[tuple[tuple[Path, ...], frozenset[str]], DirectoryState] = {}
        self._printed_notices: set[str] = set()

    def resolve_ids(
        self, pairs: Sequence[PlayerPair], terms: Terms, replay_games: ReplayFunction
    ) -> list[int]:
        """Return the pairing id of each of `pairs` under `terms`, and invalidate stale ones.

        `replay_games` plays the stored games that the spot check selects.
        """
        resumable_pairs = {}
        for pair in filter(get_agent_file_names, pairs):
            pairing = self.store.get_pairing(pair, terms)
            if pairing.id in self.active_ids:
                continue
            is_eligible = self.can_resume and (self.can_reuse or not pairing.is_finished)
            has_games = is_eligible and self.store.count_games(pairing.id) > 0
            if has_games and self._verify_directories(pair, pairing.directory_state):
                resumable_pairs[pairing.id] = pair
            else:
                self.store.invalidate_pairing(pairing.id)
        spot_check_games(self.store, resumable_pairs, replay_games)
        pairing_ids = []
        for pair in pairs:
            pairing = self.store.get_pairing(pair, terms)
            pairing_ids.append(pairing.id)
            if get_agent_file_names(pair) and pairing.id not in self.active_ids:
                directory_state = self._get_directory_state(
                    pair, pairing.directory_state.output_paths
                )
                self.store.start_pairing(pairing.id, directory_state)
                self.active_ids.add(pairing.id)
        return pairing_ids

    def _verify_directories(self, pair: PlayerPair, stored_state: DirectoryState) -> bool:
        """Return whether the pair's directories match `stored_state`. If not, tell the user."""
        digest = self._get_directory_state(pair, stored_state.output_paths).digest
        if digest is not None and digest == stored_state.digest:
            return True
        directories = " or ".join(repr(str(directory)) for directory in _get_directories(pair))
        if digest is None:
            cause = f"{directories} holds more than {MAX_ENTRY_COUNT:,} files"
        else:
            cause = f"a file in {directories} has changed since they were played"
        notice = f"Not using stored games: {cause}."
        if notice not in self._printed_notices:
            self._printed_notices.add(notice)
            print_notice(notice)
        return False

    def _get_directory_state(
        self, pair: PlayerPair, earlier_output_paths: frozenset[str]
    ) -> DirectoryState:
        """Each directory is scanned once in a contest, before the first game that uses it."""
        directories = _get_directories(pair)
        cache_key = (directories, earlier_output_paths)
        if cache_key not in self._directory_states:
            for directory in set(directories) - self._snapshots.keys():
                self._snapshots[directory] = DirectorySnapshot(directory)
            snapshots = [self._snapshots[directory] for directory in directories]
            redirect_paths = [snapshot.redirect_paths for snapshot in snapshots]
            output_paths = self._output_paths.union(earlier_output_paths, *redirect_paths)
            digest = None
            if all(snapshot.is_complete for snapshot in snapshots):
                digest = " ".join(snapshot.compute_digest(output_paths) for snapshot in snapshots)
            self._directory_states[cache_key] = DirectoryState(digest, output_paths)
        return self._directory_states[cache_key]


def _get_directories(pair: PlayerPair) -> tuple[Path, ...]:
    """A built-in or a bundle has no directory."""
    directories = (player.sources.directory for player in pair if player.sources)
    return tuple(dict.fromkeys(directory for directory in directories if directory))
