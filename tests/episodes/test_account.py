import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.laws import Rules
from local_arena.agent_files.jobs import Terms
from local_arena.contests.arena import Arena
from local_arena.contests.match import match
from local_arena.contests.pools import tournament
from local_arena.episodes.analysis import TeamTable
from local_arena.episodes.margin_breakdown import MarginBreakdown
from local_arena.episodes.pull_accounting import (
    CELL_COUNT_ROWS,
    CELL_MARGIN_ROWS,
    KIND_MARGIN_ROW,
    OPPONENT_METRIC_ROW,
    PLAYER_METRIC_ROW,
    QUALITIES,
    compute_margin_breakdown,
)
from local_arena.episodes.record import Episode
from local_arena.episodes.sources import read_episodes
from local_arena.episodes.team import team_summary

EXAMPLE_EPISODE = Episode(
    Rules(machines=4, decay=1.0, resolution=99, steps=5),
    np.array([90, 60, 10, 80]),
    actions=np.array([[0, 1, 2, 0], [1, 0, 2, 1]]),
    results=np.zeros((2, 4), np.int8),
)


def create_example_episode(actions):
    """Return `EXAMPLE_EPISODE` with `actions`, in which only pulls of machine 0 are rewarded."""
    actions = np.array(actions)
    return dataclasses.replace(EXAMPLE_EPISODE, actions=actions, results=actions == 0)


def test_the_cells_match_a_manual_calculation():
    breakdown = compute_margin_breakdown(EXAMPLE_EPISODE, 0)
    expected_margins = np.array([[0.15, 0, 0], [0, 0.15, 0], [0, 0, 0]])
    assert breakdown[CELL_MARGIN_ROWS] == pytest.approx(expected_margins)
    assert breakdown[CELL_COUNT_ROWS].tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("actions", "expected_margins"),
    [
        ([[2, 2, 2, 2], [0, 0, 0, 0]], [-1.2, 0, -2.0]),
        ([[1, 2, 2, 2], [2, 0, 0, 0]], [0, -0.8, -1.1]),
    ],
    ids=["waste", "bait"],
)
def test_pulls_of_a_known_low_chance_machine_give_a_negative_margin(actions, expected_margins):
    breakdown = compute_margin_breakdown(create_example_episode(actions), 0)
    assert breakdown[KIND_MARGIN_ROW] == pytest.approx(expected_margins)
    assert breakdown[CELL_MARGIN_ROWS][QUALITIES.index("poor")].sum() < 0


def test_the_search_metrics_match_a_manual_calculation():
    breakdown = compute_margin_breakdown(create_example_episode([[2, 1, 0, 0], [0] * 4]), 0)
    assert breakdown[PLAYER_METRIC_ROW].tolist() == [0.5, 1, 3]
    assert breakdown[OPPONENT_METRIC_ROW].tolist() == [0.25, 0, 0]


@given(st.integers(0, 1000), st.sampled_from([2, 30]), st.sampled_from([2, 40]), st.integers(0, 1))
def test_the_components_sum_to_the_margin_for_either_seat(
    play_game, seed, machine_count, step_count, seat
):
    episode = play_game("random", "vegas", seed=seed, machines=machine_count, steps=step_count)
    breakdown = compute_margin_breakdown(episode, seat)
    margin = episode.expected_scores[seat] - episode.expected_scores[1 - seat]
    assert breakdown[CELL_MARGIN_ROWS].sum() == pytest.approx(margin, abs=1e-9)
    assert breakdown[KIND_MARGIN_ROW].sum() == pytest.approx(margin, abs=1e-9)
    assert breakdown[CELL_COUNT_ROWS].sum() == len(np.unique(episode.actions))
    total_breakdown = MarginBreakdown()
    total_breakdown.add(breakdown, 0)
    assert total_breakdown.swap_sides().means == pytest.approx(
        compute_margin_breakdown(episode, 1 - seat)
    )


def test_match_store_logs_and_tournament_give_the_same_breakdown():
    def get_margins(result_record):
        breakdown_record = result_record["account"]
        return [
            margin_component["margin"]
            for margin_component in breakdown_record["parts"] + breakdown_record["by_kind"]
        ]

    episodes, terms = [], Terms(Rules(steps=300))
    match_record = match("greedy", "vegas", 8, terms, Arena(on_episode=episodes.append)).as_dict()
    assert match("greedy", "vegas", 8, terms, arena := Arena()).as_dict() == match_record
    assert arena.reused_game_count
    assert get_margins(team_summary(episodes, "greedy")) == pytest.approx(
        get_margins(match_record), abs=1e-4
    )
    contest = tournament(["greedy", "vegas"], 8, terms)
    assert get_margins(contest.get_standing(1)) == pytest.approx(
        get_margins(team_summary(episodes, "vegas")), abs=1e-4
    )


def test_the_highest_rated_ladder_teams_have_several_games(ladder_directory):
    team_rows = TeamTable(read_episodes(ladder_directory / "episodes.npz")).rows()
    assert min(team_row["games"] for team_row in team_rows[:5]) > 2


def test_replay_of_many_logs_prints_a_table_and_five_games(run_santa):
    options = ("--games", 2, "--config", "episodeSteps=9", "--save", "logs")
    run_santa("gauntlet", "vegas", "random", "greedy", "ucb", *options)
    summary_output, full_output = (
        run_santa("replay", "logs", *extra_options).stdout for extra_options in ([], ["--all"])
    )
    assert (summary_output.count("seed-0-game"), full_output.count(" in logs/")) == (2 * 5, 6)
    assert "seed-0-game-1-vegas-vs-ucb in" in full_output
    team_rows = {line.split()[1]: line for line in summary_output.splitlines()[2:6]}
    assert "(" in team_rows["vegas"] and "(" not in team_rows["ucb"]
