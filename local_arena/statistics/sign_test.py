"""The sequential sign test and the exact binomial test, on a score or on results in order."""

from collections.abc import Sequence
from typing import Any

lazy from scipy.special import betainc

from agent.sign_test import UNDECIDED, VERDICTS, score_table, verdict


def evaluate_binomial_test(first_score: int, second_score: int, delta: float) -> dict[str, Any]:
    """Test `first_score` against `second_score` for a fair coin, at a fixed number of results.

    Returns:
        The two-sided `p_value`, the leader's `one_sided_p_value`, and the `verdict`, which names
        the leader if the latter is at most `delta`.
    """
    low_score, high_score = sorted((first_score, second_score))
    # P(X >= k) = I_p(k, n - k + 1) for X ~ Binomial(n, p), in constant time for any n.
    tail_probability = float(betainc(high_score, low_score + 1, 0.5)) if high_score else 1.0
    leading_side = "first" if first_score > second_score else "second"
    return {
        "verdict": leading_side
        if high_score > low_score and tail_probability <= delta
        else "undecided",
        "p_value": min(2 * tail_probability, 1.0),
        "one_sided_p_value": tail_probability,
    }


def evaluate_score(
    first_score: int, second_score: int, delta: float = 0.05, schedule: str = "gentle"
) -> dict[str, Any]:
    """Apply the sign test to `first_score` against `second_score`.

    Args:
        first_score: The first side's points.
        second_score: The second side's points.
        delta: The probability with which one of two equal sides may be declared better.
        schedule: The name of the schedule that divides `delta` among the stopping scores.

    Returns:
        The sequential `verdict`, the arguments, `binomial` from `evaluate_binomial_test`, and
        `next`. While the test is undecided, `next` has a pair for each side: the score that it
        must reach before the other side reaches the second number.
    """
    stopping_scores = score_table(8 * max(first_score, second_score) + 10**6, delta, schedule)
    verdict_code = verdict(first_score, second_score, stopping_scores)
    next_stopping_scores = [
        next(row for row in stopping_scores.tolist() if other_score < row[1] and score < row[0])
        for score, other_score in ((first_score, second_score), (second_score, first_score))
    ]
    return {
        "verdict": VERDICTS[verdict_code],
        "score": [first_score, second_score],
        "next": next_stopping_scores if verdict_code == UNDECIDED else None,
        "delta": delta,
        "schedule": schedule,
        "binomial": evaluate_binomial_test(first_score, second_score, delta),
    }


def evaluate_results(
    results: Sequence[int], delta: float = 0.05, schedule: str = "gentle"
) -> dict[str, Any]:
    """Apply the sign test to `results` in order: 1 for the first side, 0 for the second.

    `delta` and `schedule` are as in `evaluate_score`.

    Returns:
        `evaluate_score`'s record for the score at which the test stopped, with `stopped_at`, the
        number of results used (None if undecided). `result_count`, `final_score` and `binomial` are
        from all results.
    """
    stopping_scores = score_table(len(results), delta, schedule)
    winning_scores = set(stopping_scores[:, 0].tolist())
    scores, stop_index = [0, 0], None
    for result_count, result in enumerate(results, 1):
        side = 1 - result
        scores[side] += 1
        if (
            scores[side] in winning_scores
            and verdict(scores[0], scores[1], stopping_scores) != UNDECIDED
        ):
            stop_index = result_count
            break
    final_score = [sum(results), len(results) - sum(results)]
    return evaluate_score(scores[0], scores[1], delta, schedule) | {
        "stopped_at": stop_index,
        "result_count": len(results),
        "final_score": final_score,
        "binomial": evaluate_binomial_test(final_score[0], final_score[1], delta),
    }
