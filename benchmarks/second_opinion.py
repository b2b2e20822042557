"""Compares the ranking of players by `second_guess` with their ranking by matches.

`python -m benchmarks.second_opinion LOGS`

It ranks 15 built-ins by `counted_gain` on up to MAX_EPISODE_COUNT logs, and by a round robin of
GAMES_PER_PAIR games a pair. The order of two players is checked only if the round robin separates
them.
"""

import itertools
import sys

import numpy as np
from scipy.stats import spearmanr

from local_arena.contests.match import match
from local_arena.contests.second_guess import second_guess
from local_arena.episodes.record import Episode
from local_arena.episodes.sources import read_episodes

PLAYERS = (
    *("agent_0_3", "self_play_network", "quantile_regression", "optimistic_regression"),
    *("trace_follower", "deceiver", "pretend_updates", "vegas", "loner", "bayes_ucb", "greedy"),
    *("thompson", "ucb", "epsilon_greedy", "random"),
)
MAX_EPISODE_COUNT = 60
GAMES_PER_PAIR = 30


def sample_episodes(paths: list[str]) -> list[Episode]:
    """Return a random sample of the finished games without a forfeit in `paths`."""
    episodes = [
        episode
        for episode in read_episodes(*paths)
        if episode.is_finished and not any(episode.forfeited)
    ]
    indices = np.random.default_rng(0).permutation(len(episodes))[:MAX_EPISODE_COUNT]
    return [episodes[index] for index in indices]


def play_round_robin() -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Play every pair of PLAYERS.

    Returns:
        Each player's mean luck-adjusted margin, of shape (player_count,), and the indices
        (winner, loser) of each pair whose difference is significant.
    """
    margins, decided_pairs = np.zeros((len(PLAYERS), len(PLAYERS))), []
    for row, column in itertools.combinations(range(len(PLAYERS)), 2):
        interval = match(PLAYERS[row], PLAYERS[column], GAMES_PER_PAIR).tally.adjusted.interval()
        margins[row, column] = interval.mean
        margins[column, row] = -margins[row, column]
        if interval.sign:
            decided_pairs.append((row, column) if interval.sign > 0 else (column, row))
    return margins.sum(axis=1) / (len(PLAYERS) - 1), decided_pairs


def main(paths: list[str]) -> None:
    """Print each player's margin and its gain on the logs in `paths`, and how well they agree."""
    episodes = sample_episodes(paths)
    margins, decided_pairs = play_round_robin()
    gains = np.array(
        [
            [
                second_guess(episode, player, index % 2)["counted_gain"]
                for index, episode in enumerate(episodes)
            ]
            for player in PLAYERS
        ]
    )
    mean_gains = gains.mean(axis=1)
    half_widths = 2 * gains.std(axis=1, ddof=1) / len(episodes) ** 0.5
    for index in np.argsort(-margins):
        print(
            f"{PLAYERS[index]:22} margin {margins[index]:+6.1f}, "
            f"gain {mean_gains[index]:+5.1f} ± {half_widths[index]:.1f}"
        )
    winners, losers = np.array(decided_pairs).T
    print(
        f"rank correlation {spearmanr(margins, mean_gains)[0]:.2f}; of {len(decided_pairs)} "
        f"decided pairs, {(mean_gains[winners] > mean_gains[losers]).sum()} in order, and "
        f"{(gains[winners] > gains[losers]).mean():.0%} from a single log"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
