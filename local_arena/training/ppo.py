"""A learner, and PPO's update of it from one batch of games."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from agent.memory import FEATURE_NAMES
from agent.network import (
    InputColumns,
    Network,
    Parameters,
    create_network,
    expand_network,
    freeze_parameters,
)
from agent.policy import BONUS, HEAD_COUNT, OPTIMISM, SHIFT, compute_estimate_and_score
from agent.weights import get_input_columns
from local_arena.common.errors import InputError
from local_arena.fitting import descent
from local_arena.fitting.examples import Examples
from local_arena.training import recording
from local_arena.training.advantages import PRICE_KNOTS, PolicyBatch, RolloutSamples, ValueBatch
from local_arena.training.recipe import PPOSettings, Recipe
from local_arena.training.rollout import ROUND_COUNT
from local_arena.training.sampler import Sampler

CRITIC_WIDTH = 64
CRITIC_CONTEXT_WIDTH = 32
LEARNING_RATE_RAMP_BATCH_COUNT = 30  # the policy's rate rises over these, while the critic is poor
PROBABILITY_EPSILON = 1e-4  # keeps probability ratios finite
# Minibatch sizes, as fractions of the policy's
VALUE_BATCH_FRACTION = 1 / 4  # the critic's rounds
AUXILIARY_BATCH_FRACTION = 1 / 8  # those of them that the auxiliary loss uses
EXAMPLE_BATCH_FRACTION = 1 / 4  # the auxiliary loss's further examples


class Learner(NamedTuple):
    """The state of PPO. The field names are checkpoint keys."""

    policy: Network
    critic: Network
    average: Network  # an exponential moving average of the policy
    policy_optimiser: Any  # the optimiser's state
    critic_optimiser: Any
    prices: np.ndarray  # (knots,) at PRICE_KNOTS
    batches: int  # how many this policy has learned from


class LossCoefficients(NamedTuple):
    """The settings that the policy's loss reads."""

    temperature: float
    clip_coef: float
    regression_coef: float
    prior_coef: float


def create_policy(
    recipe: Recipe, generator: np.random.Generator, initial_network: Network | None
) -> Network:
    """Return a policy with the features and shape of `recipe`, and weights drawn by `generator`.

    If `initial_network` is given, it is expanded instead, and at first plays exactly as before.

    Raises:
        InputError: `recipe.features` matches no machine feature.
    """
    machine_names, situation_names = (
        [name for name in names if re.fullmatch(recipe.features, name)] for names in FEATURE_NAMES
    )
    if not machine_names:
        raise InputError(f"features={recipe.features} matches no feature of a machine")
    if recipe.context:
        input_columns = get_input_columns(machine_names, (), situation_names)
    else:
        input_columns = get_input_columns(machine_names, situation_names, ())
    if initial_network:
        return expand_network(initial_network, input_columns, HEAD_COUNT, recipe.context, generator)
    network = create_network(
        input_columns, recipe.width, recipe.layers, HEAD_COUNT, recipe.context, generator
    )
    return network._replace(settings=recipe.play_settings)


def create_learner(
    policy: Network, member_count: int, recipe: Recipe, generator: np.random.Generator
) -> Learner:
    """Return a learner of `policy` with the initial price of `recipe`.

    Its critic is for a league of `member_count` members, with weights drawn by `generator`.
    """
    input_names = recording.get_critic_input_names(member_count)
    direct_names = ("clock", "price", "their_price")
    critic = create_network(
        get_input_columns(input_names.machine, direct_names, input_names.situation, input_names),
        CRITIC_WIDTH,
        2,
        recording.CRITIC_OUTPUT_COUNT,
        CRITIC_CONTEXT_WIDTH,
        generator,
    )
    return Learner(
        policy=policy,
        critic=critic,
        average=policy,
        policy_optimiser=descent.OPTIMISER.init(policy.parameters),
        critic_optimiser=descent.OPTIMISER.init(critic.parameters),
        prices=np.full(len(PRICE_KNOTS), float(recipe.ppo.price)),
        batches=0,
    )


def replace_policy(learner: Learner, policy: Network) -> Learner:
    """Return a new learner of `policy`, of any shape, with the critic and prices of `learner`."""
    optimiser_state = descent.OPTIMISER.init(policy.parameters)
    return learner._replace(
        policy=policy, average=policy, policy_optimiser=optimiser_state, batches=0
    )


def update_learner(
    learner: Learner,
    samples: list[RolloutSamples],
    examples: Examples,
    learning_rate: float,
    sampler: Sampler,
) -> tuple[Learner, dict[str, float]]:
    """Make one pass over a batch of games.

    Args:
        learner: The state before the update.
        samples: The samples of each rollout in the batch.
        examples: Further examples for the auxiliary loss.
        learning_rate: The policy's. The critic's decays with it, to a fifth at the least.
        sampler: Gives the recipe, the objective and the random generator.

    Returns:
        The state after the update, and the mean losses and diagnostics by name.
    """
    settings, generator = sampler.recipe.ppo, sampler.generator
    policy_state = descent.TrainState(learner.policy.parameters, learner.policy_optimiser)
    critic_state = descent.TrainState(learner.critic.parameters, learner.critic_optimiser)
    policy_columns = descent.get_static_columns(learner.policy)
    critic_columns = descent.get_static_columns(learner.critic)
    batch_count = learner.batches + 1
    policy_learning_rate = learning_rate * min(batch_count / LEARNING_RATE_RAMP_BATCH_COUNT, 1) ** 2
    schedule_fraction = learning_rate / max(settings.learning_rate, 1e-12)
    critic_learning_rate = min(max(schedule_fraction, 0.2), 1) * settings.critic_learning_rate
    coefficients = LossCoefficients(
        temperature=float(settings.temperature),
        clip_coef=float(settings.clip_coef),
        regression_coef=float(settings.regression_coef),
        prior_coef=float(sampler.objective.prior_coef),
    )

    policy_batch = PolicyBatch(*_concatenate_fields(sample.policy_batch for sample in samples))
    value_batch = ValueBatch(*_concatenate_fields(sample.value_batch for sample in samples))
    round_count = len(policy_batch.rows)
    # A mean over the subsampled rounds then estimates the mean over all rounds.
    policy_batch.advantages[:] *= round_count / (len(samples) * ROUND_COUNT)
    minibatch_count = max(round(round_count / settings.minibatch), 1) if round_count else 0
    policy_size, value_size, auxiliary_size, example_size = (
        _round_to_microbatches(fraction * settings.minibatch)
        for fraction in (1, VALUE_BATCH_FRACTION, AUXILIARY_BATCH_FRACTION, EXAMPLE_BATCH_FRACTION)
    )
    step_metrics = []
    for policy_indices, value_indices in zip(
        np.resize(generator.permutation(round_count), (minibatch_count, policy_size)),
        np.resize(generator.permutation(len(value_batch.rows)), (minibatch_count, value_size)),
        strict=True,
    ):
        value_minibatch = ValueBatch(*(array.take(value_indices, 0) for array in value_batch))
        policy_minibatch = (
            PolicyBatch(*(array.take(policy_indices, 0) for array in policy_batch)),
            ValueBatch(*(array[:auxiliary_size] for array in value_minibatch)),
            examples.sample_batch(example_size, generator),
        )
        policy_state, policy_metrics = _update_policy(
            policy_state, policy_minibatch, policy_learning_rate, coefficients, policy_columns
        )
        critic_state, critic_metrics = _update_critic(
            critic_state, value_minibatch, critic_learning_rate, critic_columns
        )
        step_metrics.append(policy_metrics | critic_metrics)

    metric_names = step_metrics[0] if step_metrics else ()
    mean_metrics = {
        **{name: np.mean([metrics[name] for metrics in step_metrics]) for name in metric_names},
        "entropy": np.mean([sample.entropy for sample in samples]),
        "explained_variance": np.mean([sample.explained_variance for sample in samples]),
    }
    policy = descent.replace_parameters(learner.policy, policy_state.parameters)
    policy = policy._replace(settings=sampler.recipe.play_settings)
    ema_rate = max(settings.ema_rate, 1 / batch_count)
    average_parameters = freeze_parameters(
        average + ema_rate * (policy_array - average)
        for average, policy_array in zip(learner.average.parameters, policy.parameters, strict=True)
    )
    return Learner(
        policy=policy,
        critic=descent.replace_parameters(learner.critic, critic_state.parameters),
        average=policy._replace(parameters=average_parameters),
        policy_optimiser=policy_state.optimiser_state,
        critic_optimiser=critic_state.optimiser_state,
        prices=update_prices(learner.prices, samples, settings),
        batches=batch_count,
    ), {name: float(value) for name, value in mean_metrics.items()}


def _concatenate_fields(batches: Iterable[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    return [np.concatenate(arrays) for arrays in zip(*batches, strict=True)]


def _round_to_microbatches(size: float) -> int:
    return descent.MICROBATCH_COUNT * max(round(size / descent.MICROBATCH_COUNT), 1)


def update_prices(
    prices: np.ndarray, samples: list[RolloutSamples], settings: PPOSettings
) -> np.ndarray:
    """Return `prices`, of shape (knots,), after one step of dual ascent on `samples`.

    A price rises if marginal pulls gain more than `settings.price_slack` over waiting.
    """
    gains, weights = np.sum([sample.price_statistics for sample in samples], axis=0)
    return prices + settings.price_rate * (gains / (weights + 1) - settings.price_slack)


def compute_estimates_and_scores(rows: Any, outputs: Any) -> tuple[Any, Any]:
    """Return the estimates and the scores, each of shape (...), that the policy would compute.

    `rows` has shape (..., features), and the network's `outputs` for them (..., outputs).
    """
    head_outputs = (outputs[..., head] for head in (SHIFT, OPTIMISM, BONUS))
    return compute_estimate_and_score(*descent.decode_posterior(rows), *head_outputs, 1.0)  # type: ignore[call-arg]


def _compute_auxiliary_losses(rows: Any, outputs: Any, true_chances: Any) -> tuple[Any, Any]:
    """Return the estimates' error, and the scores' distance from those of the prior policy."""
    estimates, scores = compute_estimates_and_scores(rows, outputs)
    spread = descent.decode_posterior(rows)[1]
    # The prior is a fixed target, towards which all three outputs may move the score.
    _, prior_scores = compute_estimate_and_score(
        jax.lax.stop_gradient(estimates), spread, 0, 0, 0, 0
    )
    errors = (true_chances - estimates) / descent.get_error_scale(spread)
    return descent.compute_mean_square(errors), descent.compute_mean_square(scores - prior_scores)


@jax.jit(static_argnames="input_columns")
def _update_policy(
    train_state: descent.TrainState,
    minibatch: Any,
    learning_rate: float,
    coefficients: LossCoefficients,
    input_columns: InputColumns,
) -> tuple[descent.TrainState, dict[str, Any]]:
    def compute_loss(
        parameters: Parameters, microbatch: tuple[PolicyBatch, ValueBatch, Examples]
    ) -> Any:
        policy_batch, value_batch, examples = microbatch
        rows, situations, old_probabilities, is_pulled, advantages = policy_batch
        outputs = descent.compute_outputs(parameters, input_columns, rows, situations)
        _, scores = compute_estimates_and_scores(rows, outputs)
        new_probabilities = jax.nn.softmax(scores / coefficients.temperature)
        # A machine's return depends only on whether it was pulled, so that is its action.
        new_likelihoods, old_likelihoods = (
            jnp.where(is_pulled, probabilities, 1 - probabilities) + PROBABILITY_EPSILON
            for probabilities in (new_probabilities, old_probabilities)
        )
        ratios = new_likelihoods / old_likelihoods
        clipped_ratios = jnp.clip(ratios, 1 - coefficients.clip_coef, 1 + coefficients.clip_coef)
        surrogates = jnp.minimum(ratios * advantages, clipped_ratios * advantages)
        policy_loss = -surrogates.sum(axis=1).mean()

        rollout_outputs = descent.compute_outputs(
            parameters, input_columns, value_batch.rows, value_batch.situations
        )
        true_chances = value_batch.rows[..., recording.TRUE_CHANCE_COLUMN]
        rollout_losses = _compute_auxiliary_losses(value_batch.rows, rollout_outputs, true_chances)
        example_outputs = descent.compute_example_outputs(parameters, input_columns, examples.rows)
        example_losses = _compute_auxiliary_losses(examples.rows, example_outputs, examples.targets)
        regression_loss, prior_loss = (
            (2 * rollout_loss + example_loss) / 3
            for rollout_loss, example_loss in zip(rollout_losses, example_losses, strict=True)
        )
        total_loss = (
            policy_loss
            + coefficients.regression_coef * regression_loss
            + coefficients.prior_coef * prior_loss
        )
        return total_loss, {
            "policy_loss": policy_loss,
            "approx_kl": (is_pulled * (ratios - 1 - jnp.log(ratios))).sum(axis=1).mean(),
            "clip_fraction": (ratios != clipped_ratios).mean(),
        }

    return descent.apply_gradient_step(train_state, compute_loss, minibatch, learning_rate)


@jax.jit(static_argnames="input_columns")
def _update_critic(
    train_state: descent.TrainState,
    minibatch: ValueBatch,
    learning_rate: float,
    input_columns: InputColumns,
) -> tuple[descent.TrainState, dict[str, Any]]:
    def compute_loss(parameters: Parameters, microbatch: ValueBatch) -> Any:
        outputs = descent.compute_outputs(
            parameters, input_columns, microbatch.rows, microbatch.situations
        )
        noise_coefficients = outputs[..., recording.CONTROL_VARIATE_OUTPUTS]
        control_variates = (microbatch.reward_noise * noise_coefficients).sum(axis=-1)
        errors = outputs[..., recording.VALUE_OUTPUT] + control_variates - microbatch.returns
        # The returns of a game that is won by hundreds are huge, and the policy ignores them.
        value_loss = jnp.mean(microbatch.weights[:, None] * errors**2)
        return value_loss, {"value_loss": value_loss}

    return descent.apply_gradient_step(train_state, compute_loss, minibatch, learning_rate)
