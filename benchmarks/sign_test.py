"""Measures how often the sign test ranks two machines, and how many moves it changes."""

import numpy as np
import typer

from agent.laws import create_kaggle_law
from agent.sign_test import FIRST, SCHEDULES, SECOND, rank_machines, score_table
from local_arena.agent_files.jobs import Job, Terms, play_games
from local_arena.agent_files.player import Player
from local_arena.cli.output import print_renderable
from local_arena.players.network_players import load_model
from local_arena.reports.formatting import create_table
from local_arena.rules import COMPETITION_RULES

THRESHOLD_GAPS = (0, 10, 20, 40, 60, 80)
PULL_COUNTS = (20, 150)


def measure_ranking(gap: int, pair_count: int, generator: np.random.Generator) -> list[str]:
    """Return a table row with the rates of correct and incorrect verdicts.

    Args:
        gap: The difference between the two machines' initial thresholds.
        pair_count: The number of pairs of machines. One player alone pulls both machines.
        generator: The source of the thresholds and the draws.
    """
    lower_thresholds = generator.integers(101 - gap, size=(pair_count, 1))
    row = [str(gap)]
    for pull_count in PULL_COUNTS:
        results = []
        for thresholds in (lower_thresholds + gap, lower_thresholds):
            chances = create_kaggle_law()(thresholds, np.arange(pull_count))
            results.append((generator.random((pair_count, pull_count)) < chances).astype(int))
        for schedule in SCHEDULES:
            stopping_scores = score_table(pull_count, schedule=schedule)
            verdicts = np.array(
                [
                    rank_machines(better_results, worse_results, stopping_scores)
                    for better_results, worse_results in zip(*results, strict=True)
                ]
            )
            row.append(f"{np.mean(verdicts == FIRST):.1%} / {np.mean(verdicts == SECOND):.2%}")
    return row


def count_changed_moves(game_count: int) -> list[int]:
    """Return, for each of `game_count` games, how often the test overrode the highest score."""
    player = Player("agent", frozendict(sign_test=True), weights=load_model("agent_0_3"))
    job = Job((player, Player("quantile_regression")), Terms(), range(game_count))
    seat, changed_counts = player.create_seat(COMPETITION_RULES), []
    for game_index, episode in enumerate(play_games(job)):
        seat.reset()
        scores, shortlist = seat.state.state.scores, seat.state.state.shortlist
        changed_count = 0
        for turn in episode.get_turns(game_index % 2, episode.rounds):
            machine = seat.move_function(*turn)
            changed_count += bool(scores[machine] < scores[shortlist].max())
        changed_counts.append(changed_count)
    return changed_counts


def main(pairs: int = 10_000, games: int = 300) -> None:
    """Print verdict rates over `pairs` pairs of machines, and changed moves over `games` games."""
    generator = np.random.default_rng(0)
    headers = [f"{count} pulls, {schedule}" for count in PULL_COUNTS for schedule in SCHEDULES]
    rows = [measure_ranking(gap, pairs, generator) for gap in THRESHOLD_GAPS]
    print_renderable(create_table(("gap in P0", *headers), rows))
    changed_counts = count_changed_moves(games)
    mean, half_width = np.mean(changed_counts), 1.96 * np.std(changed_counts) / games**0.5
    print(f"moves changed a game: {mean:.2f} ± {half_width:.2f} over {games} games")


if __name__ == "__main__":
    typer.run(main)
