import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.laws import Rules
from local_arena.rules import generate_randomness, get_kaggle_configuration, parse_rules


def replay_in_kaggle(episode, randomness):
    """Return the states of Kaggle's runner after the actions of `episode`, with `randomness`."""
    from kaggle_environments import make

    with mock.patch("kaggle_environments.envs.mab.mab.random") as random_mock:
        samples = itertools.cycle(randomness.thresholds.tolist())
        random_mock.randint = lambda low, high: next(samples)
        environment = make("mab", get_kaggle_configuration(episode.rules))
        environment.reset(2)
        samples = iter(randomness.draws.T.ravel().tolist())
        for actions in episode.actions.T.tolist():
            environment.step(actions)
    assert environment.done
    return environment.steps


def assert_equal_to_kaggle(episode, seed):
    runner_steps = replay_in_kaggle(episode, generate_randomness(episode.rules, seed, 0))
    thresholds = np.array(
        [step_states[0].observation.thresholds for step_states in runner_steps], float
    )
    total_rewards = np.array(
        [[seat_state.reward for seat_state in step_states] for step_states in runner_steps[1:]]
    ).T
    assert np.array_equal(total_rewards, episode.results.cumsum(axis=1))
    assert np.array_equal(thresholds, episode.thresholds_by_round())
    assert np.array_equal(
        np.take_along_axis(thresholds[:-1], episode.actions.T, 1).T, episode.pull_thresholds
    )


def test_a_full_game_is_bit_identical_to_kaggles(play_game):
    assert_equal_to_kaggle(play_game("vegas", "bayes_ucb"), 0)


@settings(max_examples=40)
@given(
    machine_count=st.sampled_from([2, 3, 17]),
    decay=st.sampled_from([0, 0.1, 0.9, 0.97, 1, 1.5]) | st.floats(0, 1),
    resolution=st.sampled_from([1, 10, 100, 1000]),
    step_count=st.sampled_from([1, 2, 3, 60]),
    seed=st.integers(0, 1000),
)
def test_games_under_unusual_rules_are_bit_identical_to_kaggles(
    play_game, machine_count, decay, resolution, step_count, seed
):
    rules = Rules(machine_count, decay, resolution, step_count)._asdict()
    assert_equal_to_kaggle(play_game("random", "vegas", seed=seed, **rules), seed)


def test_the_three_engines_play_the_same_game(play_game, write_file):
    agent_path = write_file(
        "cycle.py", "def act(obs, config): return obs.step % config.banditCount"
    )
    episodes = [
        play_game(player, "vegas", game_index=1, engine=engine, steps=100)
        for player in ("round_robin", agent_path)
        for engine in ("arena", "kaggle")
    ]
    for episode in episodes[1:]:
        assert np.array_equal(episode.actions, episodes[0].actions)
        assert np.array_equal(episode.results, episodes[0].results)


def test_draws_are_uniform_over_the_whole_range():
    draws = generate_randomness(Rules(resolution=3, steps=20_000), 0, 0).draws
    assert np.bincount(draws.ravel()) / draws.size == pytest.approx([0.25] * 4, abs=0.01)


@pytest.mark.parametrize(
    ("assignment", "expected_message"),
    [
        ("banditcount=5", "did you mean 'banditCount'"),
        ("banditCount=1", "between 2"),
        ("banditCount=2.5", "must be an integer"),
        ("decayRate=nan", "between"),
        ("episodeSteps=1e12", "100,000"),
        ("decayRate", "must be a number"),
    ],
)
def test_invalid_configuration_error_names_the_cause(assignment, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        parse_rules([assignment])
