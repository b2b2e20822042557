"""The 5th place's selection rule, which hides which of its good machines is the best."""

import numpy as np

from agent.schema import MINE, THEIRS
from local_arena.rules import Turn

COOLDOWN_ROUND_COUNT = 5  # for which it avoids a machine after pulling it


def select_concealing_machine(
    scores: np.ndarray,
    pull_counts: np.ndarray,
    last_pull_steps: np.ndarray,
    turn: Turn,
    top_fraction: float,
) -> int:
    """Return one of the best machines, in a way that reveals little about their order.

    It is the opponent's last machine if that is among them. Otherwise it is the least pulled one,
    preferring those that I have not pulled within COOLDOWN_ROUND_COUNT.

    Args:
        scores: The machines' scores, of shape (machine_count,).
        pull_counts: Each player's pulls of each machine, of shape (2, machine_count).
        last_pull_steps: The step of each player's last pull, of the same shape.
        turn: The current observation.
        top_fraction: The fraction of machines, from the best down, to select from.
    """
    selected_machine, min_pull_count, previous_score = -1, 0, np.inf
    for _ in range(max(int(top_fraction * len(scores) + 0.5), 1)):
        machine, best_score = -1, -np.inf
        for candidate in range(len(scores)):
            if best_score < scores[candidate] < previous_score:
                machine, best_score = candidate, scores[candidate]
        if machine < 0:
            break
        if machine == turn.theirs:
            return machine
        previous_score = best_score
        pull_count = pull_counts[MINE, machine] + pull_counts[THEIRS, machine]
        if (
            pull_counts[MINE, machine]
            and turn.step - last_pull_steps[MINE, machine] < COOLDOWN_ROUND_COUNT
        ):
            pull_count += 1_000_000
        if selected_machine < 0 or pull_count < min_pull_count:
            selected_machine, min_pull_count = machine, pull_count
    return selected_machine
