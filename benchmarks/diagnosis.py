"""Injects faults into baseline players, and counts how often the diagnosis names each.

Each fault is injected at two strengths in three network players. Each faulty player plays 40 games
against its unmodified version and against two other players. Giving good machines away is injected
too, as repeating a winning pull at once, although the diagnosis has no such fault.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Annotated, NamedTuple

import numpy as np
import typer

from agent.posterior import WON, update_posterior
from local_arena.agent_files.player import parse_player
from local_arena.cli.output import print_renderable
from local_arena.engine.accounting import classify_pulls_compiled
from local_arena.engine.compiled import play_compiled_game
from local_arena.engine.native import call_seat
from local_arena.engine.seats import OverlaySeat, Seat
from local_arena.episodes.faults import FAULT_KINDS
from local_arena.episodes.margin_breakdown import MarginBreakdown, subtract_breakdowns
from local_arena.episodes.pull_accounting import KIND_MARGIN_ROW, compute_margin_breakdown
from local_arena.players.baselines import BaselineState, new_notes, record_turn
from local_arena.reports.formatting import create_table
from local_arena.rules import COMPETITION_RULES, Turn, generate_randomness

WASTE, BAIT, EXPLORATION, JOINING, DISCLOSURE = range(5)
INJECTED_FAULTS = {  # each fault's index, and its weak and strong strength
    "waste": (WASTE, (8, 4)),  # one pull in this many goes to a machine that it believes poor
    "bait": (BAIT, (2, 5)),  # it copies a repeated pull of the opponent this many times
    "exploration": (EXPLORATION, (20, 5)),  # it is the first to try at most this many machines
    "joining": (JOINING, (100, 400)),  # it avoids the opponent's machines for this many rounds
    "disclosure": (DISCLOSURE, (0.5, 1)),  # it repeats a winning pull with this probability
}
BASELINE_PLAYERS = ["optimistic_regression", "self_play_network", "agent_0_3"]
OPPONENTS = ["itself", "quantile_regression", "self_play_network:bait=0.01"]


class FaultState(NamedTuple):
    """The state of `play_with_fault`."""

    baseline_state: BaselineState
    is_blocked: np.ndarray  # (machine_count,) whether the fault forbids a machine
    claim_steps: np.ndarray  # (machine_count,) when the opponent first led by two pulls, or 0
    first_pull_count: np.ndarray  # (1,) machines that it tried before the opponent did
    previous_opponent_machine: np.ndarray  # (1,)
    bait_state: np.ndarray  # (2,) the machine that it copies, and the pulls left


def select_unblocked_machine(fault_state: FaultState, default_machine: int) -> int:
    """Return the best-scoring unblocked machine in `fault_state`, or else `default_machine`."""
    posterior, best_machine, best_score = fault_state.baseline_state.belief, default_machine, -1.0
    for machine in range(len(fault_state.is_blocked)):
        score = posterior.mean[machine] + 0.75 * posterior.spread[machine]
        if score > best_score and not fault_state.is_blocked[machine]:
            best_machine, best_score = machine, score
    return best_machine


def update_blocked_machines(
    fault_state: FaultState, step: int, fault: int, strength: float
) -> None:
    """Mark in `fault_state` the machines that `fault`, at `strength`, forbids at `step`."""
    baseline_state = fault_state.baseline_state
    for machine in range(len(fault_state.is_blocked)):
        pull_count = baseline_state.belief.pull_counts[machine]
        if fault == WASTE:
            is_wasted_step = step % strength == 0
            is_low_value = baseline_state.belief.mean[
                machine
            ] < 0.4 * baseline_state.rules.decay ** float(pull_count)
            fault_state.is_blocked[machine] = is_wasted_step and not is_low_value
        elif fault == EXPLORATION:
            fault_state.is_blocked[machine] = (
                pull_count == 0 and fault_state.first_pull_count[0] >= strength
            )
        elif fault == JOINING:
            claim_step = fault_state.claim_steps[machine]
            fault_state.is_blocked[machine] = claim_step > 0 and step < claim_step + strength


def play_with_fault(
    state: FaultState,
    turn: Turn,
    base_handle: tuple[int, int],
    base_scores: np.ndarray,
    fault: int,
    strength: float,
) -> int:
    """Return the move of the player at `base_handle`, unless `fault` at `strength` changes it."""
    machine = call_seat(base_handle, turn.step, turn.mine, turn.theirs, turn.result)
    if turn.step == 0:
        return machine
    baseline_state = state.baseline_state
    state.first_pull_count[0] += baseline_state.belief.pull_counts[turn.mine] == 0
    update_posterior(baseline_state.belief, turn.mine, turn.result, (turn.theirs,))
    record_turn(baseline_state, turn)
    if fault == DISCLOSURE:
        return turn.mine if turn.result == WON and np.random.random() < strength else machine
    if fault == BAIT:
        if turn.theirs == state.previous_opponent_machine[0]:
            state.bait_state[0], state.bait_state[1] = turn.theirs, int(strength)
        state.previous_opponent_machine[0] = turn.theirs
        state.bait_state[1] -= 1
        return state.bait_state[0] if state.bait_state[1] >= 0 else machine
    is_claimed = (
        baseline_state.their_pulls[turn.theirs] >= 2 and baseline_state.my_pulls[turn.theirs] == 0
    )
    if is_claimed and not state.claim_steps[turn.theirs]:
        state.claim_steps[turn.theirs] = turn.step
    update_blocked_machines(state, turn.step, fault, strength)
    return select_unblocked_machine(state, machine) if state.is_blocked[machine] else machine


def create_seat(player: str) -> Seat:
    """Return a seat for the built-in `player`."""
    return parse_player(player).create_seat(COMPETITION_RULES)


def create_faulty_seat(player: str, fault: int, strength: float) -> Seat:
    """Return a seat for the built-in `player`, with `fault` injected at `strength`."""
    rules = COMPETITION_RULES
    integer_arrays = (np.zeros(size, np.int64) for size in (rules.machines, 1, 1, 2))
    fault_state = FaultState(new_notes(rules), np.zeros(rules.machines, bool), *integer_arrays)
    return OverlaySeat(
        play_with_fault, fault_state, (fault, float(strength)), create_seat(player), rules
    )


def play_breakdowns(seat: Seat, opponent: str, game_count: int, seed: int) -> np.ndarray:
    """Return the breakdowns of `seat` in `game_count` deals of `seed` against `opponent`."""
    opponent_seat, breakdowns = create_seat(opponent), []
    for game_index in range(game_count):
        randomness = generate_randomness(COMPETITION_RULES, seed, game_index)
        episode = play_compiled_game(seat, opponent_seat, COMPETITION_RULES, randomness)
        breakdowns.append(compute_margin_breakdown(episode, 0, classify_pulls_compiled))
    return np.array(breakdowns)


def accumulate_breakdowns(breakdowns: np.ndarray) -> MarginBreakdown:
    """Return the sums of `breakdowns`, of shape (game_count, *BREAKDOWN_SHAPE)."""
    total_breakdown = MarginBreakdown()
    for game_index, breakdown in enumerate(breakdowns):
        total_breakdown.add(breakdown, game_index)
    return total_breakdown


class Trial(NamedTuple):
    """The diagnoses of one injected fault against one opponent."""

    injected_fault: str
    strength: float
    gain: float  # the mean luck-adjusted margin, minus that of the baseline player
    match_fault: str | None  # named from the faulty player's games alone
    baseline_fault: str | None  # named from the differences to the baseline player


def run_trials(
    player: str, opponent: str, game_counts: Mapping[str, int], seed: int
) -> Iterator[Trial]:
    """Yield a trial for each strength of each fault, injected in `player`, against `opponent`.

    `game_counts` has the number of deals of `seed` for each fault, by key of INJECTED_FAULTS.
    """
    max_game_count = max(game_counts.values())
    baseline_breakdowns = play_breakdowns(create_seat(player), opponent, max_game_count, seed)
    for fault_name, game_count in game_counts.items():
        fault_index, strengths = INJECTED_FAULTS[fault_name]
        for strength in strengths:
            seat = create_faulty_seat(player, fault_index, strength)
            breakdowns = play_breakdowns(seat, opponent, game_count, seed)
            differences = subtract_breakdowns(breakdowns, baseline_breakdowns[:game_count])
            gain_breakdown = accumulate_breakdowns(differences)
            mean_gain = float(gain_breakdown.means[KIND_MARGIN_ROW].sum())
            yield Trial(
                fault_name,
                strength,
                mean_gain,
                accumulate_breakdowns(breakdowns).fault,
                gain_breakdown.fault,
            )


def main(
    players: Annotated[list[str], typer.Option("--player")] = BASELINE_PLAYERS,
    opponents: Annotated[list[str], typer.Option("--opponent")] = OPPONENTS,
    games: int = 40,
    seed: int = 3,
) -> None:
    """Print a confusion table, with `games` games for each player, fault and opponent."""
    confusion_counts: defaultdict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
    for player in players:
        self_play_breakdowns = play_breakdowns(create_seat(player), player, games, seed)
        confusion_counts["match against itself", "none"][
            accumulate_breakdowns(self_play_breakdowns).fault
        ] += 1
        for opponent in opponents:
            is_self_play = opponent == "itself"
            game_counts = dict.fromkeys(INJECTED_FAULTS, games)
            trials = run_trials(player, player if is_self_play else opponent, game_counts, seed)
            for trial in trials:
                print(player, opponent, *trial._replace(gain=round(trial.gain, 1)), flush=True)
                diagnosis_mode = "match against itself" if is_self_play else "match against another"
                confusion_counts[diagnosis_mode, trial.injected_fault][trial.match_fault] += 1
                confusion_counts["baseline", trial.injected_fault][trial.baseline_fault] += 1
    rows = (
        (*key, *(confusion_counts[key][fault] for fault in (*FAULT_KINDS, None)))
        for key in sorted(confusion_counts)
    )
    print_renderable(create_table(("from", "planted", *FAULT_KINDS, "none"), rows, 2))


if __name__ == "__main__":
    typer.run(main)
