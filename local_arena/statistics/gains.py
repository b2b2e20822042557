"""Paired differences between two versions of a player, and the verdict on them."""

from local_arena.statistics.intervals import Interval, Moments
from local_arena.statistics.stopping import (
    StoppingRule,
    compute_confidence_radius,
    compute_match_verdict,
    compute_sequence_radius,
)
from local_arena.statistics.tally import Tally

PERCENT = 100  # `StoppingRule.within` is in percentage points of win share here
# A smaller gain prints as 0.0%. Against opponents that both versions always beat, such a gain can
# be significant without changing any result.
MIN_WIN_SHARE_GAIN = 0.0005
# Against a much weaker or stronger opponent, most of the variance comes from rare upsets, which a
# sample may lack. The variance therefore includes one game with a gain of this size.
RARE_OUTCOME_GAIN = 1 / 3


class WinShareGains:
    """The new version's luck-adjusted win share minus the baseline's, with one value per deal."""

    def __init__(self, opponent_count: int = 1) -> None:
        """Start an empty sample whose values are means over `opponent_count` opponents."""
        moments = Moments(squared_deviation_sum=(RARE_OUTCOME_GAIN / opponent_count) ** 2)
        self.tally = Tally(adjusted=moments)  # a deal with a positive gain counts as a win

    def add(self, gain: float) -> None:
        """Add one deal's `gain`, from -1 to 1."""
        self.tally.add(gain, gain, (False, False))

    @property
    def moments(self) -> Moments:
        """The moments of the gains."""
        return self.tally.adjusted

    @property
    def interval(self) -> Interval:
        """The mean gain, with the interval of a paired t-test, widened by RARE_OUTCOME_GAIN.

        The bounds are clipped to the range of a gain, -1 to 1.
        """
        return self.moments.interval().clip(-1.0, 1.0)

    def compute_verdict(self, rule: StoppingRule | None) -> str:
        """Return `first`, `second`, `equal` or `undecided`, by `rule` or else the 95% interval."""
        mean = self.moments.mean
        verdict = compute_match_verdict(self.tally, rule)
        # The sign test ignores the sizes of the gains, so it can disagree with their mean.
        sign = {"first": 1, "second": -1}.get(verdict, 0)
        if sign * mean >= MIN_WIN_SHARE_GAIN:
            return verdict
        if rule and rule.test == "margin":
            max_gain = abs(mean) + compute_sequence_radius(self.moments, rule.alpha)
            if PERCENT * max_gain <= rule.within:
                return "equal"
        return "undecided"

    def is_negative(self, rule: StoppingRule | None, comparison_count: int) -> bool:
        """Return whether the gain is significantly negative, as one of `comparison_count` tests.

        The test allows for early stopping if there is a `rule`.
        """
        radius = compute_confidence_radius(self.moments, rule, comparison_count)
        return self.moments.mean <= -MIN_WIN_SHARE_GAIN and self.moments.mean + radius < 0
