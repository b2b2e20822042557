import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from local_arena.common.errors import InputError
from local_arena.contests.arena import Arena
from local_arena.contests.match import match
from local_arena.episodes.head_to_head import evaluate_sign_test
from local_arena.episodes.sources import episode_writer
from local_arena.reports.inference import render_sign_test_report
from local_arena.statistics.results import parse_table, select_results
from local_arena.statistics.sign_test import evaluate_score

TEXT_WRITERS = [
    str,
    lambda game_results: str(np.array(game_results, bool)),
    lambda game_results: str(np.array(game_results, float)[:, None]),
    lambda game_results: json.dumps(list(map(bool, game_results)), indent=1),
    lambda game_results: "".join(f"{result:.18e}\n" for result in game_results),
    lambda game_results: "".join(f'"{bool(result)}"\r\n' for result in game_results),
    lambda game_results: "".join(f"{result}," for result in game_results),
    lambda game_results: "".join(f"{result},\n" for result in game_results),
    lambda game_results: " ".join(map(str, game_results)),
    lambda game_results: pd.DataFrame({"player 1 won": game_results}).to_csv(index=False),
    lambda game_results: pd.DataFrame({"p1_won": game_results}).to_csv(sep=";"),
]


@given(st.lists(st.integers(0, 1), min_size=1, max_size=60))
def test_every_text_format_gives_the_same_results(game_results):
    for write_text in TEXT_WRITERS:
        assert select_results(parse_table(write_text(game_results)))[0] == game_results


@pytest.mark.parametrize(
    ("input_text", "expected_message"),
    [
        ("", "no results"),
        ("1,2", "result 2 is '2'"),
        ("1,,0", "result 2 is ''"),
        ("nan\n1\n0", "result 1 is 'nan'"),
        ('won\n1\n""\n0', "result 2 is ''"),
        ("[1 0 ... 1]", "result 3"),
        ("game,won\n0,1", "--column from 'game', 'won'"),
        ("1,0\n0,1\n1,1", "one row or one column"),
        ("won\n1,0", "row 1 has 2 cells"),
    ],
)
def test_ambiguous_results_are_rejected(input_text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        evaluate_sign_test(input_text)


def test_a_named_column_is_found_below_a_title_but_never_below_results():
    assert evaluate_sign_test("My games\nGame;Won\n1;0\n2;1", column="won")["final_score"] == [1, 1]
    with pytest.raises(InputError, match="unknown column"):
        evaluate_sign_test("1\nwon\n0", column="won")


def test_a_numeric_heading_is_counted_until_it_is_named(run_santa, write_file):
    path = write_file("series.csv", "0\n1\n1\n")
    report_text = " ".join(run_santa("sign-test", "--results", path).stdout.split())
    assert "Read 3 results" in report_text and "--column" in report_text
    assert evaluate_sign_test("0\n1\n1\n", column="0")["final_score"] == [2, 0]


@given(st.integers(1, 2000), st.integers(0, 2000))
def test_the_binomial_p_value_matches_scipy(first_score, second_score):
    expected = binomtest(first_score, first_score + second_score).pvalue
    assert evaluate_score(first_score, second_score)["binomial"]["p_value"] == pytest.approx(
        expected
    )


def test_the_binomial_test_decides_a_score_that_the_sequential_test_does_not():
    sign_test_record = evaluate_score(400, 600)
    assert (sign_test_record["verdict"], sign_test_record["binomial"]["verdict"]) == (
        "undecided",
        "second",
    )
    assert (
        render_sign_test_report(sign_test_record)
        .renderables[-1]
        .plain.startswith(
            "400 to 600: undecided by the sequential test (delta 0.05), second by the exact test\n"
        )
    )


def test_rows_and_saved_games_give_the_results_of_the_match(short_terms, tmp_path):
    with episode_writer(tmp_path / "games") as save_episode:
        arena = Arena(jobs=1, store=None, on_episode=save_episode)
        match_result = match("random", "vegas", 24, short_terms, arena)
    pd.DataFrame(match_result.rows()).to_csv(tmp_path / "rows.csv")
    (tmp_path / "rows.json").write_text(json.dumps(match_result.rows()))
    sign_test_record, match_record = evaluate_sign_test(match_result.rows()), match_result.as_dict()
    assert sign_test_record["final_score"] == [match_record["wins"], match_record["losses"]]
    assert (sign_test_record["draws"], sign_test_record["sides"]) == (
        match_record["draws"],
        ["random", "vegas"],
    )
    for file_name in ("games", "rows.csv", "rows.json"):
        assert evaluate_sign_test(tmp_path / file_name) == sign_test_record
    swapped_record = evaluate_sign_test(tmp_path / "games", team="vegas")
    assert swapped_record["final_score"] == sign_test_record["final_score"][::-1]


def test_games_of_several_pairs_require_an_opponent_filter(create_episode):
    episodes = [
        create_episode(0, statuses=("DONE", "ERROR")),
        create_episode(1, statuses=("ACTIVE", "ACTIVE")),
        dataclasses.replace(create_episode(2), teams=("A", "C")),
    ]
    with pytest.raises(InputError, match="2 pairs"):
        evaluate_sign_test(episodes, team="A")
    sign_test_record = evaluate_sign_test(episodes, opponent="B")
    assert (
        sign_test_record["final_score"],
        sign_test_record["unfinished"],
        sign_test_record["other_games"],
    ) == ([1, 0], 1, 1)


def test_estimate_selects_an_episode_from_a_pack(run_santa, project_root):
    arguments = (
        "estimate",
        "--log",
        project_root / "tests/episodes/format-2.santa",
        "--machine",
        1,
    )
    assert "--episode 17" in run_santa(*arguments, status=2).stderr
    assert run_santa(*arguments, "--episode", 17, "--json").json[0]["true_start"] == 3
