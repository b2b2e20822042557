import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.stopping import run_stopping_rule, sample_self_play_margins
from local_arena.statistics.intervals import (
    Moments,
    compute_grouped_mean,
    compute_jackknife_interval,
    compute_wilson_interval,
)
from local_arena.statistics.stopping import PRIOR_PRECISION, StoppingRule, compute_sequence_radius


def compute_moments(samples):
    moments = Moments()
    for sample in samples:
        moments.add(sample)
    return moments


@given(st.lists(st.integers(-100, 100), min_size=2, unique=True))
def test_mean_intervals_equal_scipys_t_interval(samples):
    expected = pytest.approx(tuple(stats.ttest_1samp(samples, 0).confidence_interval()))
    assert compute_moments(samples).interval()[1:3] == expected
    assert compute_grouped_mean(np.array(samples), np.ones(len(samples)))[1:3] == expected
    leave_one_out_means = (sum(samples) - np.array(samples)) / (len(samples) - 1)
    assert compute_jackknife_interval(np.mean(samples), leave_one_out_means)[1:3] == expected


@given(st.integers(0, 50), st.integers(1, 50))
def test_wilson_interval_equals_scipys(win_count, loss_count):
    game_count = win_count + loss_count
    expected = stats.binomtest(win_count, game_count).proportion_ci(method="wilson")
    actual = compute_wilson_interval(win_count, game_count)
    assert actual[1:3] == pytest.approx(tuple(expected), abs=1e-6)


def test_the_e_value_at_the_sequence_bound_is_one_over_alpha():
    samples = np.random.default_rng(0).normal(3, 7, 50)
    deviations = samples - samples.mean() - compute_sequence_radius(compute_moments(samples), 0.05)
    precision = 50 + PRIOR_PRECISION
    residual_share = 1 - deviations.sum() ** 2 / precision / (deviations @ deviations)
    e_value = (PRIOR_PRECISION / precision) ** 0.5 * residual_share**-25
    assert e_value == pytest.approx(20)


@pytest.fixture(scope="module")
def self_play_margins():
    return sample_self_play_margins("pretend_updates", 400)


@pytest.mark.parametrize("test_name", ["margin", "sign"])
def test_the_false_positive_rate_is_at_most_alpha(test_name, self_play_margins):
    generator, stopping_rule = np.random.default_rng(0), StoppingRule(test_name, within=0)
    stopping_results = [
        run_stopping_rule(stopping_rule, generator.choice(self_play_margins, 600))
        for _ in range(200)
    ]
    assert (
        np.mean([verdict != "undecided" for verdict, _ in stopping_results]) <= stopping_rule.alpha
    )


def test_the_margin_test_needs_far_fewer_games_than_the_sign_test(self_play_margins):
    generator, mean_game_counts = np.random.default_rng(0), {}
    for test_name in ("margin", "sign"):
        stopping_rule = StoppingRule(test_name)
        samples = (generator.choice(self_play_margins + 3, 30_000) for _ in range(20))
        stopping_results = [run_stopping_rule(stopping_rule, sample) for sample in samples]
        assert {verdict for verdict, _ in stopping_results} == {"first"}
        mean_game_counts[test_name] = np.mean([game_count for _, game_count in stopping_results])
    assert mean_game_counts["sign"] > 8 * mean_game_counts["margin"]


@pytest.mark.parametrize(
    ("margin", "expected_verdict"), [(0, "equal"), (2, "first"), (-2, "second")]
)
def test_zero_variance_decides_at_the_minimum_game_count(margin, expected_verdict):
    assert run_stopping_rule(StoppingRule(), np.full((100, 2), margin)) == (expected_verdict, 30)
