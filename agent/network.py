"""One small network, shared by all machines.

Its layers read one machine's features. A context layer reads the situation, and gives every
hidden unit a gain and an offset: that is how one network plays differently against different
opponents.
"""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import numpy as np

from agent.arrays import (
    add_difference,
    apply_relu_layer,
    freeze_array,
    gather_columns,
    project_rows,
    repeat_row,
    scale_columns,
)

GAIN, OFFSET = range(2)


class Parameters(NamedTuple):
    """The learned weights. A network without a context layer has 0 context units."""

    first: np.ndarray  # (machine features + direct ones, width)
    hidden: np.ndarray  # (layers - 1, width, width)
    biases: np.ndarray  # (layers, width)
    heads: np.ndarray  # (outputs, width); the policy reads only the first HEAD_COUNT rows
    context: np.ndarray  # (context features + 1, units); the last row is the bias
    modulation: np.ndarray  # (layers, GAIN or OFFSET, units, width)


class InputColumns(NamedTuple):
    """The feature columns that a network reads, as integer vectors."""

    machine: np.ndarray  # of the machine features, for the first layer
    direct: np.ndarray  # of the situation, for the first layer
    context: np.ndarray  # of the situation, for the context layer


class Settings(NamedTuple):
    """How the policy uses a network. They are stored with it, so that its play never changes."""

    shortlist: int = 12  # machines rescored each round; the rest keep their last score
    rotation: int = 4  # how many of them are selected in rotation, whatever their score
    refresh: int = 1  # rounds between calls of `update_context`
    temperature: float = 0.0  # of the softmax over the best machines; 0 selects the best


class Network(NamedTuple):
    """A network's weights, its inputs, and the policy's settings for it."""

    parameters: Parameters
    input_columns: InputColumns
    settings: Settings = Settings()


class Workspace(NamedTuple):
    """A network's preallocated buffers in one game."""

    inputs: np.ndarray  # (rows, machine features + direct ones)
    layers: np.ndarray  # (layers, rows, width)
    biases: np.ndarray  # (layers, width), offsets included
    direct_inputs: np.ndarray  # (1, direct features)
    context_inputs: np.ndarray  # (1, context features)
    context: np.ndarray  # (1, units)
    modulation: np.ndarray  # (layers, GAIN or OFFSET, 1, width)
    modulation_bias: np.ndarray  # (width,) the modulation's bias: a gain of 1 and no offset


def create_workspace(network: Network, row_count: int) -> Workspace:
    """Allocate the buffers for running `network` on `row_count` machines at once."""
    first_weights, _, biases, _, context_weights, _ = network.parameters
    return Workspace(
        inputs=np.zeros((row_count, len(first_weights)), np.float32),
        layers=np.zeros((len(biases), row_count, biases.shape[1]), np.float32),
        biases=biases.copy(),
        direct_inputs=np.zeros((1, len(network.input_columns.direct)), np.float32),
        context_inputs=np.zeros((1, len(context_weights) - 1), np.float32),
        context=np.zeros((1, context_weights.shape[1]), np.float32),
        modulation=np.ones((len(biases), 2, 1, biases.shape[1]), np.float32),
        modulation_bias=np.ones(biases.shape[1], np.float32),
    )


def update_context(network: Network, workspace: Workspace, situation: np.ndarray) -> None:
    """Recompute each layer's gain and bias in `workspace` from `situation`.

    `situation` has shape (situation_feature_count,). `run_network` uses these values for `network`
    until the next call.
    """
    parameters, input_columns = network.parameters, network.input_columns
    if len(input_columns.direct):
        gather_columns(situation[None, :], input_columns.direct, workspace.direct_inputs)
        repeat_row(workspace.direct_inputs[0], workspace.inputs, len(input_columns.machine))
    if workspace.context.size:
        gather_columns(situation[None, :], input_columns.context, workspace.context_inputs)
        context_weights = parameters.context
        apply_relu_layer(
            workspace.context_inputs,
            context_weights,
            context_weights[len(context_weights) - 1],
            workspace.context,
        )
        for layer_index in range(len(workspace.biases)):
            for modulation_index in range(2):
                weights = parameters.modulation[layer_index, modulation_index]
                apply_relu_layer(
                    workspace.context,
                    weights,
                    workspace.modulation_bias,
                    workspace.modulation[layer_index, modulation_index],
                )
            offsets = workspace.modulation[layer_index, OFFSET, 0]
            add_difference(
                parameters.biases[layer_index],
                offsets,
                workspace.modulation_bias,
                workspace.biases[layer_index],
            )


def run_network(network: Network, workspace: Workspace, rows: np.ndarray, out: np.ndarray) -> None:
    """Evaluate `network` on `rows`, with the context that `update_context` put in `workspace`.

    `rows` has shape (row_count, machine_feature_count). `out`, of shape (row_count, k), receives
    the first k outputs.
    """
    parameters = network.parameters
    gather_columns(rows, network.input_columns.machine, workspace.inputs)
    activations = workspace.inputs
    for layer_index in range(len(workspace.layers)):
        weights = parameters.hidden[layer_index - 1] if layer_index else parameters.first
        apply_relu_layer(
            activations, weights, workspace.biases[layer_index], workspace.layers[layer_index]
        )
        activations = workspace.layers[layer_index]
        if workspace.context.size:
            scale_columns(activations, workspace.modulation[layer_index, GAIN, 0])
    project_rows(activations, parameters.heads, out)


# --- The rest is not needed for play.


def evaluate_batch(
    parameters: Parameters,
    input_columns: InputColumns,
    rows: Any,
    situations: Any,
    relu: Callable[[Any], Any],
) -> Any:
    """Compute what `run_network` does without writing in place, so that JAX can differentiate it.

    Args:
        parameters: The weights, as NumPy or JAX arrays.
        input_columns: The features that the network reads.
        rows: Machine features, of shape (round_count, machine_count, machine_feature_count).
        situations: Situation features, of shape (round_count, situation_feature_count).
        relu: The activation function of the arrays' library.

    Returns:
        The outputs, of shape (round_count, machine_count, output_count).
    """
    machine_inputs = select_columns(rows, input_columns.machine)
    direct_inputs = select_columns(situations, input_columns.direct)
    first_weights, hidden_weights, biases, head_weights, context_weights, modulation = parameters
    layer_count, width = biases.shape
    round_count, machine_count, feature_count = machine_inputs.shape
    context_inputs = select_columns(situations, input_columns.context)
    context = relu(context_inputs @ context_weights[:-1] + context_weights[-1])
    direct_bias = direct_inputs @ first_weights[feature_count:]
    activations = machine_inputs
    for layer_index in range(layer_count):
        gain, offset = (
            relu(context @ modulation[layer_index, part] + 1) for part in (GAIN, OFFSET)
        )
        weights = hidden_weights[layer_index - 1] if layer_index else first_weights[:feature_count]
        bias = biases[layer_index] + offset - 1 + (0 if layer_index else direct_bias)
        weighted_sums = activations.reshape(round_count * machine_count, -1) @ weights
        activations = (
            relu(weighted_sums.reshape(round_count, machine_count, width) + bias[:, None])
            * gain[:, None]
        )
    return (activations.reshape(-1, width) @ head_weights.T).reshape(round_count, machine_count, -1)


def select_columns(array: Any, columns: Any) -> Any:
    """Return `array[..., columns]`."""
    is_prefix = list(columns) == list(range(len(columns)))  # a slice is much faster
    return array[..., : len(columns)] if is_prefix else array[..., np.array(columns)]


def get_parameter_shapes(
    input_columns: InputColumns, width: int, layer_count: int, output_count: int, unit_count: int
) -> list[Any]:
    """Return the shape of each field of `Parameters`. The arguments are `create_network`'s."""
    return [
        (len(input_columns.machine) + len(input_columns.direct), width),
        (layer_count - 1, width, width),
        (layer_count, width),
        (output_count, width),
        (len(input_columns.context) + 1, unit_count),
        (layer_count, 2, unit_count, width),
    ]


def get_dimensions(network: Network) -> tuple[int, int, int, int]:
    """Return the width, layer count, output count and context unit count of `network`."""
    _, _, biases, head_weights, context_weights, _ = network.parameters
    return biases.shape[1], len(biases), len(head_weights), context_weights.shape[1]


def freeze_parameters(parameters: Any) -> Parameters:
    """Return `parameters`, an iterable of arrays in field order, as read-only float32 arrays."""
    return Parameters(*(freeze_array(np.asarray(array, np.float32)) for array in parameters))


def create_network(
    input_columns: InputColumns,
    width: int,
    layer_count: int,
    output_count: int,
    unit_count: int,
    generator: np.random.Generator,
) -> Network:
    """Return a randomly initialised network whose outputs are all zero.

    Args:
        input_columns: The features that it reads.
        width: The number of units in each layer.
        layer_count: The number of hidden layers.
        output_count: The number of outputs.
        unit_count: The number of units in the context layer, or 0 for none.
        generator: The source of the initial weights.
    """
    first_shape, hidden_shape, bias_shape, head_shape, context, modulation = get_parameter_shapes(
        input_columns, width, layer_count, output_count, unit_count
    )
    parameters = Parameters(
        first=generator.normal(0, first_shape[0] ** -0.5, first_shape),
        hidden=generator.normal(0, width**-0.5, hidden_shape),
        biases=np.zeros(bias_shape),
        heads=np.zeros(head_shape),
        context=generator.normal(0, context[0] ** -0.5, context),
        modulation=np.zeros(modulation),
    )
    return Network(freeze_parameters(parameters), input_columns)


def expand_network(
    network: Network,
    required_columns: InputColumns,
    output_count: int,
    unit_count: int,
    generator: np.random.Generator,
) -> Network:
    """Return a larger network that computes the same function as `network`.

    It also reads `required_columns`, and has at least `output_count` outputs and `unit_count`
    context units. `generator` initialises the new context units.
    """
    old_parameters, old_columns = network.parameters, network.input_columns
    merged_columns = (
        np.append(existing_columns, required_indices[~np.isin(required_indices, existing_columns)])
        for existing_columns, required_indices in zip(old_columns, required_columns)
    )
    input_columns = InputColumns(*map(freeze_array, merged_columns))
    width, layer_count, old_output_count, old_unit_count = get_dimensions(network)
    dimensions = (
        width,
        layer_count,
        max(output_count, old_output_count),
        max(unit_count, old_unit_count),
    )
    initial_parameters = create_network(input_columns, *dimensions, generator).parameters
    first_weights, _, _, head_weights, context_weights, modulation = (
        array.copy() for array in initial_parameters
    )

    machine_rows = np.arange(len(old_columns.machine))
    direct_rows = len(input_columns.machine) + np.arange(len(old_columns.direct))
    first_weights[:] = 0
    first_weights[np.append(machine_rows, direct_rows)] = old_parameters.first
    head_weights[:old_output_count] = old_parameters.heads
    context_rows = [*range(len(old_columns.context)), -1]  # the last row is the bias
    context_weights[:, :old_unit_count] = 0
    context_weights[context_rows, :old_unit_count] = old_parameters.context
    modulation[:, :, :old_unit_count] = old_parameters.modulation
    parameter_arrays = (
        first_weights,
        old_parameters.hidden,
        old_parameters.biases,
        head_weights,
        context_weights,
        modulation,
    )
    return Network(freeze_parameters(parameter_arrays), input_columns, network.settings)


def mask_inputs(
    network: Network, factors: np.ndarray, offsets: np.ndarray, machine_feature_count: int
) -> Network:
    """Return a network that equals `network` applied to `features * factors + offsets`.

    `factors` and `offsets` are vectors that cover the `machine_feature_count` machine features and
    then the situation features.
    """
    parameters, input_columns = network.parameters, network.input_columns
    first_weights, biases, context = (
        parameters.first,
        parameters.biases.copy(),
        parameters.context.copy(),
    )
    columns = np.append(input_columns.machine, machine_feature_count + input_columns.direct)
    context_columns = machine_feature_count + input_columns.context
    biases[0] += offsets[columns] @ first_weights
    context[-1] += offsets[context_columns] @ context[:-1]
    context[:-1] *= factors[context_columns, None]
    masked_parameters = parameters._replace(
        first=first_weights * factors[columns, None], biases=biases, context=context
    )
    return network._replace(parameters=freeze_parameters(masked_parameters))


def compute_output_gradients(
    network: Network, rows: np.ndarray, situations: np.ndarray
) -> np.ndarray:
    """Return the gradient of any output of `network` with respect to that output's own weights.

    `rows` and `situations` are as in `evaluate_batch`. The result has shape (round_count,
    machine_count, width).
    """
    identity = np.eye(get_dimensions(network)[0], dtype=np.float32)
    parameters = network.parameters._replace(heads=identity)
    return evaluate_batch(
        parameters,
        network.input_columns,
        rows,
        situations,
        lambda preactivations: np.maximum(preactivations, 0),
    )


def shift_output_weights(
    network: Network, output_indices: list[int], weight_deltas: np.ndarray
) -> Network:
    """Return `network` with `weight_deltas` added to the weights of the outputs `output_indices`.

    `weight_deltas` has one value per hidden unit for each of those outputs, in order.
    """
    head_weights = network.parameters.heads.copy()
    head_weights[output_indices] += weight_deltas.reshape(len(output_indices), -1)
    return network._replace(
        parameters=network.parameters._replace(heads=freeze_array(head_weights))
    )


def create_context_free_parameters(parameter_arrays: list[np.ndarray]) -> Parameters:
    """Return parameters with no context layer, from the first four fields, `parameter_arrays`."""
    layer_count, width = parameter_arrays[2].shape
    return freeze_parameters(
        [*parameter_arrays, np.zeros((1, 0)), np.zeros((layer_count, 2, 0, width))]
    )
