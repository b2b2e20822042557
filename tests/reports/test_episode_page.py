"""A game's page, in a browser."""

import csv
import dataclasses
import io
import re

import numpy as np
import pytest

from agent.laws import Rules
from local_arena.episodes.analysis import analyse
from local_arena.episodes.beliefs import beliefs
from local_arena.episodes.kaggle_log import encode_log
from local_arena.episodes.record import Episode
from local_arena.reports.episode_data import build_episode_data, find_lead_changes
from local_arena.reports.formatting import escape_controls
from local_arena.reports.pages import write_episode_page
from local_arena.reports.replay import summarize_episode
from local_arena.rules import NO_PULL, compute_payout_chance

MARKUP_NAMES = ("</script><b>[red]\x1b[2J", "=1+1")
# The characters of a one-line element, in the order in which they appear from left to right.
GET_VISUAL_TEXT_SCRIPT = """(element) => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), characters = [];
    while (walker.nextNode()) {
        [...walker.currentNode.data].forEach((text, index) => {
            const range = new Range();
            range.setStart(walker.currentNode, index);
            range.setEnd(walker.currentNode, index + 1);
            characters.push({ text, x: range.getBoundingClientRect().x });
        });
    }
    return characters.sort((a, b) => a.x - b.x).map(({ text }) => text).join("");
}"""


@pytest.fixture(scope="module")
def episode(play_game):
    return dataclasses.replace(play_game("agent", "vegas"), teams=MARKUP_NAMES)


def get_expected_round_text(episode, round_number):
    """Return the phrases that describe `round_number`, which both seats must have completed."""
    step, scores = round_number - 1, episode.results[:, :round_number].sum(axis=1)
    chances = compute_payout_chance(episode.thresholds_by_round()[step], episode.rules)
    return [
        f"Round {round_number:,} of {episode.actions.shape[1]:,}, "
        f"score {scores[0]} \u2013 {scores[1]}",
        *(
            f"(seat {seat}) pulled machine {episode.actions[seat, step]} at "
            f"{episode.chances[seat, step]:.0%}, and {('lost', 'won')[episode.results[seat, step]]}"
            for seat in range(2)
        ),
        f"The best machine was {chances.argmax()} at {chances.max():.0%}",
    ]


def is_round_shown(page, episode, round_number):
    return all(
        phrase in page.inner_text("#round-summary")
        for phrase in get_expected_round_text(episode, round_number)
    )


@pytest.mark.parametrize("width", [1366, 390])
def test_page_shows_selected_round_and_machine_and_plays_to_the_end(
    width, episode, open_page, tmp_path
):
    path = tmp_path / "game.html"
    write_episode_page(episode, path)
    assert path.stat().st_size < 2_000_000
    page = open_page(path, width)
    assert page.inner_text("h1").startswith("</script><b>[red]") and not page.query_selector("h1 b")
    assert page.locator("#summary p").all_inner_texts() == list(
        map(escape_controls, summarize_episode(analyse(episode)))
    )

    page.fill("#round", "1234")
    page.click("#next-round")
    assert is_round_shown(page, episode, 1235)
    previous_image = page.evaluate("document.getElementById('posterior').toDataURL()")
    page.click("#machines", position={"x": 200, "y": 60})
    machine = int(page.input_value("#machine"))
    is_pulled = episode.actions[0, :1234] == machine
    win_count = episode.results[0, :1234][is_pulled].sum()
    assert f"won {win_count} of {is_pulled.sum()} pull" in page.inner_text("#machine-summary")
    assert page.evaluate("document.getElementById('posterior').toDataURL()") != previous_image

    page.fill("#slider", "1990")
    page.click("#play")
    page.wait_for_selector("text=Round 1,999 of")
    assert page.inner_text("#play") == "Play" and is_round_shown(page, episode, 1999)


def test_large_game_supports_keyboard_selection_and_history(play_game, open_page, tmp_path):
    episode = play_game("vegas", "vegas", machines=500, steps=500)
    write_episode_page(episode, tmp_path / "game.html")
    page = open_page(tmp_path / "game.html", 390)
    initial_selection = page.input_value("#round"), page.input_value("#machine")
    for key in ("ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    page.wait_for_function("() => scrollY > 0")
    assert (page.input_value("#round"), page.input_value("#machine")) == initial_selection

    machine = int(episode.actions[1, 301])
    page.fill("#round", "302")
    page.fill("#machine", str(machine))
    page.select_option("#seat", "vegas (seat 1)")
    page.press("#pull-map", "ArrowRight")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("text=Round 303 of")
    assert is_round_shown(page, episode, 303) and page.inner_text("#observer") == "vegas (seat 1)"
    snapshots = beliefs(episode, 1, estimates=10**6)
    percentages = re.findall(r"(\d+)%", page.inner_text("#machine-summary"))
    actual = [int(percentage) / 100 for percentage in percentages]
    chance_arrays = (snapshots.true_chances, snapshots.posterior, snapshots.agent)
    expected = [chances[302, machine] for chances in chance_arrays]
    assert actual == pytest.approx(expected, abs=0.0076) and not page.inner_text("#snapshot-note")


def test_back_navigation_restores_round_reached_by_playback(episode, open_page, tmp_path):
    write_episode_page(episode, tmp_path / "game.html")
    page = open_page(tmp_path / "game.html")
    page.fill("#round", "1040")
    page.click("#play")
    page.wait_for_function("() => document.getElementById('round').value > 1050")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector(".round-heading:has-text('Round')")
    assert 1050 <= int(page.input_value("#round")) < 1999


def test_page_reports_lead_changes_and_forfeit(open_page, tmp_path):
    actions = np.array([[0, 0, 0, 0, 0, 0, NO_PULL], [1] * 7])
    results = np.array([[1, 0, 0, 1, 1, 0, 0], [0, 1, 1, 0, 0, 1, 1]])
    episode = Episode(Rules(machines=2), np.array([90, 80]), actions, results, ("INVALID", "DONE"))
    page_data = build_episode_data(episode, 0, None)
    assert page_data["leadChanges"] == [3, 5, 7] and min(page_data["pulledChances"][0]) > 0.7
    write_episode_page(episode, tmp_path / "game.html")
    page = open_page(tmp_path / "game.html")
    assert "seat 0 forfeited in round 7" in page.inner_text("#summary")
    assert page.inner_text("#description").endswith("2 machines, ended by a forfeit in round 7.")
    assert "6 rounds" not in page.inner_text("main")
    assert re.findall(r"best machine, (\w+)", page.inner_text("#totals")) == ["opening"]
    page.click("#next-change")
    assert page.inner_text(".round-heading").startswith("Round 3 of 7")
    page.fill("#slider", "7")
    assert page.inner_text(".round-heading").endswith(
        "3 \u2013 4"
    ) and "3 \u2013 4" in page.inner_text("h1")
    assert page.inner_text(".pull0") == "forfeited."
    assert page.inner_text(".pull1").endswith("won, taking the lead.")


def test_game_without_rounds_shows_traceback_and_no_chart(
    play_game, write_file, open_page, tmp_path
):
    broken_agent = write_file("broken.py", "1 / 0")
    write_episode_page(
        play_game(broken_agent, broken_agent, machines=2, resolution=1), tmp_path / "game.html"
    )
    page = open_page(tmp_path / "game.html", 390)
    assert "No round was completed." in page.inner_text("#summary")
    assert not page.query_selector("canvas") and "ZeroDivisionError" in page.inner_text("pre")


def test_team_names_are_escaped_in_terminal_and_csv(episode, run_santa, tmp_path):
    (tmp_path / "game.json").write_bytes(encode_log(episode, should_compress=False))
    output = run_santa("replay", "game.json").stdout
    assert "</script><b>[red]\\x1b[2J" in output and "\x1b" not in output
    rows = csv.DictReader(io.StringIO(run_santa("replay", "game.json", "--csv").stdout))
    assert {row["team"] for row in rows} == {"</script><b>[red]\\x1b[2J", "'=1+1"}


def test_typing_a_round_during_playback_keeps_text_and_scroll_offset(
    random_episode, open_page, tmp_path
):
    unfinished_episode = dataclasses.replace(
        random_episode, statuses=("ACTIVE",) * 2, teams=("long" * 20,) * 2
    )
    write_episode_page(unfinished_episode, tmp_path / "game.html")
    page = open_page(tmp_path / "game.html", 390)
    assert "unfinished" in page.inner_text("#summary")
    page.click("#play")
    page.locator("#chances").scroll_into_view_if_needed()
    page.click("#round", click_count=3)
    scroll_offset = page.evaluate("scrollY")
    page.keyboard.type("234", delay=60)
    assert page.input_value("#round") == "234"
    assert page.evaluate("scrollY") == scroll_offset > 0


def test_next_change_pauses_playback_and_shows_the_pulls_below_the_button(
    random_episode, episode_page_path, open_page
):
    page = open_page(episode_page_path, 390)
    for selector in ("#next-change", "#previous-change"):
        page.fill("#round", "1")
        page.click("#play")
        page.click(selector)
        assert page.inner_text("#play") == "Play"
        round_number = int(page.input_value("#round"))
        assert round_number in find_lead_changes(random_episode)
        status_text = page.inner_text("#lead-status")
        assert all(
            phrase in status_text
            for phrase in get_expected_round_text(random_episode, round_number)
        )
        assert status_text.count("taking the lead") == 1
    button_box = page.locator("#next-change").bounding_box()
    assert 0 < page.locator("#lead-status").bounding_box()["y"] - button_box["y"] < 50


@pytest.mark.parametrize(
    "teams", [("\u05d0\u05d1", "\u05d2\u05d3"), ("\u0642\u0646", "\u0635\u0629")]
)
def test_right_to_left_names_keep_the_score_in_order(teams, open_page, tmp_path):
    results = np.array([[1] * 7, [0] * 3 + [1] * 4])
    for statuses in (("DONE", "DONE"), ("ACTIVE", "ACTIVE")):
        episode = Episode(
            Rules(machines=2, steps=8),
            np.array([90, 80]),
            np.zeros((2, 7), int),
            results,
            statuses,
            teams=teams,
        )
        write_episode_page(episode, tmp_path / "game.html")
        page = open_page(tmp_path / "game.html")
        for selector in ("h1", "#summary p"):
            line_text = page.locator(selector).first.evaluate(GET_VISUAL_TEXT_SCRIPT)
            expected_text = page.inner_text(selector)
            for team in teams:
                expected_text = expected_text.replace(team, team[::-1])
            assert line_text == expected_text
