"""Agent files and functions as opponents. They play in processes of their own, as in the arena."""

import warnings
from typing import NoReturn

import numpy as np

from agent.laws import Rules
from local_arena.agent_files.agent_directory import select_copied_names
from local_arena.agent_files.channel import GameSettings
from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import Player
from local_arena.agent_files.sources import Sources
from local_arena.agent_files.workers import Worker
from local_arena.common.errors import InputError
from local_arena.engine.stepping import GameBatch
from local_arena.environment import hosting

MAX_PROCESS_COUNT = 256
MAX_COPIED_BYTES = 4 << 30  # over all the copies of agents' directories


class CopyError(InputError, TypeError):
    """An environment cannot be copied. `copy` and `pickle` raise TypeError in such cases."""


class FileOpponents:
    """Runs `players`, agent files keyed by opponent index, in `game_count` games under `rules`.

    Raises:
        InputError: `game_count` games would take too many processes or too much disk space.
    """

    def __init__(self, players: dict[int, Player], rules: Rules, game_count: int) -> None:
        for player in players.values():
            assert player.sources
            copy_bytes = max(_measure_copy_bytes(player.sources), 1)
            max_game_count = min(MAX_PROCESS_COUNT, max(MAX_COPIED_BYTES // copy_bytes, 1))
            if game_count > max_game_count:
                raise InputError(
                    f"num_envs must be at most {max_game_count}, not {game_count:,}: each game "
                    f"against {player.label} takes a process and a copy of its directory"
                )
        self.players, self.rules = players, rules
        self._worker: Worker | None = None
        self._opponent_indices: dict[int, int] = {}  # by game

    def start_game(self, game_index: int, opponent_index: int, seat: int, player_seed: int) -> None:
        """Start `opponent_index` in `seat` of game `game_index`, seeded with `player_seed`."""
        if not self._worker:
            self._worker = Worker()
            self._worker.call(hosting.raise_descriptor_limit)
            for player_index, player in self.players.items():
                self._worker.call(hosting.add_player, player_index, player)
        game_settings = GameSettings(self.rules, Terms.bank, False, player_seed)
        self._worker.call(hosting.start_game, game_index, opponent_index, seat, game_settings)
        self._opponent_indices[game_index] = opponent_index

    def end_game(self, game_index: int) -> None:
        """End the process of the game at `game_index`, if it has one."""
        if self._worker and self._opponent_indices.pop(game_index, None) is not None:
            self._worker.call(hosting.end_game, game_index)

    def select_actions(
        self, games: GameBatch, seats: np.ndarray, is_active: np.ndarray, actions: np.ndarray
    ) -> None:
        """Write each file opponent's action to `actions`, of shape (game_count, 2).

        A forfeit writes NO_PULL and emits a RuntimeWarning.

        Args:
            games: The current state of the games.
            seats: The opponent's seat in each game, of shape (game_count,).
            is_active: Whether each game moves, of shape (game_count,).
            actions: The output, by game and seat. Other elements are unchanged.

        Raises:
            ChildProcessError: The worker or one of its fork servers died.
        """
        game_indices = np.array(
            [index for index in self._opponent_indices if is_active[index]], int
        )
        if not self._worker or not len(game_indices):
            return
        own_seats = seats[game_indices]
        turn_fields = [
            games.steps[game_indices],
            games.actions[game_indices, own_seats],
            games.actions[game_indices, 1 - own_seats],
            games.results[game_indices, own_seats],
        ]
        turns = dict(zip(game_indices.tolist(), np.array(turn_fields).T.tolist(), strict=True))
        actions[game_indices, own_seats], forfeits = self._worker.call(hosting.request_moves, turns)
        for index, forfeit in forfeits.items():
            label = self.players[self._opponent_indices[index]].label
            message = f"the opponent {label} forfeited: {forfeit.cause}\n{forfeit.traceback}"
            warnings.warn(message.rstrip(), RuntimeWarning, stacklevel=1)

    def close(self) -> None:
        """End every process, and delete the copies. A later `start_game` starts new ones."""
        if self._worker:
            self._worker.close()
        self._worker = None
        self._opponent_indices.clear()

    def __getstate__(self) -> NoReturn:
        labels = ", ".join(player.label for player in self.players.values())
        raise CopyError(
            f"this environment cannot be copied or pickled: the opponent {labels} runs in a "
            "process of its own. Only an environment whose opponents are all built-ins can"
        )


def _measure_copy_bytes(sources: Sources) -> int:
    byte_count = sum(map(len, sources.files.values()))
    if directory := sources.directory:
        file_names = select_copied_names(sources)
        byte_count += sum((directory / name).stat().st_size for name in file_names)
    return byte_count
