"""Measures how reliably a tournament ranks close players, and its intervals' coverage.

By default it plays 600 deals, samples 1,000 tournaments from them, and compares each with the
ratings from all 600. In DEFAULT_PLAYERS, `agent_0_3` and `self_play_network` are 4 points a game
apart. The close field in docs/statistics.md spans 28 Elo.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import typer

from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import parse_players
from local_arena.cli.output import print_renderable
from local_arena.contests.arena import Arena
from local_arena.reports.formatting import create_table, format_mean
from local_arena.rules import get_round_count
from local_arena.statistics.intervals import (
    GROUP_COUNT,
    Interval,
    compute_grouped_mean,
    compute_wilson_interval,
)
from local_arena.statistics.ratings import compute_win_probability, fit_ratings
from local_arena.statistics.tally import flatten_interval

DEFAULT_PLAYERS = ("agent_0_3", "self_play_network", "quantile_regression", "vegas", "random")
GAME_COUNT_FACTOR = 8  # ratings on wins are also tried with this many times the games


class DealResults(NamedTuple):
    """Arrays of shape (deal_count, pair_count), for the first player of each pair."""

    adjusted_margins: np.ndarray
    reward_noise: np.ndarray  # the real margin minus the luck-adjusted one
    point_shares: np.ndarray  # the share of the game's point


def play_deals(player_names: Sequence[str], deal_count: int, terms: Terms) -> DealResults:
    """Play `deal_count` games under `terms` between every two of `player_names`."""
    player_pairs = list(itertools.combinations(parse_players(player_names), 2))
    deal_statistics = np.zeros((deal_count, len(player_pairs), 3))
    for pair_index, outcome in Arena(store=None).play_pairs(player_pairs, range(deal_count), terms):
        total_score = outcome.score + outcome.opponent_score
        reward_noise = outcome.score - outcome.opponent_score - outcome.adjusted_margin
        point_share = compute_win_probability(
            outcome.adjusted_margin, total_score, get_round_count(terms.rules)
        )
        deal_statistics[outcome.game_index, pair_index] = (
            outcome.adjusted_margin,
            reward_noise,
            point_share,
        )
    return DealResults(*np.moveaxis(deal_statistics, 2, 0))


def sum_points(point_shares: np.ndarray, group_count: int = GROUP_COUNT) -> np.ndarray:
    """Sum `point_shares`, of shape (deal_count, pair_count), into `fit_ratings`'s argument.

    The result has shape (player_count, player_count, group_count).
    """
    player_count = int(np.sqrt(2 * point_shares.shape[1])) + 1
    points = np.zeros((player_count, player_count, group_count))
    first_indices, second_indices = np.triu_indices(player_count, 1)
    for group_index in range(group_count):
        group_shares = point_shares[group_index::group_count]
        points[first_indices, second_indices, group_index] = group_shares.sum(axis=0)
        points[second_indices, first_indices, group_index] = (1 - group_shares).sum(axis=0)
    return points


def _is_in_interval(interval: Interval, value: float) -> bool:
    return interval.low is not None and interval.low <= value <= (interval.high or 0)


def simulate_tournaments(
    deals: DealResults, game_count: int, run_count: int
) -> dict[str, Interval]:
    """Resample `run_count` tournaments of `game_count` games a pair from `deals`.

    Returns:
        By label, the rates of correct rankings and of covering intervals. The ratings from all of
        `deals` count as the true ones.
    """
    generator = np.random.default_rng(0)
    true_elo = fit_ratings(sum_points(deals.point_shares, 1)).elo
    true_order = np.argsort(-true_elo)
    true_lead = true_elo[true_order[0]] - true_elo[true_order[1]]

    def is_win_ranking_correct(sample_size: int) -> bool:
        # The noise is resampled with a random sign, so that its sample mean does not bias wins.
        noise = generator.choice(deals.reward_noise, sample_size)
        noise *= generator.choice([-1, 1], (sample_size, 1))
        margins = np.round(generator.choice(deals.adjusted_margins, sample_size) + noise)
        elo = fit_ratings(sum_points((np.sign(margins) + 1) / 2, 1)).elo
        jittered_elo = elo + generator.normal(0, 1e-3, len(elo))  # breaks ties at random
        return np.array_equal(np.argsort(-jittered_elo), true_order)

    def measure_win_ranking(sample_size: int) -> Interval:
        success_count = sum(is_win_ranking_correct(sample_size) for _ in range(run_count))
        return compute_wilson_interval(success_count, run_count)

    correct_order_count, covered_lead_count = 0, 0
    covered_rating_counts = np.zeros(run_count)
    for run_index in range(run_count):
        deal_indices = generator.integers(len(deals.point_shares), size=game_count)
        ratings = fit_ratings(sum_points(deals.point_shares[deal_indices]))
        correct_order_count += np.array_equal(np.argsort(-ratings.elo), true_order)
        covered_rating_counts[run_index] = sum(
            _is_in_interval(ratings.get_rating(index), true_elo[index]) for index in true_order
        )
        covered_lead_count += _is_in_interval(
            ratings.get_rating_difference(*true_order[:2]), true_lead
        )
    return {
        "right order, by luck-adjusted points": compute_wilson_interval(
            correct_order_count, run_count
        ),
        "right order, by wins": measure_win_ranking(game_count),
        f"right order, by wins with {GAME_COUNT_FACTOR} times the games": measure_win_ranking(
            GAME_COUNT_FACTOR * game_count
        ),
        "ratings covered": compute_grouped_mean(
            covered_rating_counts, np.full(run_count, len(true_elo))
        ),
        "leads of the first over the second covered": compute_wilson_interval(
            covered_lead_count, run_count
        ),
    }


def main(
    player: list[str] | None = None, deals: int = 600, games: int = 30, runs: int = 1000
) -> None:
    """Play `deals` deals, then resample `runs` tournaments of `games` games a pair."""
    deal_results = play_deals(player or DEFAULT_PLAYERS, deals, Terms())
    rates = simulate_tournaments(deal_results, games, runs)
    print(
        f"Elo from all deals: {fit_ratings(sum_points(deal_results.point_shares, 1)).elo.round()}"
    )
    first_pair_margin = deal_results.adjusted_margins[:, 0].mean()
    print(f"the first two players' luck-adjusted margin: {first_pair_margin:+.1f}")
    rows = [
        (label, format_mean(flatten_interval("share", share), "share", ".1%"))
        for label, share in rates.items()
    ]
    print_renderable(
        create_table((f"of {runs:,} tournaments of {games} games a pair", "share"), rows)
    )


if __name__ == "__main__":
    typer.run(main)
