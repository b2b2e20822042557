import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.history import estimate


def test_ideal_law_matches_the_worked_example():
    threshold_estimate = estimate("1,0,1", "ideal")
    assert threshold_estimate.most_likely == 69
    assert threshold_estimate.likelihood == pytest.approx(0.14814, abs=5e-6)
    assert threshold_estimate.likelihoods[[100, 50, 0]] == pytest.approx(
        [0.028227, 0.121141, 0], abs=5e-7
    )


def test_the_papers_published_estimate_needs_the_first_pull_decayed():
    threshold_estimate = estimate("x,1,0,1", "ideal")
    assert (threshold_estimate.most_likely, round(threshold_estimate.likelihood, 5)) == (
        71,
        0.14815,
    )


def test_kaggle_law_matches_the_worked_example():
    threshold_estimate = estimate([1, 0, 1])
    assert (threshold_estimate.most_likely, round(threshold_estimate.likelihood, 5)) == (
        67,
        0.14983,
    )


@given(st.integers(0, 20))
def test_a_constant_law_gives_the_sample_mean(win_count):
    history = [1] * win_count + [0] * (20 - win_count)
    assert (
        estimate(history, lambda threshold, pull_count: threshold / 100).most_likely
        == 5 * win_count
    )


@pytest.mark.parametrize(("first_result", "expected_threshold"), [(1, 100), (0, 0)])
def test_only_the_first_pull_is_informative_if_the_chance_then_drops_to_zero(
    first_result, expected_threshold
):
    def compute_chance(threshold, pull_count):
        return max(0, threshold / 100 - pull_count)

    single_pull_estimate = estimate([first_result], compute_chance)
    full_estimate = estimate([first_result, 0, 0, 0], compute_chance)
    assert full_estimate.most_likely == expected_threshold
    assert full_estimate.posterior == pytest.approx(single_pull_estimate.posterior)
    with pytest.raises(ValueError, match=r"impossible.*pull 3"):
        estimate([first_result, 0, 1], compute_chance)


def test_a_long_history_does_not_underflow():
    threshold_estimate = estimate([0] * 2000 + [1] * 2000, "ideal", decay=1)
    assert (threshold_estimate.most_likely, threshold_estimate.quantile(0.5)) == (50, 50)


def test_an_empty_history_gives_the_uniform_prior():
    threshold_estimate = estimate("")
    assert (threshold_estimate.mean, threshold_estimate.spread) == pytest.approx(
        (50, np.arange(101).std())
    )
    assert [threshold_estimate.quantile(level) for level in (0, 0.5, 1)] == [0, 50, 100]
    assert threshold_estimate.next_chance == pytest.approx(50 / 101)


def test_a_simultaneous_pull_is_rewarded_before_either_decay():
    assert estimate("1+,0").posterior == pytest.approx(estimate([1, None, 0]).posterior)


@pytest.mark.parametrize(
    ("resolution", "threshold_count"), [(1, 2), (10, 11), (100, 101), (5000, 101)]
)
def test_threshold_count_follows_resolution_up_to_101(resolution, threshold_count):
    thresholds = estimate("1", resolution=resolution).starting_thresholds
    assert (len(thresholds), thresholds[-1]) == (threshold_count, resolution)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("1,2",), "'2'"),
        (("1", "real"), "unknown law"),
        (("1", lambda threshold, pull_count: threshold), "between 0 and 1"),
        (("1", "ideal", -1), "decay .* not -1"),
        (("1", "ideal", 1, 0), "resolution .* not 0"),
    ],
)
def test_invalid_input_error_names_the_cause(arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        estimate(*arguments)
