"""95% confidence intervals from running sums."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

NORMAL_QUANTILE = 1.959964  # the standard normal distribution's 97.5% quantile
GROUP_COUNT = 64  # games are also summed by game index modulo this, to compare pairs deal by deal


class Interval(NamedTuple):
    """An estimate with its 95% confidence bounds. A field is None if the sample is too small."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None
    standard_error: float | None = None

    @property
    def sign(self) -> int:
        """1 if the interval lies wholly above zero, -1 if wholly below, otherwise 0."""
        return ((self.low or 0) > 0) - ((self.high or 0) < 0)

    def clip(self, minimum: float, maximum: float) -> Interval:
        """Return this interval with its bounds limited to the range `minimum` to `maximum`."""
        if self.low is None or self.high is None:
            return self
        return self._replace(low=max(self.low, minimum), high=min(self.high, maximum))


@dataclass
class Moments:
    """Welford's running mean and sum of squared deviations."""

    count: int = 0
    mean: float = 0.0
    squared_deviation_sum: float = 0.0

    def add(self, value: float) -> None:
        """Add `value` to the sample."""
        self.count += 1
        deviation = value - self.mean
        self.mean += deviation / self.count
        self.squared_deviation_sum += deviation * (value - self.mean)

    def interval(self) -> Interval:
        """Return Student's t interval for the mean. It has no bounds below two values."""
        if self.count < 2:
            return Interval(self.mean if self.count else None)
        variance = self.squared_deviation_sum / (self.count - 1)
        return _compute_t_interval(self.mean, math.sqrt(variance / self.count), self.count)


def compute_t_quantile(sample_size: int, alpha: float = 0.05) -> float:
    """Return the two-sided critical t value at level `alpha` for a mean of `sample_size` values."""
    return float(stdtrit(sample_size - 1, 1 - alpha / 2))


def _compute_t_interval(mean: float, standard_error: float, sample_size: int) -> Interval:
    half_width = compute_t_quantile(sample_size) * standard_error
    return Interval(mean, mean - half_width, mean + half_width, standard_error)


def compute_normal_interval(mean: float, standard_error: float) -> Interval:
    """Return the interval of a normally distributed estimate `mean` with `standard_error`."""
    return Interval(
        mean,
        mean - NORMAL_QUANTILE * standard_error,
        mean + NORMAL_QUANTILE * standard_error,
        standard_error,
    )


def compute_jackknife_interval(
    estimate: float, leave_one_out_estimates: np.ndarray, known_variance: float = 0.0
) -> Interval:
    """Return the jackknife interval of `estimate`. It has no bounds below two groups.

    Args:
        estimate: The value computed from all groups.
        leave_one_out_estimates: Shape (group_count,), the value without each independent group.
        known_variance: Variance from another source, added to the jackknife's.
    """
    mean, group_count = float(estimate), len(leave_one_out_estimates)
    if group_count < 2:
        return Interval(mean)
    variance = (group_count - 1) * leave_one_out_estimates.var()
    half_width = math.sqrt(
        compute_t_quantile(group_count) ** 2 * variance + NORMAL_QUANTILE**2 * known_variance
    )
    standard_error = math.sqrt(variance + known_variance)
    return Interval(mean, mean - half_width, mean + half_width, standard_error)


def compute_grouped_mean(group_sums: np.ndarray, group_sizes: np.ndarray) -> Interval:
    """Return the mean of values that are independent between groups but not within them.

    Args:
        group_sums: Shape (group_count,), the sum of each group's values.
        group_sizes: Shape (group_count,), the number of values in each group, which may be 0.
    """
    group_count = int(np.count_nonzero(group_sizes))
    mean = float(group_sums.sum() / group_sizes.sum()) if group_count else None
    if mean is None or group_count < 2:
        return Interval(mean)
    variance = ((group_sums - mean * group_sizes) ** 2).sum() * group_count / (group_count - 1)
    return _compute_t_interval(mean, float(math.sqrt(variance) / group_sizes.sum()), group_count)


def compute_grouped_share(group_sums: np.ndarray, group_sizes: np.ndarray) -> Interval:
    """Return `compute_grouped_mean(group_sums, group_sizes)`, clipped to the range 0 to 1."""
    return compute_grouped_mean(group_sums, group_sizes).clip(0.0, 1.0)


def estimate_difference(
    baseline_intervals: Sequence[Interval], new_intervals: Sequence[Interval]
) -> Interval:
    """Return the mean of `new_intervals` minus the mean of `baseline_intervals`.

    The estimates must be independent. The result has no bounds if any lacks a standard error.
    """
    weighted_estimates = [
        (-1 / len(baseline_intervals), estimate) for estimate in baseline_intervals
    ]
    weighted_estimates += [(1 / len(new_intervals), estimate) for estimate in new_intervals]
    mean = sum(weight * (estimate.mean or 0) for weight, estimate in weighted_estimates)
    if any(estimate.standard_error is None for _, estimate in weighted_estimates):
        return Interval(mean)
    weighted_errors = [
        weight * (estimate.standard_error or 0) for weight, estimate in weighted_estimates
    ]
    return compute_normal_interval(mean, math.hypot(*weighted_errors))


def compute_wilson_interval(success_count: float, trial_count: int) -> Interval:
    """Return Wilson's score interval for `success_count` successes in `trial_count` trials."""
    if not trial_count:
        return Interval()
    success_rate = success_count / trial_count
    shrinkage = NORMAL_QUANTILE**2 / trial_count
    standard_error = math.sqrt(success_rate * (1 - success_rate) / trial_count)
    centre = success_rate + shrinkage / 2
    half_width = NORMAL_QUANTILE * math.sqrt(standard_error**2 + shrinkage / (4 * trial_count))
    lower_bound = (centre - half_width) / (1 + shrinkage)
    upper_bound = (centre + half_width) / (1 + shrinkage)
    return Interval(success_rate, max(lower_bound, 0.0), min(upper_bound, 1.0), standard_error)
