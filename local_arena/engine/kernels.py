"""The numba implementations of the operations in `agent.arrays`.

On arrays this small, a call into BLAS costs more than the arithmetic, and numba's `argmax` is not
vectorised. Each `_overload_*` function receives numba types and returns the implementation.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from agent import arrays
from local_arena.engine.calls import advance_nested_seat
from local_arena.engine.native import (
    HAS_AVX512,
    TILE_COLUMN_COUNT,
    LinkOnlyCompiler,
    call_seat,
    compute_relu_tile,
)

JIT_OPTIONS = {
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"contract", "nnan", "nsz"},
}
REASSOCIATING_OPTIONS = {
    **JIT_OPTIONS,
    "fastmath": {"contract", "nnan", "nsz", "reassoc"},
    "forceinline": True,
}
OVERLOADED_FUNCTIONS: list[Callable[..., Any]] = []


def register_overload(
    function: Callable[..., Any], options: dict[str, Any] = REASSOCIATING_OPTIONS
) -> Any:
    """Return a decorator that registers an overload of `function`, compiled with `options`."""
    OVERLOADED_FUNCTIONS.append(function)
    jit_options = {**options, "pipeline_class": LinkOnlyCompiler}
    return overload(function, jit_options=jit_options, strict=False)


@register_overload(advance_nested_seat)
def _overload_advance_nested_seat(nested_seat: Any, turn: Any) -> Any:
    def call_nested_seat(nested_seat: Any, turn: Any) -> Any:
        handle = nested_seat.handle[0], nested_seat.handle[1]
        call_seat(handle, turn.step, turn.mine, turn.theirs, turn.result)
        return nested_seat.state

    return call_nested_seat


@register_overload(arrays.compute_dot_product)
def _overload_dot_product(left: Any, right: Any) -> Any:
    zero = left.dtype(0)

    def run_loop(left: Any, right: Any) -> Any:
        dot_product = zero
        for index in range(len(left)):
            dot_product += left[index] * right[index]
        return dot_product

    return run_loop


@register_overload(arrays.compute_power_sums)
def _overload_power_sums(weights: Any, values: Any) -> Any:
    def run_loop(weights: Any, values: Any) -> Any:
        weight_sum = weighted_sum = weighted_square_sum = 0.0
        for index in range(len(weights)):
            term = weights[index] * values[index]
            weight_sum += weights[index]
            weighted_sum += term
            weighted_square_sum += term * values[index]
        return weight_sum, weighted_sum, weighted_square_sum

    return run_loop


@register_overload(arrays.rescale_weights)
def _overload_rescale_weights(weights: Any, factors: Any, scale: Any) -> Any:
    def run_loop(weights: Any, factors: Any, scale: Any) -> None:
        for index in range(len(weights)):
            weights[index] *= factors[index] * scale

    return run_loop


@register_overload(arrays.argmax)
def _overload_argmax(scores: Any) -> Any:
    """Compare the floats' bits as integers, since only a `max` of integers is vectorised."""
    integer_type = np.dtype(f"i{scores.dtype.bitwidth // 8}").type
    magnitude_mask = integer_type(np.iinfo(integer_type).max)

    def find_maximum(scores: Any) -> Any:
        bits = scores.view(integer_type)
        best_bits = integer_type(~magnitude_mask)
        for index in range(len(bits)):  # inverting a negative float's magnitude restores the order
            best_bits = max(
                best_bits,
                integer_type(bits[index] ^ magnitude_mask) if bits[index] < 0 else bits[index],
            )
        best_bits = integer_type(best_bits ^ magnitude_mask) if best_bits < 0 else best_bits
        last_index = best_index = np.int32(len(bits) - 1)
        for index in range(len(bits)):
            best_index = min(
                best_index, np.int32(index) if bits[index] == best_bits else last_index
            )
        return np.int64(best_index)

    return find_maximum if isinstance(scores.dtype, types.Float) else None


@register_overload(arrays.gather_columns, JIT_OPTIONS)
def _overload_gather_columns(rows: Any, columns: Any, out: Any) -> Any:
    def run_loop(rows: Any, columns: Any, out: Any) -> None:
        is_prefix = True
        for index in range(len(columns)):
            is_prefix &= columns[index] == index
        for row_index in range(len(rows)):
            source_row, target_row = rows[row_index], out[row_index]
            if is_prefix:  # as for a network that reads every feature; this loop is vectorised
                for index in range(len(columns)):
                    target_row[index] = source_row[index]
            else:
                for index in range(len(columns)):
                    target_row[index] = source_row[np.uint64(columns[index])]

    return run_loop


@register_overload(arrays.repeat_row, JIT_OPTIONS)
def _overload_repeat_row(row: Any, out: Any, start_column: Any) -> Any:
    def run_loop(row: Any, out: Any, start_column: Any) -> None:
        for row_index in range(len(out)):
            target_row = out[row_index][start_column:]
            for index in range(len(row)):
                target_row[index] = row[index]

    return run_loop


@register_overload(arrays.multiply_vectors)
def _overload_multiply_vectors(left: Any, right: Any, out: Any) -> Any:
    def run_loop(left: Any, right: Any, out: Any) -> None:
        for index in range(len(out)):
            out[index] = left[index] * right[index]

    return run_loop


@register_overload(arrays.add_scalar)
def _overload_add_scalar(values: Any, scalar: Any) -> Any:
    def run_loop(values: Any, scalar: Any) -> None:
        for index in range(len(values)):
            values[index] += scalar

    return run_loop


@register_overload(arrays.add_difference, JIT_OPTIONS)
def _overload_add_difference(base: Any, minuend: Any, subtrahend: Any, out: Any) -> Any:
    def run_loop(base: Any, minuend: Any, subtrahend: Any, out: Any) -> None:
        for index in range(len(out)):
            out[index] = base[index] + (minuend[index] - subtrahend[index])

    return run_loop


@register_overload(arrays.scale_columns, JIT_OPTIONS)
def _overload_scale_columns(rows: Any, factors: Any) -> Any:
    def run_loop(rows: Any, factors: Any) -> None:
        for row_index in range(len(rows)):
            for column_index in range(len(factors)):
                rows[row_index, column_index] *= factors[column_index]

    return run_loop


@register_overload(arrays.project_rows)
def _overload_project_rows(rows: Any, directions: Any, out: Any) -> Any:
    def run_loop(rows: Any, directions: Any, out: Any) -> None:
        for row_index in range(len(rows)):
            for direction_index in range(out.shape[1]):
                out[row_index, direction_index] = arrays.compute_dot_product(
                    rows[row_index], directions[direction_index]
                )

    return run_loop


@register_overload(arrays.apply_relu_layer, JIT_OPTIONS)
def _overload_relu_layer(rows: Any, weights: Any, bias: Any, out: Any) -> Any:
    def run_tiles(rows: Any, weights: Any, bias: Any, out: Any) -> None:
        width = len(bias)
        if width < TILE_COLUMN_COUNT:
            for row_index in range(len(rows)):
                weighted_sums = out[row_index]
                for column_index in range(width):
                    weighted_sums[column_index] = bias[column_index]
                for index in range(rows.shape[1]):
                    input_value = rows[row_index, index]
                    for column_index in range(width):
                        weighted_sums[column_index] += input_value * weights[index, column_index]
                for column_index in range(width):
                    weighted_sums[column_index] = max(weighted_sums[column_index], np.float32(0))
            return
        for start_column in range(0, width, TILE_COLUMN_COUNT):
            # The last tile may overlap the one before.
            column_index = min(start_column, width - TILE_COLUMN_COUNT)
            if len(rows) % 6 == 0:  # a taller tile is a tenth faster, if no row is wasted
                for row_index in range(0, len(rows), 6):
                    compute_relu_tile(rows, weights, bias, out, row_index, column_index, 6)
            elif HAS_AVX512 and len(rows) % 8 == 0:
                for row_index in range(0, len(rows), 8):
                    compute_relu_tile(rows, weights, bias, out, row_index, column_index, 8)
            else:
                for row_index in range(0, len(rows), 4):
                    compute_relu_tile(rows, weights, bias, out, row_index, column_index, 4)

    array_types = rows, weights, bias, out
    is_supported = all(
        array_type.layout == "C" and array_type.dtype == types.float32 for array_type in array_types
    )
    return run_tiles if is_supported else None
