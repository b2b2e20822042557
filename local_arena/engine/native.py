"""All the code that uses LLVM or numba's internals.

Each optimisation stays only while `python -m benchmarks.native` shows games at least 1.3 times as
fast with it as without. docs/performance.md has the figures.

- `compute_relu_tile` keeps a tile of a layer's sums in vector registers; numba's loops cannot.
- `encode_leaves`, `drop_refcounts` and `call_seat` pass a player as two addresses. Each player is
  then compiled once and not once per opponent, and no array is reference-counted during a game.
- `LinkOnlyCompiler` shortens the first run: numba would optimise each function once per caller.

`get_generator_state` is not an optimisation: it gives each of many lockstep games a generator.
"""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import _helperlib, types
from numba.core import cgutils, codegen, compiler
from numba.extending import intrinsic

HAS_AVX512 = "+avx512f" in codegen.get_host_cpu_features()  # for tiles of eight rows
TILE_COLUMN_COUNT = 32 if HAS_AVX512 else 16  # two registers a row; a wider tile would spill
# numba's generator in 32-bit words: an index, 624 words of the Mersenne Twister, a flag that says
# whether a normal sample is cached, and that sample.
GENERATOR_WORD_COUNT, GENERATOR_FLAG_INDEX = 628, 625


@intrinsic(prefer_literal=True)
def compute_relu_tile(
    _: Any, rows: Any, weights: Any, bias: Any, out: Any, row: Any, column: Any, height: Any
) -> Any:
    """Compute the tile of `apply_relu_layer`'s `out` whose first element is (`row`, `column`).

    The tile has `height` rows, a literal, and TILE_COLUMN_COUNT columns. Its columns must all
    exist; rows past the last repeat the last.
    """

    def generate_code(context: Any, builder: Any, signature: Any, argument_values: Any) -> None:
        rows, weights, bias, out = (
            context.make_array(numba_type)(context, builder, value)
            for numba_type, value in zip(signature.args[:4], argument_values[:4], strict=True)
        )
        first_row, column = argument_values[4:6]
        row_count, input_count = cgutils.unpack_tuple(builder, rows.shape)
        width = builder.extract_value(weights.shape, 1)
        index_type, lane_type = first_row.type, ir.IntType(32)
        vector_type = ir.VectorType(ir.FloatType(), TILE_COLUMN_COUNT)
        zeros = vector_type(None)
        fma_flags = ["contract"]

        def get_element_pointer(array: Any, row: Any, row_length: Any, column: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, row_length), column)])

        def get_vector_pointer(array: Any, row: Any) -> Any:
            return builder.bitcast(
                get_element_pointer(array, row, width, column), vector_type.as_pointer()
            )

        last_row = builder.sub(row_count, index_type(1))
        tile_rows = [
            builder.add(first_row, index_type(offset)) for offset in range(height.literal_value)
        ]
        tile_rows = [
            builder.select(builder.icmp_signed("<", row, last_row), row, last_row)
            for row in tile_rows
        ]
        bias_vector = builder.load(get_vector_pointer(bias, index_type(0)), align=4)
        accumulators = [cgutils.alloca_once_value(builder, bias_vector) for _ in tile_rows]
        with cgutils.for_range(builder, input_count) as loop:
            weight_vector = builder.load(get_vector_pointer(weights, loop.index), align=4)
            for row, accumulator in zip(tile_rows, accumulators, strict=True):
                value = builder.load(get_element_pointer(rows, row, input_count, loop.index))
                value = builder.insert_element(zeros, value, lane_type(0))
                broadcast_mask = ir.VectorType(lane_type, TILE_COLUMN_COUNT)(None)
                value = builder.shuffle_vector(value, zeros, broadcast_mask)
                product = builder.fmul(value, weight_vector, flags=fma_flags)
                builder.store(
                    builder.fadd(builder.load(accumulator), product, flags=fma_flags), accumulator
                )
        for row, accumulator in zip(tile_rows, accumulators, strict=True):
            value = builder.load(accumulator)
            value = builder.select(builder.fcmp_ordered(">", value, zeros), value, zeros)
            builder.store(value, get_vector_pointer(out, row), align=4)

    return types.void(rows, weights, bias, out, types.intp, types.intp, height), generate_code


def encode_leaves(leaves: list[Any]) -> Iterator[int]:
    """Yield the 64-bit words of a numba tuple of `leaves`, with no owner for its arrays.

    Raises:
        TypeError: If a leaf is not an array, an int or a float.
    """
    for leaf in leaves:
        if isinstance(leaf, np.ndarray):
            address = leaf.__array_interface__["data"][0]
            yield from (0, 0, leaf.size, leaf.itemsize, address, *leaf.shape, *leaf.strides)
        elif type(leaf) is int:
            yield leaf
        elif isinstance(leaf, float):
            yield int(np.float64(leaf).view(np.int64))
        else:
            raise TypeError(f"a player's state holds arrays, ints and floats, not {leaf!r}")


@intrinsic
def drop_refcounts(_: Any, state: Any) -> Any:
    """Return `state` with its arrays' owners set to null, which removes reference counting."""

    def clear_owners(builder: Any, numba_type: Any, llvm_value: Any) -> Any:
        if isinstance(numba_type, types.Array):
            return builder.insert_value(llvm_value, llvm_value.type.elements[0](None), 0)
        for index, member_type in enumerate(
            numba_type if isinstance(numba_type, types.BaseTuple) else ()
        ):
            cleared_member = clear_owners(
                builder, member_type, builder.extract_value(llvm_value, index)
            )
            llvm_value = builder.insert_value(llvm_value, cleared_member, index)
        return llvm_value

    return state(state), lambda context, builder, signature, values: clear_owners(
        builder, state, *values
    )


def get_code_address(dispatcher: Any) -> int:
    """Return the machine code's address for `dispatcher`, which must have one signature."""
    (compile_result,) = dispatcher.overloads.values()
    return compile_result.library.get_pointer_to_function(compile_result.fndesc.llvm_func_name)


@intrinsic
def call_seat(
    _: Any, handle: Any, step: Any, my_machine: Any, opponent_machine: Any, result: Any
) -> Any:
    """Call the seat at `handle` with the fields of a Turn, from compiled code.

    Returns the machine that it selects. The player's exceptions propagate.
    """

    def generate_code(context: Any, builder: Any, signature: Any, argument_values: Any) -> Any:
        code_address, state_address = (
            builder.extract_value(argument_values[0], index) for index in range(2)
        )
        argument_types = [types.int64] * 5
        calling_convention = context.call_conv
        prototype = calling_convention.get_function_type(types.int64, argument_types)
        function_pointer = builder.inttoptr(code_address, prototype.as_pointer())
        status, action = calling_convention.call_function(
            builder,
            function_pointer,
            types.int64,
            argument_types,
            [state_address, *argument_values[1:]],
        )
        with cgutils.if_unlikely(builder, status.is_error):
            calling_convention.return_status_propagate(builder, status)
        return action

    return types.int64(handle, *[types.int64] * 4), generate_code


class LinkOnlyLibrary(codegen.JITCodeLibrary):
    """A code library that is linked into its callers, and is not optimised or emitted itself."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # takes the copy that callers link to
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # so no machine code is made for it
        super()._finalize_specific()


class LinkOnlyCompiler(compiler.Compiler):
    """Compiles a function that only compiled code calls, leaving optimisation to its caller."""

    def compile_extra(self, function: Any) -> Any:
        """Compile `function` into a LinkOnlyLibrary."""
        self.state.library = LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def get_generator_state() -> np.ndarray:
    """Return a writable view of this thread's numba generator, of GENERATOR_WORD_COUNT words."""
    address = _helperlib.rnd_get_np_state_ptr()  # type: ignore[attr-defined]
    return np.frombuffer((ctypes.c_uint32 * GENERATOR_WORD_COUNT).from_address(address), np.uint32)
