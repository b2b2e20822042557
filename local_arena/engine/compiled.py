"""Games between compiled players."""

from typing import Any

import numpy as np

from agent.laws import Rules
from local_arena.engine.jit import compile_lazily
from local_arena.engine.native import call_seat
from local_arena.engine.seats import Seat
from local_arena.episodes.record import Episode
from local_arena.rules import GameRandomness, apply_pulls, get_decay_factors


def play_compiled_game(
    first_seat: Seat, second_seat: Seat, rules: Rules, randomness: GameRandomness
) -> Episode:
    """Reset `first_seat` and `second_seat`, and play one game under `rules` with `randomness`.

    Raises:
        IndexError: If a player selects a machine that does not exist. A player's own exceptions
            propagate too.
    """
    first_seat.reset()
    second_seat.reset()
    draws = randomness.draws
    actions, pulled_thresholds = np.empty(draws.shape, np.int16), np.empty(draws.shape)
    thresholds = randomness.thresholds.astype(float)
    handles = *first_seat.handle, *second_seat.handle
    run_game_loop(
        *handles,
        thresholds,
        draws,
        randomness.player_seed,
        *get_decay_factors(rules),
        actions,
        pulled_thresholds,
    )
    results = (draws < pulled_thresholds).view(np.int8)
    return Episode(
        rules, randomness.thresholds, actions, results, cached_pull_thresholds=pulled_thresholds
    )


@compile_lazily("the engine")
def run_game_loop(
    first_code_address: int,
    first_state_address: int,
    second_code_address: int,
    second_state_address: int,
    thresholds: Any,
    draws: np.ndarray,
    player_seed: int,
    single_decay: float,
    double_decay: float,
    actions: np.ndarray,
    pulled_thresholds: np.ndarray,
) -> None:
    """Play every round between two seats, given the code and state addresses of each.

    `thresholds`, of shape (machine_count,), decays in place. `draws` has shape (2, round_count), as
    do the outputs `actions` and `pulled_thresholds`.
    """
    np.random.seed(player_seed)  # numba's generator, which is thread-local
    first_action = second_action = first_result = second_result = -1
    for step in range(draws.shape[1]):
        first_action, second_action = (
            call_seat(
                (first_code_address, first_state_address),
                step,
                first_action,
                second_action,
                first_result,
            ),
            call_seat(
                (second_code_address, second_state_address),
                step,
                second_action,
                first_action,
                second_result,
            ),
        )
        if min(first_action, second_action) < 0 or max(first_action, second_action) >= len(
            thresholds
        ):
            raise IndexError("a built-in player chose a machine that does not exist")
        actions[0, step], actions[1, step] = first_action, second_action
        pulled_thresholds[0, step], pulled_thresholds[1, step] = apply_pulls(
            thresholds, first_action, second_action, (single_decay, double_decay)
        )
        first_result = 1 if draws[0, step] < pulled_thresholds[0, step] else 0
        second_result = 1 if draws[1, step] < pulled_thresholds[1, step] else 0


@compile_lazily("the players' generator")
def seed_players(player_seed: int) -> None:
    """Seed this thread's generator for compiled players with `player_seed`."""
    np.random.seed(player_seed)
