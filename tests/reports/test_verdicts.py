"""The wording of verdicts, and the agreement of a contest's page with its tables."""

import json
import re
from types import SimpleNamespace

import pytest

from local_arena import Arena, Rules, Terms, compare, gauntlet, match, tournament
from local_arena.cli import COMMANDS, app
from local_arena.reports.contests import summarize_match
from local_arena.reports.gauntlet import summarize_gauntlet
from local_arena.reports.pages import write_contest_page
from local_arena.reports.tournament import summarize_tournament

TERMS, ARENA = Terms(Rules(steps=200)), Arena(1, store=None)
BROKEN_SOURCE = "def act(obs): return 1 // 0"
# Returns each text that has a digit after `name`, and whether that is displayed to its left.
FIND_REORDERED_TEXTS_SCRIPT = """(name) => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const getBox = (node, start, end) => {
        const range = new Range();
        range.setStart(node, start);
        range.setEnd(node, end);
        return range.getBoundingClientRect();
    };
    const texts = [];
    for (let node; node = walker.nextNode();) {
        for (const match of node.data.matchAll(new RegExp(`${name}\\\\P{L}*?\\\\d`, "gu"))) {
            const end = match.index + match[0].length;
            const nameBox = getBox(node, match.index, match.index + name.length);
            texts.push([node.data, getBox(node, end - 1, end).left < nameBox.left]);
        }
    }
    return texts;
}"""


@pytest.mark.parametrize("player_index", [0, 1])
def test_a_match_summary_starts_with_the_player_that_forfeited(player_index, write_file):
    path = write_file("broken.py", BROKEN_SOURCE)
    players = ["random", path] if player_index else [path, "random"]
    summary_lines = summarize_match(match(*players, 2, TERMS, ARENA).as_dict())
    assert summary_lines[0] == f"{path} forfeited 2 of 2 games."
    assert "undecided" not in " ".join(summary_lines).lower()


def test_a_verdict_that_contradicts_the_win_counts_is_explained():
    contest_record = match("vegas", "one_machine", 6, TERMS, ARENA).as_dict() | {
        "wins": 2,
        "losses": 4,
    }
    assert summarize_match(contest_record)[:2] == [
        "vegas is better.",
        "one_machine won more of these games only through the luck of the draws.",
    ]


def test_a_comparison_verdict_that_contradicts_the_win_counts_is_explained():
    contest_record = compare("one_machine", "vegas", ["random"], 6, TERMS, ARENA).as_dict()
    assert "luck of the draws" not in " ".join(summarize_gauntlet(contest_record))
    contest_record["baseline"] |= {"wins": 2, "losses": 4}
    assert summarize_gauntlet(contest_record | {"wins": 3, "losses": 3})[:2] == [
        "one_machine is worse than vegas.",
        "one_machine won more of these games only through the luck of the draws.",
    ]


def test_a_tournament_is_not_reported_as_decided_if_the_top_match_is_undecided():
    contest_record = tournament(["vegas", "one_machine"], 6, TERMS, ARENA).as_dict()
    assert summarize_tournament(contest_record)[0] == "vegas is best, and that is decided."
    contest_record["matches"][0]["verdict"] = "undecided"
    assert "decided" not in " ".join(summarize_tournament(contest_record))


def test_a_gauntlet_names_the_only_opponent_if_it_forfeited_every_game(write_file):
    path = write_file("broken.py", BROKEN_SOURCE)
    summary_lines = summarize_gauntlet(gauntlet("random", [path], 2, TERMS, ARENA).as_dict())
    assert summary_lines[0].startswith(f"{path} forfeited.")


def test_a_gauntlet_names_the_phase_with_the_largest_part_of_its_margin():
    contest_record = gauntlet("one_machine", ["random", "vegas"], 4, TERMS, ARENA).as_dict()
    phase_margins = {
        phase: contest_record["phases"][phase] for phase in ("opening", "middle", "late")
    }
    assert sum(phase_margins.values()) == pytest.approx(contest_record["adjusted_margin"], abs=1e-4)
    assert f"in the {min(phase_margins, key=phase_margins.get)} phase (" in " ".join(
        summarize_gauntlet(contest_record)
    )


def test_the_gain_chart_equals_the_column_if_the_baseline_forfeits_in_one_seat(
    write_file, open_page, tmp_path
):
    path = write_file("flaky.py", "def act(obs): return obs.step % 100 // obs.agentIndex")
    comparison_result = compare("vegas", path, ["random", "greedy"], 6, TERMS, ARENA)
    write_contest_page(comparison_result, tmp_path / "gain.html")
    page = open_page(tmp_path / "gain.html", 390)
    cell_texts = page.locator("#opponents tr:not(.total) td:nth-of-type(4)").all_text_contents()
    legend_texts = page.locator(".legend:has(+ #gain) b").all_inner_texts()
    assert len(legend_texts) == 2 and legend_texts == [
        cell_text.split()[0] for cell_text in cell_texts
    ]
    for contest_record in comparison_result.as_dict()["matches"]:
        assert contest_record["gain_lead"][-1] == contest_record["gain"]


@pytest.mark.parametrize("margin", [0.25, 1.249, -0.35])
def test_a_legend_rounds_as_the_table_does(margin, open_page, tmp_path, monkeypatch):
    contest = tournament(["vegas", "one_machine"], 2, TERMS, ARENA)
    monkeypatch.setattr(contest.matches[0].tally.adjusted, "mean", margin)
    write_contest_page(contest, tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert page.inner_text(".legend b") == page.text_content("#phases-0 td").split()[0]


def test_a_player_that_is_named_twice_gets_distinct_labels(open_page, tmp_path):
    comparison_result = compare("vegas", "vegas", ["random", "random", "vegas"], 2, TERMS, ARENA)
    write_contest_page(comparison_result, tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    opponent_names = page.locator("#opponents tbody th").all_inner_texts()
    assert opponent_names == ["random #1", "random #2", "vegas (opponent)", "All"]
    assert "vegas or vegas (baseline)" in page.inner_text("#summary")


@pytest.mark.parametrize("contest_kind", ["match", "gauntlet", "tournament"])
def test_a_right_to_left_name_does_not_reorder_a_sentence(contest_kind, open_page, tmp_path):
    player_name = "שלום"
    contest = {
        "match": lambda: match("random", "random", 2, TERMS, ARENA),
        "gauntlet": lambda: compare("vegas", "greedy", ["random", "random"], 2, TERMS, ARENA),
        "tournament": lambda: tournament(["random", "random"], 2, TERMS, ARENA),
    }[contest_kind]()
    contest_record = json.loads(
        json.dumps(contest.as_dict()).replace('"random"', f'"{player_name}"')
    )
    write_contest_page(SimpleNamespace(as_dict=lambda: contest_record), tmp_path / "page.html")
    displayed_texts = open_page(tmp_path / "page.html").evaluate(
        FIND_REORDERED_TEXTS_SCRIPT, player_name
    )
    assert (
        displayed_texts and [text for text, is_reordered in displayed_texts if is_reordered] == []
    )


def test_the_player_list_keeps_the_end_of_a_long_path(write_file, open_page, tmp_path):
    path = write_file("long" * 20 + "/version_2.py", BROKEN_SOURCE)
    write_contest_page(tournament(["random", path], 2, TERMS, ARENA), tmp_path / "page.html")
    page = open_page(tmp_path / "page.html", 390)
    assert re.fullmatch(r"2 ….{12}/version_2\.py", page.locator("option").last.inner_text())
    assert "its opponents forfeited every game" in page.inner_text(".player-panel:visible")


def test_match_writes_a_page_with_its_verdict(open_page, tmp_path, capsys):
    options = "--games 4 --jobs 1 --config episodeSteps=200 --json --report"
    path = tmp_path / "match.html"
    app(["match", "vegas", "one_machine", *options.split(), str(path)], standalone_mode=False)
    contest_record = json.loads(capsys.readouterr().out)
    page = open_page(path, 390)
    assert page.locator("#summary p").all_inner_texts() == summarize_match(contest_record)
    assert page.inner_text(".legend b") == f"{contest_record['adjusted_margin']:+.1f}"


def test_help_shows_each_whole_description(capsys):
    app(["--help"], standalone_mode=False)
    help_text = " ".join(capsys.readouterr().out.split())
    for command in COMMANDS.values():
        assert command.__doc__.splitlines()[0] in help_text
