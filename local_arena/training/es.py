"""Evolution strategies (Salimans et al., 2017) on the margins of whole games.

PPO credits each machine separately, so it misses a pull's effect through the other machines, and
converges slightly off the best policy. A whole game's margin has no such bias, but is so noisy that
only a few dozen directions can be optimised. Those that change the choices most are used.
"""

import math
from concurrent.futures import Executor

import numpy as np

from agent.network import Network, compute_output_gradients, shift_output_weights
from agent.policy import BONUS, CANDIDATE_COUNT, OPTIMISM, compute_estimate_and_score
from local_arena.agent_files.player import Player
from local_arena.fitting.descent import decode_posterior
from local_arena.training import recording
from local_arena.training.opponents import Opponent
from local_arena.training.recipe import ESSettings, Recipe
from local_arena.training.rollout import ROUND_COUNT, collect_rollouts, play_game
from local_arena.training.sampler import Sampler
from local_arena.training.warm_up import STANDARD_OPPONENTS, choose_item

PERTURBED_OUTPUTS = [OPTIMISM, BONUS]  # the estimate stays as it was fitted
COVARIANCE_GAME_COUNT = 24  # from which the directions are found
COVARIANCE_ROUND_COUNT = 500  # from each of those games
MIN_VARIANCE_RATIO = 1e-5  # of a direction to the largest one
INITIAL_PAIR_COUNT = 3000  # the step size decays as if so many pairs had been played already
MAX_PAIR_GAIN = 15.0  # a pair's gain is clipped, so that an outlier cannot dominate


def _compute_score_covariance(
    network: Network, trajectory: recording.Trajectory, steps: np.ndarray
) -> np.ndarray:
    """Return the covariance, over a round's candidates, of the gradients of their scores.

    It is the policy's Fisher matrix for the weights of `PERTURBED_OUTPUTS`, up to a factor.
    """
    rows = trajectory.rows[steps, :CANDIDATE_COUNT]
    probabilities = rows[..., recording.PROBABILITY_COLUMN, None]
    spread = decode_posterior(rows)[1][..., None]
    output_gradients = compute_output_gradients(network, rows, trajectory.situations[steps])
    base_scores, *shifted_scores = (
        compute_estimate_and_score(0, spread, 0, optimism, bonus, 1)[1]
        for optimism, bonus in ((0, 0), (output_gradients, 0), (0, output_gradients))
    )
    gradients = np.concatenate(shifted_scores, axis=2) - base_scores
    mean_gradients = (probabilities * gradients).sum(axis=1, keepdims=True)
    gradients = np.sqrt(probabilities) * (gradients - mean_gradients)
    gradients = gradients.reshape(-1, gradients.shape[2]).astype(float)
    return gradients.T @ gradients / len(steps)


def find_directions(
    network: Network,
    recipe: Recipe,
    max_direction_count: int,
    generator: np.random.Generator,
    pool: Executor,
) -> np.ndarray:
    """Find the changes to the weights of `PERTURBED_OUTPUTS` that affect the choices most.

    Args:
        network: The policy.
        recipe: Gives the settings with which the policy explores.
        max_direction_count: The most directions to return.
        generator: Draws the opponents, deals and rounds.
        pool: Plays the games.

    Returns:
        An array of shape (directions, weights). The directions are uncorrelated, and each
        changes the candidates' scores with a standard deviation of 1.
    """
    policy = network._replace(settings=recipe.exploration_settings)

    def sample_covariance(generator: np.random.Generator) -> np.ndarray:
        opponent = Opponent(0, Player(choose_item(STANDARD_OPPONENTS, generator)))
        _, [rollout] = collect_rollouts(policy, opponent, 1, int(generator.integers(2**62)))
        steps = generator.integers(ROUND_COUNT, size=COVARIANCE_ROUND_COUNT)
        return _compute_score_covariance(network, rollout.trajectory, steps)

    covariances = list(pool.map(sample_covariance, generator.spawn(COVARIANCE_GAME_COUNT)))
    variances, eigenvectors = np.linalg.eigh(np.mean(covariances, axis=0))
    direction_indices = np.flatnonzero(variances > MIN_VARIANCE_RATIO * variances[-1])[
        -max_direction_count:
    ]
    return (eigenvectors[:, direction_indices] / np.sqrt(variances[direction_indices])).T


def compute_utility(margin: float, margin_scale: float) -> float:
    """Return the integral of `advantages.compute_game_weight(margin, margin_scale)` from 0."""
    if margin < 0:
        return margin
    return margin_scale * math.sqrt(math.pi / 2) * math.erf(margin / margin_scale / math.sqrt(2))


def optimise_network(
    network: Network, settings: ESSettings, sampler: Sampler, finished_batch_count: int = 0
) -> Network:
    """Run evolution strategies with antithetic pairs, which share an opponent and a deal.

    Args:
        network: The policy to start from.
        settings: The numbers of batches and directions, and the step sizes.
        sampler: Supplies the games, and records their margins.
        finished_batch_count: The batches of earlier calls, whose step size decay continues.

    Returns:
        The policy after the last batch.

    Raises:
        InputError: The opponents forfeited every game.
    """
    recipe, generator = sampler.recipe, sampler.generator
    directions = find_directions(network, recipe, settings.directions, generator, sampler.pool)
    direction_count = len(directions)
    pairs_per_batch = max(recipe.games // 2, 1)
    total_pair_count = INITIAL_PAIR_COUNT + finished_batch_count * pairs_per_batch
    coordinates = np.zeros(direction_count)
    noise_scale = settings.sigma / math.sqrt(max(direction_count, 1))

    def perturb_network(coordinates: np.ndarray) -> Network:
        return shift_output_weights(network, PERTURBED_OUTPUTS, coordinates @ directions)

    for _ in range(settings.batches):
        trials = []
        for seed in generator.integers(2**62, size=pairs_per_batch).tolist():
            opponent = sampler.sample_opponent(generator)
            signs = generator.choice((-1, 1), direction_count)
            futures = [
                sampler.pool.submit(play_game, perturb_network(coordinates + noise), opponent, seed)
                for noise in (noise_scale * signs, -noise_scale * signs)
            ]
            trials.append((opponent, signs, futures))
        gradient = np.zeros(direction_count)
        for opponent, signs, futures in trials:
            margins = [
                sampler.metrics.record_game(opponent, *future.result()) for future in futures
            ]
            utilities = [
                compute_utility(margin, sampler.objective.margin_scale)
                for margin in margins
                if margin is not None
            ]
            if len(utilities) == 2:
                gain = np.clip((utilities[0] - utilities[1]) / 2, -MAX_PAIR_GAIN, MAX_PAIR_GAIN)
                gradient += gain * signs / noise_scale
        total_pair_count += pairs_per_batch
        coordinates += settings.learning_rate * gradient / total_pair_count
        sampler.finish_batch()
    return perturb_network(coordinates)
