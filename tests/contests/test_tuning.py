import json
import tarfile
from pathlib import Path

import pytest

from local_arena import Rules, Terms
from local_arena.agent_files.player import parse_player
from local_arena.common.errors import InputError
from local_arena.contests.tuning import get_search_ranges, tune
from local_arena.uploads.packing import write_upload

pytestmark = pytest.mark.usefixtures("reuse_workers")

EXPLORING_AGENT = """
import random
EXPLORATION_RATE = 0.02
MACHINE_COUNT = 100
def act(obs):
    assert EXPLORATION_RATE < 0.8
    if obs.step and random.random() > EXPLORATION_RATE:
        return obs.lastActions[obs.agentIndex]
    return random.randrange(MACHINE_COUNT)
"""


def write_copy(player, path):
    write_upload(player, path, Terms(Rules(steps=5)))


def test_a_builtin_is_improved_and_confirmed_on_held_out_games(arena):
    game_indices = []
    arena.on_episode = lambda episode: game_indices.append(int(episode.name.split("-")[3]))
    tuning_result = tune("bayes_ucb:c=0", ["vegas"], {"c": (0, 2)}, 4, 6, 40, arena=arena)
    assert tuning_result.is_confirmed and tuning_result.confirmation.win_share_gain.low > 0.05
    assert 0.2 < tuning_result.chosen.settings["c"] < 1.5
    assert max(game_indices[:-80]) < min(game_indices[-80:])


def test_a_tuned_constant_is_written_to_a_copy_and_avoids_forfeiting_values(
    write_file, arena, tmp_path
):
    path, copy_path = write_file("explorer.py", EXPLORING_AGENT), tmp_path / "new" / "tuned.py"
    terms = Terms(Rules(steps=400))
    tuning_result = tune(
        path, ["random"], {"EXPLORATION_RATE": (0, 1.5)}, 3, 8, 100, terms, arena, copy_path
    )
    exploration_rate = tuning_result.chosen.settings["EXPLORATION_RATE"]
    assert 0.02 < exploration_rate < 0.8
    assert Path(path).read_text() == EXPLORING_AGENT
    assert copy_path.read_text() == EXPLORING_AGENT.replace("0.02", repr(exploration_rate))
    assert tuning_result.as_dict()["fit"] and tuning_result.findings


@pytest.mark.parametrize(("action_expression", "is_chosen"), [("X", False), ("0", True)])
def test_nothing_is_written_without_a_gain(
    action_expression, is_chosen, write_file, short_terms, arena
):
    path, copy_path = (
        write_file("flat.py", f"X = 1.0\ndef act(): return {action_expression}"),
        write_file("copy.py", "old"),
    )
    tuning_result = tune(path, ["random"], None, 1, 1, 2, short_terms, arena, copy_path, force=True)
    assert bool(tuning_result.chosen) == is_chosen and not tuning_result.is_confirmed
    assert tuning_result.output_path is None and Path(copy_path).read_text() == "old"


def test_a_copy_differs_only_in_the_constants(tmp_path):
    source_bytes = "# é\r\nA = 1.0; B: float = -2  # A = 1.0\r\ndef act(): return 0".encode()
    (tmp_path / "mine.py").write_bytes(source_bytes)
    write_copy(parse_player(f"{tmp_path}/mine.py:A=0.25,B=3"), tmp_path / "copy.py")
    expected = source_bytes.replace(b"1.0;", b"0.25;").replace(b"-2", b"3")
    assert (tmp_path / "copy.py").read_bytes() == expected


def test_a_notebooks_agent_is_copied_as_a_file(write_file, tmp_path):
    cell = {"cell_type": "code", "source": f"%%writefile agent.py\n{EXPLORING_AGENT}"}
    notebook_path = write_file("work.ipynb", json.dumps({"nbformat": 4, "cells": [cell]}))
    write_copy(parse_player(f"{notebook_path}:EXPLORATION_RATE=0.5"), tmp_path / "copy.py")
    assert (tmp_path / "copy.py").read_text() == EXPLORING_AGENT.replace("0.02", "0.5")


def test_a_bundle_keeps_its_other_members(write_file, tmp_path):
    write_file("bundle/main.py", "import helper\nX = 1.0\ndef act(): return 0")
    Path(write_file("bundle/helper.py", "X = 1.0")).chmod(0o755)
    write_file("bundle/data/model.txt", "1")
    (tmp_path / "bundle/linked").symlink_to("data")
    with tarfile.open(tmp_path / "in.tar.gz", "w:gz") as bundle:
        bundle.add(tmp_path / "bundle", ".")

    def read_members(bundle_name):
        with tarfile.open(tmp_path / bundle_name) as bundle:
            return {
                member.name: (member.mode, member.isfile() and bundle.extractfile(member).read())
                for member in bundle
            }

    write_copy(parse_player(f"{tmp_path}/in.tar.gz:X=2.5"), tmp_path / "out.tar.gz")
    expected = read_members("in.tar.gz")
    file_mode, source_bytes = expected["./main.py"]
    assert read_members("out.tar.gz") == expected | {
        "./main.py": (file_mode, source_bytes.replace(b"1.0", b"2.5"))
    }

    (tmp_path / "bundle/main.py").rename(tmp_path / "bundle/mine.py")
    write_copy(parse_player(f"{tmp_path}/bundle/mine.py:X=2.5"), tmp_path / "made.tar.gz")
    assert read_members("made.tar.gz").keys() == {"main.py", "helper.py"}


@pytest.mark.parametrize(
    ("player", "output_path", "expected_message"),
    [
        ("mine.py", "./mine.py", "never overwritten"),
        ("mine.py", "link.py", "never overwritten"),
        ("mine.py", "opponent.py", "never overwritten"),
        ("pair.py", "mine.py", "never overwritten"),
        ("pair.py", "copy.py", "more than one file"),
        ("mine.py", "pair.py", "exists already"),
        ("mine.py", "copy.txt", "must end in"),
        ("mine.py", "opponent.py/copy.py", "no file can be written"),
        ("bayes_ucb", "copy.py", "built-in"),
    ],
)
def test_an_invalid_output_is_refused_before_any_game(
    player, output_path, expected_message, write_file, arena, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("link.py").symlink_to(write_file("mine.py", EXPLORING_AGENT))
    write_file("pair.py", f"import mine{EXPLORING_AGENT}")
    arena.on_games = pytest.fail
    with pytest.raises(InputError, match=expected_message):
        tune(player, [write_file("opponent.py", EXPLORING_AGENT)], arena=arena, output=output_path)


@pytest.mark.parametrize(
    ("player", "search_bounds", "expected_message"),
    [
        ("random", {}, "no parameters"),
        ("vegas", {"dobt": None}, "'doubt'"),
        ("ucb", {"c": (2, 1)}, "lower"),
    ],
)
def test_an_invalid_search_is_refused(player, search_bounds, expected_message):
    with pytest.raises(InputError, match=expected_message):
        tune(player, parameters=search_bounds)


def test_worse_values_are_not_confirmed_when_the_initial_values_forfeit(write_file, arena):
    source = """
        import random
        MACHINE_COUNT = 100
        def act(obs):
            assert MACHINE_COUNT < 100 or obs.step or random.random() < 0.7
            return obs.step % MACHINE_COUNT
        """
    terms, search_bounds = Terms(Rules(steps=100)), {"MACHINE_COUNT": (1, 3)}
    tuning_result = tune(
        write_file("flaky.py", source), ["random"], search_bounds, 1, 1, 20, terms, arena
    )
    assert (
        tuning_result.initial_gauntlet.count_forfeits()
        and tuning_result.gain.high < 0
        and not tuning_result.is_confirmed
    )


def test_a_constant_of_extreme_magnitude_is_searched_only_if_named(write_file):
    player = parse_player(
        write_file("mine.py", "A, B = 0, 0\nHUGE = 1e9\nTINY = 1e-9\nBONUS = 2.0")
    )
    assert list(get_search_ranges(player, {})) == ["BONUS"]
    assert list(get_search_ranges(player, {"HUGE": None})) == ["HUGE"]
