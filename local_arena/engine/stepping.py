"""Many games at once, a round at a time, with actions that the caller chooses."""

from typing import Any

import numpy as np

from agent.laws import Rules
from local_arena.engine.jit import compile_lazily
from local_arena.engine.native import drop_refcounts
from local_arena.rules import (
    NO_PULL,
    GameRandomness,
    apply_pulls,
    compute_payout_chance,
    get_decay_factors,
    get_round_count,
)


class GameBatch:
    """The state of `game_count` independent games under `rules`, as plain arrays.

    Attributes:
        steps: (game_count,) the rounds played.
        chances: (game_count, machine_count) the chance that each machine's next pull pays.
        actions, results: (game_count, 2) the last round's, by seat; -1 at step 0.
        pulled_chances: (game_count, 2) the chances of the last round's pulls; 0 at step 0.
        scores: (game_count, 2) each seat's total.
    """

    def __init__(self, rules: Rules, game_count: int) -> None:
        self.rules, self.round_count = rules, get_round_count(rules)
        self.steps = np.zeros(game_count, np.int64)
        self.chances = np.zeros((game_count, rules.machines))
        self.actions = np.zeros((game_count, 2), np.int64)
        self.results = np.zeros((game_count, 2), np.int64)
        self.pulled_chances = np.zeros((game_count, 2))
        self.scores = np.zeros((game_count, 2), np.int64)
        self._decay_factors = get_decay_factors(rules)
        self._thresholds = np.zeros((game_count, rules.machines))
        self._draws = np.zeros((game_count, self.round_count, 2), np.int32)

    @staticmethod
    def estimate_game_bytes(rules: Rules) -> int:
        """Return the memory that one game takes under `rules`."""
        return 16 * rules.machines + 8 * get_round_count(rules)

    def start_game(self, game_index: int, randomness: GameRandomness) -> None:
        """Replace the game at `game_index` with the one that `randomness` determines, at step 0."""
        self._thresholds[game_index] = randomness.thresholds
        self._draws[game_index] = randomness.draws.T
        self.chances[game_index] = compute_payout_chance(self._thresholds[game_index], self.rules)
        self.actions[game_index] = self.results[game_index] = -1
        self.steps[game_index] = self.scores[game_index] = self.pulled_chances[game_index] = 0

    def play_round(self, actions: np.ndarray, is_active: np.ndarray) -> None:
        """Play one round of the unfinished games where `is_active`, of shape (game_count,).

        `actions` has shape (game_count, 2). Each must be a machine or NO_PULL; none is checked.
        """
        apply_round(
            (self._thresholds, self._draws, self.chances, self.steps),
            (self.actions, self.results, self.pulled_chances, self.scores),
            actions,
            is_active,
            self._decay_factors,
            tuple(self.rules),
        )


@compile_lazily("the environment")
def apply_round(
    game_arrays: tuple[np.ndarray, ...],
    seat_arrays: tuple[np.ndarray, ...],
    actions: np.ndarray,
    is_active: np.ndarray,
    decay_factors: tuple[float, float],
    rule_values: tuple[Any, ...],
) -> None:
    """The loop of `GameBatch.play_round`, which updates `game_arrays` and `seat_arrays`.

    `rule_values` has the fields of Rules: numba dispatches a plain tuple faster.
    """
    rules = Rules(*rule_values)
    thresholds, draws, chances, steps = drop_refcounts(game_arrays)
    last_actions, results, pulled_chances, scores = drop_refcounts(seat_arrays)
    for game_index in range(len(steps)):
        if not is_active[game_index]:
            continue
        pulled_thresholds = apply_pulls(
            thresholds[game_index], actions[game_index, 0], actions[game_index, 1], decay_factors
        )
        for seat in range(2):
            machine = last_actions[game_index, seat] = actions[game_index, seat]
            results[game_index, seat] = (
                draws[game_index, steps[game_index], seat] < pulled_thresholds[seat]
            )
            scores[game_index, seat] += results[game_index, seat]
            pulled_chances[game_index, seat] = compute_payout_chance(pulled_thresholds[seat], rules)  # type: ignore[arg-type]
            if machine != NO_PULL:
                chances[game_index, machine] = compute_payout_chance(
                    thresholds[game_index, machine], rules
                )
        steps[game_index] += 1
