"""Payout laws: the chance f(P0, N) that a machine which began at P0 pays after N pulls."""

from __future__ import annotations

import math
from typing import Callable, NamedTuple

import numpy as np

Law = Callable[[np.ndarray, np.ndarray], np.ndarray]
MAX_TABLE_ROW_COUNT = 20000  # limits memory when decay is within 0.0002 of 1


class Rules(NamedTuple):
    """A game's configuration; the defaults are the competition's."""

    machines: int = 100
    decay: float = 0.97  # the threshold decay: each pull multiplies a threshold by it
    resolution: int = 100
    steps: int = 2000


def get_starting_thresholds(resolution: int) -> np.ndarray:
    """Return the posterior's support: the integers 0..`resolution`, or 101 evenly spaced ones."""
    return np.round(np.linspace(0, resolution, min(resolution, 100) + 1))


def create_kaggle_law(decay: float = 0.97, resolution: int = 100) -> Law:
    """Return the law of Kaggle's runner: ceil(P0 * decay^N) / (resolution + 1)."""

    def compute_chances(start_threshold: np.ndarray, pull_count: np.ndarray) -> np.ndarray:
        # The last factor stops a rounding error from raising an integer, such as 100 * 0.9^2.
        threshold = start_threshold * min(float(decay), 1.0) ** pull_count * (1 - 1e-14)
        is_positive = (start_threshold > 0) & (decay > 0)  # even where the power underflows
        return np.maximum(np.ceil(threshold), is_positive) / (resolution + 1)

    return compute_chances


def create_ideal_law(decay: float = 0.97, resolution: int = 100) -> Law:
    """Return the law as the game is usually described: P0 / resolution * decay^N."""
    return lambda start_threshold, pull_count: (
        start_threshold / resolution * min(float(decay), 1.0) ** pull_count
    )


def tabulate_law(law: Law, resolution: int, row_count: int) -> np.ndarray:
    """Evaluate `law` for N below `row_count` and every starting threshold of `resolution`.

    Returns:
        The chances, of shape (row_count, threshold_count).
    """
    thresholds = get_starting_thresholds(resolution)
    return np.broadcast_to(
        law(thresholds, np.arange(row_count)[:, None]), (row_count, len(thresholds))
    )


def tabulate_kaggle_law(rules: Rules) -> np.ndarray:
    """Tabulate Kaggle's law under `rules`, up to the pull after which no chance changes.

    Returns:
        The chances, of shape (row_count, threshold_count). Row N holds those after N pulls.
    """
    if 0 < rules.decay < 1:
        row_count = 2 + math.ceil(math.log(rules.resolution) / -math.log(rules.decay))
    else:
        row_count = 2
    law = create_kaggle_law(rules.decay, rules.resolution)
    return tabulate_law(law, rules.resolution, min(row_count, MAX_TABLE_ROW_COUNT))
