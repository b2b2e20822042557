"""The project's agent, compiled from the same functions that Kaggle runs."""

import functools
from typing import Any

import numpy as np

from agent.laws import Rules
from agent.network import Network
from agent.policy import (
    PolicyState,
    create_policy_state,
    evaluate_shortlist,
    observe_round,
    select_from_shortlist,
)
from agent.weights import load_weights
from local_arena.engine.calls import NestedSeat, advance_nested_seat
from local_arena.players.registry import builtin
from local_arena.rules import Turn
lazy from local_arena.engine.seats import Seat


def evaluate_turn(state: PolicyState, turn: Turn) -> int:
    """Update `state` with `turn`, and evaluate the shortlist. All network players share this.

    A move function must return a machine, so it returns 0, which callers ignore.
    """
    if turn.step:
        observe_round(state, turn.step, turn.mine, turn.result, (turn.theirs,))
    else:
        shuffle_in_place(state.order)
    evaluate_shortlist(state, turn.step)
    return 0


def shuffle_in_place(order: np.ndarray) -> None:
    """Shuffle the vector `order` in place with numba's generator."""
    for index in range(1, len(order)):  # np.random.shuffle takes seconds to compile
        swap_index = int(np.random.random() * (index + 1))
        order[index], order[swap_index] = order[swap_index], order[index]


def create_network_state(rules: Rules, network: Network, use_sign_test: bool = False) -> Any:
    """Return a nested seat that evaluates `network` under `rules`.

    `advance_nested_seat` runs `evaluate_turn` on it and returns its PolicyState. With
    `use_sign_test`, the sign test may reorder the two best machines.
    """
    return Seat(
        evaluate_turn, create_policy_state(rules, network, use_sign_test), (), "the network"
    )


@functools.cache
def load_shipped_network() -> Network:
    """Return the network in `agent/weights.npz`."""
    return load_weights()


def create_agent_state(
    rules: Rules, sign_test: bool = False, weights: Network | None = None
) -> Any:
    """Return the state of `agent` under `rules`. `sign_test` and `weights` are its options."""
    return create_network_state(rules, weights or load_shipped_network(), sign_test)


@builtin(create_agent_state)
def agent(network_state: NestedSeat, turn: Turn) -> int:
    """Our agent."""
    policy_state = advance_nested_seat(network_state, turn)
    return select_from_shortlist(
        policy_state, np.random.random() if policy_state.network.settings.temperature else 0.0
    )
