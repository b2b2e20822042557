"""Feature declarations: a name, a description, and a function that updates the value."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import numpy as np

from agent.laws import Rules
from agent.posterior import Posterior

MINE, THEIRS = 0, 1
DENORMAL_GUARD = np.float32(1e-12)  # added to decaying values to avoid slow denormal numbers


class Feature(NamedTuple):
    """The declaration of one feature."""

    name: str  # stored in weights files, so a feature whose meaning changes needs a new one
    description: str
    initial_value: float
    feature_decay: float  # multiplies the value once a round; unrelated to `Rules.decay`


class Memory(NamedTuple):
    """One seat's posterior and feature values in one game."""

    rules: Rules
    posterior: Posterior
    # (ages, machine features) the factor on a row that many rounds after its last update
    feature_decay_table: np.ndarray
    rows: np.ndarray  # (machines, machine features) as of each machine's last pull
    update_steps: np.ndarray  # (machines,) the step of that pull
    situation: np.ndarray  # (situation features,)
    pull_counts: np.ndarray  # (2, machines) pull counts, for MINE and THEIRS
    last_pull_steps: np.ndarray  # (2, machines) the step of each player's last pull
    machine_variables: np.ndarray  # (machines, variables) intermediate values, not network inputs
    running_sums: np.ndarray  # (sums,) intermediate values for the whole game


class Pull(NamedTuple):
    """One pull. `Memory.pull_counts` and `last_pull_steps` include it; the posterior does not."""

    step: int  # at which the pull was observed
    player: int  # MINE or THEIRS
    machine: int
    result: int  # UNOBSERVED for theirs
    pull_count: int  # this player's pulls of this machine, this one included
    repeat_gap: int  # rounds since this player's previous pull of it; 0 if there was none
    follow_gap: int  # rounds since the other player's last, at least 1; 0 if there was none


MACHINE_FEATURES: list[Feature] = []
SITUATION_FEATURES: list[Feature] = []
MACHINE_VARIABLE_DESCRIPTIONS: list[str] = []
SUM_DESCRIPTIONS: list[str] = []
EVENT_HANDLERS: dict[str, list[Callable[..., None]]] = {"pull": [], "posterior": [], "step": []}


def append_entries(entries: list[Any], *new_entries: Any) -> int:
    """Append `new_entries` to `entries`, and return the index of the first."""
    entries.extend(new_entries)
    return len(entries) - len(new_entries)


def machine_feature(name: str, meaning: str, start: float = 0.0, fade: float = 1.0) -> int:
    """Declare a feature of each machine, and return its column in `Memory.rows`.

    Args:
        name: The key under which weights files and exports refer to it.
        meaning: Its description.
        start: Its value at step 0.
        fade: Its feature decay: the factor that multiplies it once a round.
    """
    return append_entries(MACHINE_FEATURES, Feature(name, meaning, start, fade))


def declare_player_feature(name: str, description: str, feature_decay: float = 1.0) -> int:
    """Declare the machine features `my_<name>` and `their_<name>`, as `machine_feature` does.

    Returns:
        The first column. Add MINE or THEIRS to it.
    """
    column = machine_feature("my_" + name, description, fade=feature_decay)
    machine_feature("their_" + name, description, fade=feature_decay)
    return column


def declare_situation_feature(
    name: str, description: str, initial_value: float = 0.0, kinds: Any = ("",)
) -> int:
    """Declare a feature of the whole game, and return its index in `Memory.situation`.

    `name`, `description` and `initial_value` are as in `Feature`. With `kinds`, one feature is
    declared for each kind, which replaces `{}` in `name`, and the first index is returned.
    """
    features = (Feature(name.format(kind), description, initial_value, 1.0) for kind in kinds)
    return append_entries(SITUATION_FEATURES, *features)


def declare_machine_variable(description: str) -> int:
    """Declare a variable with `description`; return its column in `Memory.machine_variables`."""
    return append_entries(MACHINE_VARIABLE_DESCRIPTIONS, description)


def declare_running_sums(description: str, sum_count: int = 1) -> int:
    """Declare `sum_count` sums with `description`; return the first's index in `running_sums`."""
    return append_entries(SUM_DESCRIPTIONS, *[description] * sum_count)


def on(event: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that registers a handler for `event`. Handlers run in declaration order.

    "pull": (memory, pull), for the opponent's pull and then mine.
    "posterior": (memory, machine), at the start and after each update of that machine's posterior.
    "step": (memory, step), at the start and at the end of each round.
    """

    def register_handler(handler: Callable[..., None]) -> Callable[..., None]:
        EVENT_HANDLERS[event].append(handler)
        return handler

    return register_handler


def chain_handlers(handlers: list[Callable[..., None]]) -> Callable[..., None]:
    """Return one function that calls all `handlers` in order.

    The calls form a binary tree, because numba cannot compile a loop over functions.
    """
    if len(handlers) == 1:
        return handlers[0]
    middle_index = len(handlers) // 2
    call_first_half = chain_handlers(handlers[:middle_index])
    call_second_half = chain_handlers(handlers[middle_index:])

    def call_both_halves(memory: Memory, event: Any) -> None:
        call_first_half(memory, event)
        call_second_half(memory, event)

    call_both_halves.__qualname__ = handlers[0].__name__ + "_to_" + handlers[-1].__name__
    return call_both_halves
