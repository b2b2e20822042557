import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.kaggle import Player
from agent.weights import load_weights

NETWORK = load_weights()


def create_observation(step, reward=0, last_actions=(), seat=0):
    return {"step": step, "agentIndex": seat, "reward": reward, "lastActions": list(last_actions)}


@given(
    player_count=st.integers(2, 8),
    machine_count=st.sampled_from([2, 3, 13, 100, 700]),
    decay=st.sampled_from([0, 0.01, 0.5, 0.97, 0.9999, 1, 2.5]),
    resolution=st.sampled_from([1, 10, 100, 10**6]),
    step_count=st.sampled_from([1, 2, 50, 10**7]),
    seed=st.integers(0, 99),
)
def test_actions_are_valid_for_any_seat_and_configuration(
    player_count, machine_count, decay, resolution, step_count, seed
):
    configuration = {"banditCount": machine_count, "decayRate": decay, "__raw_path__": "x"}
    configuration |= {"sampleResolution": resolution, "episodeSteps": step_count}
    player = Player(NETWORK, use_sign_test=seed % 2 == 1)
    generator = random.Random(seed)
    last_actions, total_reward = [], 0
    with np.errstate(all="raise"):
        for step in range(30):
            action = player.get_action(
                create_observation(step, total_reward, last_actions, seed % player_count),
                configuration,
            )
            assert type(action) is int and 0 <= action < machine_count
            last_actions = [generator.randrange(machine_count) for _ in range(player_count)]
            total_reward += generator.randrange(2)
    assert np.isfinite(player.policy_state.scores).all()


def test_previous_action_is_read_from_last_actions_and_step_zero_resets():
    player = Player(NETWORK)
    player.get_action(create_observation(0, seat=1), {})
    player.get_action(create_observation(1, 1, [3, 7], seat=1), {})
    posterior = player.policy_state.memory.posterior
    assert posterior.mean[7] > 0.6 > posterior.mean[3]
    player.get_action(create_observation(0, seat=1), {})
    assert not player.policy_state.memory.posterior.pull_counts.any()


def test_a_repeated_observation_counts_once():
    player = Player(NETWORK)
    player.get_action(create_observation(0), {})
    assert player.get_action(create_observation(1, 1, [3, 7]), {}) == player.get_action(
        create_observation(1, 1, [3, 7]), {}
    )
    assert player.policy_state.memory.posterior.pull_counts.sum() == 2


@pytest.mark.parametrize(("reward_gain", "expected_sign"), [(0, -1), (1, 0), (2, 1)])
def test_after_a_skipped_observation_only_a_certain_result_counts(reward_gain, expected_sign):
    player = Player(NETWORK)
    player.get_action(create_observation(0), {})
    player.get_action(create_observation(2, reward_gain, [3, 7]), {})
    mean = player.policy_state.memory.posterior.mean
    assert np.sign(round(mean[3] - mean[7], 9)) == expected_sign


def test_global_generator_states_are_unchanged():
    initial_states = (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )
    player = Player(NETWORK)
    player.get_action(create_observation(0), {})
    player.get_action(create_observation(1, 0, [1, 2]), {})
    assert (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    ) == initial_states


def test_the_kaggle_file_plays_when_numpy_raises_on_underflow(project_root):
    namespace, last_actions = {}, []
    with np.errstate(all="raise"):
        exec((project_root / "submission" / "main.py").read_text(), namespace)
        for step in range(2000):  # so many losses on one machine that its posterior underflows
            namespace["agent"](create_observation(step, 0, last_actions), {"decayRate": 1.0})
            last_actions = [0, step % 3]
        assert np.geterr()["under"] == "raise"
