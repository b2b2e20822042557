import dataclasses

import numpy as np
import pytest

from agent.laws import Rules
from local_arena.contests.second_guess import ActionComparison, second_guess
from local_arena.episodes.analysis import TeamTable, analyse
from local_arena.episodes.record import Episode

# Machine 0 halves from 8 to 4, 2 and then, pulled by both, 0.5. Chances are in ninths.
EXAMPLE_EPISODE = Episode(
    Rules(machines=3, decay=0.5, resolution=8, steps=4),
    np.array([8, 3, 0]),
    actions=np.array([[0, 1, 0], [2, 0, 0]]),
    results=np.array([[1, 0, 0], [0, 1, 1]]),
    teams=("A", "B"),
)


def test_the_analysis_matches_a_manual_calculation():
    episode_summary = analyse(EXAMPLE_EPISODE)
    assert episode_summary["expected_scores"] == pytest.approx([13 / 9, 6 / 9])
    assert (episode_summary["margin"], episode_summary["winner"]) == (-1, 1)
    assert (episode_summary["adjusted_margin"], episode_summary["luck"]) == pytest.approx(
        (7 / 9, -16 / 9)
    )
    assert np.sum(list(episode_summary["regret"].values()), axis=0) == pytest.approx([1 / 9, 8 / 9])
    assert episode_summary["follow_rates"] == pytest.approx([0, 1 / 3])
    (good_machine,) = episode_summary["good_machines"]
    assert (
        good_machine["found_by"],
        good_machine["most_taken_by"],
        good_machine["first_pulls"],
    ) == (0, 0, [0, 1])


def test_team_table_counts_forfeits_as_losses_and_excludes_unfinished_and_duplicate_games():
    episodes = [
        dataclasses.replace(EXAMPLE_EPISODE, statuses=statuses)
        for statuses in [("DONE", "DONE"), ("DONE", "INVALID"), ("ACTIVE", "ACTIVE")]
    ]
    team_table = TeamTable([*episodes, episodes[0]])
    first_row, second_row = team_table.rows()
    assert (
        first_row["team"],
        first_row["wins"],
        first_row["losses"],
        team_table.excluded_count,
    ) == (
        "A",
        1,
        1,
        2,
    )
    assert (first_row["adjusted_margin"], second_row["forfeits"]) == (pytest.approx(7 / 9), [1, 0])


def test_another_players_choices_are_valued_at_the_logged_thresholds(write_file):
    for player in ("one_machine", write_file("zero.py", "def act(): return 0")):
        action_comparison = second_guess(EXAMPLE_EPISODE, player, seat=1)
        assert (action_comparison["different"], action_comparison["counted_gain"]) == (
            1,
            pytest.approx(8 / 9),
        )
    crash_comparison = second_guess(
        EXAMPLE_EPISODE,
        write_file("dies.py", "import os\ndef act(o): return os._exit(1) if o.step else 0"),
        1,
    )
    assert (crash_comparison["moves"], crash_comparison["forfeit"]["step"]) == (1, 1)


def test_a_repeated_suggestion_counts_once_until_its_machine_is_pulled():
    episode = Episode(
        Rules(machines=2, decay=0.5, resolution=9, steps=7),
        np.array([8, 0]),
        actions=np.array([[1, 1, 1, 1, 1, 0], [1, 1, 0, 1, 1, 1]]),
        results=np.zeros((2, 6), int),
    )
    action_comparison = second_guess(episode, "one_machine")
    assert [
        difference["step"]
        for difference in action_comparison["differences"]
        if difference["counted"]
    ] == [0, 3]
    assert (action_comparison["agreement"], action_comparison["counted_gain"]) == pytest.approx(
        (1 / 6, 0.8 + 0.4)
    )
    phases = [
        (phase["moves"], phase["counted_gain"]) for phase in action_comparison["phases"].values()
    ]
    assert phases == [(1, 0.8), (2, 0), (3, 0.4)]


def test_the_gain_orders_players_as_their_matches_do(play_game):
    episodes, gains = (
        [play_game("vegas", "bayes_ucb", game_index) for game_index in range(0, 12, 2)],
        [],
    )
    for player in ("agent", "greedy", "random"):
        accumulator = ActionComparison()
        for episode in episodes:
            accumulator.add_record(second_guess(episode, player))
        gains.append(accumulator.get_summary()["counted_gain"])
    assert gains[0] > gains[1] + 2 > gains[2] + 10


def test_a_player_agrees_with_its_own_game(play_game, write_file):
    path = write_file("echo.py", "def act(o): return (o.reward + sum(o.lastActions[:1])) % 100")
    assert second_guess(play_game("random", path), path, seat=1)["different"] == 0


def test_the_agents_estimates_have_less_error_than_the_posterior_mean(play_game):
    comparisons = [
        second_guess(play_game("agent", "vegas", 2 * game_index))["estimates"]
        for game_index in range(3)
    ]
    rmse_by_estimator = {
        estimator_name: np.mean(
            [action_comparison[estimator_name]["rmse"] for action_comparison in comparisons]
        )
        for estimator_name in comparisons[0]
    }
    assert rmse_by_estimator["agent"] < rmse_by_estimator["posterior"] < 0.25
