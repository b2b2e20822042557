"""The pages of tournaments and gauntlets, in a browser."""

import pytest
from rich.console import Console

from agent.laws import Rules
from local_arena.agent_files.jobs import Terms
from local_arena.contests.arena import Arena
from local_arena.contests.baseline import compare
from local_arena.contests.match import match
from local_arena.contests.pools import gauntlet, tournament
from local_arena.reports.formatting import format_mean
from local_arena.reports.gauntlet import render_gauntlet_report
from local_arena.reports.pages import write_contest_page, write_learning_curve
from local_arena.reports.tournament import render_tournament_report

TERMS, ARENA = Terms(Rules(steps=400)), Arena(store=None)
FORFEITING_AGENT_SOURCE = """
def act(obs):
    if obs.agentIndex:
        raise ValueError("</pre><h3>")
    return -1
"""


def render_to_text(renderable):
    console = Console(width=1000, record=True)
    console.print(renderable)
    return console.export_text()


def read_summary(page):
    return "\n".join(page.locator("#summary p").all_inner_texts())


@pytest.mark.parametrize("width", [1366, 390])
def test_tournament_page_matches_terminal_and_restores_view(width, write_file, open_page, tmp_path):
    markup_agent, path = (
        write_file("<img src=x>" + "long" * 20 + ".py", FORFEITING_AGENT_SOURCE),
        tmp_path / "all.html",
    )
    contest = tournament([markup_agent, "random", "vegas", "one_machine"], 6, TERMS, ARENA)
    write_contest_page(contest, path)
    page, terminal_text = (
        open_page(path, width),
        render_to_text(render_tournament_report(contest.as_tournament())),
    )
    assert terminal_text.endswith(read_summary(page) + "\n")
    assert read_summary(page).startswith("vegas is best, and that is decided.")
    assert f"{markup_agent} forfeited, and a player that does ranks last" in read_summary(page)
    forfeit_causes = page.locator(".forfeit h2").all_inner_texts()
    assert len(forfeit_causes) == terminal_text.count("forfeited game") == 2
    assert all(cause in terminal_text for cause in forfeit_causes) and not page.query_selector(
        "img, h3"
    )

    # vegas played as B, so its results are those of the mirrored match.
    match_record = match("random", "vegas", 6, TERMS, ARENA).as_dict()
    assert sum(
        match_record["phases"][phase] for phase in ("opening", "middle", "late")
    ) == pytest.approx(match_record["adjusted_margin"], abs=1e-4)
    low, high = match_record["adjusted_margin_interval"]
    mirrored_margin = f"{-match_record['adjusted_margin']:+.1f} ({-high:+.1f}, {-low:+.1f})"
    assert page.text_content("#heatmap tbody td:nth-of-type(2)") == mirrored_margin
    assert page.text_content("#phases-0 td") == mirrored_margin

    page.select_option("#player", "2 random")
    page.get_by_role("button", name="over 1 vegas").press("Enter")
    page.goto("about:blank")
    page.go_back()
    assert page.input_value("#player") == "2 random" and page.is_visible("#phases-1")
    expected_readout = f"After 399 rounds, over 1 vegas: {match_record['adjusted_margin']:+.1f}"
    assert page.inner_text("#lead-readout") == expected_readout


def test_identical_players_are_undecided_for_any_game_count(open_page, tmp_path):
    for game_count in (1, 20):
        contest = tournament(["random", "random"], game_count, TERMS, ARENA)
        write_contest_page(contest, tmp_path / "identical.html")
        assert read_summary(open_page(tmp_path / "identical.html")).startswith(
            "Undecided: random #1 rates highest, but these games cannot tell it from random #2."
        )


@pytest.mark.parametrize("width", [1366, 390])
def test_gauntlet_page_matches_terminal_and_lists_worst_first(width, open_page, tmp_path):
    opponent_pool, path = ["one_machine", "vegas", "random"], tmp_path / "mine.html"
    gauntlet_result = gauntlet("greedy", opponent_pool, 6, TERMS, ARENA)
    comparison_result = compare("greedy", "random", opponent_pool, 6, TERMS, ARENA)
    for contest_result, sort_key, format_spec, expected_text in [
        (gauntlet_result, "adjusted_margin", "+z.1f", "greedy is weakest against vegas"),
        (comparison_result, "win_share_gain", "+z.1%", "The luck-adjusted win share is"),
    ]:
        contest_record = contest_result.as_dict()
        match_records = sorted(
            contest_record["matches"], key=lambda match_record: match_record[sort_key]
        )
        write_contest_page(contest_result, path)
        page = open_page(path, width)
        assert page.title() == "greedy against 3 opponents"
        assert render_to_text(render_gauntlet_report(contest_record)).endswith(
            read_summary(page) + "\n"
        )
        assert expected_text in read_summary(page)
        opponent_names = page.locator("#opponents tbody th").all_inner_texts()
        assert opponent_names == [
            *(match_record["players"][1] for match_record in match_records),
            "All",
        ]
        assert page.text_content("#opponents td") == format_mean(
            match_records[0], sort_key, format_spec
        )
        assert page.inner_text(".legend button").startswith(f"over {opponent_names[0]}")
        breakdown_record = contest_record.get("gain_account", contest_record["account"])
        assert page.text_content("#account td") == format_mean(
            breakdown_record["by_kind"][0], "margin"
        )
        assert page.locator("#account-cells").is_hidden()
        page.click("details summary")
        assert page.text_content("#account-cells td") == format_mean(
            breakdown_record["parts"][0], "margin"
        )


def test_gauntlet_page_reports_opponent_forfeits_without_overflow(write_file, open_page, tmp_path):
    forfeiting_agent = write_file("flaky.py", "def act(obs): return 1 // obs.agentIndex")
    write_contest_page(
        gauntlet("random", [forfeiting_agent, "vegas"], 4, TERMS, ARENA), tmp_path / "g.html"
    )
    page = open_page(tmp_path / "g.html", 390)
    assert (
        f"{forfeiting_agent} forfeited. Such games count in the results, but not"
        in read_summary(page)
    )
    assert not page.locator(".scroll-hint:visible").count()


def test_contest_without_completed_games_has_no_chart(write_file, open_page, tmp_path):
    broken_agent = write_file("broken.py", FORFEITING_AGENT_SOURCE)
    for contest, expected_text in [
        (compare(broken_agent, "random", ["random"], 2, TERMS, ARENA), "No game was completed"),
        (tournament([broken_agent, broken_agent], 2, TERMS, ARENA), "every player forfeited"),
    ]:
        write_contest_page(contest, tmp_path / "none.html")
        page = open_page(tmp_path / "none.html")
        assert expected_text in read_summary(page) and not page.locator("canvas:visible").count()
    assert "raised ValueError" in page.inner_text(".player-panel:visible")


def test_summary_names_all_tied_hardest_opponents():
    opponent_pool = ["vegas", "one_machine", "vegas:doubt=1.5"]
    report_text = repr(gauntlet("greedy", opponent_pool, 6, TERMS, ARENA))
    assert "does worst against vegas" in report_text and "weakest" not in report_text
    assert "cannot tell that from vegas:doubt=1.5." in " ".join(report_text.split())


def test_long_curve_has_sticky_header_and_constant_legend_height(open_page, tmp_path):
    judge_names = [f"{'a long name ' * 3}{index}" for index in range(6)]
    curve = [
        {"epoch": epoch, "games": epoch, "seconds": 1, "adjusted_margin": 1.0}
        | {
            "adjusted_margin_interval": [0, 2],
            "judges": dict.fromkeys(judge_names, (epoch - 9) * 3.0),
        }
        for epoch in range(85)
    ]
    write_learning_curve(curve, tmp_path / "curve.html")
    page, legend_heights = open_page(tmp_path / "curve.html", 390), set()
    for _ in range(4):
        legend_heights.add(page.locator(".legend").first.bounding_box()["height"])
        page.press("#curve", "Shift+ArrowLeft")
    assert len(legend_heights) == 1
    page.locator("#epochs tbody tr").last.scroll_into_view_if_needed()
    header_box, container_box = (
        page.locator(selector).bounding_box() for selector in ("#epochs thead", ".short")
    )
    assert header_box["y"] == pytest.approx(container_box["y"], abs=1)
