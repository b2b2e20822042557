"""Measures how the agent's bait count and margin depend on the opponent.

A *bait* is a pull, from round 100 on, that returns within three rounds to a machine that the agent
estimates to be poor: its posterior mean plus one standard deviation is below the `going_rate`
feature, and the opponent has not pulled it for 30 rounds. An opponent that infers quality from
repeated pulls overestimates that machine. The *blind* agent has every feature that describes its
opponent's behaviour fixed at its mean. A scout is fitted against the unmasked agent, so this needs
the `train` extra.
"""

from pathlib import Path

import numpy as np
import typer

from agent import features
from agent.memory import create_memory
from agent.schema import MINE, THEIRS
from agent.weights import SHIPPED_WEIGHTS_PATH, load_weights
from benchmarks.ablation import HABIT_FEATURE_PATTERN, RESPONSE_FEATURE_PATTERN, mask_features
from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import Player, parse_player
from local_arena.cli.output import print_renderable
from local_arena.contests.arena import Arena
from local_arena.contests.match import match
from local_arena.episodes.record import Episode
from local_arena.fitting.descent import decode_posterior
from local_arena.fitting.examples import MACHINE_FEATURE_COUNT, get_seat_view, replay_features
from local_arena.fitting.scouts import Plan, scout
from local_arena.reports.formatting import create_table, format_mean
from local_arena.statistics.intervals import Moments
from local_arena.statistics.tally import flatten_interval

OPPONENTS = (
    *("pretend_updates", "quantile_regression", "count_network", "second_place_trees"),
    *("self_play_network", "loner"),
)
MEASURED_STEPS = np.arange(100, 1999)


def count_baits(episode: Episode, seat: int) -> int:
    """Return the number of baits that `seat` made in `episode`, a full standard game."""
    seat_view = get_seat_view(episode, seat)
    machines = seat_view.actions[0, MEASURED_STEPS]
    rows = replay_features(create_memory(episode.rules), seat_view, 0, MEASURED_STEPS, machines)
    mean, standard_deviation = decode_posterior(rows)
    is_low_value = (
        mean + standard_deviation < rows[:, MACHINE_FEATURE_COUNT + features.BASELINE_CHANCE]
    )
    is_repeat = rows[:, features.SHORT_RECENCY + MINE] > 0.9**2.5
    is_ignored_by_opponent = rows[:, features.LONG_RECENCY + THEIRS] < 0.985**30
    return int(np.sum(is_low_value & is_repeat & is_ignored_by_opponent))


def measure_match(player: Player, opponent: Player, game_count: int, seed: int) -> tuple[str, str]:
    """Play `game_count` games against `opponent`; return `player`'s baits and margin as text."""
    episodes: list[Episode] = []
    arena = Arena(store=None, on_episode=episodes.append)
    match_result = match(player, opponent, game_count, Terms(seed=seed), arena)
    bait_counts = Moments()
    for game_index, episode in enumerate(episodes):
        bait_counts.add(count_baits(episode, game_index % 2))
    match_summary = match_result.as_dict() | flatten_interval("baits", bait_counts.interval())
    return format_mean(match_summary, "baits", ".1f"), format_mean(match_summary, "adjusted_margin")


def main(weights: Path = SHIPPED_WEIGHTS_PATH, games: int = 200, seed: int = 9) -> None:
    """Print the baits and margins of the agent with `weights`, in `games` games a match."""
    network = load_weights(weights)
    masked_network = mask_features(network, f"{RESPONSE_FEATURE_PATTERN}|{HABIT_FEATURE_PATTERN}")
    players = [Player("agent", weights=network), Player("agent", weights=masked_network)]
    scout_result = scout(players[0], Plan(seed=seed))
    print(
        "Against the scout's own test games:",
        format_mean(scout_result.as_dict(), "adjusted_margin"),
    )
    opponents = {name: parse_player(name) for name in OPPONENTS}
    opponents["a scout"] = scout_result.matches[-1].players[1]
    rows = []
    for name, opponent in opponents.items():
        row = [name]
        for player in players:
            row += measure_match(player, opponent, games, seed + 1)
        rows.append(row)
    print_renderable(
        create_table(("opponent", "baits a game", "margin", "blind: baits", "blind: margin"), rows)
    )


if __name__ == "__main__":
    typer.run(main)
