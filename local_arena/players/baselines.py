"""Simple players. To add one, write a function under `@builtin(new_notes)`.

A built-in takes its state, a Turn and its parameters, and returns a machine. Its name and docstring
are what `santa players` lists.
"""

import functools
import math
from typing import Annotated, NamedTuple

import numpy as np

from agent.arrays import argmax, freeze_array
from agent.laws import Rules, tabulate_kaggle_law
from agent.memory import copy_writable_arrays
from agent.posterior import WON, Posterior, create_posterior, get_table_index, update_posterior
from local_arena.players.registry import Range, builtin
from local_arena.players.tournament_tree import create_tournament_tree, get_argmax, update_tree
from local_arena.rules import Turn


class BaselineState(NamedTuple):
    """A baseline's state. The last five arrays have shape (machine_count,)."""

    rules: Rules
    belief: Posterior
    tournament_tree: np.ndarray  # over `scores`
    scores: np.ndarray
    tie_breaks: np.ndarray
    wins: np.ndarray
    my_pulls: np.ndarray
    their_pulls: np.ndarray


def new_notes(rules: Rules) -> BaselineState:
    """Return a baseline's state at step 0 under `rules`: a uniform prior, and zeroed arrays."""
    posterior = copy_writable_arrays(get_padded_prior(rules))
    return BaselineState(
        rules, posterior, create_tournament_tree(rules.machines), *np.zeros((5, rules.machines))
    )


@functools.lru_cache(maxsize=4)
def get_padded_prior(rules: Rules) -> Posterior:
    """Return the prior under `rules`, padded with zero weights so that rows fill cache lines.

    Both seats read the same rows of its table in a round, so sharing it avoids a cache miss.
    """
    posterior = create_posterior(tabulate_kaggle_law(rules), rules.machines)
    padding = [(0, 0), (0, -posterior.weights.shape[1] % 8)]
    table = freeze_array(np.pad(posterior.table, [(0, 0), *padding], mode="edge"))
    return posterior._replace(table=table, weights=np.pad(posterior.weights, padding))


def initialize_scores(baseline_state: BaselineState, score: float) -> None:
    """Draw a random tie-break per machine in `baseline_state`, and set all scores to `score`."""
    for machine in range(len(baseline_state.scores)):
        baseline_state.tie_breaks[machine] = 1e-9 * np.random.random()
        set_score(baseline_state, machine, score)


def set_score(baseline_state: BaselineState, machine: int, score: float) -> None:
    """Set the score of `machine` in `baseline_state` to `score` plus its tie-break."""
    baseline_state.scores[machine] = score + baseline_state.tie_breaks[machine]


def record_turn(baseline_state: BaselineState, turn: Turn) -> None:
    """Add the pulls and the result of `turn` to the counts in `baseline_state`."""
    baseline_state.wins[turn.mine] += turn.result
    baseline_state.my_pulls[turn.mine] += 1
    baseline_state.their_pulls[turn.theirs] += 1


def any_machine(machines: int) -> int:
    """Return a uniformly random machine below `machines`."""
    return int(np.random.random() * machines)


@builtin(new_notes)
def random(notes: BaselineState, turn: Turn) -> int:
    """Any machine."""
    return any_machine(notes.rules.machines)


@builtin(new_notes)
def round_robin(notes: BaselineState, turn: Turn) -> int:
    """Each machine in turn."""
    return turn.step % notes.rules.machines


@builtin(new_notes)
def one_machine(notes: BaselineState, turn: Turn) -> int:
    """Machine 0, for ever."""
    return 0


@builtin(new_notes)
def copycat(notes: BaselineState, turn: Turn) -> int:
    """The opponent's last machine."""
    return turn.theirs if turn.step else any_machine(notes.rules.machines)


@builtin(new_notes)
def epsilon_greedy(
    notes: BaselineState, turn: Turn, epsilon: Annotated[float, Range(0, 1)] = 0.1
) -> int:
    """The best win rate so far, or sometimes any machine."""
    if turn.step == 0:
        initialize_scores(notes, 0.5)
    else:
        record_turn(notes, turn)
        set_score(notes, turn.mine, (notes.wins[turn.mine] + 1) / (notes.my_pulls[turn.mine] + 2))
    if np.random.random() < epsilon:
        return any_machine(notes.rules.machines)
    return argmax(notes.scores)


@builtin(new_notes)
def ucb(notes: BaselineState, turn: Turn, c: Annotated[float, Range(0, 5)] = 1.414) -> int:
    """UCB1: win rate + c * sqrt(ln step / pulls), blind to decay."""
    if turn.step == 0:
        initialize_scores(notes, 100.0)
    else:
        record_turn(notes, turn)
        exploration_weight = c * math.sqrt(math.log(turn.step))
        for machine in range(len(notes.scores)):
            pull_count = notes.my_pulls[machine]
            if pull_count:
                set_score(
                    notes,
                    machine,
                    notes.wins[machine] / pull_count + exploration_weight / math.sqrt(pull_count),
                )
    return argmax(notes.scores)


@builtin(new_notes)
def thompson(notes: BaselineState, turn: Turn) -> int:
    """The best of one draw from each machine's exact posterior."""
    posterior = notes.belief
    if turn.step == 0:
        initialize_scores(notes, 0.0)
    else:
        update_posterior(posterior, turn.mine, turn.result, (turn.theirs,))
    best_chance, last_index = -1.0, posterior.weights.shape[1] - 1
    for machine in range(len(notes.scores)):
        # Walk down from the highest threshold; a draw below the best so far need not be finished.
        chances = posterior.table[get_table_index(posterior, machine), WON]
        threshold_index, remaining_probability = last_index, np.random.random()
        while threshold_index > 0 and chances[threshold_index] >= best_chance:
            remaining_probability -= posterior.weights[machine, threshold_index]
            if remaining_probability < 0:
                break
            threshold_index -= 1
        best_chance = max(best_chance, chances[threshold_index])
        set_score(notes, machine, chances[threshold_index])
    return argmax(notes.scores)


@builtin(new_notes)
def bayes_ucb(notes: BaselineState, turn: Turn, c: Annotated[float, Range(0, 5)] = 0.75) -> int:
    """The exact posterior's mean plus c standard deviations."""
    posterior = notes.belief
    if turn.step == 0:
        initialize_scores(notes, posterior.mean[0] + c * posterior.spread[0])
        for machine in range(len(notes.scores)):
            update_tree(notes.tournament_tree, notes.scores, machine)
    else:
        update_posterior(posterior, turn.mine, turn.result, (turn.theirs,))
        for machine in (turn.mine, turn.theirs):
            set_score(notes, machine, posterior.mean[machine] + c * posterior.spread[machine])
            update_tree(notes.tournament_tree, notes.scores, machine)
    return get_argmax(notes.tournament_tree)


@builtin(new_notes)
def greedy(notes: BaselineState, turn: Turn) -> int:
    """The exact posterior's mean."""
    return bayes_ucb(notes, turn, 0.0)


@builtin(new_notes)
def loner(
    notes: BaselineState,
    turn: Turn,
    prior: Annotated[float, Range(0, 4)] = 1.0,
    attention: Annotated[float, Range(0, 1)] = 0.0,
) -> int:
    """Win rate times decay. Their pulls only add decay, weighted by `attention`."""
    if turn.step == 0:
        initialize_scores(notes, prior / (prior + 1))
        return argmax(notes.scores)
    record_turn(notes, turn)
    for machine in (turn.mine, turn.theirs):
        pull_count = notes.my_pulls[machine]
        decay_factor = min(notes.rules.decay, 1.0) ** (
            pull_count + attention * notes.their_pulls[machine]
        )
        set_score(
            notes, machine, (notes.wins[machine] + prior) / (pull_count + prior + 1) * decay_factor
        )
    return argmax(notes.scores)


class VegasState(NamedTuple):
    """The state of `vegas`."""

    baseline_state: BaselineState
    repeat_counts: np.ndarray  # (machines,) repeats in the opponent's latest run there
    previous_opponent_machine: np.ndarray  # (1,) the opponent's previous machine


def create_vegas_state(rules: Rules) -> VegasState:
    """Return the state of `vegas` at step 0 under `rules`."""
    return VegasState(new_notes(rules), np.zeros(rules.machines), np.full(1, -1))


@builtin(create_vegas_state)
def vegas(state: VegasState, turn: Turn, doubt: Annotated[float, Range(0, 5)] = 1.5) -> int:
    """The most copied public heuristic: stay after a win, else count their pulls as wins."""
    baseline_state, threshold_decay = (
        state.baseline_state,
        min(state.baseline_state.rules.decay, 1.0),
    )
    if turn.step == 0:
        initialize_scores(baseline_state, threshold_decay)
        return argmax(baseline_state.scores)
    record_turn(baseline_state, turn)
    is_repeat = turn.theirs == state.previous_opponent_machine[0]
    state.repeat_counts[turn.theirs] = state.repeat_counts[turn.theirs] + 1 if is_repeat else 0
    state.previous_opponent_machine[0] = turn.theirs
    for machine in (turn.mine, turn.theirs):
        win_count, their_pull_count = (
            1 + baseline_state.wins[machine],
            baseline_state.their_pulls[machine],
        )
        loss_count = baseline_state.my_pulls[machine] - baseline_state.wins[machine]
        evidence = (
            win_count
            - loss_count
            + their_pull_count
            - (doubt if their_pull_count else 0.0)
            + state.repeat_counts[machine]
        )
        pull_count = win_count + loss_count + their_pull_count
        set_score(baseline_state, machine, evidence / pull_count * threshold_decay**pull_count)
    return turn.mine if turn.result == WON else argmax(baseline_state.scores)
