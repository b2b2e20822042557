import contextlib
import math

import numpy as np
import pytest
from scipy import stats

from benchmarks import baseline as baseline_benchmark
from local_arena import Arena, StoppingRule, compare, gauntlet, tune
from local_arena.agent_files.jobs import STAGE_COUNT, Outcome
from local_arena.agent_files.player import parse_player
from local_arena.episodes.pull_accounting import BREAKDOWN_SHAPE
from local_arena.episodes.record import Forfeit
from local_arena.reports.gauntlet import summarize_gauntlet
from local_arena.statistics.gains import WinShareGains

OPPONENT_NAMES = ("random", "vegas", "greedy")


class FakeArena(Arena):
    """`ucb` gains `gains` over `thompson` against OPPONENT_NAMES, plus shared noise."""

    def __init__(self, gains, seed=0, should_forfeit=lambda player_name, game_index: False):
        self.gains = dict(zip(OPPONENT_NAMES, gains, strict=True))
        self.should_forfeit = should_forfeit
        self.generator = np.random.default_rng(seed)

    def open_contest(self, jobs=None):
        return contextlib.nullcontext()

    def play_pairs(self, pairs, game_indices, terms):
        shared_noise = self.generator.normal(0, 50, len(game_indices))
        for pair_index, (player, opponent) in enumerate(pairs):
            gain = self.gains[opponent.name] if player.name == "ucb" else 0
            margins = self.generator.normal(shared_noise + gain, 5)
            for game_index, margin in zip(game_indices, margins.tolist(), strict=True):
                is_forfeit = self.should_forfeit(player.name, game_index)
                forfeits = (Forfeit(0, 0, "raised"),) if is_forfeit else ()
                stage_margins = bytes(4 * STAGE_COUNT)
                outcome = Outcome(game_index, 600, 600, margin, stage_margins, forfeits)
                yield (
                    pair_index,
                    outcome._replace(margin_breakdown=bytes(4 * math.prod(BREAKDOWN_SHAPE))),
                )


def run_comparison(arena, game_count=100, stopping_rule=None):
    return compare("ucb", "thompson", OPPONENT_NAMES, game_count, arena=arena, until=stopping_rule)


def test_the_gain_is_a_paired_t_test_and_the_old_games_come_from_the_store(short_terms):
    old_gauntlet = gauntlet("greedy", OPPONENT_NAMES[:2], 70, short_terms, Arena())
    comparison_result = compare(
        "vegas", "greedy", OPPONENT_NAMES[:2], 70, short_terms, arena := Arena()
    )
    assert arena.reused_game_count == 140
    assert comparison_result.old_gauntlet.as_gauntlet() == old_gauntlet.as_gauntlet()
    pairs = [
        (parse_player(player_name), parse_player(opponent_name))
        for player_name in ("vegas", "greedy")
        for opponent_name in OPPONENT_NAMES[:2]
    ]
    margins = [
        outcome.adjusted_margin for _, outcome in arena.play_pairs(pairs, range(70), short_terms)
    ]
    new_margins, old_margins = np.reshape(margins, (2, 2, 70))
    comparison_record = comparison_result.as_dict()
    for gain_record, t_test in [
        (comparison_record, stats.ttest_rel(new_margins.mean(0), old_margins.mean(0))),
        (comparison_record["matches"][1], stats.ttest_rel(new_margins[1], old_margins[1])),
    ]:
        assert gain_record["gain_interval"] == pytest.approx(t_test.confidence_interval())


@pytest.mark.parametrize("stopping_rule", [None, StoppingRule()])
def test_a_loss_against_one_opponent_is_reported_despite_an_overall_gain(stopping_rule):
    summary_lines = summarize_gauntlet(
        run_comparison(FakeArena([40, -20, 0]), 100, stopping_rule).as_dict()
    )
    assert summary_lines[0] == "ucb is better than thompson."
    assert summary_lines[2].startswith("That share is below the baseline's against vegas")
    assert "greedy" not in summary_lines[2]


def test_early_stopping_keeps_the_false_positive_rate_for_equal_versions():
    comparison_results = [
        run_comparison(FakeArena([0, 0, 0], seed), 125, StoppingRule(within=0))
        for seed in range(100)
    ]
    assert (
        sum(comparison_result.verdict != "undecided" for comparison_result in comparison_results)
        <= 5
    )
    assert (
        sum(
            any(map(comparison_result.is_worse_against, range(3)))
            for comparison_result in comparison_results
        )
        <= 5
    )


@pytest.mark.parametrize(("gain", "expected_verdict"), [(2, "first"), (-2, "second"), (0, "equal")])
def test_a_stopping_rule_stops_early_with_the_correct_verdict(gain, expected_verdict):
    comparison_result = run_comparison(FakeArena([gain] * 3), 10_000, StoppingRule())
    assert (
        comparison_result.verdict == expected_verdict
        and 30 <= comparison_result.overall_gains.margin.count < 1000
    )


@pytest.mark.parametrize("stopping_rule", [None, StoppingRule()])
def test_a_version_that_forfeits_once_is_never_declared_better(stopping_rule):
    arena = FakeArena(
        [20] * 3,
        should_forfeit=lambda player_name, game_index: (player_name, game_index) == ("ucb", 7),
    )
    comparison_result = run_comparison(arena, 50, stopping_rule)
    assert comparison_result.gain.sign == 1 and comparison_result.verdict == "undecided"
    assert "never declared better" in summarize_gauntlet(comparison_result.as_dict())[0]


@pytest.mark.parametrize("stopping_rule", [None, StoppingRule()])
@pytest.mark.parametrize(
    ("broken_name", "expected_verdict"), [("ucb", "second"), ("thompson", "first")]
)
def test_a_version_that_always_forfeits_is_worse(broken_name, expected_verdict, stopping_rule):
    arena = FakeArena([0] * 3, should_forfeit=lambda player_name, _: player_name == broken_name)
    comparison_result = run_comparison(arena, 50, stopping_rule)
    assert (comparison_result.verdict, comparison_result.gain.mean) == (expected_verdict, None)
    assert summarize_gauntlet(comparison_result.as_dict())[1].startswith(f"{broken_name} forfeited")


class OpponentDependentArena(FakeArena):
    """A higher `c` adds 60 c against `random`, which always loses, and costs 10 c elsewhere."""

    def __init__(self):
        super().__init__([0, 0, 0])

    def play_pairs(self, pairs, game_indices, terms):
        for pair_index, outcome in super().play_pairs(pairs, game_indices, terms):
            player, opponent = pairs[pair_index]
            exploration_coefficient = player.settings["c"]
            mean_margin = (
                100 + 60 * exploration_coefficient
                if opponent.name == "random"
                else -10 * exploration_coefficient
            )
            yield (
                pair_index,
                outcome._replace(adjusted_margin=self.generator.normal(mean_margin, 2)),
            )


@pytest.mark.parametrize("stopping_rule", [None, StoppingRule(), StoppingRule("sign")])
def test_a_larger_margin_against_a_weak_opponent_does_not_outweigh_losses(stopping_rule):
    comparison_result = compare(
        "ucb:c=1",
        "ucb:c=0",
        OPPONENT_NAMES,
        100,
        arena=OpponentDependentArena(),
        until=stopping_rule,
    )
    assert comparison_result.gain.low > 10 and comparison_result.verdict == "second"
    expected_gain = 2 / 3 * (stats.norm.cdf(-10 / 29) - 0.5)
    assert comparison_result.win_share_gain.mean == pytest.approx(expected_gain, abs=0.01)
    comparison_record = comparison_result.as_dict()
    assert comparison_record["win_share"] - comparison_record["baseline"][
        "win_share"
    ] == pytest.approx(comparison_record["win_share_gain"])
    summary_text = " ".join(summarize_gauntlet(comparison_record))
    assert (
        "the verdict counts wins, not points" in summary_text and "wins a game" not in summary_text
    )


def test_tuning_maximises_the_win_share_and_not_the_margin():
    tuning_result = tune(
        "ucb:c=1", OPPONENT_NAMES, {"c": (0, 2)}, 4, 4, 20, arena=OpponentDependentArena()
    )
    assert (
        tuning_result.is_confirmed
        and tuning_result.chosen.settings["c"] < 0.7
        and tuning_result.gain.high < 0
    )


@pytest.mark.parametrize(
    ("stopping_rule", "expected_verdict"), [(None, "undecided"), (StoppingRule(), "equal")]
)
def test_a_gain_that_changes_no_result_is_not_better(stopping_rule, expected_verdict):
    comparison_result = compare(
        "ucb:c=2",
        "ucb:c=1",
        OPPONENT_NAMES[:1],
        300,
        arena=OpponentDependentArena(),
        until=stopping_rule,
    )
    assert comparison_result.gain.low > 50 and comparison_result.verdict == expected_verdict


@pytest.mark.parametrize(
    ("stopping_rule", "deal_count"), [(None, 10), (None, 100), (StoppingRule(), 300)]
)
def test_rare_outcomes_do_not_raise_the_false_positive_rate(stopping_rule, deal_count):
    """Both versions win 97% of the points: one always by 55, the other by varying margins."""
    generator = np.random.default_rng(0)
    margins = generator.normal(55 * 2**0.5, 29, (400, 1, deal_count))
    gains = stats.norm.cdf(55 / 29) - stats.norm.cdf(margins / 29)
    verdicts = [
        baseline_benchmark.run_comparison(gain_sample, stopping_rule) for gain_sample in gains
    ]
    assert np.isin(verdicts, ["first", "second"]).mean() <= 0.06


def test_the_interval_of_a_gain_in_win_share_stays_in_its_range():
    gains = WinShareGains()
    for gain in (1, -0.5, 0.9):
        gains.add(gain)
    assert (gains.interval.low, gains.interval.high) == (-1, 1)


def test_the_sign_test_never_contradicts_the_mean_gain():
    gains = WinShareGains()
    for gain in [0.001] * 99 + [-0.9]:
        gains.add(gain)
    assert gains.compute_verdict(StoppingRule("sign")) == "undecided"
