"""A match: many games between two players."""

import contextlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from local_arena.agent_files.jobs import STAGE_COUNT, Outcome, PlayerPair, Terms
from local_arena.agent_files.player import PlayerLike, parse_player
from local_arena.contests.arena import Arena
from local_arena.contests.terms import Configuration, resolve_terms
from local_arena.episodes.analysis import PHASES
from local_arena.episodes.margin_breakdown import MarginBreakdown
from local_arena.episodes.record import Forfeit
from local_arena.reports.contests import render_match_report
from local_arena.reports.notebook import ReportMixin
from local_arena.rules import get_kaggle_configuration, get_round_count
from local_arena.statistics.intervals import (
    GROUP_COUNT,
    Interval,
    compute_grouped_mean,
    compute_grouped_share,
)
from local_arena.statistics.ratings import compute_win_probability
from local_arena.statistics.stopping import StoppingRule, compute_match_verdict
from local_arena.statistics.tally import Tally, flatten_interval

# The game index, both scores, the luck-adjusted margin, and whether each player forfeited.
GAME_RECORD = struct.Struct("<qiid??")
MAX_FORFEIT_CAUSE_COUNT = 5  # kept for each player


@dataclass(repr=False)
class Match(ReportMixin):
    """The games of A against B, from A's side. A side is 0 for A and 1 for B.

    Intervals come from sums over groups of games; a game's group is its index modulo the group
    count.

    Attributes:
        players: A and B.
        terms: The terms of every game.
        stopping_rule: The rule that may have ended the match early.
        tally: Wins, draws, losses, forfeits and margins.
        forfeit_causes: By side and kind of forfeit, the first such game's index and forfeit.
        worst_outcome: The completed game with the lowest luck-adjusted margin.
        group_points: (2, group count), by side. A completed game's point is divided by the chance
            of a win that its luck-adjusted margin gives.
        group_completed_points: (group count,) A's points in games without a forfeit.
        group_margins: (group count,) luck-adjusted margins.
        group_stage_margins: (group count, STAGE_COUNT) luck-adjusted margins.
        account: The margin by kind of pull and class of machine.
        game_records: A packed GAME_RECORD for each game.
    """

    players: PlayerPair
    terms: Terms
    stopping_rule: StoppingRule | None = None
    tally: Tally = field(default_factory=Tally)
    forfeit_causes: dict[tuple[int, str], tuple[int, Forfeit]] = field(default_factory=dict)
    worst_outcome: Outcome | None = None
    group_points: np.ndarray = field(default_factory=lambda: np.zeros((2, GROUP_COUNT)))
    group_completed_points: np.ndarray = field(default_factory=lambda: np.zeros(GROUP_COUNT))
    group_margins: np.ndarray = field(default_factory=lambda: np.zeros(GROUP_COUNT))
    group_stage_margins: np.ndarray = field(
        default_factory=lambda: np.zeros((GROUP_COUNT, STAGE_COUNT))
    )
    account: MarginBreakdown = field(default_factory=MarginBreakdown)
    game_records: bytearray = field(default_factory=bytearray)

    def add_outcome(self, outcome: Outcome) -> float:
        """Add the game `outcome` to every statistic, and return A's share of its point."""
        game_index, score, opponent_score, adjusted_margin = outcome[:4]
        group_index = game_index % GROUP_COUNT
        has_forfeited = [False, False]
        for forfeit in outcome.forfeits:
            has_forfeited[forfeit.seat] = True
            cause_count = sum(side == forfeit.seat for side, _ in self.forfeit_causes)
            if cause_count < MAX_FORFEIT_CAUSE_COUNT:
                self.forfeit_causes.setdefault(
                    (forfeit.seat, forfeit.grouping_key), (game_index, forfeit)
                )
        result_sign = self.tally.add(score - opponent_score, adjusted_margin, has_forfeited)
        self.game_records += GAME_RECORD.pack(*outcome[:4], *has_forfeited)
        if outcome.forfeits:
            point_share = (1 + result_sign) / 2
        else:
            round_count = get_round_count(self.terms.rules)
            point_share = compute_win_probability(
                adjusted_margin, score + opponent_score, round_count
            )
            self.group_stage_margins[group_index] += np.frombuffer(outcome.stage_margins, "<f4")
            self.group_completed_points[group_index] += point_share
            self.group_margins[group_index] += adjusted_margin
            self.account.add(np.frombuffer(outcome.margin_breakdown, "<f4"), game_index)
            if not self.worst_outcome or adjusted_margin < self.worst_outcome.adjusted_margin:
                self.worst_outcome = outcome
        self.group_points[0, group_index] += point_share
        self.group_points[1, group_index] += 1 - point_share
        return point_share

    @property
    def win_share(self) -> Interval:
        """A's luck-adjusted win share, in which a forfeit counts as it does in the results."""
        return compute_win_share([self.group_points])

    @property
    def group_game_counts(self) -> np.ndarray:
        """The number of completed games in each group, of shape (group count,)."""
        return self.account.game_counts

    def render_report(self) -> Any:
        """Return the report that `santa match` prints, as a rich renderable."""
        return render_match_report(self.as_dict())

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each game, for `pandas.DataFrame`. A forfeited game has no margins."""
        player_label, opponent_label = (player.label for player in self.players)
        rows = []
        for record in GAME_RECORD.iter_unpack(self.game_records):
            game_index, score, opponent_score, adjusted_margin, *has_forfeited = record
            is_completed = not any(has_forfeited)
            rows.append(
                {
                    "player": player_label,
                    "opponent": opponent_label,
                    "game": game_index,
                    "seat": game_index % 2,
                    "score": score,
                    "opponent_score": opponent_score,
                    "margin": score - opponent_score if is_completed else None,
                    "adjusted_margin": adjusted_margin if is_completed else None,
                    "forfeited": has_forfeited[0],
                    "opponent_forfeited": has_forfeited[1],
                }
            )
        return rows

    @property
    def cumulative_margins(self) -> list[float]:
        """A's mean luck-adjusted margin at the start and after each of STAGE_COUNT stages."""
        stage_means = self.group_stage_margins.sum(axis=0) / max(self.tally.adjusted.count, 1)
        return accumulate_stages(stage_means, self.tally.adjusted.mean)

    @property
    def verdict(self) -> str:
        """`first`, `second`, `equal` or `undecided`. It never favours a player that forfeited."""
        return compute_match_verdict(self.tally, self.stopping_rule)

    def as_dict(self) -> dict[str, Any]:
        """Return the record that `santa match --json` prints."""
        labels = [player.label for player in self.players]
        summary = {
            "players": labels,
            **self.tally.as_dict(),
            **flatten_interval("win_share", self.win_share),
            "verdict": self.verdict,
            "worst_game": self.worst_outcome.game_index if self.worst_outcome else None,
            "lead": self.cumulative_margins,
            "account": self.account.as_dict(),
            "phases": summarize_phases([self]),
            "forfeit_causes": [
                {
                    "player": labels[side],
                    "game": game_index,
                    "seat": (game_index + side) % 2,
                    "step": forfeit.step,
                    "cause": forfeit.cause,
                    "traceback": forfeit.traceback,
                }
                for (side, _), (game_index, forfeit) in self.forfeit_causes.items()
            ],
            "seed": self.terms.seed,
            "configuration": get_kaggle_configuration(self.terms.rules),
        }
        if self.stopping_rule:
            summary["stopping"] = self.stopping_rule.as_dict(self.tally.adjusted)
        return summary


def compute_win_share(group_points: Sequence[np.ndarray]) -> Interval:
    """Return the first side's share of `group_points`: one (2, group count) array per match."""
    points = np.sum(group_points, axis=0)
    return compute_grouped_share(points[0], np.rint(points.sum(axis=0)))


def accumulate_stages(stage_means: np.ndarray, total_margin: float) -> list[float]:
    """Return 0 and the running sums of `stage_means`, of shape (STAGE_COUNT,).

    The last sum is replaced by `total_margin`, since the stages are stored with single precision.
    """
    return [0.0, *np.cumsum(stage_means[:-1]).tolist(), total_margin]


def sum_phases(stage_values: np.ndarray) -> dict[str, np.ndarray]:
    """Sum the last axis of `stage_values`, of shape (..., STAGE_COUNT), for each of PHASES."""
    return {
        phase: stage_values[..., round(start * STAGE_COUNT) : round(end * STAGE_COUNT)].sum(axis=-1)
        for phase, (start, end) in PHASES.items()
    }


def summarize_phases(matches: Sequence[Match]) -> dict[str, Any]:
    """Return the part of A's luck-adjusted margin over `matches` in each phase, as JSON keys."""
    stage_margins = np.sum([match.group_stage_margins for match in matches], axis=0)
    game_counts = np.sum([match.group_game_counts for match in matches], axis=0)
    summary: dict[str, Any] = {}
    for phase, group_sums in sum_phases(stage_margins).items():
        summary |= flatten_interval(phase, compute_grouped_mean(group_sums, game_counts))
    return summary


def play_matches(
    pairs: Sequence[PlayerPair],
    game_indices: range,
    terms: Terms | None = None,
    arena: Arena | None = None,
    stopping_rule: StoppingRule | None = None,
    jobs: int | None = None,
) -> list[Match]:
    """Play the games `game_indices` for each of `pairs`, and return a match for each.

    `terms`, `arena`, `jobs` and the errors are as for `match`. All play ends as soon as
    `stopping_rule` decides one match.
    """
    terms, arena = terms or Terms(), arena or Arena()
    matches = [Match(pair, terms, stopping_rule) for pair in pairs]
    with (
        arena.open_contest(jobs),
        contextlib.closing(arena.play_pairs(pairs, game_indices, terms)) as outcomes,
    ):
        for pair_index, outcome in outcomes:
            matches[pair_index].add_outcome(outcome)
            if (
                stopping_rule
                and stopping_rule.compute_verdict(matches[pair_index].tally) != "undecided"
            ):
                break
    return matches


def match(
    a: PlayerLike,
    b: PlayerLike,
    games: int = 200,
    terms: Terms | None = None,
    arena: Arena | None = None,
    until: StoppingRule | None = None,
    first_game: int = 0,
    *,
    seed: int | None = None,
    jobs: int | None = None,
    configuration: Configuration | None = None,
) -> Match:
    """Play two players against each other. They swap seats after every game.

    Args:
        a: A built-in's name, an agent file's path or a function. Results are from its side.
        b: Its opponent, in the same forms.
        games: The number of games.
        terms: The rules, seed, engine and time bank; by default the competition's, with seed 0.
        arena: Where and how to play; by default on all cores, with the user's results store.
        until: A rule that ends the match as soon as the verdict is known.
        first_game: The index of the first game.
        seed: Overrides `terms.seed`.
        jobs: The number of cores. Overrides `arena.jobs`, for this call only.
        configuration: Rules by Kaggle's keys, such as `{"banditCount": 50}`. Each key overrides
            that one of `terms.rules`.

    Returns:
        The match, with its verdict, statistics and a row for each game.

    Raises:
        InputError: A player cannot be read, a value is out of range, or the store or cluster fails.
    """
    terms = resolve_terms(terms, seed, configuration)
    pair = (parse_player(a), parse_player(b))
    game_indices = range(first_game, first_game + games)
    return play_matches([pair], game_indices, terms, arena, until, jobs)[0]
