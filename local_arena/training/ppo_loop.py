"""PPO's loop: the next batch of games is played while the learner is updated from the last."""

from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from local_arena.episodes.record import Episode
from local_arena.fitting.examples import Examples, concatenate_examples
from local_arena.training import ppo
from local_arena.training.advantages import RolloutSamples, compute_advantages
from local_arena.training.opponents import Opponent
from local_arena.training.ppo import Learner
from local_arena.training.rollout import collect_rollouts
from local_arena.training.sampler import Sampler
from local_arena.training.warm_up import generate_policy_examples

EXAMPLE_REFRESH_INTERVAL = 80  # batches after which the auxiliary loss gets new examples
ATYPICAL_GAME_FRACTION = 0.7  # of the games that those examples come from
# The episode, the learner's seat, and the samples of each rollout (two in self-play)
type GameResult = tuple[Episode, int, list[RolloutSamples]]
type PendingGame = tuple[Opponent, Future[GameResult]]


def get_linear_schedule(
    initial_rate: float, batch_indices: range, total_batch_count: int
) -> list[float]:
    """Return a learning rate for each of `batch_indices`.

    The rate falls linearly from `initial_rate` to zero over `total_batch_count` batches.
    """
    return [initial_rate * (1 - index / total_batch_count) for index in batch_indices]


def train_learner(learner: Learner, learning_rates: Sequence[float], sampler: Sampler) -> Learner:
    """Return `learner` after a batch from `sampler` and an update at each of `learning_rates`.

    Raises:
        InputError: The opponents forfeited every game.
    """
    batch_count = len(learning_rates)
    pending_games: list[PendingGame] = []
    for batch_index, learning_rate in enumerate(learning_rates):
        if batch_index % EXAMPLE_REFRESH_INTERVAL == 0:
            examples = _generate_auxiliary_examples(learner, batch_count, sampler)
        samples: list[RolloutSamples] = []
        for opponent, future in pending_games or _submit_batch(learner, sampler):
            episode, seat, game_samples = future.result()
            sampler.metrics.record_game(opponent, episode, seat)
            samples += game_samples
        pending_games = _submit_batch(learner, sampler) if batch_index + 1 < batch_count else []
        if samples:
            learner, metrics = ppo.update_learner(
                learner, samples, examples, learning_rate, sampler
            )
            sampler.metrics.update_metrics.append(metrics)
        sampler.finish_batch()
    return learner


def _generate_auxiliary_examples(learner: Learner, batch_count: int, sampler: Sampler) -> Examples:
    """Return examples from new games, and half as many from the user's episodes if any."""
    game_count = min(batch_count, EXAMPLE_REFRESH_INTERVAL) // 2 + 1
    new_examples = generate_policy_examples(
        learner.average, game_count, ATYPICAL_GAME_FRACTION, sampler.generator, sampler.pool
    )
    if not len(sampler.logged_examples.rows):
        return new_examples
    logged_count = len(new_examples.rows) // 2
    logged_examples = sampler.logged_examples.sample_batch(logged_count, sampler.generator)
    return concatenate_examples([new_examples, logged_examples])


def _submit_batch(learner: Learner, sampler: Sampler) -> list[PendingGame]:
    pending_games = []
    for seed in sampler.generator.integers(2**62, size=sampler.recipe.games).tolist():
        opponent = sampler.sample_opponent(sampler.generator)
        future = sampler.pool.submit(_collect_samples, learner, opponent, seed, sampler)
        pending_games.append((opponent, future))
    return pending_games


def _collect_samples(
    learner: Learner, opponent: Opponent, seed: int, sampler: Sampler
) -> GameResult:
    recipe = sampler.recipe
    generator = np.random.default_rng(seed)
    policy = learner.policy._replace(settings=recipe.exploration_settings)
    member_count = len(sampler.metrics.league.members)
    episode, rollouts = collect_rollouts(policy, opponent, member_count, seed)
    samples = [
        compute_advantages(
            rollout, learner.critic, learner.prices, recipe, sampler.objective, generator
        )
        for rollout in rollouts
    ]
    return episode, seed % 2, samples
