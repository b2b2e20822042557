"""The opponent of each game in a batch: a built-in, an agent file or a function."""

import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np

from agent.laws import Rules
from local_arena.agent_files.player import Player, PlayerLike, parse_players
from local_arena.common.errors import InputError
from local_arena.engine.seat_batch import SeatBatch, find_state_arrays
from local_arena.engine.seats import Seat, flatten_state
from local_arena.engine.stepping import GameBatch
from local_arena.environment.file_opponents import FileOpponents
from local_arena.environment.seeding import GameId

type OpponentLike = PlayerLike | Sequence[PlayerLike]


def parse_opponents(opponent: OpponentLike) -> list[Player]:
    """Return the players that `opponent` names: one, a list, or a directory of agent files.

    Raises:
        InputError: The list is empty, or a player is invalid.
    """
    is_list = isinstance(opponent, Sequence) and not isinstance(opponent, str)
    if players := parse_players(opponent if is_list else [opponent]):  # type: ignore[arg-type, list-item]
        return players
    raise InputError(f"opponent must name at least one player, not {opponent!r}")


def estimate_seat_bytes(player: Player, rules: Rules) -> int:
    """Return the memory that `player` takes in one game under `rules`; 0 for an agent file."""
    if player.sources:
        return 0
    first_seat, second_seat = (
        player.builtin.create_uncompiled_seat(rules, **player.arguments) for _ in range(2)
    )
    leaf_pairs = zip(flatten_state(first_seat.state), flatten_state(second_seat.state), strict=True)
    unshared_bytes = sum(
        leaf.nbytes
        for leaf, other_leaf in leaf_pairs
        if isinstance(leaf, np.ndarray) and leaf is not other_leaf
    )
    # A seat also keeps its initial state, for resets.
    return unshared_bytes + sum(array.nbytes for array in find_state_arrays(first_seat.state))


class BuiltinFactory:
    """Creates seats of the built-in `player` under `rules`. It is immutable, so copies share it."""

    def __init__(self, player: Player, rules: Rules) -> None:
        self.player, self.rules = player, rules

    def __call__(self) -> Seat:
        return self.player.create_seat(self.rules)

    def __deepcopy__(self, memo: dict[int, Any]) -> BuiltinFactory:
        return self

    def __getstate__(self) -> bytes:
        _ = self.player.builtin  # cached now: the loading process may not know a user's built-in
        return cloudpickle.dumps((self.player, self.rules))

    def __setstate__(self, state: bytes) -> None:
        self.player, self.rules = pickle.loads(state)


class Opponents:
    """One of `players` in each of `game_count` games under `rules`.

    Attributes:
        names: The label of each of `players`.
        indices: (game_count,) the index in `players` of each game's opponent.
    """

    def __init__(self, players: list[Player], rules: Rules, game_count: int) -> None:
        file_players = {index: player for index, player in enumerate(players) if player.sources}
        self._file_opponents = (
            FileOpponents(file_players, rules, game_count) if file_players else None
        )
        self._factories = {
            index: BuiltinFactory(player, rules)
            for index, player in enumerate(players)
            if not player.sources
        }
        self._builtin_seats = SeatBatch(game_count)
        self._seats = np.zeros(game_count, np.int64)
        self.names = tuple(player.label for player in players)
        self.indices = np.zeros(game_count, np.int64)

    def start_game(self, game_index: int, game_id: GameId, player_seed: int) -> None:
        """Draw the opponent of `game_id`, and start it at `game_index` with `player_seed`."""
        opponent_index = self.indices[game_index] = game_id.draw_opponent_index(len(self.names))
        seat = self._seats[game_index] = 1 - game_id.learner_seat
        if self._file_opponents:
            self._file_opponents.end_game(game_index)
        if opponent_index in self._factories:
            self._builtin_seats.start_game(game_index, self._factories[opponent_index], player_seed)
        elif self._file_opponents:
            self._builtin_seats.remove_seat(game_index)
            self._file_opponents.start_game(game_index, opponent_index, seat, player_seed)

    def select_actions(self, games: GameBatch, is_active: np.ndarray, actions: np.ndarray) -> None:
        """Write the opponents' actions in `games` to `actions`, of shape (game_count, 2).

        Only the games where `is_active`, of shape (game_count,), move. A forfeit gives NO_PULL.
        """
        self._builtin_seats.select_actions(games, self._seats, is_active, actions)
        if self._file_opponents:
            self._file_opponents.select_actions(games, self._seats, is_active, actions)

    def close(self) -> None:
        """End the processes of agent files."""
        if self._file_opponents:
            self._file_opponents.close()
