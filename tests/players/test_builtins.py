import zlib

import numpy as np
import pytest

from agent.laws import Rules
from local_arena.agent_files.player import parse_player
from local_arena.contests.match import match
from local_arena.engine.compiled import seed_players
from local_arena.players.registry import get_builtins

REGRESSION_PLAYERS = ["optimistic_regression", "quantile_regression", "trace_follower", "deceiver"]
# Checksums of a seeded game's moves. The first eight are from version 0.3.0.
MOVE_CHECKSUMS = {
    "agent_0_3": 2000747468,
    "optimistic_regression": 3605080558,
    "quantile_regression": 3773832548,
    "trace_follower": 4230062325,
    "deceiver": 1009074416,
    "self_play_network": 3087506080,
    "pretend_updates": 2532199819,
    "vegas": 3721939545,
    "first_place_trees": 3245006892,
    "second_place_trees": 2154554989,
    "fifth_place_rule": 38600974,
    "count_network": 2040147310,
    "sparring_count_network": 3444487605,
    "lying_network": 3544599220,
    "agent_0_4": 1300736587,
}


@pytest.mark.parametrize(("player_name", "expected_checksum"), MOVE_CHECKSUMS.items())
def test_a_reference_player_makes_its_recorded_moves(player_name, expected_checksum, play_game):
    assert (
        zlib.crc32(play_game(player_name, "vegas", steps=900).actions.tobytes())
        == expected_checksum
    )


@pytest.mark.parametrize("player_name", get_builtins())
def test_every_builtin_is_deterministic_under_any_rules(player_name, play_game):
    for rules in (Rules(steps=300), Rules(2, 0, 1, 20), Rules(7, 1.5, 1000, 150), Rules(steps=1)):
        first_episode, second_episode = (
            play_game(player_name, player_name, **rules._asdict()) for _ in range(2)
        )
        assert first_episode.rounds == max(rules.steps - 1, 1)
        assert np.array_equal(first_episode.actions, second_episode.actions)
    for parameter_name, bounds in get_builtins()[player_name].ranges.items():
        for bound in bounds:
            assert (
                play_game(f"{player_name}:{parameter_name}={bound}", "random", steps=120).rounds
                == 119
            )


@pytest.mark.parametrize(
    ("stronger_player", "weaker_player"),
    [
        *(
            (player_name, "random")
            for player_name in ("epsilon_greedy", "ucb", "thompson", "greedy", "vegas")
        ),
        ("bayes_ucb", "greedy"),
        ("pretend_updates", "vegas"),
        *(
            (player_name, "vegas")
            for player_name in [*REGRESSION_PLAYERS, "self_play_network", "count_network"]
        ),
        *(
            (player_name, "bayes_ucb")
            for player_name in ("first_place_trees", "second_place_trees")
        ),
        ("fifth_place_rule", "bayes_ucb"),
    ],
)
def test_the_stronger_player_wins_the_match(stronger_player, weaker_player, arena):
    assert match(stronger_player, weaker_player, 30, arena=arena).verdict == "first"


def test_simple_players_follow_their_documented_rules(play_game):
    round_robin_actions, copycat_actions = play_game("round_robin", "copycat", steps=150).actions
    assert round_robin_actions.tolist() == [step % 100 for step in range(149)]
    assert np.array_equal(copycat_actions[1:], round_robin_actions[:-1])
    episode = play_game("vegas", "random")
    assert (np.diff(episode.actions[0])[episode.results[0, :-1] == 1] == 0).all()


def test_thompson_selects_a_machine_with_its_probability_of_being_best():
    seat, actions = parse_player("thompson").create_seat(Rules(machines=2, decay=1.0)), []
    seed_players(0)
    for _ in range(3000):
        seat.reset()
        seat.move_function(0, -1, -1, -1)
        actions.append(seat.move_function(1, 0, 1, 1))
    assert np.mean(actions) == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize(
    ("player_spec", "expected_message"),
    [
        ("vegass", "did you mean 'vegas'"),
        ("deceiver:secrcy=1", "did you mean 'secrecy'"),
        ("bayes_ucb:c=high", "must be a number"),
        ("bayes_ucb:c=-1", "between 0 and 5"),
        ("agent:sign_test=maybe", "true or false"),
        ("", "name is empty"),
        ("nowhere/agent.py", "no such file"),
    ],
)
def test_invalid_player_error_names_the_cause(player_spec, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        parse_player(player_spec)
