"""Players that model the opponent with a network: reimplementations of top entries' methods.

They share the agent's features and shortlist, but have networks of their own (see
`local_arena.training.rivals`). Each output corrects the posterior mean, in standard deviations.
"""

import functools
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from agent import features
from agent.network import Network
from agent.optimistic_policy import EXPECTED_OUTPUT, get_corrected_mean, select_optimistic_machine
from agent.policy import pop_best_index, store_score
from agent.schema import MINE, THEIRS
from agent.weights import load_weights
from local_arena.engine.calls import NestedSeat, advance_nested_seat
from local_arena.players.concealment import select_concealing_machine
from local_arena.players.registry import Range, builtin
from local_arena.players.trained_agent import agent, create_network_state, load_shipped_network
from local_arena.rules import Turn

MODEL_DIRECTORY = Path(__file__).with_name("models")
RELEASED_AGENTS = ("agent_0_3", "agent_0_4")
QUANTILES = (0.5, 0.65, 0.8)  # the quantile model's outputs


@functools.cache
def load_model(model_name: str) -> Network:
    """Return the network stored as `players/models/<name>.npz`."""
    return load_weights(MODEL_DIRECTORY / f"{model_name}.npz")


def get_agent_network(player_name: str) -> Network | None:
    """Return the network of `player_name` if that is a version of `agent`, else None."""
    if player_name == "agent":
        return load_shipped_network()
    return load_model(player_name) if player_name in RELEASED_AGENTS else None


@builtin(
    lambda rules, weights=None: create_network_state(rules, weights or load_model("optimistic"))
)
def optimistic_regression(
    network_state: NestedSeat,
    turn: Turn,
    optimism: Annotated[float, Range(0, 6)] = 2.0,
    horizon: Annotated[float, Range(1, 4000)] = 1500,
    discretion: Annotated[float, Range(0, 0.3)] = 0.0,
) -> int:
    """1st place's method: a regression of P0, plus one of 1.02^P0 that fades out by `horizon`."""
    policy_state = advance_nested_seat(network_state, turn)
    best_machine = select_optimistic_machine(policy_state, turn.step, optimism, horizon)
    if discretion:
        memory, scores = policy_state.memory, policy_state.scores
        return select_concealing_machine(
            scores, memory.pull_counts, memory.last_pull_steps, turn, discretion
        )
    return best_machine


@builtin(lambda rules: create_network_state(rules, load_model("quantile")))
def quantile_regression(
    network_state: NestedSeat, turn: Turn, quantile: Annotated[float, Range(0.5, 0.8)] = 0.65
) -> int:
    """2nd place's method: pull the best fitted quantile of the chance."""
    policy_state = advance_nested_seat(network_state, turn)
    lower_index = 0 if quantile < QUANTILES[1] else 1
    lower_quantile, upper_quantile = QUANTILES[lower_index], QUANTILES[lower_index + 1]
    upper_weight = (quantile - lower_quantile) / (upper_quantile - lower_quantile)
    for index in range(len(policy_state.shortlist)):
        lower_output = policy_state.outputs[index, lower_index]
        upper_output = policy_state.outputs[index, lower_index + 1]
        deviations = lower_output + upper_weight * (upper_output - lower_output)
        store_score(policy_state, index, get_corrected_mean(policy_state, index, deviations))
    return policy_state.shortlist[pop_best_index(policy_state)]


@builtin(lambda rules: create_network_state(rules, load_model("mean")))
def trace_follower(
    network_state: NestedSeat,
    turn: Turn,
    c: Annotated[float, Range(0, 3)] = 0.6,
    reading: Annotated[float, Range(0, 1.5)] = 1.0,
    bonus: Annotated[float, Range(0, 3)] = 0.2,
    patience: Annotated[float, Range(0, 1)] = 0.5,
    caution: Annotated[float, Range(0, 2)] = 1.0,
) -> int:
    """An estimate plus a bonus on a fading trace of their pulls, dropped if they only follow."""
    policy_state = advance_nested_seat(network_state, turn)
    trace_weight = max(1 - caution * policy_state.memory.situation[features.COPY_RATE], 0.0)
    for index in range(len(policy_state.shortlist)):
        row = policy_state.rows[index]
        fast_trace = row[features.FAST_TRACE + THEIRS]
        slow_trace = row[features.MIDDLE_TRACE + THEIRS]
        trace = (1 - patience) * fast_trace + patience * slow_trace
        correction = policy_state.outputs[index, EXPECTED_OUTPUT]
        deviations = c + reading * correction + bonus * trace_weight * trace
        store_score(policy_state, index, get_corrected_mean(policy_state, index, deviations))
    return policy_state.shortlist[pop_best_index(policy_state)]


class DecoyState(NamedTuple):
    """The state of a network player that makes runs of pulls to mislead its opponent."""

    network_state: NestedSeat
    remaining_pulls: np.ndarray  # (1,) pulls left in the current run, which ignores results


def select_decoy_machine(
    decoy_state: DecoyState, turn: Turn, start_probability: float, run_length: float
) -> int:
    """Return the machine of the current run of pulls, or -1 if there is none.

    With probability `start_probability`, a run of `run_length` pulls starts on my worst machine.
    """
    if decoy_state.remaining_pulls[0] >= 1:
        decoy_state.remaining_pulls[0] -= 1
        return turn.mine
    if turn.step and np.random.random() < start_probability:
        posterior = decoy_state.network_state.state.memory.posterior
        worst_machine, lowest_score = 0, 2.0
        for machine in range(len(posterior.mean)):
            # Penalise earlier pulls: the opponent would not follow to a decayed machine.
            score = posterior.mean[machine] + 0.02 * posterior.pull_counts[machine]
            if score < lowest_score:
                worst_machine, lowest_score = machine, score
        decoy_state.remaining_pulls[0] = run_length - 1
        return worst_machine
    return -1


@builtin(lambda rules: DecoyState(create_network_state(rules, load_model("mean")), np.zeros(1)))
def deceiver(
    state: DecoyState,
    turn: Turn,
    c: Annotated[float, Range(0, 3)] = 0.5,
    opening: Annotated[float, Range(1, 8)] = 4,
    secrecy: Annotated[float, Range(0, 0.3)] = 0.03,
    bait: Annotated[float, Range(0, 0.2)] = 0.0,
    bait_length: Annotated[float, Range(1, 20)] = 3,
) -> int:
    """4th place's method: a fixed run on each new machine, and a penalty on revealing moves."""
    policy_state = advance_nested_seat(state.network_state, turn)
    for index in range(len(policy_state.shortlist)):
        # A quick return reveals most to an opponent that has few pulls of the machine itself.
        row = policy_state.rows[index]
        my_recency = row[features.SHORT_RECENCY + MINE]
        information_leak = my_recency * (1 - row[features.SMALL_PULL_COUNT + THEIRS])
        corrected_mean = get_corrected_mean(
            policy_state, index, c + policy_state.outputs[index, EXPECTED_OUTPUT]
        )
        store_score(policy_state, index, corrected_mean - secrecy * information_leak)
    machine = select_decoy_machine(state, turn, bait, bait_length)
    if machine < 0:
        machine = policy_state.shortlist[pop_best_index(policy_state)]
        if policy_state.memory.posterior.pull_counts[machine] == 0:
            state.remaining_pulls[0] = opening - 1
    return machine


@builtin(
    lambda rules: DecoyState(create_network_state(rules, load_model("self_play")), np.zeros(1))
)
def self_play_network(
    state: DecoyState,
    turn: Turn,
    bait: Annotated[float, Range(0, 0.2)] = 0.0,
    bait_length: Annotated[float, Range(1, 20)] = 3,
) -> int:
    """Our design with independent weights, trained on self-play alone. It can also lay bait."""
    best_machine = agent(state.network_state, turn)
    machine = select_decoy_machine(state, turn, bait, bait_length)
    return best_machine if machine < 0 else machine


@builtin(lambda rules: create_network_state(rules, load_model("agent_0_3")))
def agent_0_3(network_state: NestedSeat, turn: Turn) -> int:
    """Our agent as it was in version 0.3.0."""
    return agent(network_state, turn)


@builtin(lambda rules: create_network_state(rules, load_model("agent_0_4")))
def agent_0_4(network_state: NestedSeat, turn: Turn) -> int:
    """Our agent as it was in version 0.4.0."""
    return agent(network_state, turn)


@builtin(lambda rules: create_network_state(rules, load_model("counts")))
def count_network(network_state: NestedSeat, turn: Turn) -> int:
    """A self-play network on pull and win counts, mixed with a summary of all machines."""
    return agent(network_state, turn)


@builtin(lambda rules: create_network_state(rules, load_model("sparring_counts")))
def sparring_count_network(network_state: NestedSeat, turn: Turn) -> int:
    """Another such network, from another run. The default league trains against this one."""
    return agent(network_state, turn)


@builtin(lambda rules: create_network_state(rules, load_model("lying")))
def lying_network(network_state: NestedSeat, turn: Turn) -> int:
    """Stays on poor machines and leaves good ones, until an opponent model underrates the good."""
    return agent(network_state, turn)
