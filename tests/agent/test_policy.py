import numpy as np
import pytest

from agent.laws import Rules
from agent.network import Network, create_context_free_parameters
from agent.policy import (
    BONUS,
    create_policy_state,
    evaluate_all_machines,
    observe_round,
    select_machine,
)
from agent.weights import get_input_columns, load_weights
from local_arena.agent_files.jobs import Terms
from local_arena.contests.match import match


def select_after_paired_pulls(use_sign_test, extra_pull_count=0):
    """Return the action after 7 wins on machine 1 and 7 losses on 0, which the network prefers."""
    layers = [[[-1]], [[[1]]], [[0], [0]], 100 * np.eye(3)[:, [BONUS]]]
    network = Network(
        create_context_free_parameters(list(map(np.array, layers))),
        get_input_columns(["last_result"], (), ()),
    )
    policy_state = create_policy_state(Rules(), network, use_sign_test)
    rounds = [(0, 0, 50), (1, 1, 50)] * 7 + [(50, 1, 1)] * extra_pull_count
    for step, (my_machine, my_result, their_machine) in enumerate(rounds, 1):
        observe_round(policy_state, step, my_machine, my_result, [their_machine])
    return select_machine(policy_state, len(rounds))


def test_the_sign_test_changes_a_move_unless_the_runner_up_has_more_pulls():
    assert select_after_paired_pulls(use_sign_test=False) == 0
    assert select_after_paired_pulls(use_sign_test=True) == 1
    assert select_after_paired_pulls(use_sign_test=True, extra_pull_count=1) == 0


def test_repeated_opponent_pulls_raise_the_estimate():
    policy_state = create_policy_state(Rules(), load_weights())
    for step, their_machine in enumerate([1, 2, 3, 4, 5, 5, 5, 5, 5, 6, 7, 5], 1):
        observe_round(policy_state, step, 20 + step, 0, [their_machine])
    estimates, _ = evaluate_all_machines(policy_state, 12)
    assert estimates[5] > policy_state.memory.posterior.mean[5] + 0.05
    assert estimates[5] > estimates[1]


@pytest.mark.parametrize(
    ("opponent", "min_margin"),
    [
        *(("vegas", 40), ("copycat", 25), ("pretend_updates", 35), ("quantile_regression", 20)),
        *(("first_place_trees", 18), ("lying_network", 20)),
    ],
)
def test_shipped_weights_exceed_a_minimum_margin(opponent, min_margin, arena):
    assert match("agent", opponent, 30, arena=arena).tally.adjusted.mean > min_margin


@pytest.mark.parametrize("opponent", ["random", "round_robin", "one_machine"])
def test_agent_wins_every_game_against_trivial_players(opponent, arena):
    assert match("agent", opponent, 20, arena=arena).tally.win_count == 20


@pytest.mark.parametrize(
    "rules",
    [
        *(Rules(machines=10), Rules(machines=500), Rules(decay=0.9), Rules(decay=1.0)),
        *(Rules(steps=200), Rules(steps=5000), Rules(resolution=10)),
    ],
)
def test_agent_is_no_worse_than_bayes_ucb_under_other_rules(rules, arena):
    assert match("agent", "bayes_ucb", 60, Terms(rules), arena).tally.adjusted.mean > -1


def test_a_temperature_samples_candidates_with_softmax_frequencies():
    network = load_weights()
    network = network._replace(settings=network.settings._replace(temperature=0.05))
    actions = []
    for uniform_sample in np.linspace(0, 1, 200, endpoint=False):
        policy_state = create_policy_state(Rules(), network)
        for step in range(1, 4):
            observe_round(policy_state, step, step, step % 2, [9])
        actions.append(select_machine(policy_state, 3, uniform_sample))
    best_machines = np.argsort(-policy_state.scores)[:4]
    softmax_weights = np.exp(policy_state.scores[best_machines] / 0.05)
    assert np.bincount(actions, minlength=100)[best_machines] / 200 == pytest.approx(
        softmax_weights / softmax_weights.sum(), abs=0.01
    )
