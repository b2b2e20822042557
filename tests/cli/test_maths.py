import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.history import estimate, estimate_prefixes
from local_arena.episodes.analysis import get_machine_history
from local_arena.episodes.beliefs import beliefs
from local_arena.statistics.sign_test import evaluate_results, evaluate_score


@given(st.integers(0, 10**6), st.integers(0, 10**6), st.sampled_from(["gentle", "halving"]))
def test_the_reported_target_score_decides_the_test(first_score, second_score, schedule):
    if target_scores := evaluate_score(first_score, second_score, schedule=schedule)["next"]:
        (first_target, second_limit), (second_target, first_limit) = target_scores
        assert first_target > first_score and second_limit > second_score
        assert (
            evaluate_score(first_target, second_limit - 1, schedule=schedule)["verdict"] == "first"
        )
        assert (
            evaluate_score(first_limit - 1, second_target, schedule=schedule)["verdict"] == "second"
        )


def test_ordered_results_decide_where_the_final_score_does_not(run_santa, write_file):
    game_results = [1] * 21 + [0] * 21
    assert evaluate_score(21, 21)["verdict"] == "undecided"
    sign_test_record = evaluate_results(game_results)
    assert (
        sign_test_record["verdict"],
        sign_test_record["stopped_at"],
        sign_test_record["final_score"],
    ) == (
        "first",
        21,
        [21, 21],
    )
    path = write_file(
        "tosses.csv",
        "\ufeffwon\r\n" + "".join(f"{game_result}\r\n" for game_result in game_results),
    )
    assert run_santa("sign-test", "--results", path, "--json").json == [
        sign_test_record | {"column": "won"}
    ]


def test_no_value_is_most_likely_when_all_are_equal():
    assert [
        prefix_estimate.most_likely for prefix_estimate in estimate_prefixes("x,1", "ideal")
    ] == [None, None, 100]


def test_a_history_from_a_log_gives_that_seats_posterior(run_santa, play_game):
    episode = play_game("vegas", "vegas", machines=3, steps=40)
    expected_chances = beliefs(episode, 1).posterior[-1]
    actual_chances = [
        estimate(get_machine_history(episode, 1, machine)).next_chance for machine in range(3)
    ]
    assert actual_chances == pytest.approx(expected_chances)
    options = ("--config", "banditCount=3,episodeSteps=40", "--games", 1, "--save", "game.json")
    run_santa("match", "vegas", "vegas", *options)
    arguments = ("estimate", "--log", "game.json", "--machine", 2, "--seat", 1, "--steps")
    (estimate_record,) = run_santa(*arguments, "--json").json
    assert estimate_record["steps"][-1]["next_chance"] == pytest.approx(expected_chances[2])
    assert f"true P0 {episode.thresholds[2]}" in " ".join(run_santa(*arguments).stdout.split())
