"""The array operations that dominate the agent's run time."""

from __future__ import annotations

import numpy as np

ALIGNMENT = 64  # bytes in a cache line


def compute_dot_product(left: np.ndarray, right: np.ndarray) -> float:
    """Return the dot product of the vectors `left` and `right`, both of shape (n,)."""
    return left.dot(right)


def compute_power_sums(weights: np.ndarray, values: np.ndarray) -> tuple[float, float, float]:
    """Return the sums of `weights * values**k` for k = 0, 1, 2. Both have shape (n,)."""
    return float(weights.sum()), float(weights.dot(values)), float((weights * values).dot(values))


def rescale_weights(weights: np.ndarray, factors: np.ndarray, scale: float) -> None:
    """Multiply `weights` in place by `factors`, both of shape (n,), and by `scale`."""
    weights *= factors * scale


def argmax(scores: np.ndarray) -> int:
    """Return the index of the first largest element of `scores`, of shape (n,)."""
    return int(scores.argmax())


def gather_columns(rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Copy `rows[:, columns]` into the first `len(columns)` columns of the matrix `out`."""
    out[:, : len(columns)] = rows.take(columns, 1)


def repeat_row(row: np.ndarray, out: np.ndarray, start_column: int) -> None:
    """Copy the vector `row` into `out[i, start_column:]` for every row i of `out`."""
    out[:, start_column:] = row


def multiply_vectors(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Write `left * right` to `out`. All have shape (n,)."""
    np.multiply(left, right, out)


def add_scalar(values: np.ndarray, scalar: np.float32) -> None:
    """Add `scalar` in place to every element of `values`, of shape (n,)."""
    values += scalar


def add_difference(
    base: np.ndarray, minuend: np.ndarray, subtrahend: np.ndarray, out: np.ndarray
) -> None:
    """Write `base + (minuend - subtrahend)` to `out`. All have shape (n,)."""
    np.add(minuend - subtrahend, base, out)


def scale_columns(rows: np.ndarray, factors: np.ndarray) -> None:
    """Multiply `rows`, of shape (m, n), in place by `factors`, of shape (n,)."""
    rows *= factors


def project_rows(rows: np.ndarray, directions: np.ndarray, out: np.ndarray) -> None:
    """Write `rows @ directions[:k].T` to `out`.

    `rows` has shape (m, n), `directions` (at least k, n) and `out` (m, k).
    """
    np.dot(rows, directions[: out.shape[1]].T, out)


def apply_relu_layer(
    rows: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    """Write `max(rows @ weights[:n] + bias, 0)` to `out`.

    `rows` has shape (m, n), `weights` (at least n, width), `bias` (width,) and `out` (m, width).
    """
    np.dot(rows, weights[: rows.shape[1]], out)
    np.add(out, bias, out)
    np.maximum(out, 0, out=out)


def freeze_array(array: np.ndarray) -> np.ndarray:
    """Return a read-only, cache-aligned copy of `array`, which games can share."""
    aligned_copy = allocate_aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    aligned_copy[...] = array
    aligned_copy.setflags(write=False)
    return aligned_copy


def allocate_aligned_bytes(byte_count: int) -> np.ndarray:
    """Return `byte_count` zero bytes at an address that is a multiple of ALIGNMENT."""
    buffer = np.zeros(byte_count + ALIGNMENT, np.uint8)
    offset = -buffer.ctypes.data % ALIGNMENT
    return buffer[offset : offset + byte_count]
