import dataclasses

import numpy as np
import pytest

from agent.laws import Rules
from local_arena.common.errors import InputError
from local_arena.episodes.habits import compute_habits
from local_arena.episodes.record import Episode
from local_arena.episodes.sources import episode_writer
from local_arena.episodes.team import create_unknown_team_error, team_summary


def create_constant_episode(first_machine, second_machine, teams, **fields):
    """Return 20 rounds in which each seat pulls one machine, whose chance is its index / 10."""
    actions = np.repeat([[first_machine], [second_machine]], 20, axis=1)
    rules = Rules(machines=10, decay=1.0, resolution=9, steps=21)
    return Episode(rules, np.arange(10), actions, (actions > 4).astype(int), teams=teams, **fields)


FORFEITED_EPISODE = dataclasses.replace(
    create_constant_episode(9, 1, ("Zoë", "C"), name="forfeit"),
    actions=np.array([[9, -1], [1, 1]]),
    results=np.array([[1, 0], [0, 0]]),
    statuses=("INVALID", "DONE"),
)
EPISODES = [
    create_constant_episode(8, 2, ("Zoë", "B"), name="best"),
    create_constant_episode(7, 3, ("C", "Zoë"), name="bad"),
    create_constant_episode(4, 5, ("B", "Zoë"), name="good"),
    create_constant_episode(1, 2, ("B", "C"), name="others"),
    create_constant_episode(1, 2, ("Zoë", "Zoë"), name="mirror"),
]


def test_the_summary_uses_the_teams_seat():
    team_record = team_summary([*EPISODES, FORFEITED_EPISODE, EPISODES[0]], "Zoe\u0308 ")
    episode_rows = [(row["name"], row["seat"], row["result"]) for row in team_record["episodes"]]
    assert episode_rows == [
        *(("forfeit", 0, "lost"), ("bad", 1, "lost"), ("good", 1, "won"), ("best", 0, "won")),
        ("mirror", 0, "against itself"),
    ]
    assert [row["adjusted_margin"] for row in team_record["episodes"][1:4]] == pytest.approx(
        [-8, 2, 12]
    )
    assert (team_record["games"], team_record["left_out"], team_record["adjusted_margin"]) == (
        4,
        1,
        pytest.approx(2),
    )
    opponent_margins = [
        (row["opponent"], row["adjusted_margin"]) for row in team_record["opponents"]
    ]
    assert opponent_margins == [("C", pytest.approx(-8)), ("B", pytest.approx(7))]
    phase_margins = [row["adjusted_margin"] for row in team_record["phases"].values()]
    assert phase_margins == pytest.approx([0.3, 0.7, 1.0])


def test_habits_match_a_manual_calculation():
    first_habits, second_habits = compute_habits(
        Episode(
            Rules(machines=4, steps=7),
            np.full(4, 50),
            actions=np.array([[0, 0, 1, 2, 1, 3], [3, 3, 3, 3, 0, 0]]),
            results=np.array([[1, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, 0]]),
        )
    )
    assert first_habits == pytest.approx(
        {
            "stays_after_win": 1 / 2,
            "stays_after_loss": 0,
            "rounds_to_return": (1 + 2) / 2,
            "follow_rate": 1 / 6,
            "rounds_to_follow": (4 + 1) / 2,  # the game ends a round after the second
            "rounds_to_try_half": 3,
            "rounds_to_try_most": 6,
        }
    )
    assert (second_habits["stays_after_win"], second_habits["rounds_to_return"]) == (None, None)


def test_habits_distinguish_known_players(play_game):
    episodes = [
        play_game("copycat", "round_robin", game_index, steps=400) for game_index in range(2)
    ]
    habits = team_summary(episodes, "round_robin")["habits"]
    assert habits["rounds_to_try_half"]["team"] == 50
    assert habits["follow_rate"]["field"] > 0.95 and habits["follow_rate"]["team"] < 0.05


@pytest.mark.parametrize(
    ("team_name", "expected_hint"), [("zoe", "nearest names are 'Zoë'"), ("Q", "'B', 'C'")]
)
def test_an_unknown_team_error_suggests_similar_names(team_name, expected_hint):
    with pytest.raises(InputError, match=expected_hint):
        team_summary(EPISODES, team_name)


def test_an_unknown_team_error_falls_back_to_frequent_names():
    error = create_unknown_team_error("nobody", [*map(str, range(1000)), "7", "7", "9"])
    assert str(error).endswith("the most frequent are '7', '9', '0', '1', '2'")
    assert str(create_unknown_team_error("nobody", [])).endswith("there are no games")


def test_replay_with_team_uses_the_teams_seat(run_santa, tmp_path):
    with episode_writer(tmp_path / "all.santa") as save_episode:
        for episode in EPISODES[:4]:
            save_episode(episode)
    arguments = ("replay", "all.santa", "--team", "Zoë", "--agent", "one_machine")
    process = run_santa(*arguments, "--json", "--html", "worst.html", "--save", "hers")
    (team_record,) = process.json
    comparisons = [row["second_guess"] for row in team_record["episodes"]]
    assert [row["seat"] for row in comparisons] == [1, 1, 0]
    assert team_record["second_guess"]["counted_gain"] == pytest.approx(-(0.3 + 0.5 + 0.8) / 3)
    assert "bad, the team's worst game" in process.stderr and (tmp_path / "worst.html").exists()
    assert len(list((tmp_path / "hers").iterdir())) == 3
    assert "Zoë won 2, drew 0 and lost 1 of 3 games." in run_santa(*arguments).stdout
