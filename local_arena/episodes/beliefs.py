"""The agent's estimates from a logged seat's observations, and their accuracy."""

from typing import Any, NamedTuple

import numpy as np

from agent.network import Network
from agent.policy import create_policy_state, evaluate_all_machines, observe_round
from agent.weights import load_weights
from local_arena.episodes.record import Episode
from local_arena.rules import compute_payout_chance

CALIBRATION_BIN_COUNT = 10
DEFAULT_ESTIMATE_COUNT = 10_000  # machines times snapshots


class ChanceEstimates(NamedTuple):
    """True and estimated chances at evenly spaced steps, called snapshots."""

    steps: np.ndarray  # (snapshot_count,)
    true_chances: np.ndarray  # (snapshot_count, machine_count)
    posterior: np.ndarray  # the same shape: the mean of the posterior, without the network
    agent: np.ndarray  # the same shape: the agent's final estimates
    # For each machine pulled since the last snapshot: (snapshot index, machine, posterior weights)
    posterior_updates: list[tuple[int, int, np.ndarray]]


def beliefs(
    episode: Episode,
    seat: int,
    network: Network | None = None,
    estimates: int = DEFAULT_ESTIMATE_COUNT,
) -> ChanceEstimates:
    """Replay one seat's observations to the agent, and return its estimates of every machine.

    Args:
        episode: The game.
        seat: The seat whose observations the agent gets.
        network: The agent's weights, by default the shipped ones.
        estimates: About how many estimates to make, which sets the number of snapshots.
    """
    policy_state = create_policy_state(episode.rules, network or load_weights())
    posterior = policy_state.memory.posterior
    turns = episode.get_turns(seat, episode.rounds + 1)
    snapshot_count = min(max(estimates // episode.rules.machines, 2), len(turns))
    snapshot_steps = np.linspace(0, episode.rounds, snapshot_count).round().astype(int)
    posterior_means: list[np.ndarray] = []
    agent_estimates = []
    posterior_updates: list[tuple[int, int, np.ndarray]] = []
    pulled_machines = set()
    for turn in turns:
        if turn.step:
            observe_round(policy_state, turn.step, turn.mine, turn.result, (turn.theirs,))
            pulled_machines.add(turn.mine)
        snapshot_index = len(posterior_means)
        if turn.step == snapshot_steps[snapshot_index]:
            for machine in sorted(pulled_machines):
                posterior_updates.append(
                    (snapshot_index, machine, posterior.weights[machine].copy())
                )
            pulled_machines.clear()
            posterior_means.append(posterior.mean.copy())
            agent_estimates.append(evaluate_all_machines(policy_state, turn.step)[0])
    chances = compute_payout_chance(episode.thresholds_by_round()[snapshot_steps], episode.rules)
    return ChanceEstimates(
        snapshot_steps,
        chances,
        np.array(posterior_means),
        np.array(agent_estimates),
        posterior_updates,
    )


def compute_accuracy(estimates: np.ndarray, true_chances: np.ndarray) -> dict[str, Any]:
    """Return the error and calibration of `estimates` against `true_chances`, of equal shapes.

    `calibration` has the mean estimate and the mean true chance in each non-empty bin.
    """
    bin_indices = np.minimum(estimates * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1)
    bin_indices = bin_indices.astype(int)
    bin_masks = [bin_indices == bin_index for bin_index in np.unique(bin_indices)]
    calibration = [
        {
            "count": int(mask.sum()),
            "estimate": estimates[mask].mean(),
            "truth": true_chances[mask].mean(),
        }
        for mask in bin_masks
    ]
    total_error = sum(row["count"] * abs(row["estimate"] - row["truth"]) for row in calibration)
    return {
        "rmse": float(np.sqrt(np.mean((estimates - true_chances) ** 2))),
        "bias": float(np.mean(estimates - true_chances)),
        "calibration_error": float(total_error / true_chances.size),
        "calibration": calibration,
    }
