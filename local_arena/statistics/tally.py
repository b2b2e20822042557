"""One player's accumulated results, in constant memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from local_arena.statistics.intervals import Interval, Moments, compute_wilson_interval


@dataclass
class Tally:
    """Counts of a player's results, and the moments of its margins in games without a forfeit."""

    win_count: int = 0
    draw_count: int = 0
    loss_count: int = 0
    # The player's count, then its opponents'.
    forfeit_counts: list[int] = field(default_factory=lambda: [0, 0])
    margin: Moments = field(default_factory=Moments)
    adjusted: Moments = field(default_factory=Moments)  # the luck-adjusted margin

    def add(self, margin: float, adjusted_margin: float, has_forfeited: Sequence[bool]) -> int:
        """Count one game, and return 1 for a win, 0 for a draw or -1 for a loss.

        Args:
            margin: The player's score minus the opponent's.
            adjusted_margin: The player's luck-adjusted margin.
            has_forfeited: For the player, then the opponent. A double forfeit is a draw.
        """
        if has_forfeited[0] or has_forfeited[1]:
            self.forfeit_counts = [
                self.forfeit_counts[side] + has_forfeited[side] for side in range(2)
            ]
            margin = has_forfeited[1] - has_forfeited[0]
        else:
            self.margin.add(margin)
            self.adjusted.add(adjusted_margin)
        self.win_count += margin > 0
        self.draw_count += margin == 0
        self.loss_count += margin < 0
        return (margin > 0) - (margin < 0)

    @property
    def game_count(self) -> int:
        """The number of games, including forfeited ones."""
        return self.win_count + self.draw_count + self.loss_count

    @property
    def win_rate(self) -> Interval:
        """The share of games won, where a draw counts as half a win."""
        return compute_wilson_interval(self.win_count + self.draw_count / 2, self.game_count)

    def as_dict(self) -> dict[str, Any]:
        """Return the counts, the win rate and both margins, under their JSON keys."""
        return {
            "games": self.game_count,
            "wins": self.win_count,
            "draws": self.draw_count,
            "losses": self.loss_count,
            "forfeits": self.forfeit_counts,
            **flatten_interval("win_rate", self.win_rate),
            **flatten_interval("margin", self.margin.interval()),
            **flatten_interval("adjusted_margin", self.adjusted.interval()),
        }


def flatten_interval(key: str, interval: Interval) -> dict[str, Any]:
    """Return `interval` as the JSON keys `key`, `key_interval` and `key_se`."""
    bounds = None if interval.low is None else [interval.low, interval.high]
    return {key: interval.mean, f"{key}_interval": bounds, f"{key}_se": interval.standard_error}
