"""Measures the error rates of the verdict against a baseline, on resampled real deals.

By default it plays 100 deals of `quantile_regression:quantile=0.75` and `quantile_regression`, sets
their mean gain to zero, and resamples them 2,000 times for each figure. Both nearly always beat
`greedy`, so that opponent alone tests the case of rare upsets.
"""

import numpy as np
import typer

from local_arena.cli.output import print_renderable
from local_arena.contests.baseline import split_into_blocks
from local_arena.contests.pools import DEFAULT_POOL, gauntlet
from local_arena.reports.formatting import create_table
from local_arena.rules import COMPETITION_RULES, get_round_count
from local_arena.statistics.gains import WinShareGains
from local_arena.statistics.intervals import compute_wilson_interval
from local_arena.statistics.ratings import compute_win_probability
from local_arena.statistics.stopping import StoppingRule

STOPPING_CONFIGURATIONS = (  # a label, the stopping rule and the maximum number of deals
    ("10 deals", None, 10),
    ("100 deals", None, 100),
    ("until decided", StoppingRule(), 10_000),
)


def sample_win_shares(player: str, deal_count: int) -> np.ndarray:
    """Return the win shares of `player` against DEFAULT_POOL: (opponent_count, deal_count)."""
    round_count = get_round_count(COMPETITION_RULES)
    win_shares = [
        compute_win_probability(
            row["adjusted_margin"], row["score"] + row["opponent_score"], round_count
        )
        for row in gauntlet(player, DEFAULT_POOL, deal_count).rows()
    ]
    return np.reshape(win_shares, (len(DEFAULT_POOL), deal_count))


def run_comparison(gains: np.ndarray, stopping_rule: StoppingRule | None) -> str:
    """Return the verdict under `stopping_rule` for `gains`: (opponent_count, deal_count)."""
    gain_statistics, verdict = WinShareGains(len(gains)), "undecided"
    for block in split_into_blocks(range(gains.shape[1]), can_stop_early=stopping_rule is not None):
        for gain in gains[:, block.start : block.stop].mean(axis=0).tolist():
            gain_statistics.add(gain)
        verdict = gain_statistics.compute_verdict(stopping_rule)
        if stopping_rule and verdict != "undecided":
            break
    return verdict


def main(
    player: str = "quantile_regression:quantile=0.75",
    baseline: str = "quantile_regression",
    games: int = 100,
    runs: int = 2000,
) -> None:
    """Resample `games` deals of `player` and `baseline`, with their mean gain set to zero."""
    gains = sample_win_shares(player, games) - sample_win_shares(baseline, games)
    generator, rows = np.random.default_rng(0), []
    for pool_label, pool_gains in (("default", gains), (DEFAULT_POOL[0], gains[:1])):
        null_gains = pool_gains - pool_gains.mean()
        for label, rule, deal_count in STOPPING_CONFIGURATIONS:
            verdicts = [
                run_comparison(generator.choice(null_gains, deal_count, axis=1), rule)
                for _ in range(runs)
            ]
            error_count = sum(verdict in ("first", "second") for verdict in verdicts)
            error_rate, low, high, _ = compute_wilson_interval(error_count, runs)
            rows.append((pool_label, label, f"{error_rate:.1%} ({low:.1%}, {high:.1%})"))
    print_renderable(create_table(("pool", "games", "equals separated"), rows, 2))


if __name__ == "__main__":
    typer.run(main)
