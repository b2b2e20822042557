"""Contests of more than two players: one against a pool, or all against all."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import Player, PlayerLike, parse_player, parse_players
from local_arena.common.errors import require_range
from local_arena.contests.arena import Arena
from local_arena.contests.match import Match, compute_win_share, play_matches, summarize_phases
from local_arena.contests.terms import Configuration, resolve_terms
from local_arena.episodes.margin_breakdown import MarginBreakdown
from local_arena.reports.gauntlet import render_gauntlet_report
from local_arena.reports.notebook import ReportMixin
from local_arena.reports.tournament import render_tournament_report
from local_arena.statistics.intervals import GROUP_COUNT, Interval, compute_grouped_mean
from local_arena.statistics.ratings import Ratings, fit_ratings
from local_arena.statistics.tally import flatten_interval

DEFAULT_POOL = (
    *("greedy", "bayes_ucb", "vegas", "pretend_updates", "trace_follower"),
    *("optimistic_regression", "quantile_regression", "deceiver"),
)
MAX_PLAYER_COUNT = 100


@dataclass(repr=False)
class Contest(ReportMixin):
    """The matches of a gauntlet or a tournament.

    Attributes:
        players: Every player. A gauntlet's own player has index 0.
        index_pairs: For each match, the indices in `players` of its A and B.
        matches: The matches, in the order played.
        is_gauntlet: Whether to report it as a gauntlet, rather than as a tournament.
    """

    players: list[Player]
    index_pairs: list[tuple[int, int]]
    matches: list[Match]
    is_gauntlet: bool = False

    @classmethod
    def create_gauntlet(cls, player: Player, pool: list[Player], matches: list[Match]) -> Contest:
        """Return the gauntlet made of `matches`: one for `player` against each of `pool`."""
        index_pairs = [(0, opponent_index) for opponent_index in range(1, len(pool) + 1)]
        return cls([player, *pool], index_pairs, matches, is_gauntlet=True)

    def get_player_matches(self, player_index: int) -> list[tuple[Match, int]]:
        """Return the matches of `player_index`, each with its side: 0 for A and 1 for B."""
        return [
            (match, index_pair.index(player_index))
            for match, index_pair in zip(self.matches, self.index_pairs, strict=True)
            if player_index in index_pair
        ]

    def adjusted_margin(self, player: int = 0) -> Interval:
        """Return the mean luck-adjusted margin of the player with index `player`.

        Games that ended in a forfeit are left out.
        """
        player_matches = self.get_player_matches(player)
        margins = [(1 - 2 * side) * match.group_margins for match, side in player_matches]
        game_counts = [match.group_game_counts for match, _ in player_matches]
        return compute_grouped_mean(np.sum(margins, axis=0), np.sum(game_counts, axis=0))

    def get_win_share(self, player_index: int = 0) -> Interval:
        """Return the luck-adjusted win share of `player_index`. A forfeit counts as a loss."""
        return compute_win_share(
            [
                match.group_points[[side, 1 - side]]
                for match, side in self.get_player_matches(player_index)
            ]
        )

    def get_margin_breakdown(self, player_index: int = 0) -> MarginBreakdown:
        """Return the breakdown of the margin of `player_index` over all its matches."""
        breakdowns = (
            match.account.swap_sides() if side else match.account
            for match, side in self.get_player_matches(player_index)
        )
        return sum(breakdowns, MarginBreakdown())

    def find_hardest_matches(self) -> list[int]:
        """Return the index of the lowest-margin match, then of those not significantly higher."""
        match_indices = [
            index for index, match in enumerate(self.matches) if match.tally.adjusted.count
        ]
        match_indices.sort(key=lambda index: self.matches[index].tally.adjusted.mean)
        return [
            index
            for index in match_indices
            if not _has_higher_margin(self.matches[index], self.matches[match_indices[0]])
        ]

    def count_forfeits(self, player_index: int = 0) -> int:
        """Return the number of games that `player_index` forfeited."""
        player_matches = self.get_player_matches(player_index)
        return sum(match.tally.forfeit_counts[side] for match, side in player_matches)

    @cached_property
    def ratings(self) -> Ratings:
        """The players' ratings, fitted to their luck-adjusted results."""
        points = np.zeros((len(self.players), len(self.players), GROUP_COUNT))
        for (index_a, index_b), match in zip(self.index_pairs, self.matches, strict=True):
            points[index_a, index_b], points[index_b, index_a] = match.group_points
        return fit_ratings(points)

    def get_standing(self, player_index: int) -> dict[str, Any]:
        """Return the totals of `player_index` over all its matches, as a JSON record."""
        tallies = [(match.tally, side) for match, side in self.get_player_matches(player_index)]
        return {
            "player": self.players[player_index].label,
            "games": sum(tally.game_count for tally, _ in tallies),
            "wins": sum((tally.win_count, tally.loss_count)[side] for tally, side in tallies),
            "draws": sum(tally.draw_count for tally, _ in tallies),
            "losses": sum((tally.loss_count, tally.win_count)[side] for tally, side in tallies),
            "forfeits": self.count_forfeits(player_index),
            **flatten_interval("adjusted_margin", self.adjusted_margin(player_index)),
            **flatten_interval("win_share", self.get_win_share(player_index)),
            "account": self.get_margin_breakdown(player_index).as_dict(),
        }

    def rank_players(self) -> list[int]:
        """Return the players' indices by descending rating, with those that forfeited last."""
        return sorted(
            range(len(self.players)),
            key=lambda index: (self.count_forfeits(index) > 0, -self.ratings.elo[index]),
        )

    def get_verdict(self) -> dict[str, Any]:
        """Return the JSON keys `best`, `decided`, `rivals`, and their `rival_indices` by rank.

        The rivals are the players without a forfeit that the best does not lead significantly.
        """
        best_index, *other_indices = self.rank_players()
        rival_indices = [
            index
            for index in other_indices
            if not self.count_forfeits(index)
            and self.ratings.get_rating_difference(best_index, index).sign <= 0
        ]
        has_best_forfeited = self.count_forfeits(best_index) > 0
        return {
            "best": None if has_best_forfeited else self.players[best_index].label,
            "decided": not rival_indices and not has_best_forfeited,
            "rivals": [self.players[index].label for index in rival_indices],
            "rival_indices": [other_indices.index(index) + 1 for index in rival_indices],
        }

    def build_cross_table(self) -> list[list[float | None]]:
        """Return each row's luck-adjusted margin against each column, in `rank_players` order."""
        margins: dict[tuple[int, int], float] = {}
        for (index_a, index_b), match in zip(self.index_pairs, self.matches, strict=True):
            if match.tally.adjusted.count:
                margins[index_a, index_b] = match.tally.adjusted.mean
                margins[index_b, index_a] = -match.tally.adjusted.mean
        ranking = self.rank_players()
        return [[margins.get((row, column)) for column in ranking] for row in ranking]

    def as_dict(self) -> dict[str, Any]:
        """Return the record that the command prints with `--json`."""
        return self.as_gauntlet() if self.is_gauntlet else self.as_tournament()

    def as_gauntlet(self) -> dict[str, Any]:
        """Return the record that `santa gauntlet --json` prints."""
        return self.get_standing(0) | {
            "phases": summarize_phases(self.matches),
            "hardest": self.find_hardest_matches(),
            "matches": [match.as_dict() for match in self.matches],
        }

    def as_tournament(self) -> dict[str, Any]:
        """Return the record that `santa tournament --json` prints."""
        ranking = self.rank_players()
        return {
            **self.get_verdict(),
            "standings": [
                self.get_standing(index)
                | flatten_interval("elo", self.ratings.get_rating(index))
                | flatten_interval("behind", self.ratings.get_rating_difference(ranking[0], index))
                for index in ranking
            ],
            "cross_table": self.build_cross_table(),
            "matches": [
                match.as_dict() | {"standings": [ranking.index(index) for index in index_pair]}
                for index_pair, match in zip(self.index_pairs, self.matches, strict=True)
            ],
        }

    def render_report(self) -> Any:
        """Return the report that the command prints, as a rich renderable."""
        return (render_gauntlet_report if self.is_gauntlet else render_tournament_report)(
            self.as_dict()
        )

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each game of each match, for `pandas.DataFrame`."""
        return [row for match in self.matches for row in match.rows()]


def _has_higher_margin(match: Match, other_match: Match) -> bool:
    """Return whether the margin of `match` is significantly higher, in a test paired by group."""
    game_counts = np.minimum(match.group_game_counts, other_match.group_game_counts)
    group_means = match.group_margins / np.maximum(match.group_game_counts, 1)
    other_group_means = other_match.group_margins / np.maximum(other_match.group_game_counts, 1)
    return (
        compute_grouped_mean(game_counts * (group_means - other_group_means), game_counts).sign > 0
    )


def parse_opponents(opponents: Sequence[PlayerLike]) -> list[Player]:
    """Return `opponents` as players. Raises InputError if there are none, or too many."""
    pool = parse_players(opponents)
    require_range("the number of opponents", len(pool), 1, MAX_PLAYER_COUNT - 1)
    return pool


def gauntlet(
    player: PlayerLike,
    opponents: Sequence[PlayerLike] = DEFAULT_POOL,
    games: int = 100,
    terms: Terms | None = None,
    arena: Arena | None = None,
    *,
    seed: int | None = None,
    jobs: int | None = None,
    configuration: Configuration | None = None,
) -> Contest:
    """Play one player against each of a pool, on the same deals.

    Args:
        player: A built-in's name, an agent file's path or a function.
        opponents: Players in the same forms. A directory stands for the agent files in it.
        games: The number of games against each opponent.
        terms, arena, seed, jobs, configuration: As for `match`.

    Returns:
        The contest, in which `player` has index 0.

    Raises:
        InputError: A player cannot be read, a value is out of range, or the store or cluster fails.
    """
    terms = resolve_terms(terms, seed, configuration)
    player = parse_player(player)
    pool = parse_opponents(opponents)
    pairs = [(player, opponent) for opponent in pool]
    matches = play_matches(pairs, range(games), terms, arena, jobs=jobs)
    return Contest.create_gauntlet(player, pool, matches)


def tournament(
    entrants: Sequence[PlayerLike],
    games: int = 100,
    terms: Terms | None = None,
    arena: Arena | None = None,
    *,
    seed: int | None = None,
    jobs: int | None = None,
    configuration: Configuration | None = None,
) -> Contest:
    """Play a round robin, and rate the players.

    Args:
        entrants: Built-ins' names, agent files' paths, directories of agent files, or functions.
        games: The number of games for each pair.
        terms, arena, seed, jobs, configuration: As for `match`.

    Returns:
        The contest, with its players in the order of `entrants`.

    Raises:
        InputError: A player cannot be read, a value is out of range, or the store or cluster fails.
    """
    terms = resolve_terms(terms, seed, configuration)
    players = parse_players(entrants)
    require_range("the number of players", len(players), 2, MAX_PLAYER_COUNT)
    index_pairs = list(itertools.combinations(range(len(players)), 2))
    pairs = [(players[index_a], players[index_b]) for index_a, index_b in index_pairs]
    matches = play_matches(pairs, range(games), terms, arena, jobs=jobs)
    return Contest(players, index_pairs, matches)
