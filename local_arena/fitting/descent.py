"""Gradient descent on a network, under JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from agent.features import MEAN, SPREAD
from agent.network import InputColumns, Network, Parameters, evaluate_batch, freeze_parameters
from local_arena.fitting.examples import MACHINE_FEATURE_COUNT
from local_arena.fitting.optimiser import scale_by_soap

MICROBATCH_COUNT = 8  # each one fits in the processor's cache, which is three times as fast
OPTIMISER = optax.chain(optax.clip_by_global_norm(10.0), scale_by_soap())


class TrainState(NamedTuple):
    """A network's parameters and its optimiser's state, during training."""

    parameters: Any
    optimiser_state: Any


def create_train_state(network: Network) -> TrainState:
    """Return the parameters of `network` with a new optimiser state."""
    return TrainState(network.parameters, OPTIMISER.init(network.parameters))


def replace_parameters(network: Network, parameters: Parameters) -> Network:
    """Return `network` with `parameters`, converted to read-only NumPy arrays."""
    return network._replace(parameters=freeze_parameters(parameters))


def get_static_columns(network: Network) -> Any:
    """Return the input columns of `network` as tuples, which `jax.jit` takes as static."""
    return InputColumns._make(tuple(columns.tolist()) for columns in network.input_columns)


def compute_outputs(
    parameters: Parameters, input_columns: InputColumns, rows: Any, situations: Any
) -> Any:
    """Run the network that has `parameters` and reads `input_columns`, differentiably.

    `rows` has shape (rounds, machines, machine features) and `situations` (rounds, situation
    features). The result has shape (rounds, machines, outputs).
    """
    return evaluate_batch(parameters, input_columns, rows, situations, jax.nn.relu)


def compute_example_outputs(parameters: Parameters, input_columns: InputColumns, rows: Any) -> Any:
    """Like `compute_outputs`, for `rows` of shape (examples, features) that include the situation.

    The result has shape (examples, outputs).
    """
    machine_rows = rows[:, None, :MACHINE_FEATURE_COUNT]
    situations = rows[:, MACHINE_FEATURE_COUNT:]
    return compute_outputs(parameters, input_columns, machine_rows, situations)[:, 0]


def decode_posterior(rows: Any) -> tuple[Any, Any]:
    """Return the posterior's mean and spread, each of shape (...), from `rows` (..., features)."""
    return (rows[..., MEAN] + 1) / 3, rows[..., SPREAD] / 5


def get_error_scale(spread: Any) -> Any:
    """Return the divisor of an error: about `spread`, so that small late-game errors count too."""
    return spread + 0.03


def apply_gradient_step(
    train_state: TrainState,
    loss_function: Callable[[Any, Any], tuple[Any, Any]],
    batch: Any,
    learning_rate: float,
) -> tuple[TrainState, Any]:
    """Take one optimiser step.

    Args:
        train_state: The parameters and optimiser state before the step.
        loss_function: Maps (parameters, microbatch) to (loss, metrics).
        batch: A tree of arrays whose lengths are multiples of `MICROBATCH_COUNT`.
        learning_rate: The step size.

    Returns:
        The state after the step, and the mean of the metrics over the microbatches.
    """

    def split_array(array: Any) -> Any:
        return array.reshape(MICROBATCH_COUNT, -1, *array.shape[1:])

    def compute_gradient(microbatch: Any) -> Any:
        return jax.grad(loss_function, has_aux=True)(train_state.parameters, microbatch)

    gradients_and_metrics = jax.lax.map(compute_gradient, jax.tree.map(split_array, batch))
    gradient, metrics = jax.tree.map(lambda array: array.mean(axis=0), gradients_and_metrics)
    updates, optimiser_state = OPTIMISER.update(gradient, train_state.optimiser_state)
    parameters = jax.tree.map(
        lambda array, step: array - learning_rate * step, train_state.parameters, updates
    )
    return TrainState(parameters, optimiser_state), metrics


def compute_mean_square(errors: Any) -> Any:
    """Return the mean of the squares of `errors`, of any shape."""
    return jnp.mean(errors**2)
