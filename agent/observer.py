"""The training environment's "features" and "counts" observations, computed from Kaggle's."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from agent.laws import Rules, tabulate_kaggle_law
from agent.memory import FEATURE_NAMES, FeatureNames, get_all_machine_features
from agent.observations import ObservationTracker
from agent.posterior import WON, Posterior, create_posterior, update_posterior

COUNT_NAMES = FeatureNames(
    ("my_pulls", "my_wins", "their_pulls", "mean", "spread"), ("step", "reward")
)
MY_PULLS_COLUMN, MY_WINS_COLUMN, THEIR_PULLS_COLUMN, MEAN_COLUMN, SPREAD_COLUMN = range(5)
STEP_COLUMN, REWARD_COLUMN = range(2)


def create_counts(rules: Rules) -> tuple[Posterior, np.ndarray, np.ndarray]:
    """Return the first three arguments of `update_counts` at step 0 of a game under `rules`."""
    posterior = create_posterior(tabulate_kaggle_law(rules), rules.machines)
    rows = np.zeros((rules.machines, len(COUNT_NAMES.machine)), np.float32)
    rows[:, MEAN_COLUMN] = posterior.mean
    rows[:, SPREAD_COLUMN] = posterior.spread
    return posterior, rows, np.zeros(len(COUNT_NAMES.situation), np.float32)


def update_counts(
    posterior: Posterior,
    rows: np.ndarray,
    situation: np.ndarray,
    step: int,
    my_machine: int,
    result: int,
    opponent_machines: Sequence[int],
) -> None:
    """Update `posterior`, `rows` and `situation` in place with the round before `step`.

    `rows` has shape (machine_count, 5) and `situation` (2,), with the columns of COUNT_NAMES.
    `my_machine`, `result` and `opponent_machines` are as in `update_features`.
    """
    update_posterior(posterior, my_machine, result, opponent_machines)
    situation[STEP_COLUMN] = step
    if result == WON:
        situation[REWARD_COLUMN] += 1
        rows[my_machine, MY_WINS_COLUMN] += 1
    for index in range(len(opponent_machines) + 1):
        is_opponent = index < len(opponent_machines)
        machine = opponent_machines[index] if is_opponent else my_machine
        rows[machine, THEIR_PULLS_COLUMN if is_opponent else MY_PULLS_COLUMN] += 1
        rows[machine, MEAN_COLUMN] = posterior.mean[machine]
        rows[machine, SPREAD_COLUMN] = posterior.spread[machine]


class FeatureObserver(ObservationTracker):
    """Computes what the environment gives with `observation="features"`."""

    names = FEATURE_NAMES

    def compute_observation(
        self, observation: Mapping[str, Any], configuration: Mapping[str, Any]
    ) -> dict[str, np.ndarray]:
        """Return `machines` and `situation` after Kaggle's `observation`.

        Call it at every step, with the game's `configuration`. The arrays have shapes
        (machine_count, len(names.machine)) and (len(names.situation),).
        """
        self.record_observation(observation, configuration)
        machine_features = get_all_machine_features(self.memory, self.step)
        return {"machines": machine_features, "situation": self.memory.situation.copy()}


class CountObserver(ObservationTracker):
    """Computes what the environment gives with `observation="counts"`."""

    names = COUNT_NAMES

    def compute_observation(
        self, observation: Mapping[str, Any], configuration: Mapping[str, Any]
    ) -> dict[str, np.ndarray]:
        """Return `machines` and `situation` after Kaggle's `observation`.

        Call it at every step, with the game's `configuration`. The arrays have shapes
        (machine_count, 5) and (2,).
        """
        self.record_observation(observation, configuration)
        return {"machines": self.rows.copy(), "situation": self.situation.copy()}

    def start_game(self, seat: int) -> None:
        """Reset the counts for a new game in `seat`, under `self.rules`."""
        self.posterior, self.rows, self.situation = create_counts(self.rules)

    def record_round(
        self, step: int, my_machine: int, result: int, opponent_machines: Sequence[int]
    ) -> None:
        """Record the round before `step`. See `update_features` for the arguments."""
        update_counts(
            self.posterior, self.rows, self.situation, step, my_machine, result, opponent_machines
        )
