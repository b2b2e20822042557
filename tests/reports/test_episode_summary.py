"""The sentences that summarize one game."""

import dataclasses

import numpy as np
import pytest

from agent.laws import Rules
from local_arena.episodes.analysis import analyse
from local_arena.episodes.record import Episode, Forfeit
from local_arena.episodes.sources import read_episodes
from local_arena.reports.replay import summarize_episode

EPISODE = Episode(
    Rules(machines=2, decay=1.0, resolution=9, steps=3),
    np.array([8, 3]),
    actions=np.array([[0, 0], [1, 1]]),
    results=np.array([[1, 0], [1, 1]]),
    teams=("A", "B"),
)


def summarize_variant(**overrides):
    return summarize_episode(analyse(dataclasses.replace(EPISODE, **overrides)))


def test_margin_is_decomposed_relative_to_the_winner():
    outcome_line, margin_line, noise_line = summarize_variant()
    assert outcome_line == "B beat A, 2 to 1."
    assert "+1 for B is a luck-adjusted -1.0" in margin_line and "+2.0 of luck" in margin_line
    assert noise_line == "A chose the better machines, and lost by luck."
    assert (
        len(summarize_variant(thresholds=np.array([8, 8]), actions=np.array([[0, 0], [1, 0]]))) == 2
    )
    assert len(summarize_variant(rules=EPISODE.rules._replace(resolution=100))) == 2  # a gap of 0.1


@pytest.mark.parametrize(
    ("overrides", "expected_outcome"),
    [
        ({"teams": ("A", "A")}, "A (seat 1) beat A (seat 0), 2 to 1."),
        ({"results": np.ones((2, 2), int)}, "Drawn, 2 to 2."),
        ({"statuses": ("ACTIVE",) * 2}, "The game is unfinished: after 2 rounds, B leads 2 to 1."),
    ],
)
def test_outcome_covers_equal_names_draws_and_unfinished_games(overrides, expected_outcome):
    assert summarize_variant(**overrides)[0] == expected_outcome


def test_first_move_forfeit_reports_no_completed_round():
    assert summarize_variant(
        actions=np.array([[0], [-1]]),
        results=np.array([[1], [0]]),
        statuses=("DONE", "INVALID"),
        forfeits=(Forfeit(1, 0, "raised KeyError"),),
    ) == [
        "A won by forfeit.",
        "B forfeited in round 1: raised KeyError.",
        "No round was completed.",
    ]


def test_ladder_forfeit_reports_round_and_cause(ladder_directory):
    (episode,) = read_episodes(ladder_directory / "logs" / "forfeit-late.json.gz")
    assert summarize_episode(analyse(episode))[:2] == [
        "Team A won by forfeit, with the score at 649 to 620.",
        "Team B forfeited in round 1,807: ran out of time (remainingOverageTime -0.11 s).",
    ]
