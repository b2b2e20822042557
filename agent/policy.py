"""Selecting a machine: the network corrects each posterior and scores the pull."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Sequence

import numpy as np

from agent.arrays import argmax, freeze_array
from agent.laws import Rules
from agent.memory import (
    create_memory,
    get_all_machine_features,
    get_machine_features,
    update_features,
)
from agent.network import Network, Workspace, create_workspace, run_network, update_context
from agent.posterior import UNOBSERVED
from agent.schema import Memory
from agent.sign_test import SECOND, rank_machines, score_table

# The network outputs that the policy reads, and their number. A weights file may have more rows in
# `heads` (the shipped one has 5); the policy does not evaluate those.
SHIFT, OPTIMISM, BONUS, HEAD_COUNT = range(4)
CANDIDATE_COUNT = 4  # the best machines of a round, which a temperature samples from
PRIORITY_SCORE = 1e9  # forces a machine onto the next shortlist; its negative excludes one
MAX_SIGN_TEST_PULL_COUNT = 1024  # results kept per machine
SIGN_TABLE = freeze_array(score_table(MAX_SIGN_TEST_PULL_COUNT, schedule="halving"))


class PolicyState(NamedTuple):
    """The policy's state in one game. `size` below is the length of the shortlist."""

    memory: Memory
    network: Network
    workspace: Workspace
    rule_similarity: float  # 1 under the rules that the network was trained on, 0 far from them
    order: np.ndarray  # (machines,) a random permutation, for the rotation and for ties
    scores: np.ndarray  # (machines,) as last computed
    shortlist: np.ndarray  # (size,) machines
    rows: np.ndarray  # (size, machine features)
    outputs: np.ndarray  # (size, HEAD_COUNT)
    shortlist_scores: np.ndarray  # (size,) this round's scores
    candidates: np.ndarray  # (CANDIDATE_COUNT,) shortlist indices, best first
    probabilities: np.ndarray  # (CANDIDATE_COUNT,) of being selected
    results: np.ndarray  # (machines, earlier pulls), without columns if the sign test is off
    sign_table: np.ndarray  # (stages, 2)


def create_policy_state(rules: Rules, network: Network, use_sign_test: bool = False) -> PolicyState:
    """Return the state at step 0 for `network` under `rules`. Shuffle its `order` before play.

    With `use_sign_test`, the sign test may reorder the two best machines.
    """
    memory = create_memory(rules)
    shortlist_size = network.settings.shortlist
    result_count = MAX_SIGN_TEST_PULL_COUNT if use_sign_test else 0
    rule_distance = (
        math.log(rules.machines / 100) ** 2
        + math.log(max(rules.steps, 1) / 2000) ** 2 / 2
        + ((min(rules.decay, 1) - 0.97) / 0.02) ** 2
    )
    return PolicyState(
        memory=memory,
        network=network,
        workspace=create_workspace(network, shortlist_size),
        rule_similarity=math.exp(-rule_distance),
        order=np.arange(rules.machines),
        scores=np.zeros(rules.machines, np.float32),
        shortlist=np.zeros(shortlist_size, np.int64),
        rows=np.zeros((shortlist_size, memory.rows.shape[1]), np.float32),
        outputs=np.zeros((shortlist_size, HEAD_COUNT), np.float32),
        shortlist_scores=np.zeros(shortlist_size, np.float32),
        candidates=np.zeros(CANDIDATE_COUNT, np.int64),
        probabilities=np.zeros(CANDIDATE_COUNT),
        results=np.full((rules.machines, result_count), UNOBSERVED, np.int8),
        sign_table=SIGN_TABLE,
    )


def observe_round(
    policy_state: PolicyState,
    step: int,
    my_machine: int,
    result: int,
    opponent_machines: Sequence[int],
) -> None:
    """Update `policy_state` with the round before `step`, as `update_features` does."""
    earlier_pull_count = policy_state.memory.posterior.pull_counts[my_machine]
    if earlier_pull_count < policy_state.results.shape[1]:
        policy_state.results[my_machine, earlier_pull_count] = result
    update_features(policy_state.memory, step, my_machine, result, opponent_machines)
    policy_state.scores[my_machine] = PRIORITY_SCORE
    for machine in opponent_machines:
        policy_state.scores[machine] = PRIORITY_SCORE


def compute_estimate_and_score(
    mean: Any, spread: Any, shift: Any, optimism: Any, bonus: Any, rule_similarity: float
) -> tuple[Any, Any]:
    """Return a machine's estimated chance and its score. Also works elementwise on arrays.

    Args:
        mean, spread: The posterior mean and standard deviation of its chance.
        shift, optimism, bonus: The network's outputs for it.
        rule_similarity: The weight of `optimism` and `bonus`, from 0 to 1.
    """
    estimate = mean + spread * shift
    return estimate, estimate + 0.5 * spread + rule_similarity * (spread * optimism + 0.05 * bonus)


def fill_shortlist(
    shortlist: np.ndarray,
    scores: np.ndarray,
    machine_order: np.ndarray,
    rotation_size: int,
    step: int,
) -> None:
    """Select the machines just pulled, the next ones in the rotation, and the best others.

    Args:
        shortlist: Receives the machines. Shape (size,).
        scores: The last scores, of shape (machine_count,). Those selected become -PRIORITY_SCORE.
        machine_order: The rotation's permutation of the machines, of shape (machine_count,).
        rotation_size: How many machines the rotation advances by at each step.
        step: The current step.
    """
    for position in range(rotation_size * step, rotation_size * (step + 1)):
        scores[machine_order[position % len(scores)]] = PRIORITY_SCORE
    for index in range(len(shortlist)):
        machine = argmax(scores)
        shortlist[index], scores[machine] = machine, -PRIORITY_SCORE


def evaluate_shortlist(policy_state: PolicyState, step: int) -> None:
    """Select the shortlist for `step`, and run the network into `policy_state.outputs`."""
    settings = policy_state.network.settings
    fill_shortlist(
        policy_state.shortlist, policy_state.scores, policy_state.order, settings.rotation, step
    )
    for index in range(len(policy_state.shortlist)):
        get_machine_features(
            policy_state.memory, step, policy_state.shortlist[index], policy_state.rows[index]
        )
    if step % settings.refresh == 0:
        update_context(policy_state.network, policy_state.workspace, policy_state.memory.situation)
    run_network(
        policy_state.network, policy_state.workspace, policy_state.rows, policy_state.outputs
    )


def store_score(policy_state: PolicyState, shortlist_index: int, score: float) -> None:
    """Store `score`, plus a tie-break, for the machine `policy_state.shortlist[index]`."""
    machine = policy_state.shortlist[shortlist_index]
    tie_break = 1e-5 * policy_state.order[machine] / len(policy_state.order)
    policy_state.shortlist_scores[shortlist_index] = policy_state.scores[machine] = (
        score + tie_break
    )


def score_shortlist(policy_state: PolicyState) -> None:
    """Compute and store the score of each shortlisted machine from `policy_state.outputs`."""
    posterior, outputs = policy_state.memory.posterior, policy_state.outputs
    for index in range(len(policy_state.shortlist)):
        machine = policy_state.shortlist[index]
        _, score = compute_estimate_and_score(
            posterior.mean[machine],
            posterior.spread[machine],
            outputs[index, SHIFT],
            outputs[index, OPTIMISM],
            outputs[index, BONUS],
            policy_state.rule_similarity,
        )
        store_score(policy_state, index, score)


def pop_best_index(policy_state: PolicyState) -> int:
    """Return the best-scoring shortlist index in `policy_state`; exclude it from later calls."""
    best_index = argmax(policy_state.shortlist_scores)
    policy_state.shortlist_scores[best_index] = -PRIORITY_SCORE
    return best_index


def sample_candidate(policy_state: PolicyState, uniform_sample: float) -> int:
    """Return a shortlist index, sampled from a softmax over the best few scores in `policy_state`.

    `uniform_sample` lies in [0, 1). Fills the state's `candidates` and `probabilities`.
    """
    temperature, probabilities = (
        policy_state.network.settings.temperature,
        policy_state.probabilities,
    )
    total_weight = 0.0
    best_score = policy_state.shortlist_scores[argmax(policy_state.shortlist_scores)]
    for rank in range(CANDIDATE_COUNT):
        index = policy_state.candidates[rank] = argmax(policy_state.shortlist_scores)
        probabilities[rank] = math.exp(
            (policy_state.shortlist_scores[index] - best_score) / temperature
        )
        policy_state.shortlist_scores[index] = -PRIORITY_SCORE
        total_weight += probabilities[rank]
    for rank in range(CANDIDATE_COUNT):
        probabilities[rank] /= total_weight
    for rank in range(CANDIDATE_COUNT):
        uniform_sample -= probabilities[rank]
        if uniform_sample < 0:
            return policy_state.candidates[rank]
    return policy_state.candidates[0]


def select_machine(policy_state: PolicyState, step: int, uniform_sample: float = 0.0) -> int:
    """Return the machine to pull at `step`. Only a temperature uses `uniform_sample`."""
    evaluate_shortlist(policy_state, step)
    return select_from_shortlist(policy_state, uniform_sample)


def select_from_shortlist(policy_state: PolicyState, uniform_sample: float) -> int:
    """Return the machine to pull, after `evaluate_shortlist` has run on `policy_state`.

    `uniform_sample` lies in [0, 1), and is used only if the network has a temperature.
    """
    score_shortlist(policy_state)
    use_sign_test = policy_state.results.shape[1] > 0
    if policy_state.network.settings.temperature and not use_sign_test:
        return policy_state.shortlist[sample_candidate(policy_state, uniform_sample)]
    best_machine = policy_state.shortlist[pop_best_index(policy_state)]
    if use_sign_test:
        second_best_machine = policy_state.shortlist[pop_best_index(policy_state)]
        pull_counts = policy_state.memory.posterior.pull_counts
        # A verdict ranks starting thresholds, so it cannot promote a more decayed one.
        if pull_counts[second_best_machine] <= pull_counts[best_machine]:
            best_results = policy_state.results[best_machine, : pull_counts[best_machine]]
            if (
                rank_machines(
                    best_results, policy_state.results[second_best_machine], policy_state.sign_table
                )
                == SECOND
            ):
                return second_best_machine
    return best_machine


def evaluate_all_machines(policy_state: PolicyState, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every machine's estimated chance and score at `step`, without changing `policy_state`.

    Both arrays have shape (machine_count,).
    """
    posterior, machine_count = policy_state.memory.posterior, len(policy_state.scores)
    workspace = create_workspace(policy_state.network, machine_count)
    outputs = np.zeros((machine_count, HEAD_COUNT), np.float32)
    update_context(policy_state.network, workspace, policy_state.memory.situation)
    run_network(
        policy_state.network,
        workspace,
        get_all_machine_features(policy_state.memory, step),
        outputs,
    )
    shift, optimism, bonus = outputs.T
    estimates, scores = compute_estimate_and_score(
        posterior.mean, posterior.spread, shift, optimism, bonus, policy_state.rule_similarity
    )
    return np.clip(estimates, 0.0, 1.0), scores
