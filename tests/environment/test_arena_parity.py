"""Every environment class plays the arena's games, move for move."""

import numpy as np
import pytest

from local_arena.rules import compute_payout_chance

STEP_COUNT = 120
ROUND_ROBIN_ACTIONS = [step % 100 for step in range(STEP_COUNT - 1)]  # as `round_robin` pulls
RANDOM_AGENT_SOURCE = """
    import random
    history = []
    def act(observation, configuration):
        history.append(observation.reward)
        return (random.randrange(50) + sum(history)) % configuration.banditCount
"""


@pytest.fixture
def get_expected_game(play_game):
    def get_expected_game(opponent, seed, game_index):
        players = (opponent, "round_robin") if seed % 2 else ("round_robin", opponent)
        return play_game(*players, game_index, seed, steps=STEP_COUNT), (seed + game_index) % 2

    return get_expected_game


def assert_same_game(transitions, episode, seat, batch_index=()):
    observations, rewards, terminations, _, infos = zip(*transitions, strict=True)

    def get_series(records, key):
        return np.array([np.asarray(record[key])[batch_index] for record in records])

    assert np.array_equal(get_series(observations, "lastActions"), episode.actions.T)
    assert set(get_series(observations, "agentIndex")) == {seat}
    assert np.array_equal(get_series(observations, "reward"), episode.results[seat].cumsum())
    assert np.array_equal(
        [np.asarray(reward)[batch_index] for reward in rewards], episode.results[seat]
    )
    margins = episode.chances[seat] - episode.chances[1 - seat]
    assert np.array_equal(get_series(infos, "adjusted_margin"), margins)
    batch_index = batch_index[:1]
    chances = compute_payout_chance(episode.thresholds_by_round()[1:], episode.rules)
    assert np.array_equal(get_series(infos, "chances"), chances)
    assert np.array_equal(get_series(infos, "pulled_chances"), episode.chances.T)
    termination_flags = [np.asarray(is_terminated)[batch_index] for is_terminated in terminations]
    assert termination_flags[-1] and not any(termination_flags[:-1])


@pytest.mark.parametrize("seed", [4, 7])
def test_the_single_environment_plays_a_match_in_order(
    seed, make_environment, play_steps, get_expected_game
):
    environment = make_environment(steps=STEP_COUNT, opponent="thompson")
    for game_index in range(3):
        environment.reset(seed=None if game_index else seed)
        expected_game = get_expected_game("thompson", seed, game_index)
        assert_same_game(play_steps(environment, ROUND_ROBIN_ACTIONS), *expected_game)


@pytest.mark.parametrize("opponent", ["vegas", "thompson", "random", "agent", "bayes_ucb:c=2"])
def test_the_vector_environment_plays_a_match_for_each_seed(
    opponent, make_environment, play_steps, get_expected_game
):
    environments = make_environment("vector", STEP_COUNT, opponent=opponent)
    environments.reset(seed=5)
    for game_index in range(2):
        transitions = play_steps(environments, ROUND_ROBIN_ACTIONS)
        for environment_index in range(3):
            assert_same_game(
                transitions,
                *get_expected_game(opponent, 5 + environment_index, game_index),
                (environment_index,),
            )
        assert not play_steps(environments, [0])[0][0]["step"].any()


def test_a_list_mixes_files_functions_and_builtins(
    make_environment, play_steps, get_expected_game, write_file, tmp_path, monkeypatch
):
    def follow_opponent(observation):
        return observation.lastActions[1 - observation.agentIndex] if observation.step else 3

    monkeypatch.chdir(tmp_path)
    opponents = [write_file("mine.py", RANDOM_AGENT_SOURCE), follow_opponent, "random", "vegas"]
    environments = make_environment("vector", STEP_COUNT, 5, opponent=opponents)
    drawn_indices = set()
    for game_index in range(2):
        opponent_indices = environments.reset(seed=None if game_index else 0)[1]["opponent_index"]
        transitions = play_steps(environments, ROUND_ROBIN_ACTIONS)
        for environment_index, opponent_index in enumerate(opponent_indices):
            expected_game = get_expected_game(
                opponents[opponent_index], environment_index, game_index
            )
            assert_same_game(transitions, *expected_game, (environment_index,))
        drawn_indices.update(opponent_indices)
    assert drawn_indices == {0, 1, 2, 3}


def test_the_self_play_vector_environment_replays_the_arena(make_environment, play_game):
    environments = make_environment("self_play", STEP_COUNT)
    for game_index in range(2):
        environments.reset(seed=None if game_index else 8)
        episodes = [
            play_game("vegas", "thompson", game_index, seed, steps=STEP_COUNT)
            for seed in (8, 9, 10)
        ]
        actions = np.array([episode.actions for episode in episodes]).transpose(2, 0, 1)
        transitions = [environments.step(round_actions) for round_actions in actions]
        for environment_index, seat in np.ndindex(3, 2):
            assert_same_game(
                transitions, episodes[environment_index], seat, (environment_index, seat)
            )


def test_the_parallel_environment_replays_the_arena(make_environment, play_game):
    environment = make_environment("parallel", STEP_COUNT)
    agents = environment.possible_agents
    for game_index in range(2):
        environment.reset(seed=None if game_index else 3)
        episode = play_game("vegas", "thompson", game_index, 3, steps=STEP_COUNT)
        transitions = [
            environment.step(dict(zip(agents, round_actions, strict=True)))
            for round_actions in episode.actions.T
        ]
        for seat, agent in enumerate(agents):
            assert_same_game(
                [
                    [values_by_agent[agent] for values_by_agent in transition]
                    for transition in transitions
                ],
                episode,
                seat,
            )


@pytest.mark.parametrize("environment_kind", ["single", "vector", "self_play"])
def test_the_reward_can_be_the_adjusted_margin(environment_kind, make_environment, play_steps):
    environment = make_environment(environment_kind, reward="adjusted_margin")
    environment.reset(seed=1)
    if environment_kind == "self_play":
        transitions = [environment.step(np.arange(6).reshape(3, 2))]
    else:
        transitions = play_steps(environment, range(29))
    assert all(
        np.array_equal(transition[1], transition[4]["adjusted_margin"])
        for transition in transitions
    )
    assert any(np.any(transition[1]) for transition in transitions)
