"""A compiled player in a seat.

Every player is compiled once, on its own, to a function of (state address, step, my last pull,
their last pull, my last result). The game loop calls two such addresses, so it is compiled once
for all pairings, and a player can reach nothing but its own state.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError

from agent.arrays import ALIGNMENT, allocate_aligned_bytes
from agent.laws import Rules
from local_arena.common.hashing import hash_module_sources
from local_arena.engine.calls import NestedSeat
from local_arena.engine.jit import (
    compile_function,
    compile_lazily,
    get_cache_directory,
    is_project_function,
)
from local_arena.engine.native import call_seat, drop_refcounts, encode_leaves, get_code_address
from local_arena.rules import Turn

# (move, state layout) -> (dispatcher, code address)
_compiled_moves: dict[Any, tuple[Any, int]] = {}


class Seat:
    """A move function with its state.

    Args:
        move: `move(state, turn, *parameters)` returns a machine; numba compiles it.
        state: Nested tuples of arrays, numbers and seats. Its writable arrays are relocated to one
            buffer, so that a single copy resets them.
        parameters: Further arguments of `move`. Their arrays are neither relocated nor reset.
        label: The player's name in notices to the user.
    """

    def __init__(
        self,
        move: Callable[..., int],
        state: Any,
        parameters: tuple[Any, ...],
        label: str = "a player",
    ) -> None:
        self._move, self._label = move, label
        writable_arrays = [leaf for leaf in flatten_state(state) if is_writable_array(leaf)]
        self._buffer = allocate_aligned_bytes(
            sum(array.nbytes + ALIGNMENT for array in writable_arrays)
        )
        self._used_byte_count = 0
        self._nested_seats: list[Seat] = []
        self._handle_slots: list[tuple[Seat, np.ndarray]] = []  # each nested seat's handle array
        self.state = self._relocate_state(state)
        self._parameters = parameters  # keeps alive the arrays that `_encoded_state` points to
        self._initial_buffer = self._buffer.copy()

    def compile(self) -> int:
        """Compile the move function, but not those of nested seats, and return its address."""
        cache_key = self._move, get_layout_key((self.state, self._parameters))
        if cache_key not in _compiled_moves:
            state_type = numba.typeof((self.state, self._parameters))
            dispatcher = compile_move(self._move, state_type, self._label)
            _compiled_moves.setdefault(cache_key, (dispatcher, get_code_address(dispatcher)))
        return _compiled_moves[cache_key][1]

    @functools.cached_property
    def handle(self) -> tuple[int, int]:
        """The addresses of the compiled code and of the state."""
        for seat, handle_slot in self._handle_slots:
            handle_slot[:] = seat.handle
        leaf_values = flatten_state((self.state, self._parameters))
        self._encoded_state = np.array(list(encode_leaves(leaf_values)), np.int64)
        return self.compile(), self._encoded_state.ctypes.data

    @functools.cached_property
    def move_function(self) -> Callable[[int, int, int, int], int]:
        """A function from the fields of a Turn to a machine, valid while this seat is alive."""
        return functools.partial(call_move.get_dispatcher(*[0] * 6), *self.handle)

    def reset(self) -> None:
        """Restore the state, and that of nested seats, to the start of a game."""
        self._buffer[:] = self._initial_buffer
        for seat in self._nested_seats:
            seat.reset()

    def _relocate_state(self, member: Any) -> Any:
        if isinstance(member, tuple):
            return getattr(type(member), "_make", tuple)(map(self._relocate_state, member))
        if isinstance(member, Seat):
            self._nested_seats.append(member)
            self._handle_slots.append((member, np.zeros(2, np.int64)))
            return NestedSeat(self._handle_slots[-1][1], member.state)
        if not is_writable_array(member):
            return member
        byte_view = self._buffer[self._used_byte_count : self._used_byte_count + member.nbytes]
        padding = -member.nbytes % ALIGNMENT
        self._used_byte_count += member.nbytes + padding
        relocated_array = byte_view.view(member.dtype).reshape(member.shape)
        relocated_array[...] = member
        return relocated_array


@compile_lazily("the engine", should_release_gil=False)
def call_move(
    code_address: int,
    state_address: int,
    step: int,
    my_machine: int,
    opponent_machine: int,
    result: int,
) -> int:
    """Call the seat whose handle is (`code_address`, `state_address`) with the fields of a Turn."""
    return call_seat((code_address, state_address), step, my_machine, opponent_machine, result)


class OverlaySeat(Seat):
    """A player that wraps the seat `base`, under `rules`.

    It is called as `move(state, turn, base_handle, base_scores, *parameters)`. `base_scores` has
    shape (machine_count,): the first field named `scores` in the state of `base`, or else zeros.
    """

    def __init__(
        self,
        move: Callable[..., int],
        state: Any,
        parameters: tuple[Any, ...],
        base: Seat,
        rules: Rules,
    ) -> None:
        scores = next(find_score_arrays(base.state, rules.machines), np.zeros(rules.machines))
        super().__init__(move, state, (base.handle, scores, *parameters))
        self._nested_seats.append(base)


def find_score_arrays(state: Any, machine_count: int) -> Iterator[np.ndarray]:
    """Yield the fields of `state`, at any depth, named `scores` and of shape (machine_count,)."""
    if isinstance(state, tuple):
        scores: Any = getattr(state, "scores", None)
        if isinstance(scores, np.ndarray) and scores.shape == (machine_count,):
            yield scores
        for member in state:
            yield from find_score_arrays(member, machine_count)


def is_writable_array(leaf: Any) -> bool:
    """Return whether `leaf` is an array that a game can modify."""
    return isinstance(leaf, np.ndarray) and leaf.flags.writeable


def flatten_state(state: Any) -> list[Any]:
    """Return the values in the nested tuples `state` that are not tuples, depth first."""
    leaf_values = []
    for member in state if isinstance(state, tuple) else (state,):
        leaf_values += flatten_state(member) if isinstance(member, tuple) else [member]
    return leaf_values


def get_layout_key(state: Any) -> Any:
    """Return a key that distinguishes what `numba.typeof(state)` does, but is much faster."""
    if isinstance(state, tuple):
        return type(state), *map(get_layout_key, state)
    if isinstance(state, np.ndarray):
        flags = state.flags
        return state.dtype, state.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    return type(state)


def get_cache_name(move: Callable[..., int]) -> str:
    """Return the name of the cache entry for `move`."""
    return f"{move.__module__}.{move.__name__}"


def get_move_cache_directory(move: Callable[..., int]) -> Path | None:
    """Return the cache directory for `move`, or None if it cannot be cached.

    A user's player is never cached, because the hash covers only the project's sources.
    """
    if not is_project_function(move):
        return None
    return get_cache_directory(hash_module_sources(move.__module__, __name__))


def is_cache_missing(move: Callable[..., int]) -> bool:
    """Return whether `move` can be cached on disk, and has not been yet."""
    directory = get_move_cache_directory(move)
    return directory is not None and not (directory / get_cache_name(move)).exists()


def compile_move(move: Callable[..., int], state_type: Any, label: str) -> Any:
    """Compile `move` to a function of a state address and the fields of a Turn.

    `state_type` is the numba type of (state, parameters), and `label` names the player in notices
    to the user. Returns numba's dispatcher.
    """

    def run_move(
        state_address: Any, step: int, my_machine: int, opponent_machine: int, result: int
    ) -> int:
        state, parameters = drop_refcounts(state_address[0])
        return move(state, Turn(step, my_machine, opponent_machine, result), *parameters)

    run_move.__qualname__ = get_cache_name(move)
    signature = types.int64(types.CPointer(state_type), *[types.int64] * 4)
    arguments = run_move, signature, label, get_move_cache_directory(move)
    if is_project_function(move):
        # A player that allocates no arrays needs no reference counting, and compiles faster.
        with contextlib.suppress(NumbaError):
            return compile_function(*arguments, no_cpython_wrapper=True, _nrt=False)
    return compile_function(*arguments, no_cpython_wrapper=True)
