"""The learner's side of a batch of games. A *view* is one seat that the learner plays."""

from typing import NamedTuple

import numpy as np

from local_arena.engine.jit import compile_lazily
from local_arena.engine.native import drop_refcounts
from local_arena.engine.stepping import GameBatch
from local_arena.rules import NO_PULL


class Views(NamedTuple):
    """What Kaggle shows the learner. Arrays have shape (view_count,), in the order of the games."""

    game_indices: np.ndarray
    seats: np.ndarray
    is_active: np.ndarray  # whether the view's game moved in the last call
    steps: np.ndarray
    scores: np.ndarray
    results: np.ndarray  # of the view's own last pull
    last_actions: np.ndarray  # (view_count, 2), by seat


class Outcomes(NamedTuple):
    """What the last round gave the learner. No observer is given these."""

    payouts: np.ndarray  # (view_count,); 0 in a game that did not move
    adjusted_margins: np.ndarray  # (view_count,)
    has_forfeit: np.ndarray  # (game_count,)
    is_terminated: np.ndarray  # (game_count,)


def create_views(game_count: int, seat_count: int) -> tuple[Views, Outcomes]:
    """Return zeroed records for a learner with `seat_count` seats in each of `game_count` games."""
    view_count = game_count * seat_count
    game_indices, seats = np.divmod(np.arange(view_count), seat_count)
    steps, scores, results = np.zeros((3, view_count), np.int64)
    last_actions = np.zeros((view_count, 2), np.int64)
    views = Views(
        game_indices, seats, np.zeros(view_count, bool), steps, scores, results, last_actions
    )
    return views, Outcomes(*np.zeros((2, view_count)), *np.zeros((2, game_count), bool))


def update_views(views: Views, outcomes: Outcomes, games: GameBatch, is_active: np.ndarray) -> None:
    """Fill `views` and `outcomes` from `games`. `is_active` (game_count,) says which moved."""
    game_arrays = games.steps, games.actions, games.results, games.scores, games.pulled_chances
    gather_views(tuple(views), tuple(outcomes), game_arrays, is_active, games.round_count)


@compile_lazily("the environment's views")
def gather_views(
    view_arrays: tuple[np.ndarray, ...],
    outcome_arrays: tuple[np.ndarray, ...],
    game_arrays: tuple[np.ndarray, ...],
    is_active: np.ndarray,
    round_count: int,
) -> None:
    """Run the loop of `update_views` on plain tuples, which numba dispatches faster.

    Args:
        view_arrays: The fields of `Views`, updated in place.
        outcome_arrays: The fields of `Outcomes`, updated in place.
        game_arrays: The `steps` of a `GameBatch`, of shape (game_count,), then its `actions`,
            `results`, `scores` and `pulled_chances`, each of shape (game_count, 2).
        is_active: Whether each game moved, of shape (game_count,).
        round_count: The number of rounds after which a game terminates.
    """
    views = Views(*drop_refcounts(view_arrays))
    outcomes = Outcomes(*drop_refcounts(outcome_arrays))
    steps, actions, results, scores, pulled_chances = drop_refcounts(game_arrays)
    for view_index in range(len(views.seats)):
        game_index, seat = views.game_indices[view_index], views.seats[view_index]
        views.is_active[view_index] = is_active[game_index]
        views.steps[view_index] = steps[game_index]
        views.scores[view_index] = scores[game_index, seat]
        views.results[view_index] = results[game_index, seat]
        views.last_actions[view_index, 0] = actions[game_index, 0]
        views.last_actions[view_index, 1] = actions[game_index, 1]
        outcomes.payouts[view_index] = results[game_index, seat] if is_active[game_index] else 0
        margin = pulled_chances[game_index, seat] - pulled_chances[game_index, 1 - seat]
        outcomes.adjusted_margins[view_index] = margin
        has_forfeit = steps[game_index] > 0 and actions[game_index, 1 - seat] == NO_PULL
        outcomes.has_forfeit[game_index] = has_forfeit
        outcomes.is_terminated[game_index] = has_forfeit or steps[game_index] == round_count
