"""The files that go to a cluster give the same games as the agent's directory, or an error."""

import dataclasses
import json

import pytest

from agent.laws import Rules
from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import parse_player
from local_arena.common.errors import InputError
from local_arena.uploads.dependencies import collect_dependencies

pytestmark = pytest.mark.usefixtures("reuse_workers")

TRIAL_TERMS = Terms(Rules(steps=3))
AGENT_TEMPLATE = """
import importlib, os, sys
sys.path += [os.getcwd()] * 2
print("loaded", file=open("debug.log", "w"))
def act(observation):
    if observation.step < 4:
        return 0
    try:
        {statement}
    except Exception:
        return 1
    return 2
"""


@pytest.mark.parametrize(
    ("statement", "file_name", "expected_name"),
    [
        ("import rare", "rare.py", "rare.py"),
        ("importlib.import_module('p%d' % 1)", "p1.py", "p1.py"),
        ("from tools import rare", "tools/rare.py", "tools"),
        ("assert os.path.exists('table%d' % 1)", "table1", "table1"),
    ],
)
def test_a_rare_game_stops_at_a_file_that_was_not_sent(
    statement, file_name, expected_name, write_file, play_game
):
    write_file(file_name, "")
    write_file("debug.log", "")
    player = parse_player(write_file("mine.py", AGENT_TEMPLATE.format(statement=statement)))

    def play_packed_player(include_patterns):
        sources = collect_dependencies(player, TRIAL_TERMS, include_patterns).sources
        assert set(sources.files) == {"mine.py", *include_patterns}
        return play_game(dataclasses.replace(player, sources=sources), "vegas", steps=6)

    with pytest.raises(InputError, match=f"uses '{expected_name}', which was not sent.*--include"):
        play_packed_player([])
    assert play_packed_player([file_name]).actions[0].tolist() == [0, 0, 0, 0, 2]


def test_a_notebooks_module_that_was_not_sent_is_omitted(write_file):
    cell_sources = {
        "main.py": AGENT_TEMPLATE.format(statement="import rare"),
        "rare.py": "VALUE = 1",
    }
    notebook = {
        "cells": [
            {"cell_type": "code", "source": f"%%writefile {file_name}\n{source}"}
            for file_name, source in cell_sources.items()
        ]
    }
    player = parse_player(write_file("work.ipynb", json.dumps(notebook)))
    assert "rare.py" in collect_dependencies(player, TRIAL_TERMS).sources.omitted_names
