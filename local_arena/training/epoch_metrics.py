"""The margins, forfeits and losses of an epoch's training games."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from local_arena.common.console import print_notice
from local_arena.common.errors import InputError
from local_arena.episodes.record import Episode, Forfeit
from local_arena.reports.formatting import escape_controls, format_round
from local_arena.training.league import League, Role
from local_arena.training.opponent_models import EpisodeSeat
from local_arena.training.opponents import Opponent

MAX_INITIAL_FORFEIT_COUNT = 12  # so many stop a run, if its epoch has no completed game yet


def report_forfeit(label: str, forfeit: Forfeit) -> None:
    """Print the cause and traceback of `forfeit`, by the player `label`, to standard error."""
    message = (
        f"{label} forfeited {format_round(forfeit.step)}: {forfeit.cause}. Such games are left out."
    )
    print_notice(escape_controls(f"{message}\n{forfeit.traceback}".rstrip()))


def _create_margin_lists() -> defaultdict[str, list[float]]:
    return defaultdict(list)


@dataclass
class EpochMetrics:
    """Accumulates the results of games and updates. Margins are the learner's."""

    league: League
    margins_by_member: defaultdict[str, list[float]] = field(default_factory=_create_margin_lists)
    margins_by_exploiter: defaultdict[str, list[float]] = field(
        default_factory=_create_margin_lists
    )
    forfeit_counts: Counter[str] = field(default_factory=Counter)  # by member
    update_metrics: list[dict[str, float]] = field(default_factory=list)
    scout_games: list[EpisodeSeat] = field(default_factory=list)  # with the opponent's seat

    def record_game(self, opponent: Opponent, episode: Episode, seat: int) -> float | None:
        """Record `episode`, in which the learner had `seat` against `opponent`.

        Returns:
            The learner's luck-adjusted margin, or None if the game was forfeited.
        """
        member = self.league.members[opponent.member_index]
        if episode.forfeits:
            self.forfeit_counts[member.label] += 1
            if self.forfeit_counts[member.label] == 1:
                report_forfeit(member.label, episode.forfeits[0])
            return None
        expected_scores = episode.expected_scores
        margin = expected_scores[seat] - expected_scores[1 - seat]
        self.margins_by_member[member.label].append(margin)
        if opponent.exploiter_name:
            self.margins_by_exploiter[opponent.exploiter_name].append(margin)
        if member.has_models and self.league.has_role(Role.SCOUT):
            self.scout_games.append((episode, 1 - seat))
        return margin

    def require_completed_games(self) -> None:
        """Raise `InputError` after `MAX_INITIAL_FORFEIT_COUNT` forfeits with no completed game."""
        if not self.margins_by_member and self.forfeit_counts.total() >= MAX_INITIAL_FORFEIT_COUNT:
            labels = ", ".join(self.forfeit_counts)
            raise InputError(f"{labels} forfeited every game: nothing to learn")

    def get_summary(self) -> dict[str, Any]:
        """Return the mean of each update metric, and `opponents` and `forfeits` by member."""
        values_by_name = defaultdict(list)
        for metrics in self.update_metrics:
            for name, value in metrics.items():
                values_by_name[name].append(value)
        return {
            **{name: float(np.mean(values)) for name, values in values_by_name.items()},
            "opponents": {
                label: float(np.mean(margins))
                for label, margins in sorted(self.margins_by_member.items())
            },
            "forfeits": dict(self.forfeit_counts),
        }
