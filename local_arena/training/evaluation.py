"""Evaluating networks against the judges."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agent.network import Network
from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import Player
from local_arena.contests.arena import Arena
from local_arena.contests.pools import gauntlet
from local_arena.statistics.intervals import compute_grouped_share
from local_arena.statistics.tally import flatten_interval
from local_arena.training.epoch_metrics import report_forfeit
from local_arena.training.learning_curve import get_selection_key
from local_arena.training.recipe import Recipe
from local_arena.training.run_directory import load_run_network

PLAY_OFF_GAME_MULTIPLIER = 10  # times the games of an epoch's evaluation
EVALUATION_SEED_OFFSET = 1_000_000  # so that evaluations do not use the arena's default deals


def evaluate_network(
    network: Network, judges: Sequence[Player], games_per_judge: int, seed: int, job_count: int
) -> dict[str, Any]:
    """Play a gauntlet, and report any forfeits.

    Args:
        network: The policy to evaluate.
        judges: Its opponents.
        games_per_judge: The length of each match.
        seed: Seeds the deals.
        job_count: The number of cores to use.

    Returns:
        The luck-adjusted `win_share` and `adjusted_margin` with their intervals, and the margins
        `judges` and `judge_intervals` by label. Games with a forfeit are left out.
    """
    player = Player("agent", weights=network)
    terms = Terms(seed=EVALUATION_SEED_OFFSET + seed)
    contest = gauntlet(player, judges, games_per_judge, terms, Arena(job_count, store=None))
    intervals = {}
    for match_result in contest.matches:
        for (player_index, _), (_, forfeit) in match_result.forfeit_causes.items():
            report_forfeit(match_result.players[player_index].label, forfeit)
        intervals[match_result.players[1].label] = match_result.tally.adjusted.interval()
    win_share = compute_grouped_share(
        np.sum([match_result.group_completed_points for match_result in contest.matches], axis=0),
        np.sum([match_result.group_game_counts for match_result in contest.matches], axis=0),
    )
    return {
        **flatten_interval("win_share", win_share),
        **flatten_interval("adjusted_margin", contest.adjusted_margin()),
        "judges": {label: interval.mean for label, interval in intervals.items()},
        "judge_intervals": {
            label: flatten_interval("", interval)["_interval"]
            for label, interval in intervals.items()
        },
    }


def run_play_off(
    directory: Path, epochs: Sequence[int], judges: Sequence[Player], recipe: Recipe, job_count: int
) -> dict[str, Any]:
    """Evaluate several epochs on deals that no epoch's evaluation used.

    Args:
        directory: The run's directory, which holds the epochs' networks.
        epochs: The epochs to compare.
        judges: Their opponents.
        recipe: Gives the seed and the number of games.
        job_count: The number of cores to use.

    Returns:
        The result of `evaluate_network` with the highest win share, with its `epoch` and
        `games_a_judge`.
    """
    games_per_judge = PLAY_OFF_GAME_MULTIPLIER * recipe.test_games
    seed = 2 * recipe.seed + 1
    epoch_results = []
    for epoch in epochs:
        network = load_run_network(directory, f"epoch-{epoch}")
        evaluation_metrics = evaluate_network(network, judges, games_per_judge, seed, job_count)
        epoch_results.append(
            {"epoch": epoch, "games_a_judge": games_per_judge} | evaluation_metrics
        )
    return max(epoch_results, key=get_selection_key)
