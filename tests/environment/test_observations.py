"""Observations hold what an agent on Kaggle can compute, and nothing else."""

import json
import runpy

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.test import parallel_api_test, parallel_seed_test

from agent.history import estimate
from local_arena.environment import write_observers

KAGGLE_STYLE_SOURCE = """
    def act(observation, configuration):
        assert observation.remainingOverageTime == observation["remainingOverageTime"] == 60
        assert bool(observation["lastActions"]) == (observation["step"] > 0)
        assert len(observation["lastActions"]) == len(observation.lastActions)
        if observation.lastActions == []:
            return configuration.banditCount - 1
        machine = observation.lastActions[1 - observation.agentIndex]
        action = (machine + observation.reward + observation.step) % configuration["banditCount"]
        assert type(action) is int
        return action
"""


@pytest.mark.parametrize("seed", [0, 1])
def test_a_files_function_plays_as_in_the_arena(seed, make_environment, write_file, play_game):
    path = write_file("mine.py", KAGGLE_STYLE_SOURCE)
    act, environment = runpy.run_path(path)["act"], make_environment()
    observation, _ = environment.reset(seed=seed)
    assert observation.keys() == {"step", "agentIndex", "reward", "lastActions"}
    assert np.asarray(observation["lastActions"]).tolist() == [-1, -1]
    assert type(observation["lastActions"] == -1) is np.ndarray
    actions = []
    for _ in range(29):
        observation, *_ = environment.step(act(observation, environment.unwrapped.configuration))
        actions.append(observation.lastActions)
    players = ("vegas", path) if seed else (path, "vegas")
    assert actions == play_game(*players, 0, seed, steps=30).actions.T.tolist()


@pytest.mark.parametrize("step_count", [0, 1])
def test_last_actions_by_key_behave_as_kaggles_list(step_count, make_environment):
    environment = make_environment(opponent="round_robin")
    observation, _ = environment.reset(seed=0)
    if step_count:
        observation, *_ = environment.step(7)
    actions, expected = observation["lastActions"], [7, 0] * step_count
    assert observation in environment.observation_space
    assert json.dumps(list(actions)) == json.dumps(expected)
    assert actions == expected and actions != [-1, -1]
    assert actions.count(7) == step_count and (not actions or actions.index(0) == 1)
    history = [1, 2]
    history += actions
    assert history == [1, 2, *expected]
    assert (actions + 1).tolist() == ([8, 1] if step_count else [0, 0])
    assert observation.get("remainingOverageTime") == 60 and observation.get("thresholds") is None


@pytest.mark.parametrize(
    ("observation_kind", "class_name"),
    [("features", "FeatureObserver"), ("counts", "CountObserver")],
)
@pytest.mark.parametrize("environment_kind", ["vector", "self_play"])
def test_the_written_module_computes_the_same_observations(
    environment_kind, observation_kind, class_name, make_environment, tmp_path
):
    write_observers(tmp_path / "observers.py")
    observer_class = runpy.run_path(str(tmp_path / "observers.py"))[class_name]
    configuration = {"episodeSteps": 60, "banditCount": 7, "decayRate": 0.9}
    raw_environments, environments = (
        make_environment(
            environment_kind,
            game_count=2,
            configuration=configuration,
            observation=observation_option,
        )
        for observation_option in ("raw", observation_kind)
    )
    assert environments.feature_names == observer_class.names
    observers = {
        batch_index: observer_class() for batch_index in np.ndindex(environments.action_space.shape)
    }
    raw_observations, observations = (
        raw_environments.reset(seed=0)[0],
        environments.reset(seed=0)[0],
    )
    environments.action_space.seed(0)
    for _ in range(80):  # into the second games
        assert observations in environments.observation_space
        for batch_index, observer in observers.items():
            raw_observation = {key: array[batch_index] for key, array in raw_observations.items()}
            for key, expected in observer.compute_observation(
                raw_observation, configuration
            ).items():
                assert expected.dtype == observations[key].dtype
                np.testing.assert_allclose(observations[key][batch_index], expected, atol=1e-4)
        actions = environments.action_space.sample()
        raw_observations = raw_environments.step(actions)[0]
        observations = environments.step(actions)[0]


def test_counts_agree_with_the_estimate_of_the_history(make_environment, play_steps):
    environment = make_environment(opponent="round_robin", observation="counts")
    environment.reset(seed=0)
    transitions = play_steps(environment, [2] * 6)
    pull_results = [int(transition[1]) for transition in transitions]
    threshold_estimate = estimate([*pull_results[:2], f"{pull_results[2]}+", *pull_results[3:]])
    spread = np.sqrt(
        threshold_estimate.posterior
        @ (threshold_estimate.next_chances - threshold_estimate.next_chance) ** 2
    )
    expected_row = [6, sum(pull_results), 1, threshold_estimate.next_chance, spread]
    np.testing.assert_allclose(transitions[-1][0]["machines"][2], expected_row, rtol=1e-5)
    assert transitions[-1][0]["situation"].tolist() == [6, sum(pull_results)]


@pytest.mark.parametrize("observation_kind", ["raw", "counts", "features"])
def test_observations_exclude_the_other_seats_results(observation_kind, make_environment):
    def play_with_draws(second_seat_draw):
        environment = make_environment("parallel", observation=observation_kind)
        environment.reset(seed=0)
        environment.core.games._draws[:, :, 1] = second_seat_draw
        transitions = [
            environment.step({"player_0": step % 3, "player_1": 2}) for step in range(29)
        ]
        return [
            [[values_by_agent[agent] for values_by_agent in step] for step in transitions]
            for agent in transitions[0][0]
        ]

    (first_seat_if_won, second_seat_if_won), (first_seat_if_lost, second_seat_if_lost) = map(
        play_with_draws, (0, 100)
    )
    assert data_equivalence(first_seat_if_won, first_seat_if_lost, exact=True)
    assert not data_equivalence(second_seat_if_won, second_seat_if_lost)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation_kind", ["raw", "counts", "features"])
def test_the_parallel_environment_passes_pettingzoos_tests(observation_kind, make_environment):
    parallel_api_test(make_environment("parallel", observation=observation_kind))
    parallel_seed_test(lambda: make_environment("parallel", observation=observation_kind))
