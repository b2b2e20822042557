"""A posterior with pseudo-observations: a reimplementation of the 14th place's method."""

from typing import Annotated, NamedTuple

import numpy as np

from agent.arrays import argmax
from agent.laws import Rules
from agent.posterior import LOST, WON, apply_bayes_rule, compute_moments
from local_arena.engine.calls import copy_vector
from local_arena.players.baselines import (
    BaselineState,
    initialize_scores,
    new_notes,
    record_turn,
    set_score,
)
from local_arena.players.registry import Range, builtin
from local_arena.rules import Turn, get_round_count

OWN_DECAY, ALL_DECAY = range(2)  # two posteriors: decayed by my pulls only, and by all pulls
BURST_WINDOW, ISOLATED_PULL_WINDOW = range(2)  # two windows over the opponent's pulls


class PseudoCountState(NamedTuple):
    """The state of `pretend_updates`."""

    baseline_state: BaselineState
    weights: np.ndarray  # (OWN_DECAY or ALL_DECAY, machines, thresholds)
    scratch_weights: np.ndarray  # (thresholds,) a posterior with pseudo-observations
    opponent_history: np.ndarray  # (rounds + 1,) its pulls, by the step at which each was observed
    window_counts: np.ndarray  # (2, machines) the opponent's pull counts within each window


def create_pseudo_count_state(rules: Rules) -> PseudoCountState:
    """Return the state of `pretend_updates` at step 0 under `rules`."""
    baseline_state = new_notes(rules)
    prior = baseline_state.belief.weights
    opponent_history = np.zeros(get_round_count(rules) + 1, np.int64)
    window_counts = np.zeros((2, rules.machines), np.int64)
    return PseudoCountState(
        baseline_state, np.stack([prior, prior]), prior[0].copy(), opponent_history, window_counts
    )


def get_row_index(
    baseline_state: BaselineState, decay_model: int, machine: int, excluded_pull_count: int
) -> int:
    """Return the likelihood table's row for `machine` under `decay_model`.

    The opponent's last `excluded_pull_count` pulls are not counted.
    """
    pull_count = baseline_state.my_pulls[machine] + (
        baseline_state.their_pulls[machine] - excluded_pull_count if decay_model else 0.0
    )
    return min(int(pull_count), len(baseline_state.belief.table) - 1)


def apply_result(
    state: PseudoCountState, machine: int, result: int, excluded_pull_count: int
) -> None:
    """Apply `result` to both posteriors of `machine`, at the row that `get_row_index` gives."""
    for decay_model in range(2):
        weights = state.weights[decay_model, machine]
        likelihoods = state.baseline_state.belief.table[
            get_row_index(state.baseline_state, decay_model, machine, excluded_pull_count)
        ]
        apply_bayes_rule(weights, likelihoods, result, compute_moments(weights, likelihoods)[0])


def compute_pseudo_score(
    state: PseudoCountState,
    decay_model: int,
    machine: int,
    latest_machine: int,
    spread_weight: float,
    min_score: float,
) -> float:
    """Return the mean plus `spread_weight` spreads of `machine`, after pseudo-observations.

    Under `decay_model`, each pull of a burst counts as a win if the score is above `min_score`.
    An isolated pull counts as a loss, unless `machine` is the opponent's `latest_machine`.
    """
    baseline_state, scratch_weights = state.baseline_state, state.scratch_weights
    likelihoods = baseline_state.belief.table[
        get_row_index(baseline_state, decay_model, machine, 0)
    ]
    copy_vector(state.weights[decay_model, machine], scratch_weights)
    mean, spread = compute_moments(scratch_weights, likelihoods)
    if (
        state.window_counts[BURST_WINDOW, machine] >= 2
        and mean + spread_weight * spread > min_score
    ):
        for _ in range(state.window_counts[BURST_WINDOW, machine]):
            apply_bayes_rule(scratch_weights, likelihoods, WON, mean)
            mean, spread = compute_moments(scratch_weights, likelihoods)
    if state.window_counts[ISOLATED_PULL_WINDOW, machine] == 1 and machine != latest_machine:
        apply_bayes_rule(scratch_weights, likelihoods, LOST, mean)
        mean, spread = compute_moments(scratch_weights, likelihoods)
    return mean + spread_weight * spread


@builtin(create_pseudo_count_state)
def pretend_updates(
    state: PseudoCountState,
    turn: Turn,
    c: Annotated[float, Range(0, 3)] = 1.0,
    burst: Annotated[float, Range(2, 50)] = 10,
    lone: Annotated[float, Range(10, 500)] = 100,
    floor: Annotated[float, Range(0, 1)] = 0.25,
    blend: Annotated[float, Range(1, 500)] = 150,
) -> int:
    """Posterior mean plus c deviations, as if their bursts had won and their lone pulls lost."""
    baseline_state, opponent_history = state.baseline_state, state.opponent_history
    step, opponent_machine = turn.step, turn.theirs
    if step == 0:
        initialize_scores(
            baseline_state, baseline_state.belief.mean[0] + c * baseline_state.belief.spread[0]
        )
        return argmax(baseline_state.scores)
    apply_result(state, turn.mine, turn.result, 0)
    opponent_history[step] = opponent_machine
    if (
        baseline_state.their_pulls[opponent_machine] == 1
        and opponent_history[step - 1] == opponent_machine
    ):
        apply_result(state, opponent_machine, WON, 1)
    record_turn(baseline_state, turn)
    for window_index, window_length in (
        (BURST_WINDOW, int(burst)),
        (ISOLATED_PULL_WINDOW, int(lone)),
    ):
        state.window_counts[window_index, opponent_machine] += 1
        if step > window_length:
            state.window_counts[window_index, opponent_history[step - window_length]] -= 1
    expired_burst_machine = opponent_history[max(step - int(burst), 0)]
    expired_isolated_machine = opponent_history[max(step - int(lone), 0)]
    if step > int(lone) and baseline_state.their_pulls[expired_isolated_machine] == 1:
        apply_result(state, expired_isolated_machine, LOST, 1)

    for machine in (
        turn.mine,
        opponent_machine,
        opponent_history[step - 1],
        expired_burst_machine,
        expired_isolated_machine,
    ):
        all_decay_weight = min(
            (baseline_state.my_pulls[machine] + baseline_state.their_pulls[machine]) / blend, 1.0
        )
        own_decay_score = compute_pseudo_score(
            state, OWN_DECAY, machine, opponent_machine, c, floor
        )
        all_decay_score = compute_pseudo_score(
            state, ALL_DECAY, machine, opponent_machine, c, floor
        )
        set_score(
            baseline_state,
            machine,
            (1 - all_decay_weight) * own_decay_score + all_decay_weight * all_decay_score,
        )
    return argmax(baseline_state.scores)
