"""Statistics of a seat's behaviour: how soon it repeats, follows and explores."""

import numpy as np

from local_arena.episodes.analysis import compute_follow_rates
from local_arena.episodes.record import Episode

HABIT_LABELS = {  # each JSON key, with its label in reports
    "stays_after_win": "pulls again at once after a win",
    "stays_after_loss": "pulls again at once after a loss",
    "rounds_to_return": "rounds until it returns to a machine whose first pull paid",
    "follow_rate": "pulls that follow the other",
    "rounds_to_follow": "rounds until it follows the other's second pull of a machine",
    "rounds_to_try_half": "rounds until it has tried half of the machines",
    "rounds_to_try_most": "rounds until it has tried nine machines in ten",
}


def compute_habits(episode: Episode) -> list[dict[str, float | None]]:
    """Return each seat's statistics in `episode`, under the keys of HABIT_LABELS.

    A value is None if the game has no round that it could be measured in.
    """
    round_count, machine_count = episode.rounds, episode.rules.machines
    habits_by_seat = []
    for seat, follow_rate in enumerate(compute_follow_rates(episode)):
        actions = episode.actions[seat, :round_count]
        opponent_actions = episode.actions[1 - seat, :round_count]
        is_rewarded = episode.results[seat, :round_count] == 1
        is_repeated = actions[1:] == actions[:-1]
        first_pull_rounds = _find_nth_pulls(actions, 0)
        rewarded_first_rounds = first_pull_rounds[is_rewarded[first_pull_rounds]]
        opponent_second_rounds = _find_nth_pulls(opponent_actions, 1)
        # Index k holds the number of rounds until k + 1 machines have been pulled.
        coverage_rounds = np.append(first_pull_rounds + 1, np.full(machine_count, round_count))
        habits_by_seat.append(
            {
                "stays_after_win": _compute_mean(is_repeated[is_rewarded[:-1]]),
                "stays_after_loss": _compute_mean(is_repeated[~is_rewarded[:-1]]),
                "rounds_to_return": _compute_median_delay(
                    actions, actions[rewarded_first_rounds], rewarded_first_rounds
                ),
                "follow_rate": follow_rate,
                "rounds_to_follow": _compute_median_delay(
                    actions, opponent_actions[opponent_second_rounds], opponent_second_rounds
                ),
                "rounds_to_try_half": float(coverage_rounds[(5 * machine_count - 1) // 10]),
                "rounds_to_try_most": float(coverage_rounds[(9 * machine_count - 1) // 10]),
            }
        )
    return habits_by_seat


def _compute_mean(flags: np.ndarray) -> float | None:
    return float(flags.mean()) if len(flags) else None


def _find_nth_pulls(actions: np.ndarray, previous_pull_count: int) -> np.ndarray:
    """Return the rounds whose machine occurs `previous_pull_count` times earlier in `actions`."""
    sorted_indices = np.argsort(actions, kind="stable")
    sorted_actions = actions[sorted_indices]
    previous_pull_counts = np.arange(len(sorted_indices)) - np.searchsorted(
        sorted_actions, sorted_actions
    )
    return np.sort(sorted_indices[previous_pull_counts == previous_pull_count])


def _compute_median_delay(
    actions: np.ndarray, machines: np.ndarray, start_rounds: np.ndarray
) -> float | None:
    """Return the median delay from `start_rounds[i]` to the next pull of `machines[i]`.

    If `actions` has no such pull, the delay lasts until the end of the game.
    """
    if not len(start_rounds):
        return None
    round_count = len(actions)
    # Each pull is keyed as machine * round_count + round, so one search finds every next pull.
    pull_keys = np.sort(actions.astype(np.int64) * round_count + np.arange(round_count))
    start_keys = machines.astype(np.int64) * round_count + start_rounds
    next_indices = np.searchsorted(pull_keys, start_keys, "right")
    next_keys = np.append(pull_keys, np.iinfo(np.int64).max)[next_indices]
    return float(np.median(np.minimum(next_keys - start_keys, round_count - start_rounds)))
