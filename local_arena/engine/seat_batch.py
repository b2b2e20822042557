"""A compiled player in each of many games, which move a round at a time and can be copied."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from local_arena.engine.calls import NestedSeat, copy_vector
from local_arena.engine.compiled import seed_players
from local_arena.engine.jit import compile_lazily
from local_arena.engine.native import (
    GENERATOR_FLAG_INDEX,
    GENERATOR_WORD_COUNT,
    call_seat,
    drop_refcounts,
    get_generator_state,
)
from local_arena.engine.seats import Seat, is_writable_array
from local_arena.engine.stepping import GameBatch

type SeatFactory = Callable[[], Seat]


class SeatBatch:
    """At most one compiled player in each of `game_count` games, each with its own generator.

    A copy or a pickle holds the players' factories and state arrays, and no address: it builds
    new seats from those.
    """

    def __init__(self, game_count: int) -> None:
        self._factories: dict[int, SeatFactory] = {}  # by game
        self._seats: dict[int, Seat] = {}
        self._handles = np.zeros((game_count, 2), np.int64)  # zero in a game with no player
        self._generator_states = np.zeros((game_count, GENERATOR_WORD_COUNT), np.uint32)

    def start_game(self, game_index: int, seat_factory: SeatFactory, player_seed: int) -> None:
        """Put a player from `seat_factory` in game `game_index`, seeded with `player_seed`."""
        if self._factories.get(game_index) is seat_factory:
            self._seats[game_index].reset()
        else:
            self._add_seat(game_index, seat_factory)
        seed_players(player_seed)
        self._generator_states[game_index] = get_generator_state()

    def remove_seat(self, game_index: int) -> None:
        """Remove the player of the game at `game_index`, if it has one."""
        self._handles[game_index] = 0
        self._factories.pop(game_index, None)
        self._seats.pop(game_index, None)

    def select_actions(
        self, games: GameBatch, seats: np.ndarray, is_active: np.ndarray, actions: np.ndarray
    ) -> None:
        """Write the action of each player in `games` to `actions`, of shape (game_count, 2).

        `seats` has each player's seat, and `is_active` the games that move; both have shape
        (game_count,).

        Raises:
            IndexError: A player selects a machine that does not exist. A player's own exceptions
                propagate too.
        """
        if self._seats:
            call_seats(
                (self._handles, self._generator_states, get_generator_state()),
                (games.steps, games.actions, games.results),
                seats,
                is_active,
                games.rules.machines,
                actions,
            )

    def _add_seat(self, game_index: int, seat_factory: SeatFactory) -> None:
        seat = seat_factory()
        self._handles[game_index] = seat.handle
        self._factories[game_index], self._seats[game_index] = seat_factory, seat

    def __getstate__(self) -> tuple[Any, ...]:
        state_arrays = {
            index: list(find_state_arrays(seat.state)) for index, seat in self._seats.items()
        }
        return self._factories, state_arrays, self._generator_states

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        factories, state_arrays, self._generator_states = state
        self._factories, self._seats = {}, {}
        self._handles = np.zeros((len(self._generator_states), 2), np.int64)
        for game_index, factory in factories.items():
            self._add_seat(game_index, factory)
            new_arrays = find_state_arrays(self._seats[game_index].state)
            for new_array, saved_array in zip(new_arrays, state_arrays[game_index], strict=True):
                new_array[...] = saved_array


def find_state_arrays(state: Any) -> Iterator[np.ndarray]:
    """Yield the arrays that a game can modify in a seat's `state`, including nested seats'."""
    if isinstance(state, NestedSeat):
        yield from find_state_arrays(state.state)
    elif isinstance(state, tuple):
        for member in state:
            yield from find_state_arrays(member)
    elif is_writable_array(state):
        yield state


@compile_lazily("the environment's opponents")
def call_seats(
    player_arrays: tuple[np.ndarray, ...],
    game_arrays: tuple[np.ndarray, ...],
    seats: np.ndarray,
    is_active: np.ndarray,
    machine_count: int,
    actions: np.ndarray,
) -> None:
    """The loop of `SeatBatch.select_actions`. It swaps each game's generator in for its move."""
    handles, generator_states, thread_state = drop_refcounts(player_arrays)
    steps, last_actions, results = drop_refcounts(game_arrays)
    for game_index in range(len(steps)):
        if not is_active[game_index] or handles[game_index, 0] == 0:
            continue
        seat, saved_state = seats[game_index], generator_states[game_index]
        copy_vector(saved_state, thread_state)
        action = call_seat(
            (handles[game_index, 0], handles[game_index, 1]),
            steps[game_index],
            last_actions[game_index, seat],
            last_actions[game_index, 1 - seat],
            results[game_index, seat],
        )
        # A draw moves the index, refills the words or consumes the cached sample.
        if (
            thread_state[0] != saved_state[0]
            or thread_state[1] != saved_state[1]
            or thread_state[GENERATOR_FLAG_INDEX] != saved_state[GENERATOR_FLAG_INDEX]
        ):
            copy_vector(thread_state, saved_state)
        if not 0 <= action < machine_count:
            raise IndexError("a built-in player chose a machine that does not exist")
        actions[game_index, seat] = action
