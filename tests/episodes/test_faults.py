import numpy as np
import pytest

from benchmarks.diagnosis import accumulate_breakdowns, create_seat, play_breakdowns, run_trials
from local_arena.cli import app
from local_arena.contests.baseline import compare
from local_arena.episodes.faults import FAULT_KINDS, find_fault
from local_arena.reports.account import summarize_account
from local_arena.reports.gauntlet import summarize_gauntlet
from local_arena.statistics.intervals import compute_normal_interval

BASELINE_PLAYER = "quantile_regression"
# A fault with a smaller or noisier cost needs more games to be significant.
GAME_COUNTS = {"waste": 6, "bait": 12, "exploration": 24, "joining": 40}
EQUAL_METRICS = np.array([0.5, 1.0, 3.0])


@pytest.mark.parametrize("opponent", [BASELINE_PLAYER, "pretend_updates"])
def test_each_injected_fault_is_named_at_both_strengths(opponent):
    trials = list(run_trials(BASELINE_PLAYER, opponent, GAME_COUNTS, seed=0))
    expected_faults = [fault for fault in FAULT_KINDS for _ in range(2)]
    assert [trial.match_fault for trial in trials] == expected_faults
    assert [trial.baseline_fault for trial in trials] == expected_faults


@pytest.mark.parametrize("player", [BASELINE_PLAYER, "bayes_ucb", "vegas"])
def test_a_player_has_no_fault_against_itself(player):
    total_breakdown = accumulate_breakdowns(
        play_breakdowns(create_seat(player), player, 20, seed=0)
    )
    assert (total_breakdown.fault, total_breakdown.swap_sides().fault) == (None, None)


@pytest.mark.parametrize(
    ("margins", "standard_error", "group_count", "expected_fault"),
    [
        ((-10, 0, 0), 1, 30, "waste"),
        ((-10, 0, 0), 5, 30, None),
        ((-10, 0, 0), 0, 2, None),
        ((-1, 0, 0), 0, 30, None),
        ((-10, 0, 50), 1, 30, None),
        ((0, -10, 5), 1, 30, "bait"),
        ((0, -10, 30), 1, 30, None),
        ((0, 0, -30), 1, 30, None),
    ],
)
def test_a_fault_needs_a_significant_net_cost(margins, standard_error, group_count, expected_fault):
    intervals = [compute_normal_interval(margin, standard_error) for margin in margins]
    assert find_fault(intervals, EQUAL_METRICS, EQUAL_METRICS, group_count) == expected_fault


@pytest.mark.parametrize(("search_margin", "expected_verb"), [(1, "gains"), (9, "gains partly")])
def test_a_minor_fault_is_reported_as_a_partial_cause(search_margin, expected_verb):
    margins_by_kind = [{"margin": margin} for margin in (4, 0, search_margin)]
    breakdown_record = {
        "by_kind": margins_by_kind,
        "search": {},
        "fault": None,
        "opponent_fault": "waste",
    }
    assert summarize_account(breakdown_record, "a", "b")[0].startswith(
        f"a {expected_verb} because b wastes"
    )


def test_match_gauntlet_and_replay_name_the_same_fault(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for command in (
        "match greedy bayes_ucb --games 12 --save logs.santa",
        "gauntlet greedy random bayes_ucb --games 12",
        "replay logs.santa --team greedy",
    ):
        app([*command.split(), "--jobs", "1"], standalone_mode=False)
        output = capsys.readouterr().out
        assert "greedy explores too little (it is first to try" in " ".join(output.split())
        assert "both at once" not in output


def test_a_comparison_explains_the_gain_and_not_the_margin():
    comparison_record = compare("bayes_ucb", "greedy", ["vegas", "loner"], games=20).as_dict()
    for gain_record in (comparison_record, *comparison_record["matches"]):
        for key in ("by_kind", "parts"):
            margins = [
                margin_component["margin"] for margin_component in gain_record["gain_account"][key]
            ]
            assert sum(margins) == pytest.approx(gain_record["gain"], abs=1e-3)
    summary_text = " ".join(summarize_gauntlet(comparison_record))
    assert "bayes_ucb gains because greedy explores too little" in summary_text
