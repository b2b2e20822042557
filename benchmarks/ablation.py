"""Measures the shipped agent's margin with each head or group of features disabled."""

import functools
import re

import numpy as np
import typer

from agent.network import Network, freeze_parameters, mask_inputs
from agent.policy import BONUS, OPTIMISM, SHIFT
from agent.weights import load_weights
from local_arena.agent_files.jobs import Job, Terms, play_games
from local_arena.agent_files.player import Player, parse_player
from local_arena.cli.output import print_renderable
from local_arena.contests.arena import Arena
from local_arena.contests.pools import gauntlet
from local_arena.fitting.examples import (
    MACHINE_FEATURE_COUNT,
    concatenate_examples,
    extract_examples,
)
from local_arena.fitting.regression import ALL_FEATURES
from local_arena.reports.formatting import create_table, format_mean

OPPONENTS = ("quantile_regression", "self_play_network", "pretend_updates")
DISABLED_HEADS = {
    "nothing": [],
    "what a pull is worth": [OPTIMISM, BONUS],
    "the whole network": [SHIFT, OPTIMISM, BONUS],
}
RESPONSE_FEATURE_PATTERN = r"answer_.*|lured_.*|pay_.*"
HABIT_FEATURE_PATTERN = (
    r"their_(following_habit|freshness)|copying|chasing|.*repeating|returning|second_looks"
    r"|taste|honesty"
)
DISABLED_FEATURE_PATTERNS = {
    "how they answer, and what following pays": RESPONSE_FEATURE_PATTERN,
    "their other habits": HABIT_FEATURE_PATTERN,
    "the timing in my own trail": r"my_(?!count|tried|coverage|freshness|following_habit).*",
    "the opponent's trail": r"their_(?!coverage|freshness|following_habit).*",
}


def create_variants(network: Network) -> dict[str, Network]:
    """Return copies of `network` by label, each with some heads zeroed or some features masked."""
    variants, parameters = {}, network.parameters
    for label, head_indices in DISABLED_HEADS.items():
        is_enabled = ~np.isin(np.arange(len(parameters.heads)), head_indices)
        masked_parameters = parameters._replace(heads=parameters.heads * is_enabled[:, None])
        variants[label] = network._replace(parameters=freeze_parameters(masked_parameters))
    for label, pattern in DISABLED_FEATURE_PATTERNS.items():
        variants[label] = mask_features(network, pattern)
    return variants


def mask_features(network: Network, pattern: str) -> Network:
    """Return `network` with the features whose names match `pattern` fixed at their means."""
    is_masked = np.array([bool(re.fullmatch(pattern, name)) for name in ALL_FEATURES])
    return mask_inputs(
        network, ~is_masked, compute_feature_means() * is_masked, MACHINE_FEATURE_COUNT
    )


@functools.cache
def compute_feature_means() -> np.ndarray:
    """Return the means in 20 games against each of OPPONENTS, of shape (feature_count,)."""
    jobs = [
        Job((parse_player("agent"), parse_player(opponent)), Terms(), range(20))
        for opponent in OPPONENTS
    ]
    episodes = (episode for job in jobs for episode in play_games(job))
    generator = np.random.default_rng(0)
    return concatenate_examples(
        extract_examples(episode, generator) for episode in episodes
    ).rows.mean(axis=0)


def main(games: int = 300, seed: int = 9) -> None:
    """Print each variant's margin in `games` games against each opponent, dealt from `seed`."""
    rows = []
    for label, network in create_variants(load_weights()).items():
        player = Player("agent", weights=network)
        contest = gauntlet(player, OPPONENTS, games, Terms(seed=seed), Arena(store=None))
        margins = [format_mean(result.as_dict(), "adjusted_margin") for result in contest.matches]
        rows.append((label, *margins))
    print_renderable(create_table(("switched off", *OPPONENTS), rows))


if __name__ == "__main__":
    typer.run(main)
