"""The data that a game's page draws, compressed so that every round fits in the page."""

import base64
import gzip

import numpy as np

from agent.network import Network
from local_arena.episodes.analysis import compute_best_chances
from local_arena.episodes.beliefs import beliefs
from local_arena.episodes.record import Episode
from local_arena.reports.formatting import Record, escape_controls
from local_arena.rules import NO_PULL

# A snapshot is one round's estimates. Beyond either limit, snapshots are evenly spaced.
MAX_ESTIMATE_COUNT = 2_000_000  # machines times snapshots
MAX_SNAPSHOT_COUNT = 10_000
MAX_LINE_POINT_COUNT = 2000
CHANCE_SCALE = 202  # an estimated chance times this is stored in one byte


def _encode_array(array: np.ndarray, dtype: str = "u1") -> str:
    """Return `array`, rounded and wrapped to `dtype`, as gzip in base64."""
    array_bytes = array.round().astype(np.int64).astype(dtype).tobytes()
    return base64.b64encode(gzip.compress(array_bytes, 6, mtime=0)).decode()


def _encode_chances(chances: np.ndarray) -> str:
    """Delta-encode `chances`, of shape (snapshot_count, machine_count), machine by machine.

    The deltas are stored modulo 256, and nearly all are zero.
    """
    quantized_chances = np.round(CHANCE_SCALE * chances).T.ravel()
    return _encode_array(np.diff(quantized_chances, prepend=0))


def _compute_prefix_sums(round_values: np.ndarray) -> np.ndarray:
    """Return the sum of `round_values`, of shape (n,), before each index, with shape (n + 1,)."""
    return np.concatenate([[0], np.cumsum(round_values)])


def _compute_moving_average(
    round_values: np.ndarray, mask: np.ndarray, sampled_rounds: np.ndarray
) -> list[float]:
    """Average `round_values` where `mask` is set, in a window around each of `sampled_rounds`.

    `round_values` and `mask` have shape (round_count,).
    """
    radius = max(len(round_values) // 80, 2)
    window_starts = np.maximum(sampled_rounds - radius, 0)
    window_ends = np.minimum(sampled_rounds + radius, len(round_values))
    value_prefix_sums, mask_prefix_sums = (
        _compute_prefix_sums(round_values * mask),
        _compute_prefix_sums(mask),
    )
    averages = (value_prefix_sums[window_ends] - value_prefix_sums[window_starts]) / (
        mask_prefix_sums[window_ends] - mask_prefix_sums[window_starts]
    )
    return averages.round(3).tolist()


def find_lead_changes(episode: Episode) -> list[int]:
    """Return the 1-based rounds of `episode` in which the seat that last trailed goes ahead."""
    leads = _compute_prefix_sums(episode.results[0].astype(int) - episode.results[1])
    untied_rounds = np.flatnonzero(leads)
    has_changed = np.diff(np.sign(leads[untied_rounds])) != 0
    return untied_rounds[1:][has_changed].tolist()


def get_seat_names(episode: Episode) -> list[str]:
    """Return a name for each seat of `episode`, as in "vegas (seat 0)", with controls escaped."""
    return [
        f"{escape_controls(team)} (seat {seat})" if team else f"seat {seat}"
        for seat, team in enumerate(episode.teams)
    ]


def _encode_estimates(episode: Episode, seat: int, network: Network | None) -> Record:
    """Encode our agent's estimates from the observations of `seat`, as game.js decodes them."""
    estimate_count = min(MAX_ESTIMATE_COUNT, MAX_SNAPSHOT_COUNT * episode.rules.machines)
    snapshots = beliefs(episode, seat, network, estimate_count)
    update_indices = np.array(
        [(snapshot_index, machine) for snapshot_index, machine, _ in snapshots.posterior_updates]
    )
    densities = np.array(
        [255 * weights / weights.max() for *_, weights in snapshots.posterior_updates]
    )
    return {
        "steps": _encode_array(snapshots.steps, "<u4"),
        "posteriorMeans": _encode_chances(snapshots.posterior),
        "agentEstimates": _encode_chances(snapshots.agent),
        "updateIndices": _encode_array(update_indices, "<u2"),
        "densities": _encode_array(densities),
    }


def build_episode_data(episode: Episode, seat: int, network: Network | None) -> Record:
    """Return the JSON-serializable `data` object that the scripts of a game's page read.

    Args:
        episode: A game with at least one completed round.
        seat: The seat whose estimates the page shows first. Both seats' are included.
        network: The network that makes our agent's estimates, or None for the shipped one.
    """
    round_count = episode.actions.shape[1]  # includes the round of a forfeit
    sampled_rounds = np.unique(
        np.linspace(0, round_count, MAX_LINE_POINT_COUNT).round().astype(int)
    )
    real_leads = _compute_prefix_sums(episode.results[0] - episode.results[1])
    adjusted_leads = _compute_prefix_sums(episode.chances[0] - episode.chances[1])
    next_thresholds = episode.thresholds_by_round()[np.arange(round_count) + 1, episode.actions]
    return {
        "names": get_seat_names(episode),
        "initialSeat": seat,
        "chanceScale": CHANCE_SCALE,
        "resolution": episode.rules.resolution,
        "initialThresholds": episode.thresholds.tolist(),
        "roundCount": round_count,
        "sampledRounds": sampled_rounds.tolist(),
        "realLeads": real_leads[sampled_rounds].tolist(),
        "adjustedLeads": adjusted_leads[sampled_rounds].round(2).tolist(),
        "leadChanges": find_lead_changes(episode),
        "pulledChances": [
            _compute_moving_average(chances, actions != NO_PULL, sampled_rounds)
            for chances, actions in zip(episode.chances, episode.actions, strict=True)
        ],
        "bestChances": _compute_moving_average(
            compute_best_chances(episode), np.ones(round_count), sampled_rounds
        ),
        "actions": _encode_array(episode.actions, "<i2"),
        "results": _encode_array(episode.results),
        "nextThresholds": _encode_array(np.ceil(next_thresholds), "<u4"),  # after each pull
        "estimates": [
            _encode_estimates(episode, observer_seat, network) for observer_seat in range(2)
        ],
    }
