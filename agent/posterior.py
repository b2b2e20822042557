"""The exact posterior over every machine's starting threshold, updated after each pull."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import numpy as np

from agent.arrays import compute_power_sums, freeze_array, rescale_weights

UNOBSERVED, LOST, WON = -1, 0, 1  # a pull's result


class Posterior(NamedTuple):
    """The posteriors of all machines, and the likelihoods that update them."""

    # (earlier pulls, LOST or WON, thresholds); the last row also applies to all later pulls
    table: np.ndarray
    weights: np.ndarray  # (machines, thresholds), each row summing to 1
    pull_counts: np.ndarray  # (machines,) pull counts, over all players
    mean: np.ndarray  # (machines,) mean of the next pull's chance
    spread: np.ndarray  # (machines,) standard deviation of that chance


def create_posterior(chances: np.ndarray, machine_count: int) -> Posterior:
    """Return a uniform prior for `machine_count` machines.

    `chances` is a tabulated payout law, of shape (row_count, threshold_count).
    """
    threshold_count = chances.shape[1]
    return Posterior(
        table=freeze_array(np.stack([1 - chances, chances], axis=1)),
        weights=np.full((machine_count, threshold_count), 1 / threshold_count),
        pull_counts=np.zeros(machine_count, np.int64),
        mean=np.full(machine_count, chances[0].mean()),
        spread=np.full(machine_count, chances[0].std()),
    )


def get_table_index(posterior: Posterior, machine: int) -> int:
    """Return the index in `posterior.table` of the next pull of `machine`."""
    return min(posterior.pull_counts[machine], len(posterior.table) - 1)


def apply_bayes_rule(
    weights: np.ndarray, likelihoods: np.ndarray, result: int, mean: float
) -> None:
    """Apply Bayes' rule to `weights` in place. An impossible result leaves them unchanged.

    Args:
        weights: One machine's posterior, of shape (threshold_count,).
        likelihoods: The pull's row of `Posterior.table`, of shape (2, threshold_count).
        result: LOST or WON.
        mean: The mean of the pull's chance under `weights`.
    """
    evidence = mean if result == WON else 1 - mean
    if evidence > 1e-300:
        rescale_weights(weights, likelihoods[result], 1 / evidence)


def compute_moments(weights: np.ndarray, likelihoods: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation of a pull's chance under `weights`.

    `weights` has shape (threshold_count,), and `likelihoods` (2, threshold_count).
    """
    # Rounding errors move the total away from 1.
    weight_sum, weighted_sum, weighted_square_sum = compute_power_sums(weights, likelihoods[WON])
    mean = weighted_sum / weight_sum
    return mean, math.sqrt(max(weighted_square_sum / weight_sum - mean * mean, 0.0))


def count_pull(posterior: Posterior, machine: int) -> None:
    """Count one pull of `machine` in `posterior`, and update its mean and spread."""
    posterior.pull_counts[machine] += 1
    likelihoods = posterior.table[get_table_index(posterior, machine)]
    mean, spread = compute_moments(posterior.weights[machine], likelihoods)
    posterior.mean[machine], posterior.spread[machine] = mean, spread


def update_posterior(
    posterior: Posterior, my_machine: int, result: int, opponent_machines: Sequence[int]
) -> None:
    """Update `posterior` with one round.

    The `result` of my pull of `my_machine` is applied before any pull is counted, including those
    of `opponent_machines`, because all pulls of a round use the threshold from before that round.
    """
    if result != UNOBSERVED:
        likelihoods = posterior.table[get_table_index(posterior, my_machine)]
        apply_bayes_rule(
            posterior.weights[my_machine], likelihoods, result, posterior.mean[my_machine]
        )
    count_pull(posterior, my_machine)
    for machine in opponent_machines:
        count_pull(posterior, machine)
