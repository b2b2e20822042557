import numpy as np
import pytest

from benchmarks.ratings import DealResults, play_deals, simulate_tournaments, sum_points
from local_arena.agent_files.jobs import Terms
from local_arena.statistics.ratings import (
    compute_win_probability,
    fit_elo,
    fit_ladder_ratings,
    fit_ratings,
)


def generate_deals(pair_margins, deal_count, generator):
    """Add the noise of strong agents to `pair_margins`; part of it is common to each deal."""
    shape = (deal_count, len(pair_margins))
    adjusted_margins = generator.normal(pair_margins, 6, shape)
    adjusted_margins += generator.normal(0, 3, (deal_count, 1))
    point_shares = np.vectorize(compute_win_probability)(adjusted_margins, 1280, 1999)
    return DealResults(adjusted_margins, generator.normal(0, 28, shape), point_shares)


def test_elo_inverts_the_logistic_curve():
    elo = np.array([200.0, 0, -200])
    points = 1000 / (1 + 10 ** ((elo[None] - elo[:, None]) / 400)) * (1 - np.eye(3))
    assert fit_elo(points) == pytest.approx(elo, abs=0.01)


def test_win_probabilities_predict_the_win_rate():
    deals = play_deals(["vegas", "greedy"], 1000, Terms())
    win_points = (np.sign(np.round(deals.adjusted_margins + deals.reward_noise)) + 1) / 2
    assert 0.6 < win_points.mean() < 0.9
    assert deals.point_shares.mean() == pytest.approx(win_points.mean(), abs=0.03)


def test_an_undefeated_player_has_a_finite_rating():
    ratings = fit_ratings(sum_points(np.ones((20, 1))))
    winner_rating = ratings.get_rating(0)
    assert 0 < winner_rating.low < winner_rating.mean - 10 and winner_rating.high < 1000
    assert winner_rating.mean == pytest.approx(-ratings.get_rating(1).mean)


def test_equal_players_have_equal_ratings():
    ratings = fit_ratings(sum_points(np.tile([[0.4], [0.6]], (10, 1))))
    assert ratings.get_rating_difference(0, 1).sign == 0 and ratings.elo == pytest.approx(
        [0, 0], abs=1e-6
    )


def test_one_game_gives_no_significant_difference():
    assert fit_ratings(sum_points(np.ones((1, 1)))).get_rating_difference(0, 1).sign == 0


def test_a_large_margin_over_a_weak_player_does_not_change_the_order():
    deals = generate_deals([4, 70, 600], 30, np.random.default_rng(0))
    assert fit_ratings(sum_points(deals.point_shares)).get_rating_difference(0, 1).sign == 1


def test_adjusted_points_are_eight_times_as_sample_efficient_and_calibrated():
    deals = generate_deals([2, 4, 100, 2, 100, 100], 3000, np.random.default_rng(0))
    rate_intervals = simulate_tournaments(deals, 16, 200).values()
    adjusted_accuracy, win_accuracy, long_win_accuracy, rating_coverage, lead_coverage = (
        rate_intervals
    )
    assert adjusted_accuracy.mean >= long_win_accuracy.mean > win_accuracy.high
    assert rating_coverage.mean > 0.93 and 0.91 < lead_coverage.mean < 0.99


def test_one_of_equal_players_is_rarely_significantly_best():
    generator, decided_count = np.random.default_rng(0), 0
    for _ in range(200):
        ratings = fit_ratings(sum_points(generate_deals([0, 0, 0], 10, generator).point_shares))
        *other_indices, best_index = np.argsort(ratings.elo)
        decided_count += all(
            ratings.get_rating_difference(best_index, other_index).sign == 1
            for other_index in other_indices
        )
    assert decided_count <= 10


def test_ladder_ratings_adjust_for_opponents_and_sample_size():
    strong_team, weak_team, weak_opponents_team, strong_opponents_team, one_game_team = range(5)
    points = np.zeros((5, 5))
    for team, opponent, game_count, win_rate in [
        (strong_team, weak_team, 60, 0.9),
        (weak_opponents_team, weak_team, 30, 0.7),
        (strong_opponents_team, strong_team, 30, 0.5),
        (one_game_team, weak_opponents_team, 1, 1.0),
    ]:
        points[team, opponent] = game_count * win_rate
        points[opponent, team] = game_count * (1 - win_rate)
    elo = fit_ladder_ratings(points)
    assert elo[strong_opponents_team].mean > elo[one_game_team].mean > elo[weak_opponents_team].mean
    assert elo[weak_opponents_team].mean > elo[weak_team].mean
    assert elo[one_game_team].standard_error > 1.5 * elo[strong_team].standard_error
