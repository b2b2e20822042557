"""Helpers for compiled code, besides those of `agent`. This module does not import numba."""

from typing import Any, NamedTuple

import numpy as np

from local_arena.rules import Turn


class NestedSeat(NamedTuple):
    """A Seat nested in another seat's state. Its code is compiled once for all its users."""

    handle: np.ndarray  # (2,) the addresses in `Seat.handle`
    state: Any


def advance_nested_seat(nested_seat: NestedSeat, turn: Turn) -> Any:
    """Call the move function of `nested_seat` with `turn`, and return its state.

    Raises:
        NotImplementedError: If the caller is not compiled. `kernels` has the implementation.
    """
    raise NotImplementedError


def copy_vector(source: np.ndarray, out: np.ndarray) -> None:
    """Copy the vector `source` to the start of `out`. A slice assignment compiles more slowly."""
    for index in range(len(source)):
        out[index] = source[index]
