import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.posterior import UNOBSERVED
from agent.sign_test import FIRST, SECOND, UNDECIDED, rank_machines, score_table, verdict

GENTLE_TABLE, HALVING_TABLE = score_table(5000), score_table(5000, schedule="halving")


def test_score_tables_match_the_paper():
    assert GENTLE_TABLE[:4].tolist() == [[21, 8], [41, 17], [64, 32], [97, 54]]
    assert HALVING_TABLE[:3].tolist() == [[7, 1], [30, 11], [115, 69]]
    score_pairs = [(21, 7), (21, 8), (20, 0), (7, 21), (1090, 1027)]
    assert [verdict(*score_pair, GENTLE_TABLE) for score_pair in score_pairs] == [1, 0, 0, -1, 0]


@given(st.integers(0, 3000), st.integers(0, 3000))
def test_a_verdict_is_symmetric_and_favours_the_higher_score(first_score, second_score):
    assert verdict(first_score, second_score, GENTLE_TABLE) == -verdict(
        second_score, first_score, GENTLE_TABLE
    )
    assert verdict(first_score, second_score, GENTLE_TABLE) in (
        UNDECIDED,
        np.sign(first_score - second_score),
    )


@pytest.mark.parametrize("schedule", ["gentle", "halving"])
@pytest.mark.parametrize("delta", [0.05, 0.3])
def test_simulated_error_rate_is_at_most_delta(schedule, delta):
    decision_table, generator = score_table(500, delta, schedule), np.random.default_rng(1)

    def simulate_verdicts(chance):
        bernoulli_samples = (generator.random((300, 500)) < chance).astype(int)
        return np.array(
            [
                rank_machines(sequence, 1 - sequence, decision_table)
                for sequence in bernoulli_samples
            ]
        )

    fair_verdicts, biased_verdicts = simulate_verdicts(0.5), simulate_verdicts(0.75)
    assert max((fair_verdicts == FIRST).mean(), (fair_verdicts == SECOND).mean()) <= delta
    assert (biased_verdicts == FIRST).mean() > 0.97


def test_only_differing_results_at_equal_decay_count():
    wins, losses = np.ones(14, int), np.zeros(14, int)
    assert rank_machines(losses[:7], wins, HALVING_TABLE) == SECOND
    assert rank_machines(wins, wins, HALVING_TABLE) == UNDECIDED
    wins[::2], losses[1::2] = UNOBSERVED, UNOBSERVED
    assert rank_machines(wins, losses, HALVING_TABLE) == UNDECIDED


@pytest.mark.parametrize("delta", [0, 1, float("nan")])
def test_an_invalid_delta_is_rejected(delta):
    with pytest.raises(ValueError, match="delta"):
        score_table(10, delta)
