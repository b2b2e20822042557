"""The features of the 1st and 2nd places, from their write-ups. They share none of our agent's.

Both predict a machine's starting threshold P0, on a scale of 0 to 100. A *weighted* pull counts
1 / decay^(earlier pulls of that machine).
"""

from typing import NamedTuple

import numpy as np

from agent.arrays import compute_dot_product, freeze_array
from agent.laws import Rules, get_starting_thresholds, tabulate_kaggle_law
from agent.posterior import Posterior, create_posterior, update_posterior
from agent.schema import MINE, THEIRS
from local_arena.rules import Turn

FIRST_PLACE, SECOND_PLACE = range(2)
FEATURE_COUNTS = (11, 32)  # by method. Each of the 1st place's models reads 10 of its 11.
LINEAR_TARGET, EXPONENTIAL_TARGET = range(2)  # the 1st place's targets: P0 and BASE^P0
POSTERIOR_COLUMN = 9  # the posterior mean of each target is at this column plus the target's index
EXPONENTIAL_BASE = 1.02
# Rows of `counters`. The pulls and the last pull have a row for each player: add MINE or THEIRS.
PULL_COUNT, WEIGHTED_PULL_COUNT, WIN_COUNT, WEIGHTED_WIN_COUNT, LAST_PULL, COUNTER_COUNT = (
    0,
    2,
    4,
    5,
    6,
    8,
)
# Elements of `opponent_statistics`.
REPEAT_COUNT, PULLED_MACHINE_COUNT, MAX_PULL_COUNT, PAIRWISE_DIFFERENCE_SUM, STATISTIC_COUNT = (
    range(5)
)


class TreeFeatureState(NamedTuple):
    """The running counts from which both methods' features are computed."""

    threshold_decay: float
    posterior: Posterior
    targets: np.ndarray  # (2, thresholds) each target's value at each P0
    decay_factors: np.ndarray  # (machines,) the product of all decay so far
    counters: np.ndarray  # (COUNTER_COUNT, machines)
    counter_totals: np.ndarray  # (COUNTER_COUNT,) sums over the machines
    opponent_statistics: np.ndarray  # (STATISTIC_COUNT,)


def create_tree_feature_state(rules: Rules) -> TreeFeatureState:
    """Return the state at step 0 under `rules`."""
    thresholds = 100 * get_starting_thresholds(rules.resolution) / rules.resolution
    return TreeFeatureState(
        threshold_decay=min(float(rules.decay), 1.0),
        posterior=create_posterior(tabulate_kaggle_law(rules), rules.machines),
        targets=freeze_array(np.array([thresholds, EXPONENTIAL_BASE**thresholds])),
        decay_factors=np.ones(rules.machines),
        counters=np.zeros((COUNTER_COUNT, rules.machines), np.float32),
        counter_totals=np.zeros(COUNTER_COUNT),
        opponent_statistics=np.zeros(STATISTIC_COUNT),
    )


def count_smaller_values(machine_values: np.ndarray, machine: int) -> int:
    """Return how many of `machine_values`, of shape (machine_count,), are below `machine`'s."""
    machine_value, smaller_count = machine_values[machine], np.int32(0)
    for index in range(len(machine_values)):
        smaller_count = np.int32(smaller_count + (machine_values[index] < machine_value))
    return int(smaller_count)


def increment_counter(
    feature_state: TreeFeatureState, counter_index: int, machine: int, increment: float
) -> None:
    """Add `increment` to counter `counter_index` in `feature_state`: `machine`'s and the total."""
    feature_state.counters[counter_index, machine] += increment
    feature_state.counter_totals[counter_index] += increment


def update_tree_features(feature_state: TreeFeatureState, turn: Turn) -> None:
    """Update `feature_state` with the round before `turn`."""
    counters, statistics = feature_state.counters, feature_state.opponent_statistics
    opponent_machine = turn.theirs
    update_posterior(feature_state.posterior, turn.mine, turn.result, (opponent_machine,))
    statistics[REPEAT_COUNT] += (
        turn.step > 1 and counters[LAST_PULL + THEIRS, opponent_machine] == turn.step - 1
    )
    statistics[PULLED_MACHINE_COUNT] += counters[PULL_COUNT + THEIRS, opponent_machine] == 0
    increment_counter(feature_state, WIN_COUNT, turn.mine, turn.result)
    increment_counter(
        feature_state,
        WEIGHTED_WIN_COUNT,
        turn.mine,
        turn.result / feature_state.decay_factors[turn.mine],
    )
    for player, machine in ((MINE, turn.mine), (THEIRS, opponent_machine)):
        increment_counter(feature_state, PULL_COUNT + player, machine, 1.0)
        increment_counter(
            feature_state,
            WEIGHTED_PULL_COUNT + player,
            machine,
            1 / feature_state.decay_factors[machine],
        )
        counters[LAST_PULL + player, machine] = turn.step
    for machine in (turn.mine, opponent_machine):
        feature_state.decay_factors[machine] = max(
            feature_state.decay_factors[machine] * feature_state.threshold_decay, 1e-6
        )
    statistics[MAX_PULL_COUNT] = max(
        statistics[MAX_PULL_COUNT], counters[PULL_COUNT + THEIRS, opponent_machine]
    )
    # This pull widens its gap to each machine with fewer pulls, and narrows that to the others.
    statistics[PAIRWISE_DIFFERENCE_SUM] += 2 * count_smaller_values(
        counters[PULL_COUNT + THEIRS], opponent_machine
    ) - (len(feature_state.decay_factors) - 1)


def write_feature_row(
    feature_state: TreeFeatureState, method: int, step: int, machine: int, row: np.ndarray
) -> None:
    """Write the features of `machine` at `step` to `row`, of shape (FEATURE_COUNTS[method],).

    `method` is FIRST_PLACE or SECOND_PLACE.
    """
    counters, statistics = feature_state.counters, feature_state.opponent_statistics
    row[0] = step
    if method == FIRST_PLACE:
        row[1] = statistics[REPEAT_COUNT]
        row[2] = statistics[PULLED_MACHINE_COUNT]
        row[3] = statistics[MAX_PULL_COUNT]
        # The Gini coefficient of the opponent's pull counts.
        row[4] = statistics[PAIRWISE_DIFFERENCE_SUM] / (
            len(feature_state.decay_factors) * max(step, 1)
        )
        row[5], row[6] = (
            counters[PULL_COUNT + MINE, machine],
            counters[PULL_COUNT + THEIRS, machine],
        )
        row[7] = counters[WEIGHTED_PULL_COUNT + THEIRS, machine]
        row[8] = step - counters[LAST_PULL + THEIRS, machine]
        for target_index in (LINEAR_TARGET, EXPONENTIAL_TARGET):
            mean = compute_dot_product(
                feature_state.posterior.weights[machine], feature_state.targets[target_index]
            )
            row[POSTERIOR_COLUMN + target_index] = mean
        return
    row[1] = feature_state.decay_factors[machine]
    for counter_index in range(COUNTER_COUNT):
        counter_value = counters[counter_index, machine]
        row[2 + counter_index] = (
            step - counter_value if counter_index >= LAST_PULL else counter_value
        )
        row[10 + counter_index] = count_smaller_values(counters[counter_index], machine)
    for counter_index in range(WIN_COUNT):
        counter_value, counter_total = (
            counters[counter_index, machine],
            max(feature_state.counter_totals[counter_index], 1.0),
        )
        row[18 + counter_index] = feature_state.counter_totals[counter_index] - counter_value
        row[22 + counter_index] = counter_value / counter_total
        row[26 + counter_index] = counter_value / max(counter_total - counter_value, 1.0)
    pull_count = counters[PULL_COUNT + MINE, machine]
    for counter_index in range(2):
        row[30 + counter_index] = (
            counters[WIN_COUNT + counter_index, machine] / pull_count if pull_count else -1.0
        )
