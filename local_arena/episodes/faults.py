"""Naming the fault that costs a player most, from the mean breakdown of its games.

`python -m benchmarks.diagnosis` checks these rules on players with planted faults.
"""

from collections.abc import Sequence

import numpy as np

from local_arena.episodes.pull_accounting import (
    BAIT,
    FIRST_PULL_SHARE,
    JOIN_DELAY,
    JOIN_PULL_COUNT,
    POOR_TRIED_SHARE,
    SEARCH,
    WASTE,
)
from local_arena.statistics.intervals import Interval, compute_t_quantile

FAULT_KINDS = {"waste": WASTE, "bait": BAIT, "exploration": SEARCH, "joining": SEARCH}
FAULT_ALPHA = 0.01  # two-sided, for each kind of pull
MIN_FAULT_COST = 3.0  # points a game
# A far stronger player may pull poor machines on purpose, to mislead its opponent.
MIN_COST_TO_LEAD_RATIO = 1 / 3
MIN_GROUP_COUNT = 3
# Pulls lost to waste or bait are not spent on the search, so they cause a loss there too.
SEARCH_COST_WEIGHT = 0.5
MIN_TRIED_SHARE_GAP, MIN_FIRST_PULL_SHARE_GAP = 0.15, 0.1
MIN_JOIN_DELAY_GAP = 1.0  # pulls
MIN_DECISIVE_JOIN_DELAY_RATIO = 2.5


def find_fault(
    kind_margins: Sequence[Interval],
    player_metrics: np.ndarray,
    reference_metrics: np.ndarray,
    group_count: int,
) -> str | None:
    """Return the key in FAULT_KINDS of a player's costliest fault, or None if none is significant.

    Args:
        kind_margins: The player's margin over a reference player, for each of PULL_KINDS.
        player_metrics, reference_metrics: The SEARCH_METRICS of each, of shape (3,).
        group_count: The number of independent groups of games behind `kind_margins`.
    """
    if group_count < MIN_GROUP_COUNT:
        return None
    kind_costs = [-(margin.mean or 0) for margin in kind_margins]
    # Following less moves a loss from bait to waste or to the search, and following more moves it
    # back. A loss that has only moved is not a fault.
    fault_costs = {"waste": kind_costs[WASTE] + min(kind_costs[BAIT], 0)}
    if kind_costs[BAIT] + kind_costs[SEARCH] > 0:
        fault_costs["bait"] = kind_costs[BAIT]
        if search_fault := find_search_fault(player_metrics, reference_metrics):
            fault_costs[search_fault] = SEARCH_COST_WEIGHT * kind_costs[SEARCH]
    fault = max(fault_costs, key=fault_costs.__getitem__)
    kind_index = FAULT_KINDS[fault]
    confidence_radius = compute_t_quantile(group_count, FAULT_ALPHA) * (
        kind_margins[kind_index].standard_error or 0
    )
    min_cost = max(MIN_FAULT_COST, confidence_radius, MIN_COST_TO_LEAD_RATIO * -sum(kind_costs))
    return fault if kind_costs[kind_index] > min_cost else None


def find_search_fault(player_metrics: np.ndarray, reference_metrics: np.ndarray) -> str | None:
    """Return "exploration", "joining" or None: how a player searches worse than a reference.

    `player_metrics` and `reference_metrics` are SEARCH_METRICS, of shape (3,).
    """
    metric_gaps = reference_metrics - player_metrics
    is_late = -metric_gaps[JOIN_DELAY] >= MIN_JOIN_DELAY_GAP
    reference_delay = max(reference_metrics[JOIN_DELAY], JOIN_PULL_COUNT)
    decisive_delay = MIN_DECISIVE_JOIN_DELAY_RATIO * reference_delay
    # A player that ignores part of the machines joins late there too, so this test comes first.
    if metric_gaps[POOR_TRIED_SHARE] >= MIN_TRIED_SHARE_GAP:
        return "exploration"
    if is_late and player_metrics[JOIN_DELAY] >= decisive_delay:
        return "joining"
    if metric_gaps[FIRST_PULL_SHARE] >= MIN_FIRST_PULL_SHARE_GAP:
        return "exploration"
    return "joining" if is_late else None
