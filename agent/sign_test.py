"""The sequential sign test of "Determining the direction of a coin's bias"."""

from __future__ import annotations

import itertools
import math

import numpy as np

from agent.errors import InputError
from agent.posterior import UNOBSERVED

FIRST, UNDECIDED, SECOND = 1, 0, -1
VERDICTS = {FIRST: "first", UNDECIDED: "undecided", SECOND: "second"}
SCHEDULES = {"gentle": (0.3, 1.2), "halving": (1.0, 2.0)}  # epsilon_i = scale * ratio^-i


def score_table(tosses: int, delta: float = 0.05, schedule: str = "gentle") -> np.ndarray:
    """Return the sign test's stages, up to the first whose victory score exceeds `tosses`.

    A side wins by reaching a stage's victory score before the other reaches its survival score.

    Args:
        tosses: The largest score that the table must cover.
        delta: The maximum probability that the worse side wins.
        schedule: A key of SCHEDULES.

    Returns:
        Rows of (victory score, survival score), of shape (stage_count, 2).

    Raises:
        InputError: If `delta` is not between 0 and 1, or `schedule` is unknown.
    """
    if not 0 < delta < 1:
        raise InputError(f"delta must lie between 0 and 1, not {delta}")
    if schedule not in SCHEDULES:
        raise InputError(f"unknown schedule {schedule!r}: choose {' or '.join(SCHEDULES)}")
    scale, ratio = SCHEDULES[schedule]
    stage_scores = []
    for stage_number in itertools.count(1):
        epsilon = scale * ratio**-stage_number
        log_inverse_stage_delta = math.log(math.pi**2 * stage_number**2 / 6) - math.log(delta)
        toss_count = math.ceil(log_inverse_stage_delta / (2 * epsilon**2))
        victory_score = math.ceil(toss_count * (0.5 + epsilon))
        stage_scores.append((victory_score, toss_count - victory_score + 1))
        if victory_score > tosses:
            break
    return np.array(stage_scores, np.int64)


def verdict(first: int, second: int, table: np.ndarray) -> int:
    """Return FIRST, SECOND or UNDECIDED for the score `first` to `second`.

    `table` is a result of `score_table`.
    """
    for stage_index in range(len(table)):
        victory_score, survival_score = table[stage_index, 0], table[stage_index, 1]
        if victory_score > first and victory_score > second:
            break
        if first >= victory_score and second < survival_score:
            return FIRST
        if second >= victory_score and first < survival_score:
            return SECOND
    return UNDECIDED


def rank_machines(first: np.ndarray, second: np.ndarray, table: np.ndarray) -> int:
    """Return which machine had the higher starting threshold: FIRST, SECOND or UNDECIDED.

    `first` and `second` are the machines' results, indexed by the number of earlier pulls, with
    UNOBSERVED for other players' pulls. Results at one index have equal decay, so a pair that
    differs is a toss of a coin biased towards the better machine. `table` is from `score_table`.
    """
    first_win_count = second_win_count = 0
    for index in range(min(len(first), len(second))):
        first_result, second_result = first[index], second[index]
        if (
            first_result != second_result
            and first_result != UNOBSERVED
            and second_result != UNOBSERVED
        ):
            first_win_count += int(first_result)
            second_win_count += int(second_result)
            current_verdict = verdict(first_win_count, second_win_count, table)
            if current_verdict != UNDECIDED:
                return current_verdict
    return UNDECIDED
