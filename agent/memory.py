"""Creating the feature state of a game, and updating it after each round."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, Sequence

import numpy as np

import agent.features  # noqa: F401  (declares them)
from agent.arrays import add_scalar, freeze_array, multiply_vectors
from agent.laws import Rules, tabulate_kaggle_law
from agent.posterior import UNOBSERVED, create_posterior, update_posterior
from agent.schema import (
    DENORMAL_GUARD,
    EVENT_HANDLERS,
    MACHINE_FEATURES,
    MACHINE_VARIABLE_DESCRIPTIONS,
    MINE,
    SITUATION_FEATURES,
    SUM_DESCRIPTIONS,
    THEIRS,
    Memory,
    Pull,
    chain_handlers,
)


class FeatureNames(NamedTuple):
    """Feature names, in column order."""

    machine: tuple[str, ...]
    situation: tuple[str, ...]


FEATURE_NAMES = FeatureNames(
    tuple(feature.name for feature in MACHINE_FEATURES),
    tuple(feature.name for feature in SITUATION_FEATURES),
)
MAX_FEATURE_AGE = 1500  # rounds after which a feature stops decaying
run_pull_handlers = chain_handlers(EVENT_HANDLERS["pull"])
run_posterior_handlers = chain_handlers(EVENT_HANDLERS["posterior"])
run_step_handlers = chain_handlers(EVENT_HANDLERS["step"])


@functools.lru_cache(maxsize=1)
def get_feature_decay_table() -> np.ndarray:
    """Return the feature decay by age, of shape (MAX_FEATURE_AGE + 1, machine_feature_count)."""
    round_factors = np.array([feature.feature_decay for feature in MACHINE_FEATURES])
    age_factors = round_factors ** np.arange(MAX_FEATURE_AGE + 1)[:, None]
    return freeze_array(np.maximum(age_factors, DENORMAL_GUARD).astype(np.float32))


def create_memory(rules: Rules) -> Memory:
    """Return the state at step 0 of a game under `rules`."""
    memory = copy_writable_arrays(get_initial_memory(rules))
    return memory._replace(rules=rules)  # the cache does not distinguish decay=1 from decay=1.0


def copy_writable_arrays(state: Any) -> Any:
    """Return `state`, a nested named tuple, with a copy of each of its writable arrays."""
    if isinstance(state, tuple):
        return type(state)(*map(copy_writable_arrays, state))
    return state.copy() if isinstance(state, np.ndarray) and state.flags.writeable else state


@functools.lru_cache(maxsize=4)
def get_initial_memory(rules: Rules) -> Memory:
    """Return the cached state at step 0 under `rules`. Callers must copy it."""
    machine_count = rules.machines
    initial_row = np.array([feature.initial_value for feature in MACHINE_FEATURES], np.float32)
    memory = Memory(
        rules=rules,
        posterior=create_posterior(tabulate_kaggle_law(rules), machine_count),
        feature_decay_table=get_feature_decay_table(),
        rows=np.tile(initial_row, (machine_count, 1)),
        update_steps=np.zeros(machine_count, np.int64),
        situation=np.array([feature.initial_value for feature in SITUATION_FEATURES], np.float32),
        pull_counts=np.zeros((2, machine_count), np.int64),
        last_pull_steps=np.zeros((2, machine_count), np.int64),
        machine_variables=np.zeros((machine_count, len(MACHINE_VARIABLE_DESCRIPTIONS))),
        running_sums=np.zeros(len(SUM_DESCRIPTIONS)),
    )
    for machine in range(machine_count):
        run_posterior_handlers(memory, machine)
    run_step_handlers(memory, 0)
    return memory


def get_machine_features(memory: Memory, step: int, machine: int, out: np.ndarray) -> None:
    """Write the features of `machine` at `step` to `out`, of shape (machine_feature_count,)."""
    age = min(step - memory.update_steps[machine], MAX_FEATURE_AGE)
    multiply_vectors(memory.rows[machine], memory.feature_decay_table[age], out)


def get_all_machine_features(memory: Memory, step: int) -> np.ndarray:
    """Return the features in `memory` at `step`, of shape (machine_count, feature_count)."""
    return (
        memory.rows
        * memory.feature_decay_table[np.minimum(step - memory.update_steps, MAX_FEATURE_AGE)]
    )


def update_features(
    memory: Memory, step: int, my_machine: int, result: int, opponent_machines: Sequence[int]
) -> None:
    """Update `memory` with the round before `step`. Only the rows of pulled machines change.

    Args:
        memory: The state to update.
        step: The step at which the round was observed.
        my_machine: The machine that I pulled.
        result: That pull's result: LOST, WON or UNOBSERVED.
        opponent_machines: The machines that the other players pulled.
    """
    for index in range(len(opponent_machines) + 1):  # one loop, so each handler is inlined once
        is_opponent = index < len(opponent_machines)
        machine, player = (opponent_machines[index], THEIRS) if is_opponent else (my_machine, MINE)
        row = memory.rows[machine]
        get_machine_features(memory, step, machine, row)
        add_scalar(row, DENORMAL_GUARD)
        repeat_gap = get_pull_gap(memory, step, player, machine)
        follow_gap = get_pull_gap(memory, step, 1 - player, machine)
        pull_count = int(memory.pull_counts[player, machine]) + 1
        memory.pull_counts[player, machine] = pull_count
        memory.update_steps[machine] = memory.last_pull_steps[player, machine] = step
        observed_result = UNOBSERVED if is_opponent else result
        pull = Pull(step, player, machine, observed_result, pull_count, repeat_gap, follow_gap)
        run_pull_handlers(memory, pull)
    update_posterior(memory.posterior, my_machine, result, opponent_machines)
    for index in range(len(opponent_machines) + 1):
        machine = opponent_machines[index] if index < len(opponent_machines) else my_machine
        run_posterior_handlers(memory, machine)
    run_step_handlers(memory, step)


def get_pull_gap(memory: Memory, step: int, player: int, machine: int) -> int:
    """Return the rounds from the last pull of `machine` by `player` to `step`, or 0 if none."""
    if memory.pull_counts[player, machine] == 0:
        return 0
    return max(step - int(memory.last_pull_steps[player, machine]), 1)
