"""The compiled loops that apply the agent's own functions to each view of a batch.

`state_arrays` has the writable arrays of one view's state, in the order of its fields, each with a
new first axis by view. `view_arrays` has the fields of Views.
"""

from typing import Any

import numpy as np

from agent.memory import get_machine_features, update_features
from agent.observer import update_counts
from agent.posterior import Posterior
from agent.schema import Memory
from local_arena.engine.calls import copy_vector
from local_arena.engine.jit import compile_lazily
from local_arena.engine.native import drop_refcounts
from local_arena.rules import NO_PULL

type ArrayTuple = tuple[np.ndarray, ...]


def get_view_posterior(
    likelihood_table: np.ndarray, state_arrays: ArrayTuple, view_index: int
) -> Posterior:
    """Return the posterior of `view_index`, which aliases `likelihood_table` and `state_arrays`."""
    weights, pull_counts, means, spreads = state_arrays[:4]
    return Posterior(
        likelihood_table,
        weights[view_index],
        pull_counts[view_index],
        means[view_index],
        spreads[view_index],
    )


def get_view_memory(template: Memory, state_arrays: ArrayTuple, view_index: int) -> Memory:
    """Return the Memory of `view_index` in `state_arrays`, with the constants of `template`."""
    (
        rows,
        update_steps,
        situations,
        pull_counts,
        last_pull_steps,
        machine_variables,
        running_sums,
    ) = state_arrays[4:]
    return Memory(
        template.rules,
        get_view_posterior(template.posterior.table, state_arrays, view_index),
        template.feature_decay_table,
        rows[view_index],
        update_steps[view_index],
        situations[view_index],
        pull_counts[view_index],
        last_pull_steps[view_index],
        machine_variables[view_index],
        running_sums[view_index],
    )


def get_opponent_machines(last_actions: np.ndarray, seat: int) -> Any:
    """Return the slice of `last_actions` (2,) with the opponent of `seat`; empty at a forfeit."""
    opponent_seat = 1 - seat
    return last_actions[opponent_seat : opponent_seat + (last_actions[opponent_seat] != NO_PULL)]


@compile_lazily("the environment's counts")
def record_count_rounds(
    likelihood_table: np.ndarray, state_arrays: ArrayTuple, view_arrays: ArrayTuple
) -> None:
    """Update `state_arrays` with the round in `view_arrays`, using `likelihood_table`."""
    likelihoods, borrowed_arrays = drop_refcounts((likelihood_table, state_arrays))
    _, seats, is_active, steps, _, results, last_actions = drop_refcounts(view_arrays)
    rows, situations = borrowed_arrays[4:]
    for view_index in range(len(steps)):
        if is_active[view_index]:
            update_counts(
                get_view_posterior(likelihoods, borrowed_arrays, view_index),
                rows[view_index],
                situations[view_index],
                steps[view_index],
                last_actions[view_index, seats[view_index]],
                results[view_index],
                get_opponent_machines(last_actions[view_index], seats[view_index]),
            )


@compile_lazily("the environment's features")
def record_feature_rounds(
    template: Memory, state_arrays: ArrayTuple, view_arrays: ArrayTuple
) -> None:
    """Update `state_arrays` with the round in `view_arrays`, under the rules of `template`."""
    borrowed_template, borrowed_arrays = drop_refcounts((template, state_arrays))
    _, seats, is_active, steps, _, results, last_actions = drop_refcounts(view_arrays)
    for view_index in range(len(steps)):
        if is_active[view_index]:
            update_features(
                get_view_memory(borrowed_template, borrowed_arrays, view_index),
                steps[view_index],
                last_actions[view_index, seats[view_index]],
                results[view_index],
                get_opponent_machines(last_actions[view_index], seats[view_index]),
            )


@compile_lazily("the environment's observations")
def write_feature_observations(
    template: Memory,
    state_arrays: ArrayTuple,
    steps: np.ndarray,
    rows: np.ndarray,
    situations: np.ndarray,
) -> None:
    """Write the features in `state_arrays` at `steps`, of shape (view_count,).

    `rows` has shape (view_count, machine_count, machine_feature_count), and `situations`
    (view_count, situation_feature_count). `template` supplies the constant fields.
    """
    borrowed_template, borrowed_arrays, output_rows = drop_refcounts((template, state_arrays, rows))
    for view_index in range(len(steps)):
        memory = get_view_memory(borrowed_template, borrowed_arrays, view_index)
        copy_vector(memory.situation, situations[view_index])
        for machine in range(output_rows.shape[1]):
            get_machine_features(
                memory, steps[view_index], machine, output_rows[view_index, machine]
            )
