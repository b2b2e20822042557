import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.policy import CANDIDATE_COUNT
from agent.weights import load_weights
from local_arena.agent_files.player import Player, parse_player
from local_arena.agent_files.workers import create_worker_executor
from local_arena.fitting import descent
from local_arena.players.baselines import new_notes
from local_arena.players.registry import Builtin, get_builtins
from local_arena.training import ppo, recording
from local_arena.training.advantages import (
    CHANCE_TREND,
    RolloutSamples,
    compute_advantages,
    compute_game_weight,
    smooth_chances,
    subsample_rounds,
)
from local_arena.training.opponents import Opponent
from local_arena.training.recipe import Recipe
from local_arena.training.rollout import collect_rollouts


def test_subsampling_keeps_fewer_rounds_with_the_same_gradient():
    generator = np.random.default_rng(0)
    gradient_norms = generator.exponential(0.03, 100_000)
    indices, weights = subsample_rounds(gradient_norms, 0.1, generator)
    assert len(indices) < 0.4 * len(gradient_norms)
    assert gradient_norms[indices] @ weights == pytest.approx(gradient_norms.sum(), rel=0.02)


@given(st.floats(-2000, 2000), st.floats(0, 100))
def test_game_weight_never_increases_with_the_margin(margin, increment):
    assert compute_game_weight(margin + increment, 45) <= compute_game_weight(margin, 45)
    assert compute_game_weight(margin, 45) <= compute_game_weight(-1, 45) == 1
    assert compute_game_weight(90, 45) < 0.2


def test_advantage_with_lambda_1_is_the_machine_return_minus_the_value():
    generator = np.random.default_rng(0)
    machines = np.array([generator.permutation(6)[:4] for _ in range(50)])
    value_estimates = generator.normal(size=(50, 4)).astype(np.float32)
    actions = generator.integers(6, size=(2, 50))
    rewards = generator.normal(size=(2, 50))
    advantages = recording.compute_machine_gae(
        machines, value_estimates, actions, rewards, 6, 0.9, 1.0
    )
    for (step, rank), machine in np.ndenumerate(machines):
        machine_rewards = (rewards * (actions == machine)).sum(axis=0)
        machine_return = machine_rewards[step:] @ 0.9 ** np.arange(50 - step)
        expected = machine_return - value_estimates[step, rank]
        assert advantages[step, rank] == pytest.approx(expected, abs=1e-4)


def test_a_short_spike_has_little_effect_on_the_smoothed_chances():
    chances = np.array([0.9 * CHANCE_TREND, 0.9 * CHANCE_TREND])
    chances[1, 900:910] *= 2
    baseline_chances, streak_chances = smooth_chances(chances)
    assert baseline_chances == pytest.approx(0.9 * CHANCE_TREND)
    assert 1.01 < (streak_chances / baseline_chances).max() < 1.03


def collect_samples(player, seed=0):
    """Return the exploring policy, and each of its rollouts against `player` with its samples."""
    generator = np.random.default_rng(0)
    recipe = Recipe()
    learner = ppo.create_learner(load_weights(), 1, recipe, generator)
    policy = learner.policy._replace(settings=recipe.exploration_settings)
    _, rollouts = collect_rollouts(policy, Opponent(0, player), 1, seed)
    arguments = learner.critic, learner.prices, recipe, recipe.objective, generator
    return policy, [(rollout, compute_advantages(rollout, *arguments)) for rollout in rollouts]


@pytest.mark.parametrize("seed", [0, 1])
def test_trajectory_tracks_both_pulls_and_holds_the_true_chances(seed):
    _, [(rollout, _)] = collect_samples(Player("bayes_ucb"), seed)
    episode, seat, trajectory, opponent_scores = rollout
    assert seat == seed
    assert (trajectory.machines[1:] == episode.actions[:, :-1, None]).any(axis=2).all()
    assert (np.diff(np.sort(trajectory.machines)) > 0).all()
    probabilities = trajectory.rows[:, :CANDIDATE_COUNT, recording.PROBABILITY_COLUMN]
    assert probabilities.sum(axis=1) == pytest.approx(1)
    pulled_scores = opponent_scores[np.arange(1999), episode.actions[1 - seat]]
    assert np.array_equal(pulled_scores, opponent_scores.max(axis=1))
    thresholds = np.take_along_axis(episode.thresholds_by_round()[:-1], trajectory.machines, 1)
    true_chances = trajectory.rows[..., recording.TRUE_CHANCE_COLUMN]
    assert true_chances == pytest.approx(np.ceil(thresholds) / 101)


def test_update_recomputes_the_probabilities_of_the_rollout():
    policy, [(_, samples)] = collect_samples(Player("vegas"))
    rows, situations, probabilities, _, _ = samples.policy_batch
    outputs = descent.compute_outputs(*policy[:2], rows, situations)
    _, scores = ppo.compute_estimates_and_scores(rows, outputs)
    weights = np.exp(np.array(scores, float) / Recipe().ppo.temperature)
    assert weights / weights.sum(axis=1, keepdims=True) == pytest.approx(probabilities, abs=1e-3)


def test_a_file_gives_the_same_samples_as_the_equivalent_builtin(write_file):
    agent_path = write_file("cycle.py", "def act(observation): return observation.step % 100")
    with create_worker_executor(1) as executor:
        _, [(_, file_samples)] = executor.submit(
            collect_samples, parse_player(agent_path), 1
        ).result()
    _, [(_, builtin_samples)] = collect_samples(Player("round_robin"), 1)
    assert all(
        map(np.array_equal, file_samples.policy_batch, builtin_samples.policy_batch, strict=True)
    )


def test_in_self_play_each_critic_gets_the_scores_of_the_other_seat():
    for rollout, _ in collect_samples(None)[1]:
        rows = rollout.trajectory.rows
        is_learner_best = rows[..., recording.LEARNER_GAP_COLUMN] == 1.5
        is_opponent_best = rows[..., recording.OPPONENT_GAP_COLUMN] == 1.5
        is_opponent_pull = rows[..., recording.OPPONENT_PULL_COLUMN] == 1
        baseline_rate = is_opponent_pull[is_learner_best].mean()
        assert is_opponent_pull[is_opponent_best].mean() > baseline_rate + 0.1


def test_infinite_scores_do_not_reach_the_critic(monkeypatch):
    def play_with_infinite_scores(player_state, turn):
        player_state.scores[turn.step % 100] = np.inf
        return turn.step % 100

    monkeypatch.setitem(get_builtins(), "infinite", Builtin(play_with_infinite_scores, new_notes))
    _, [(_, samples)] = collect_samples(Player("infinite"))
    assert all(np.isfinite(array).all() for array in samples.value_batch)


@pytest.mark.parametrize("gain", [3, -1])
def test_prices_move_in_the_direction_of_the_marginal_gain(gain):
    samples = RolloutSamples(None, None, np.array([[gain] * 11, [100] * 11]), 0, 0)
    prices = ppo.update_prices(np.zeros(11), [samples], Recipe().ppo)
    assert (np.sign(prices) == np.sign(gain)).all()
