"""The compiled operations against NumPy's, over shapes."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import local_arena.engine.kernels  # noqa: F401
from agent.arrays import (
    add_difference,
    add_scalar,
    apply_relu_layer,
    argmax,
    compute_dot_product,
    compute_power_sums,
    gather_columns,
    multiply_vectors,
    project_rows,
    repeat_row,
    rescale_weights,
    scale_columns,
)
from agent.network import Settings
from agent.policy import evaluate_all_machines
from agent.weights import load_weights
from local_arena.agent_files.player import Player
from local_arena.rules import COMPETITION_RULES

COMPILED_FUNCTIONS = {
    add_difference: numba.njit(
        lambda base, left, right, out: add_difference(base, left, right, out)
    ),
    add_scalar: numba.njit(lambda values, scalar: add_scalar(values, scalar)),
    multiply_vectors: numba.njit(lambda left, right, out: multiply_vectors(left, right, out)),
    gather_columns: numba.njit(lambda rows, columns, out: gather_columns(rows, columns, out)),
    compute_dot_product: numba.njit(lambda left, right: compute_dot_product(left, right)),
    argmax: numba.njit(lambda scores: argmax(scores)),
    compute_power_sums: numba.njit(lambda weights, values: compute_power_sums(weights, values)),
    project_rows: numba.njit(lambda rows, directions, out: project_rows(rows, directions, out)),
    apply_relu_layer: numba.njit(
        lambda rows, weights, bias, out: apply_relu_layer(rows, weights, bias, out)
    ),
    repeat_row: numba.njit(lambda row, out, start_column: repeat_row(row, out, start_column)),
    rescale_weights: numba.njit(
        lambda weights, factors, scale: rescale_weights(weights, factors, scale)
    ),
    scale_columns: numba.njit(lambda rows, factors: scale_columns(rows, factors)),
}
ROW_COUNTS, COLUMN_COUNTS = st.integers(1, 26), st.integers(1, 140)


def assert_matches_numpy(function, *arguments):
    """Compare `function` with its compiled implementation.

    A tuple in `arguments` stands for a random array of that shape, inside a buffer whose other
    elements must not change.
    """
    outputs = []
    for implementation in (function, COMPILED_FUNCTIONS[function]):
        generator, call_arguments, buffers = np.random.default_rng(0), [], []
        for argument in arguments:
            if isinstance(argument, tuple):
                buffers.append(generator.normal(size=np.prod(argument) + 400).astype(np.float32))
                argument = buffers[-1][200:-200].reshape(argument)
            call_arguments.append(argument)
        outputs.append(np.hstack([implementation(*call_arguments) or 0, *buffers]))
    assert outputs[1] == pytest.approx(outputs[0], rel=1e-3, abs=1e-3)


@given(ROW_COUNTS, st.integers(0, 80), COLUMN_COUNTS, st.integers(0, 1))
def test_relu_layer_matches_numpy(row_count, depth, width, extra_row_count):
    assert_matches_numpy(
        apply_relu_layer,
        (row_count, depth),
        (depth + extra_row_count, width),
        (width,),
        (row_count, width),
    )


@given(ROW_COUNTS, COLUMN_COUNTS, st.integers(1, 4))
def test_matrix_operations_match_numpy(row_count, width, head_count):
    assert_matches_numpy(
        project_rows, (row_count, width), (head_count + 1, width), (row_count, head_count)
    )
    assert_matches_numpy(scale_columns, (row_count, width), (width,))
    assert_matches_numpy(repeat_row, (width,), (row_count, width + head_count), head_count)
    for columns in (np.arange(width // 2), np.arange(width)[::-2].copy()):
        assert_matches_numpy(
            gather_columns, (row_count, width), columns, (row_count, len(columns) + head_count)
        )


@given(COLUMN_COUNTS)
def test_vector_operations_match_numpy(length):
    assert_matches_numpy(add_difference, *[(length,)] * 4)
    assert_matches_numpy(add_scalar, (length,), np.float32(2))
    assert_matches_numpy(multiply_vectors, *[(length,)] * 3)
    assert_matches_numpy(compute_dot_product, (length,), (length,))
    assert_matches_numpy(compute_power_sums, (length,), (length,))
    assert_matches_numpy(rescale_weights, (length,), (length,), 1.5)


@given(
    arrays(
        st.sampled_from([np.float32, np.float64]),
        st.integers(1, 150),
        elements=st.sampled_from([-np.inf, -2, -1, 0, 1, 2, np.inf]),
    )
)
def test_argmax_matches_numpy(scores):
    assert COMPILED_FUNCTIONS[argmax](scores) == scores.argmax()


@pytest.mark.parametrize("shortlist_size", [5, 16])
def test_any_shortlist_is_scored_as_numpy_scores_it(shortlist_size):
    network = load_weights()._replace(settings=Settings(shortlist=shortlist_size, rotation=2))
    seat = Player("agent", weights=network).create_seat(COMPETITION_RULES)
    seat.move_function(0, -1, -1, -1)
    for step in range(1, 60):
        seat.move_function(step, step % 17, step % 23, step % 2)
    policy_state = seat.state.state
    expected_scores = evaluate_all_machines(policy_state, step)[1][policy_state.shortlist]
    assert policy_state.scores[policy_state.shortlist] == pytest.approx(expected_scores, abs=3e-5)
