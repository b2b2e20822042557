"""Fitting the small networks with which regression players correct the posterior mean."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from agent.features import THRESHOLD_DECAY
from agent.memory import FEATURE_NAMES
from agent.network import InputColumns, Network, Parameters, Settings, create_network, mask_inputs
from agent.optimistic_policy import EXPECTED_OUTPUT, OPTIMISTIC_OUTPUT
from agent.policy import HEAD_COUNT
from agent.weights import get_input_columns
from local_arena.fitting import descent
from local_arena.fitting.examples import MACHINE_FEATURE_COUNT, Examples
from local_arena.players.network_players import QUANTILES

# Maps errors of shape (examples, outputs) and rows of shape (examples, features) to a scalar.
LossFunction = Callable[[Any, Any], Any]
LAYER_COUNT = 2
BATCH_SIZE = 2048
LEARNING_RATE = 4e-3
EXPONENTIAL_TILT = 100 * math.log(1.02)  # fitting 1.02^P0 is fitting exp(this * starting chance)
ALL_FEATURES = (*FEATURE_NAMES.machine, *FEATURE_NAMES.situation)
BASE_FEATURES = ("mean", "spread", "start", "decay", "my_count", "my_tried")  # every model's


def compute_mean_loss(errors: Any, rows: Any) -> Any:
    """Return the mean square of the mean output's `errors`, scaled by the spread in `rows`."""
    _, spread = descent.decode_posterior(rows)
    return descent.compute_mean_square(errors[:, EXPECTED_OUTPUT] / descent.get_error_scale(spread))


def compute_optimistic_loss(errors: Any, rows: Any) -> Any:
    """Return `compute_mean_loss(errors, rows)` plus a LINEX loss on the optimistic output.

    With t = `EXPONENTIAL_TILT`, it is least where exp(t * prediction) = E[exp(t * target)].
    """
    exponents = jnp.clip(
        EXPONENTIAL_TILT * errors[:, OPTIMISTIC_OUTPUT] / (rows[:, THRESHOLD_DECAY] + 0.01), -5, 5
    )
    return compute_mean_loss(errors, rows) + 5 * jnp.mean(jnp.exp(exponents) - exponents)


def compute_quantile_loss(errors: Any, rows: Any) -> Any:
    """Return the pinball loss of `errors`, a quantile per output, over the spread in `rows`."""
    quantile_levels = jnp.array(QUANTILES)
    pinball_losses = jnp.maximum(quantile_levels * errors, (quantile_levels - 1) * errors)
    _, spread = descent.decode_posterior(rows)
    return jnp.mean(pinball_losses / descent.get_error_scale(spread[:, None]))


def create_regression_network(
    width: int, generator: np.random.Generator, settings: Settings | None = None
) -> Network:
    """Return a network on all features, with `width` units a layer and the policy `settings`.

    `generator` draws its weights.
    """
    input_columns = get_input_columns(FEATURE_NAMES.machine, FEATURE_NAMES.situation, ())
    network = create_network(input_columns, width, LAYER_COUNT, HEAD_COUNT, 0, generator)
    return network._replace(settings=settings or Settings())


def sample_feature_names(generator: np.random.Generator) -> list[str]:
    """Return features that an entrant might use: the basic ones, and some drawn by `generator`."""
    opponent_probability = 0.15 + 0.35 * generator.random() ** 2

    def get_probability(name: str) -> float:
        if name == "clock":
            return 0.7
        return opponent_probability if name.startswith("their_") else opponent_probability / 6

    probabilities = [get_probability(name) for name in ALL_FEATURES]
    is_selected = generator.random(len(probabilities)) < probabilities
    selected_names = np.array(ALL_FEATURES)[is_selected].tolist()
    return [*BASE_FEATURES, "their_count", "their_tried", *selected_names]


def fit_regression(
    network: Network,
    examples: Examples,
    update_count: int,
    generator: np.random.Generator,
    loss_function: LossFunction = compute_optimistic_loss,
    feature_names: Any = ALL_FEATURES,
    learning_rate: float = LEARNING_RATE,
) -> Network:
    """Train a network by minibatch gradient descent.

    Args:
        network: The network to start from.
        examples: Rows of the agent's features, with true chances as targets.
        update_count: The number of gradient steps.
        generator: Draws the minibatches.
        loss_function: One of this module's losses.
        feature_names: The features to use. The others are masked to zero.
        learning_rate: The first step's. It decays linearly to zero.

    Returns:
        The trained network, which ignores the masked features.
    """
    feature_mask = np.isin(ALL_FEATURES, feature_names).astype(np.float32)
    train_state = descent.create_train_state(network)
    input_columns = descent.get_static_columns(network)
    for update_index in range(update_count):
        batch = examples.sample_batch(BATCH_SIZE, generator)
        step_size = learning_rate * (1 - update_index / update_count)
        train_state = _train_on_batch(
            train_state, batch, feature_mask, step_size, loss_function, input_columns
        )
    network = descent.replace_parameters(network, train_state.parameters)
    return mask_inputs(network, feature_mask, 0 * feature_mask, MACHINE_FEATURE_COUNT)


def compute_errors(
    parameters: Parameters, input_columns: InputColumns, examples: Examples, feature_mask: Any = 1
) -> Any:
    """Return each target of `examples` minus each output's estimate, of shape (examples, outputs).

    The network has `parameters` and reads `input_columns`. Its inputs are multiplied by
    `feature_mask`, of shape (features,).
    """
    mean, spread = descent.decode_posterior(examples.rows)
    masked_rows = examples.rows * feature_mask
    shifts = descent.compute_example_outputs(parameters, input_columns, masked_rows)
    return (examples.targets - mean)[:, None] - spread[:, None] * shifts


@jax.jit(static_argnames=("loss_function", "input_columns"))
def _train_on_batch(
    train_state: descent.TrainState,
    batch: Examples,
    feature_mask: Any,
    learning_rate: float,
    loss_function: LossFunction,
    input_columns: InputColumns,
) -> descent.TrainState:
    def compute_loss(parameters: Parameters, microbatch: Examples) -> Any:
        errors = compute_errors(parameters, input_columns, microbatch, feature_mask)
        return loss_function(errors, microbatch.rows), ()

    return descent.apply_gradient_step(train_state, compute_loss, batch, learning_rate)[0]
