import collections

import numpy as np
import pytest

from local_arena.players.registry import get_builtins
from local_arena.training.league import load_players, read_league
from local_arena.training.opponents import OpponentPool
from local_arena.training.warm_up import ATYPICAL_OPPONENTS, STANDARD_OPPONENTS

HELD_OUT_PLAYERS = {
    *("quantile_regression", "self_play_network", "agent_0_3", "agent_0_4", "count_network"),
    *("first_place_trees", "second_place_trees", "fifth_place_rule"),
}


def test_the_default_judges_are_never_training_opponents():
    league = read_league()
    member_names = (member.player for member in league.members)
    opponent_names = {*member_names, *ATYPICAL_OPPONENTS, *STANDARD_OPPONENTS}
    assert set(league.judges) <= HELD_OUT_PLAYERS <= get_builtins().keys() - opponent_names


def test_members_are_sampled_by_share_with_parameters_in_their_ranges(write_file):
    write_file("league/mine.py", "SPAN = 3\ndef act(observation): return observation.step % SPAN")
    league_toml = """\ufeff
        [[member]]\r
        player = "vegas"
        share = 3
        parameters = { doubt = [1, 2] }
        [[member]]
        player = "mine.py"
        parameters = { SPAN = [5, 7] }
        """
    league = read_league(write_file("league/a.toml", league_toml))
    players = load_players(league)
    players_by_member = {member.label: [players[member.player]] for member in league.members}
    opponent_pool = OpponentPool(league, players_by_member, [], {})
    generator = np.random.default_rng(0)
    samples_by_parameter = collections.defaultdict(list)
    for _ in range(800):
        [(parameter_name, parameter_value)] = opponent_pool.sample_opponent(
            generator
        ).player.settings.items()
        samples_by_parameter[parameter_name].append(parameter_value)
    assert len(samples_by_parameter["doubt"]) == pytest.approx(600, abs=40)
    assert (
        1
        <= min(samples_by_parameter["doubt"])
        < 1.05
        < 1.95
        < max(samples_by_parameter["doubt"])
        <= 2
    )
    assert set(map(repr, samples_by_parameter["SPAN"])) == {"5", "6", "7"}
    league.members[0].share = 0
    league.members[1].parameters = {"SPAN": 0.5}
    assert opponent_pool.sample_opponent(generator).player.settings == {"SPAN": 0.5}


@pytest.mark.parametrize(
    ("member_toml", "expected_message"),
    [
        ("player = vegas", "not a league"),
        ('player = "vegas"\nshares = 2', "unknown field `shares`"),
        ('player = "vegas"\nshare = -1', "share"),
        ('player = "vegas"\nshare = 0', "above 0"),
        ('player = "vegass"', "did you mean 'vegas'"),
        ('player = "vegas"\nrole = "self"', "either"),
        ('player = "vegas"\nparameters = { doubt = [1, 9] }', "between 0 and 5"),
        ('player = "vegas"\nparameters = { doubt = [2, 1] }', "cannot take"),
        ('player = "vegas"\nparameters = { dout = 1 }', "did you mean 'doubt'"),
        ('player = "vegas"\nvariants = 2', "unknown field `variants`"),
        ('player = "vegas"\n[[member]]\nplayer = "vegas"', "give one a `name`"),
        ('role = "scout"\nmodel = "forest"', "unknown model"),
        ('role = "scout"\nname = "../x"', "will name files"),
        ('player = "agent"\nparameters = { weights = 1 }', "cannot take"),
        ('player = "~nobody-at-all/rival.py"', "no such file"),
        ('role = "self"', "needs `judges`"),
    ],
)
def test_an_invalid_league_raises_an_error_that_names_the_cause(
    member_toml, expected_message, write_file
):
    with pytest.raises(ValueError, match=expected_message):
        load_players(read_league(write_file("league.toml", f"[[member]]\n{member_toml}")))
