"""A copy or a pickle of an environment continues exactly as the original does."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from local_arena.environment import core
from local_arena.players import registry
from local_arena.players.baselines import new_notes

RESUME_SCRIPT = """
import pickle, sys
environment, actions = pickle.load(sys.stdin.buffer)
pickle.dump([environment.step(action) for action in actions], sys.stdout.buffer)
"""


def copy_by_pickle(environment):
    return pickle.loads(pickle.dumps(environment))


@pytest.mark.parametrize("copy_environment", [copy.deepcopy, copy_by_pickle])
@pytest.mark.parametrize(
    ("environment_kind", "options"),
    [
        ("single", {"opponent": "thompson"}),
        ("single", {"opponent": "agent", "observation": "features"}),
        ("vector", {"opponent": ["vegas", "random", "agent"], "observation": "counts"}),
        ("self_play", {"observation": "features"}),
        ("parallel", {"observation": "counts"}),
    ],
)
def test_a_copy_continues_the_game_independently(
    environment_kind, options, copy_environment, make_environment, play_steps
):
    def finish_two_games(environment):
        transitions = play_steps(environment, range(19))
        return [*transitions, environment.reset(), *play_steps(environment, range(29))]

    original_environment, control_environment = (
        make_environment(environment_kind, **options),
        make_environment(environment_kind, **options),
    )
    unstarted_copy = copy_environment(original_environment)
    for environment in (original_environment, control_environment, unstarted_copy):
        environment.reset(seed=2)
        play_steps(environment, range(10))
    copied_environment = copy_environment(original_environment)
    expected = finish_two_games(control_environment)
    for environment in (copied_environment, original_environment, unstarted_copy):
        assert data_equivalence(finish_two_games(environment), expected, exact=True)


def test_a_pickle_continues_in_another_process(make_environment, play_steps, monkeypatch):
    monkeypatch.setattr(registry, "_builtins", dict(registry.get_builtins()))

    @registry.builtin(new_notes)
    def sample_normal(notes, turn):
        return min(int(abs(np.random.standard_normal()) * 20), 99)

    sample_normal.__module__ = "__main__"
    opponents = ["agent", "thompson", "sample_normal"]
    environments = make_environment("vector", 30, 8, opponent=opponents, observation="features")
    assert set(environments.reset(seed=0)[1]["opponent_index"]) == {0, 1, 2}
    play_steps(environments, range(11))
    actions = np.arange(40).repeat(8).reshape(40, 8)
    payload = pickle.dumps((environments, actions))
    output = subprocess.check_output([sys.executable, "-c", RESUME_SCRIPT], input=payload)
    assert data_equivalence(pickle.loads(output), play_steps(environments, range(40)), exact=True)


@pytest.mark.parametrize("copy_environment", [copy.deepcopy, pickle.dumps])
def test_an_opponent_in_its_own_process_cannot_be_copied(
    copy_environment, make_environment, write_file
):
    environment = make_environment(opponent=["vegas", write_file("mine.py", "def act(): return 0")])
    with pytest.raises(TypeError, match=r"mine\.py runs in a process of its own"):
        copy_environment(environment)


def test_a_pickle_from_another_version_is_refused(make_environment, monkeypatch):
    payload = pickle.dumps(make_environment())
    monkeypatch.setattr(core, "hash_playing_sources", lambda: b"edited")
    with pytest.raises(ValueError, match="another version"):
        pickle.loads(payload)
