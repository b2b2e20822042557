"""Measures the stopping rules' error rates and sample sizes on resampled real margins.

By default it resamples 1,000 self-play games of the fixed built-in `agent_0_3`, 400 times for each
figure.
"""

import numpy as np
import typer

from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import parse_player
from local_arena.cli.output import print_renderable
from local_arena.contests.arena import Arena
from local_arena.reports.formatting import create_table
from local_arena.statistics.intervals import compute_wilson_interval
from local_arena.statistics.stopping import TEST_NAMES, StoppingRule
from local_arena.statistics.tally import Tally


def sample_self_play_margins(player: str, game_count: int) -> np.ndarray:
    """Return the real and luck-adjusted margins of `game_count` self-play games of `player`.

    The result has shape (2 * game_count, 2): each row also appears negated, so the mean is zero.
    """
    pair = (parse_player(player), parse_player(player))
    margins = np.array(
        [
            (outcome.score - outcome.opponent_score, outcome.adjusted_margin)
            for _, outcome in Arena(store=None).play_pairs([pair], range(game_count), Terms())
        ]
    )
    return np.concatenate([margins, -margins])


def run_stopping_rule(rule: StoppingRule, margins: np.ndarray) -> tuple[str, int]:
    """Feed `margins`, of shape (game_count, 2), to `rule`; return its verdict and games used."""
    tally, verdict = Tally(), "undecided"
    for margin, adjusted_margin in margins.tolist():
        tally.add(margin, adjusted_margin, (False, False))
        if (verdict := rule.compute_verdict(tally)) != "undecided":
            break
    return verdict, tally.game_count


def main(player: str = "agent_0_3", games: int = 1000, runs: int = 400) -> None:
    """Resample `games` self-play games of `player`, `runs` times for each printed value."""
    margins = sample_self_play_margins(player, games)
    generator, rows = np.random.default_rng(0), []
    for test_name in TEST_NAMES:
        rule = StoppingRule(test_name)
        null_runs = [
            run_stopping_rule(rule, generator.choice(margins, 10_000)) for _ in range(runs)
        ]
        false_positive_count = sum(verdict in ("first", "second") for verdict, _ in null_runs)
        error_rate, low, high, _ = compute_wilson_interval(false_positive_count, runs)
        shifted_runs = [
            run_stopping_rule(rule, generator.choice(margins + 3, 50_000)) for _ in range(runs)
        ]
        game_counts = np.array([game_count for _, game_count in shifted_runs])
        rows.append(
            (
                test_name,
                f"{error_rate:.1%} ({low:.1%}, {high:.1%})",
                f"{sum(verdict == 'first' for verdict, _ in shifted_runs) / runs:.1%}",
                f"{game_counts.mean():.0f} ± {1.96 * game_counts.std() / runs**0.5:.0f}",
            )
        )
    print(f"standard deviations, real and luck-adjusted: {margins.std(axis=0).round(1)}")
    print_renderable(
        create_table(("test", "equals separated", "+3 found", "mean games for +3"), rows)
    )


if __name__ == "__main__":
    typer.run(main)
