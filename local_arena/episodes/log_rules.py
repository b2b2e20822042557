"""The rules that a logged game was played under, which its `configuration` may misstate.

Kaggle's runner logs the configuration as it is when the log is written, so it shows edits that the
game never used. The rows determine `banditCount`, `decayRate` and, in a game that reached its last
round, `episodeSteps`. They can only contradict `sampleResolution`.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from agent.laws import Rules
from agent.observations import KAGGLE_KEYS
from local_arena.common.errors import InputError
from local_arena.episodes.record import Episode
from local_arena.rules import COMPETITION_RULES, make_rules

THRESHOLD_TOLERANCE = 1e-9  # tools that save JSON again may keep as few as ten decimals
MAX_LOG_LIKELIHOOD_RATIO = 30.0  # a correct log exceeds it with a probability below 1e-9
RESOLUTION_FACTORS = np.geomspace(1, 1000, 64)  # the alternatives, over the highest threshold
DEFAULT_CONFIGURATION = frozendict(zip(KAGGLE_KEYS, COMPETITION_RULES, strict=True))


def infer_dimensions(
    configuration: dict[str, Any], machine_count: int, row_count: int, statuses: tuple[str, str]
) -> Rules:
    """Return the rules in `configuration`, with the machines and steps that the rows show.

    A game that stopped early keeps the configured `episodeSteps` if its rows fit into that, and
    otherwise gets the smallest value that they fit into.

    Args:
        configuration: The log's configuration, under Kaggle's keys.
        machine_count: The number of thresholds in row 0.
        row_count: The number of rows, including row 0.
        statuses: Each seat's status in the last row.

    Raises:
        InputError: A value that the rows do not determine is invalid.
    """
    overrides = {"banditCount": machine_count}
    is_complete = statuses == ("DONE", "DONE")
    min_step_count = row_count + 1 if "ACTIVE" in statuses else row_count
    if is_complete and not (row_count == 2 and configuration.get("episodeSteps") == 1):
        overrides["episodeSteps"] = row_count
    rules = make_rules(configuration | overrides)
    if max(rules.steps, 2) < min_step_count:  # `episodeSteps` 1 gives two rows, as 2 does
        return make_rules(configuration | overrides | {"episodeSteps": min_step_count})
    return rules


def infer_decay(episode: Episode, logged_thresholds: np.ndarray) -> Episode:
    """Return `episode` with a decay rate that reproduces every logged threshold.

    Args:
        episode: The game, with the configured rate, which is kept if it fits.
        logged_thresholds: Shape (row_count, machine_count).

    Raises:
        InputError: No single rate fits. The message names the first row that the configured rate
            does not explain.
    """
    expected_thresholds = episode.thresholds_by_round()
    if np.array_equal(logged_thresholds, expected_thresholds):
        return episode
    is_close = _compare_thresholds(logged_thresholds, expected_thresholds)
    if is_close.all():
        return episode

    # A pull's chance is a ceiling, so the last bit matters: an exact match beats a close one.
    close_candidates = []
    for decay in _list_decay_candidates(episode, logged_thresholds):
        candidate = _replace_decay(episode, decay)
        candidate_thresholds = candidate.thresholds_by_round()
        if np.array_equal(logged_thresholds, candidate_thresholds):
            return candidate
        if _compare_thresholds(logged_thresholds, candidate_thresholds).all():
            close_candidates.append(candidate)
    if close_candidates:
        return close_candidates[0]

    row_index, machine = np.argwhere(~is_close)[0]
    raise InputError(
        f"row {row_index}: machine {machine} has threshold "
        f"{logged_thresholds[row_index, machine]:.10g}, "
        f"but the pulls leave it at {expected_thresholds[row_index, machine]:.10g} "
        f"with decayRate {episode.rules.decay}"
    )


def _compare_thresholds(
    logged_thresholds: np.ndarray, expected_thresholds: np.ndarray
) -> np.ndarray:
    return np.isclose(
        logged_thresholds, expected_thresholds, rtol=THRESHOLD_TOLERANCE, atol=THRESHOLD_TOLERANCE
    )


def _replace_decay(episode: Episode, decay: float) -> Episode:
    return dataclasses.replace(episode, rules=episode.rules._replace(decay=decay))


def _list_decay_candidates(episode: Episode, logged_thresholds: np.ndarray) -> list[float]:
    """List the rates near the one that the first pull of a live machine shows, shortest first."""
    halved_thresholds = _replace_decay(episode, 0.5).thresholds_by_round()
    decayed_cells = np.argwhere(halved_thresholds != episode.thresholds)
    if not len(decayed_cells):
        return []
    row_index, machine = decayed_cells[0]
    initial_threshold = float(episode.thresholds[machine])
    pull_count = math.log2(initial_threshold / halved_thresholds[row_index, machine])
    total_decay = min(
        max(float(logged_thresholds[row_index, machine]) / initial_threshold, 0.0), 1.0
    )
    estimated_decay = total_decay ** (1 / pull_count)
    candidates = [round(estimated_decay, digit_count) for digit_count in range(16)]
    candidates += [
        estimated_decay + offset * math.ulp(estimated_decay) for offset in (0, -1, 1, -2, 2)
    ]
    return [decay for decay in dict.fromkeys(candidates) if 0 <= decay <= 1]


def validate_resolution(episode: Episode) -> None:
    """Raise InputError if `episode` was evidently played at another `sampleResolution`.

    This is a likelihood-ratio test on the initial thresholds and the rewards. The rewards must
    favour the alternative and the thresholds must not exclude it, so a game whose thresholds or
    draws were scripted passes.
    """
    is_live_pull = episode.pull_thresholds > 0
    threshold_levels, level_indices = np.unique(
        np.ceil(episode.pull_thresholds[is_live_pull]), return_inverse=True
    )
    win_counts = np.bincount(level_indices, episode.results[is_live_pull], len(threshold_levels))
    loss_counts = np.bincount(level_indices, minlength=len(threshold_levels)) - win_counts

    # A resolution R gives R + 1 outcomes. Index 0 is the configured one.
    alternative_outcome_counts = np.round((int(episode.thresholds.max()) + 1) * RESOLUTION_FACTORS)
    outcome_counts = np.append(episode.rules.resolution + 1, alternative_outcome_counts)
    chances = threshold_levels / outcome_counts[:, None]
    reward_log_likelihoods = np.log(chances) @ win_counts + np.log1p(-chances) @ loss_counts
    reward_log_ratios = reward_log_likelihoods - reward_log_likelihoods[0]
    threshold_log_ratios = episode.rules.machines * np.log(outcome_counts[0] / outcome_counts)
    log_ratios = reward_log_ratios + threshold_log_ratios
    best_index = log_ratios.argmax()
    if (
        log_ratios[best_index] > MAX_LOG_LIKELIHOOD_RATIO
        and reward_log_ratios[best_index] > 0
        and threshold_log_ratios[best_index] > -MAX_LOG_LIKELIHOOD_RATIO
    ):
        raise InputError(
            f"sampleResolution is {episode.rules.resolution}, but the thresholds and rewards fit "
            f"about {outcome_counts[best_index] - 1:.0f}: set it to the value that the game used"
        )


def describe_corrections(configuration: dict[str, Any], episode: Episode) -> tuple[str, ...]:
    """Return a message for each value in `configuration` that differs from `episode.rules`."""
    messages = []
    for key, played_value in zip(KAGGLE_KEYS, episode.rules, strict=True):
        logged_value = configuration.get(key, DEFAULT_CONFIGURATION[key])
        if logged_value in (played_value, str(played_value)):
            continue
        message = f"the configuration has {key} {logged_value!r}, but the rows show "
        if key == "episodeSteps" and episode.statuses != ("DONE", "DONE"):
            message += f"at least {played_value}, so the phases assume {played_value}"
        else:
            message += f"{played_value}, which is used"
        messages.append(message)
    return tuple(messages)
