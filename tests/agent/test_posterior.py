import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.history import estimate
from agent.laws import Rules, tabulate_kaggle_law
from agent.posterior import create_posterior, update_posterior

ROUND_LIST_STRATEGY = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(0, 2)), max_size=40
)


@given(ROUND_LIST_STRATEGY)
def test_the_posterior_is_bayes_rule_in_exact_fractions(rounds):
    posterior = create_posterior(tabulate_kaggle_law(Rules()), 3)
    weights, pull_count = [Fraction(1)] * 101, 0

    def compute_chances():
        return [
            Fraction(math.ceil(threshold * Fraction(97, 100) ** pull_count), 101)
            for threshold in range(101)
        ]

    for my_machine, pull_result, their_machine in rounds:
        update_posterior(posterior, my_machine, pull_result, [their_machine])
        if my_machine == 0:
            weights = [
                weight * (chance if pull_result else 1 - chance)
                for weight, chance in zip(weights, compute_chances(), strict=True)
            ]
        pull_count += (my_machine == 0) + (their_machine == 0)
    exact_weights, next_chances = np.array(weights) / sum(weights), np.array(compute_chances())
    mean = exact_weights @ next_chances
    assert posterior.weights[0] == pytest.approx(exact_weights.astype(float), abs=1e-12)
    assert posterior.mean[0] == pytest.approx(float(mean))
    assert posterior.spread[0] == pytest.approx(
        math.sqrt(exact_weights @ (next_chances - mean) ** 2), abs=1e-7
    )


@pytest.mark.parametrize("decay", [0.97, 1.0])
def test_the_posterior_is_accurate_after_4000_pulls_of_one_machine(decay):
    posterior = create_posterior(tabulate_kaggle_law(Rules(decay=decay)), 2)
    chances = np.ceil(60 * decay ** np.arange(4000)) / 101
    pull_results = (np.random.default_rng(0).random(4000) < chances).astype(int).tolist()
    for pull_result in pull_results:
        update_posterior(posterior, 0, pull_result, [1])
    expected = estimate(pull_results, decay=decay)
    assert posterior.weights[0] == pytest.approx(expected.posterior, abs=1e-9)
    assert posterior.mean[0] == pytest.approx(expected.next_chance)


def test_an_impossible_result_leaves_the_weights_unchanged():
    posterior = create_posterior(tabulate_kaggle_law(Rules(decay=0)), 2)
    update_posterior(posterior, 0, 1, [1])
    initial_weights = posterior.weights.copy()
    update_posterior(posterior, 0, 1, [1])
    assert np.array_equal(posterior.weights, initial_weights)
