"""Sequential tests that stop a match as early as a stated error rate allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from agent.sign_test import VERDICTS, score_table, verdict
from local_arena.common.errors import create_unknown_name_error, require_range
from local_arena.statistics.intervals import Moments, compute_t_quantile
from local_arena.statistics.tally import Tally

TEST_NAMES = ("margin", "sign")
MIN_GAME_COUNT = 30
PRIOR_PRECISION = 8.0  # c^2: most sensitive to margins near 1 / c of a game's standard deviation


def compute_sequence_radius(moments: Moments, alpha: float) -> float:
    """Return the half-width of a confidence sequence for the mean of `moments`, at level `alpha`.

    This is Wang and Ramdas's t-test confidence sequence, which holds at every sample size at once.
    It contains the means whose e-value sqrt(c^2 / (n + c^2)) * (1 - S^2 / ((n + c^2) V))^(-n/2) is
    below 1 / alpha, where S and V sum the deviations from that mean and their squares.
    The result is infinite while the sample is too small to bound the mean.
    """
    if moments.count < MIN_GAME_COUNT:
        return math.inf
    posterior_precision = moments.count + PRIOR_PRECISION
    critical_ratio = (alpha**2 * PRIOR_PRECISION / posterior_precision) ** (1 / moments.count)
    denominator = critical_ratio * posterior_precision - PRIOR_PRECISION
    if denominator <= 0:
        return math.inf
    variance = moments.squared_deviation_sum / moments.count
    return math.sqrt(variance * posterior_precision * (1 - critical_ratio) / denominator)


@dataclass(frozen=True)
class StoppingRule:
    """The settings of a sequential test. An invalid value raises InputError."""

    test: str = "margin"  # on the luck-adjusted margin; "sign" counts wins instead
    alpha: float = 0.05  # the probability of separating equal players, in either direction
    # A difference known to be no larger than this counts as equal. It is a margin in a match, and
    # percentage points of win share against a baseline.
    within: float = 1.0

    def __post_init__(self) -> None:
        if self.test not in TEST_NAMES:
            raise create_unknown_name_error("test", self.test, TEST_NAMES)
        require_range("alpha", self.alpha, 1e-12, 0.5)
        require_range("within", self.within, 0, 1e6)

    @cached_property
    def _stopping_scores(self) -> np.ndarray:
        return score_table(10**9, self.alpha / 2)

    def compute_verdict(self, tally: Tally) -> str:
        """Return the verdict on `tally`: `first`, `second`, `equal` or, to go on, `undecided`."""
        if self.test == "margin":
            mean = tally.adjusted.mean
            half_width = compute_sequence_radius(tally.adjusted, self.alpha)
            if abs(mean) > half_width:
                return "first" if mean > 0 else "second"
            if abs(mean) + half_width <= self.within:
                return "equal"
            if not any(tally.forfeit_counts):  # forfeits give no margins, so wins must decide then
                return "undecided"
        return VERDICTS[verdict(tally.win_count, tally.loss_count, self._stopping_scores)]

    def compute_bounds(self, moments: Moments) -> list[float] | None:
        """Return the confidence sequence's bounds on the mean of `moments`; None if unbounded."""
        half_width = compute_sequence_radius(moments, self.alpha)
        bounds = [moments.mean - half_width, moments.mean + half_width]
        return bounds if math.isfinite(half_width) else None

    def as_dict(self, margins: Moments) -> dict[str, Any]:
        """Return the settings, and the `sequence_interval` of `margins` (None if unbounded)."""
        return {
            "test": self.test,
            "alpha": self.alpha,
            "within": self.within,
            "sequence_interval": self.compute_bounds(margins),
        }


def compute_confidence_radius(
    moments: Moments, rule: StoppingRule | None, comparison_count: int
) -> float:
    """Return the Bonferroni-corrected half-width for the mean of `moments`, or infinity.

    Args:
        moments: The sample.
        rule: The contest's stopping rule, or None for a fixed sample size at the 5% level.
        comparison_count: The number of means whose intervals must hold together.
    """
    if rule:
        return compute_sequence_radius(moments, rule.alpha / comparison_count)
    standard_error = moments.interval().standard_error
    if standard_error is None:
        return math.inf
    return standard_error * compute_t_quantile(moments.count, 0.05 / comparison_count)


def compute_match_verdict(tally: Tally, rule: StoppingRule | None = None) -> str:
    """Return `first`, `second`, `equal` or `undecided` for `tally`.

    Without a `rule`, the 95% interval decides: that of the win rate if any game was forfeited,
    otherwise that of the luck-adjusted margin. A player that forfeited is never better or equal.
    """
    if rule:
        match_verdict = rule.compute_verdict(tally)
    else:
        sign = tally.adjusted.interval().sign
        if any(tally.forfeit_counts):
            _, lower_bound, upper_bound, _ = tally.win_rate
            sign = ((lower_bound or 0) > 0.5) - ((upper_bound or 1) < 0.5)
        match_verdict = {1: "first", -1: "second", 0: "undecided"}[sign]
    return exclude_forfeiters(match_verdict, tally.forfeit_counts)


def exclude_forfeiters(match_verdict: str, forfeit_counts: Sequence[int]) -> str:
    """Return `match_verdict`, or `undecided` if it calls a player that forfeited better or equal.

    `forfeit_counts` has the first player's count, then the second's.
    """
    is_excluded = {
        "first": forfeit_counts[0] > 0,
        "second": forfeit_counts[1] > 0,
        "equal": any(forfeit_counts),
    }
    return "undecided" if is_excluded.get(match_verdict) else match_verdict
