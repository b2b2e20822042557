"""Credit assignment: from a rollout to the samples that PPO learns from.

Both players pull once a round, so up to a constant the margin is the sum over machines of
+-(chance - price), for any prices by player and round. A candidate is credited with that sum on its
own machine alone. The price is the opportunity cost of a pull, which stands for all the other
machines. It is learned from what a marginal pull gains over waiting.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from agent.laws import tabulate_kaggle_law
from agent.memory import copy_writable_arrays
from agent.network import Network, create_workspace
from agent.policy import CANDIDATE_COUNT
from agent.posterior import create_posterior
from local_arena.fitting.examples import (
    MACHINE_FEATURE_COUNT,
    SeatView,
    compute_thresholds,
    get_seat_view,
)
from local_arena.rules import COMPETITION_RULES, compute_payout_chance
from local_arena.training import recording
from local_arena.training.recipe import Objective, Recipe
from local_arena.training.recording import (
    CRITIC_CONTEXT_INTERVAL,
    PROBABILITY_COLUMN,
    TRACKED_MACHINE_COUNT,
)
from local_arena.training.rollout import ROUND_COUNT, Rollout

# Prices are piecewise linear in the round. The basis has shape (knots, rounds).
PRICE_KNOTS = np.array([0, 60, 150, 250, 350, 470, 650, 900, 1250, 1650, ROUND_COUNT])
PRICE_BASIS = np.array(
    [np.interp(range(ROUND_COUNT), PRICE_KNOTS, one_hot) for one_hot in np.eye(len(PRICE_KNOTS))]
)
# (rounds,): the mean chance of a pull in a game of strong players
CHANCE_TREND = 0.6 * np.exp(-np.arange(ROUND_COUNT) / 1420)
SMOOTHING_WINDOW_SIZE = 401  # rounds
# (rounds, 1): the unit of the critic's outputs
VALUE_SCALE = ((CHANCE_TREND / 0.35) ** 1.5).astype(np.float32)[:, None]
INITIAL_POSTERIOR = create_posterior(
    tabulate_kaggle_law(COMPETITION_RULES), COMPETITION_RULES.machines
)
ROW_STEPS = np.repeat(np.arange(ROUND_COUNT), TRACKED_MACHINE_COUNT)  # of a flattened trajectory
VALUE_SAMPLE_COUNT = 160  # rounds from each rollout that the critic learns from


class PolicyBatch(NamedTuple):
    """The rounds that the policy learns from."""

    rows: np.ndarray  # (rounds, CANDIDATES, machine features)
    situations: np.ndarray  # (rounds, situation features) at the policy's last context update
    probabilities: np.ndarray  # (rounds, CANDIDATES) of being pulled
    is_pulled: np.ndarray  # (rounds, CANDIDATES)
    advantages: np.ndarray  # (rounds, CANDIDATES), times the game's and the round's weights


class ValueBatch(NamedTuple):
    """Rounds drawn uniformly from a trajectory, for the critic and the auxiliary loss."""

    rows: np.ndarray  # (rounds, tracked machines, machine features and privileged inputs)
    situations: np.ndarray  # (rounds, situation features and privileged inputs)
    reward_noise: np.ndarray  # (rounds, tracked machines, 2): result minus chance, where pulled
    returns: np.ndarray  # (rounds, tracked machines), with that noise, in units of VALUE_SCALE
    weights: np.ndarray  # (rounds,) the game's weight


class RolloutSamples(NamedTuple):
    """What PPO learns from one seat in one game."""

    policy_batch: PolicyBatch
    value_batch: ValueBatch
    price_statistics: np.ndarray  # (2, knots): marginal pulls' gain over waiting, and their weight
    entropy: float  # of the distribution over candidates
    explained_variance: float  # of the returns, by the critic


def smooth_chances(chances: np.ndarray) -> np.ndarray:
    """Return a moving average of `chances`, of shape (2, rounds), relative to `CHANCE_TREND`.

    Prices are multiples of it, so a streak on one good machine barely raises them.
    """
    ratios = chances / CHANCE_TREND
    for _ in range(2):
        ratios = uniform_filter1d(ratios, SMOOTHING_WINDOW_SIZE, mode="reflect")
    return CHANCE_TREND * ratios


def _evaluate_critic(
    rollout: Rollout, seat_view: SeatView, prices: np.ndarray, critic: Network
) -> np.ndarray:
    """Add the privileged inputs to the trajectory, and return (rounds, machines, outputs)."""
    episode, _, trajectory, opponent_scores = rollout
    thresholds = compute_thresholds(episode, seat_view, ROW_STEPS, trajectory.machines.ravel())
    true_chances = compute_payout_chance(thresholds, COMPETITION_RULES).reshape(
        trajectory.machines.shape
    )
    recording.add_privileged_inputs(
        trajectory,
        true_chances,
        prices,
        copy_writable_arrays(INITIAL_POSTERIOR),
        seat_view,
        opponent_scores,
    )
    outputs = np.empty((*trajectory.machines.shape, recording.CRITIC_OUTPUT_COUNT), np.float32)
    workspace = create_workspace(critic, CRITIC_CONTEXT_INTERVAL * TRACKED_MACHINE_COUNT)
    recording.run_critic(critic, workspace, trajectory, outputs)
    return outputs * VALUE_SCALE[..., None]


def compute_advantages(
    rollout: Rollout,
    critic: Network,
    knot_prices: np.ndarray,
    recipe: Recipe,
    objective: Objective,
    generator: np.random.Generator,
) -> RolloutSamples:
    """Turn a rollout into training samples.

    Args:
        rollout: One seat's trajectory. Its privileged inputs are filled in place.
        critic: The value network.
        knot_prices: Shape (knots,): the prices at `PRICE_KNOTS`, as multiples of `smooth_chances`.
        recipe: Gives the discount, GAE's lambda and the subsampling threshold.
        objective: Gives the game's weight.
        generator: Draws the rounds to learn from.

    Returns:
        The batches for the policy and the critic, and the statistics for the prices.
    """
    episode, seat, trajectory, _ = rollout
    seat_view = get_seat_view(episode, seat)
    chances = episode.chances[[seat, 1 - seat]]
    mean_chances = smooth_chances(chances)
    prices = knot_prices @ PRICE_BASIS * mean_chances
    critic_outputs = _evaluate_critic(rollout, seat_view, prices, critic)
    critic_values = np.ascontiguousarray(critic_outputs[..., recording.VALUE_OUTPUT])

    # A result minus its chance has mean zero, so subtracting a multiple of it adds no bias.
    pull_mask = trajectory.machines == seat_view.actions[..., None]  # (2, rounds, tracked machines)
    reward_noise = pull_mask * (seat_view.results - chances).astype(np.float32)[..., None]
    control_variates = (
        reward_noise[0] * critic_outputs[..., 1] + reward_noise[1] * critic_outputs[..., 2]
    )
    # A machine that both seats pull is corrected once.
    pull_counts = 1 + (seat_view.actions[0] == seat_view.actions[1])
    corrections = _sum_over_machines(pull_mask * control_variates) / pull_counts
    rewards = (chances - prices) * [[1], [-1]] - corrections
    advantages = recording.compute_machine_gae(
        trajectory.machines,
        critic_values,
        seat_view.actions,
        rewards,
        COMPETITION_RULES.machines,
        float(recipe.ppo.discount),
        float(recipe.ppo.gae_lambda),
    )

    margin = float(chances[0].sum() - chances[1].sum())
    game_weight = compute_game_weight(margin, objective.margin_scale)
    sampled_steps = generator.integers(ROUND_COUNT, size=VALUE_SAMPLE_COUNT)
    returns = (critic_values[sampled_steps] + advantages[sampled_steps]) / VALUE_SCALE[
        sampled_steps
    ]
    value_batch = ValueBatch(
        trajectory.rows[sampled_steps],
        trajectory.situations[sampled_steps - sampled_steps % CRITIC_CONTEXT_INTERVAL],
        np.moveaxis(reward_noise[:, sampled_steps], 0, 2),
        returns + control_variates[sampled_steps] / VALUE_SCALE[sampled_steps],
        np.full(VALUE_SAMPLE_COUNT, game_weight, np.float32),
    )
    explained_variance = (
        1 - (advantages[sampled_steps] / VALUE_SCALE[sampled_steps]).var() / returns.var()
    )

    probabilities = np.ascontiguousarray(trajectory.rows[:, :CANDIDATE_COUNT, PROBABILITY_COLUMN])
    is_pulled = pull_mask[0, :, :CANDIDATE_COUNT]
    advantages = game_weight * advantages[:, :CANDIDATE_COUNT]
    gradients = (is_pulled - probabilities) * advantages
    marginal_gains = _sum_over_machines(gradients) / mean_chances[0]
    marginal_weights = game_weight * _sum_over_machines(probabilities * (1 - probabilities))
    price_statistics = [marginal_gains, marginal_weights] @ PRICE_BASIS.T
    policy_steps, round_weights = subsample_rounds(
        _sum_over_machines(np.abs(gradients)), recipe.ppo.subsample_below, generator
    )
    context_steps = policy_steps - policy_steps % recipe.refresh
    policy_batch = PolicyBatch(
        trajectory.rows[policy_steps, :CANDIDATE_COUNT, :MACHINE_FEATURE_COUNT],
        trajectory.situations[context_steps, : recording.PRICE_COLUMN],
        probabilities[policy_steps],
        is_pulled[policy_steps],
        advantages[policy_steps] * round_weights[:, None],
    )
    entropy = -(probabilities * np.log(probabilities + 1e-12)).sum() / ROUND_COUNT
    return RolloutSamples(
        policy_batch, value_batch, price_statistics, float(entropy), float(explained_variance)
    )


def _sum_over_machines(array: np.ndarray) -> np.ndarray:
    """Sum the last axis of `array`. NumPy's `sum` is slow on so short an axis."""
    return array @ np.ones(array.shape[-1], np.float32)


def compute_game_weight(margin: float, margin_scale: float) -> float:
    """Return the value of one more point at `margin`: 1 up to a draw, then a falling Gaussian.

    The Gaussian is the slope of the chance to win, with standard deviation `margin_scale`.
    """
    return math.exp(-((max(margin, 0) / margin_scale) ** 2) / 2)


def subsample_rounds(
    gradient_norms: np.ndarray, min_norm: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Select each round with probability min(1, its gradient norm / `min_norm`).

    Args:
        gradient_norms: Shape (rounds,).
        min_norm: The norm from which a round is always selected.
        generator: Draws the selection.

    Returns:
        The indices of the selected rounds, and the importance weights that make them unbiased.
    """
    round_indices = np.flatnonzero(
        generator.random(len(gradient_norms)) * min_norm < gradient_norms
    )
    return round_indices, np.maximum(min_norm / gradient_norms[round_indices], 1)
