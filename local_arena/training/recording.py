"""The compiled part of a rollout: recording a trajectory, and the passes over it."""

from typing import NamedTuple

import numpy as np

from agent.arrays import argmax
from agent.features import apply_log_scale
from agent.memory import FEATURE_NAMES, FeatureNames
from agent.network import Network, Workspace, run_network, update_context
from agent.policy import CANDIDATE_COUNT, PolicyState, pop_best_index
from agent.posterior import Posterior, update_posterior
from local_arena.engine.calls import NestedSeat, copy_vector
from local_arena.engine.jit import compile_lazily
from local_arena.engine.native import call_seat, drop_refcounts
from local_arena.fitting.examples import MACHINE_FEATURE_COUNT, SeatView
from local_arena.players.trained_agent import agent
from local_arena.rules import Turn

# The critic sees the candidates, and the two machines just pulled or else the next best.
TRACKED_MACHINE_COUNT = CANDIDATE_COUNT + 2
CRITIC_CONTEXT_INTERVAL = 8  # rounds between updates of the critic's context
MIN_MEMBER_COLUMN_COUNT = 17  # the critics of checkpoint format 3 read this many
SCORE_GAP_SCALES = (0.01, 0.04, 0.16)  # a column each encodes a score's distance from the best

# The critic's privileged inputs, which no player can see. Their columns follow the features', and
# their names are stored in checkpoints.
PRIVILEGED_MACHINE_INPUTS = (
    *("truth", "log_truth", "their_mean", "their_spread", "their_result"),
    *("probability", "their_pull"),
    *(f"{owner}_gap_{scale}" for owner in ("my", "their") for scale in SCORE_GAP_SCALES),
)
(
    TRUE_CHANCE_COLUMN,
    LOG_TRUE_CHANCE_COLUMN,
    OPPONENT_MEAN_COLUMN,
    OPPONENT_SPREAD_COLUMN,
    OPPONENT_RESULT_COLUMN,
    PROBABILITY_COLUMN,
    OPPONENT_PULL_COLUMN,
    LEARNER_GAP_COLUMN,
) = range(MACHINE_FEATURE_COUNT, MACHINE_FEATURE_COUNT + 8)
OPPONENT_GAP_COLUMN = LEARNER_GAP_COLUMN + len(SCORE_GAP_SCALES)
# `variant` is always 0, but stored critics read it. A one-hot column for each member follows.
PRIVILEGED_SITUATION_INPUTS = ("price", "their_price", "variant")
PRICE_COLUMN = len(FEATURE_NAMES.situation)
OPPONENT_PRICE_COLUMN = PRICE_COLUMN + 1
FIRST_MEMBER_COLUMN = PRICE_COLUMN + len(PRIVILEGED_SITUATION_INPUTS)

CRITIC_OUTPUT_COUNT = 3
VALUE_OUTPUT = 0
CONTROL_VARIATE_OUTPUTS = slice(1, 3)  # what each player's win adds to the value, over a loss


def get_critic_input_names(member_count: int) -> FeatureNames:
    """Return the names of the critic's inputs for a league of `member_count` members."""
    member_names = (
        f"member_{index}" for index in range(max(member_count, MIN_MEMBER_COLUMN_COUNT))
    )
    return FeatureNames(
        (*FEATURE_NAMES.machine, *PRIVILEGED_MACHINE_INPUTS),
        (*FEATURE_NAMES.situation, *PRIVILEGED_SITUATION_INPUTS, *member_names),
    )


class Trajectory(NamedTuple):
    """The inputs of the policy and the critic in each round of one game."""

    machines: np.ndarray  # (rounds, TRACKED_MACHINE_COUNT), candidates first
    rows: np.ndarray  # (rounds, TRACKED_MACHINE_COUNT, machine features and privileged inputs)
    situations: np.ndarray  # (rounds, situation features and privileged inputs)


def create_trajectory(round_count: int, member_count: int) -> Trajectory:
    """Allocate a trajectory of `round_count` rounds, for a league of `member_count` members."""
    machine_input_count, situation_input_count = map(len, get_critic_input_names(member_count))
    return Trajectory(
        np.empty((round_count, TRACKED_MACHINE_COUNT), np.int64),
        np.empty((round_count, TRACKED_MACHINE_COUNT, machine_input_count), np.float32),
        np.zeros((round_count, situation_input_count), np.float32),
    )


def play_and_record_move(network_state: NestedSeat, turn: Turn, trajectory: Trajectory) -> int:
    """Return the agent's action for `turn`, and write that round of `trajectory`.

    The network in `network_state` must have a temperature above 0.
    """
    action = agent(network_state, turn)
    policy_state: PolicyState = network_state.state
    step = turn.step
    copy_vector(policy_state.memory.situation, trajectory.situations[step])
    for shortlist_index in range(len(policy_state.shortlist)):
        if (
            policy_state.shortlist[shortlist_index] == turn.mine
            or policy_state.shortlist[shortlist_index] == turn.theirs
        ):
            # Rank it first after the candidates, which are masked already.
            policy_state.shortlist_scores[shortlist_index] += 100
    best_score = policy_state.scores[policy_state.shortlist[policy_state.candidates[0]]]
    for rank in range(TRACKED_MACHINE_COUNT):
        shortlist_index = (
            policy_state.candidates[rank]
            if rank < CANDIDATE_COUNT
            else pop_best_index(policy_state)
        )
        machine = policy_state.shortlist[shortlist_index]
        trajectory.machines[step, rank] = machine
        row = trajectory.rows[step, rank]
        copy_vector(policy_state.rows[shortlist_index], row)
        row[PROBABILITY_COLUMN] = (
            policy_state.probabilities[rank] if rank < CANDIDATE_COUNT else 0.0
        )
        _encode_score_gap(row[LEARNER_GAP_COLUMN:], best_score - policy_state.scores[machine])
    return action


def _encode_score_gap(columns: np.ndarray, score_gap: float) -> None:
    for column, scale in enumerate(SCORE_GAP_SCALES):
        columns[column] = 1.5 * scale / (scale + score_gap)


def play_and_log_scores(
    _: int, turn: Turn, handle: tuple[int, int], scores: np.ndarray, score_log: np.ndarray
) -> int:
    """Return the action of the seat `handle` for `turn`, and log its scores for the critic.

    The seat's `scores`, of shape (machines,), are copied to `score_log`, (rounds, machines).
    """
    action = call_seat(handle, turn.step, turn.mine, turn.theirs, turn.result)
    for machine in range(len(scores)):
        # A user's scores may be infinite.
        score_log[turn.step, machine] = min(max(scores[machine], -1e9), 1e9)
    return action


def replay_action(_: int, turn: Turn, actions: np.ndarray) -> int:
    """Return the entry for `turn` in `actions`, of shape (rounds,)."""
    return actions[turn.step]


@compile_lazily("the trainer")
def add_privileged_inputs(
    trajectory: Trajectory,
    true_chances: np.ndarray,
    prices: np.ndarray,
    opponent_posterior: Posterior,
    seat_view: SeatView,
    opponent_scores: np.ndarray,
) -> None:
    """Write the true chances, the prices and the opponent's information into a trajectory.

    Args:
        trajectory: Modified in place.
        true_chances: Shape (rounds, TRACKED_MACHINE_COUNT).
        prices: Shape (2, rounds): the learner's, and the opponent's.
        opponent_posterior: The prior. It is updated in place with the opponent's observations.
        seat_view: The game, from the learner's seat.
        opponent_scores: Shape (rounds, machines).
    """
    trajectory, opponent_posterior, seat_view, opponent_scores = drop_refcounts(
        (trajectory, opponent_posterior, seat_view, opponent_scores)
    )
    last_results = np.zeros(len(opponent_posterior.mean))
    actions = seat_view.actions
    for step in range(len(trajectory.machines)):
        best_score = opponent_scores[step, argmax(opponent_scores[step])]
        price = apply_log_scale(max(prices[0, step], 0))
        opponent_price = apply_log_scale(max(prices[1, step], 0))
        trajectory.situations[step, PRICE_COLUMN] = price
        trajectory.situations[step, OPPONENT_PRICE_COLUMN] = 5 * (opponent_price - price)
        for rank in range(TRACKED_MACHINE_COUNT):
            machine = trajectory.machines[step, rank]
            row = trajectory.rows[step, rank]
            row[TRUE_CHANCE_COLUMN] = true_chances[step, rank]
            row[LOG_TRUE_CHANCE_COLUMN] = apply_log_scale(true_chances[step, rank])
            row[OPPONENT_MEAN_COLUMN] = apply_log_scale(opponent_posterior.mean[machine])
            row[OPPONENT_SPREAD_COLUMN] = 5 * opponent_posterior.spread[machine]
            row[OPPONENT_RESULT_COLUMN] = last_results[machine]
            row[OPPONENT_PULL_COLUMN] = actions[1, step] == machine
            score_gap = best_score - opponent_scores[step, machine]
            _encode_score_gap(row[OPPONENT_GAP_COLUMN:], score_gap)
        opponent_result = seat_view.results[1, step]
        update_posterior(opponent_posterior, actions[1, step], opponent_result, (actions[0, step],))
        last_results[actions[1, step]] = opponent_result - 0.5


@compile_lazily("the trainer")
def run_critic(
    critic: Network, workspace: Workspace, trajectory: Trajectory, outputs: np.ndarray
) -> None:
    """Run `critic` on `trajectory`, and write (rounds, tracked machines, outputs) to `outputs`.

    `workspace` must have the rows of `CRITIC_CONTEXT_INTERVAL` rounds.
    """
    critic, workspace, trajectory, outputs = drop_refcounts(
        (critic, workspace, trajectory, outputs)
    )
    rows = trajectory.rows.reshape(-1, trajectory.rows.shape[2])
    flat_outputs = outputs.reshape(-1, CRITIC_OUTPUT_COUNT)
    block_size = len(workspace.inputs)
    for step in range(0, len(outputs), CRITIC_CONTEXT_INTERVAL):
        start_row = min(step * TRACKED_MACHINE_COUNT, len(rows) - block_size)
        end_row = start_row + block_size
        update_context(critic, workspace, trajectory.situations[step])
        run_network(critic, workspace, rows[start_row:end_row], flat_outputs[start_row:end_row])


@compile_lazily("the trainer")
def compute_machine_gae(
    machines: np.ndarray,
    critic_values: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    machine_count: int,
    discount: float,
    gae_lambda: float,
) -> np.ndarray:
    """Compute generalised advantage estimates along each machine's own sequence of rows.

    Args:
        machines: Shape (rounds, tracked machines): the machine of each row.
        critic_values: The same shape: the critic's value of each row.
        actions: Shape (2, rounds): each player's pull.
        rewards: Shape (2, rounds): what each pull adds to its machine's return.
        machine_count: The number of machines in the game.
        discount: The discount factor for one round.
        gae_lambda: GAE's lambda for one round.

    Returns:
        The advantages, in the shape of `critic_values`.
    """
    advantages = np.empty_like(critic_values)
    round_count = len(critic_values)
    discounts = np.ones(round_count + 1)  # by the number of rounds between two rows
    trace_weights = np.ones(round_count + 1)
    for round_gap in range(round_count):
        discounts[round_gap + 1] = discounts[round_gap] * discount
        trace_weights[round_gap + 1] = max(trace_weights[round_gap] * discount * gae_lambda, 1e-30)
    # A TD target is the rewards up to the machine's next row, plus that row's value.
    td_targets = np.zeros(machine_count)
    target_steps = np.full(machine_count, round_count)  # to which each target is discounted
    next_advantages = np.zeros(machine_count)
    next_steps = np.full(machine_count, round_count)
    for step in range(round_count - 1, -1, -1):
        for seat in range(2):
            machine = actions[seat, step]
            td_targets[machine] *= discounts[target_steps[machine] - step]
            td_targets[machine] += rewards[seat, step]
            target_steps[machine] = step
        for rank in range(machines.shape[1]):
            machine, value = machines[step, rank], critic_values[step, rank]
            td_error = td_targets[machine] * discounts[target_steps[machine] - step] - value
            trace = trace_weights[next_steps[machine] - step] * next_advantages[machine]
            advantages[step, rank] = next_advantages[machine] = td_error + trace
            td_targets[machine] = value
            target_steps[machine] = next_steps[machine] = step
    return advantages
