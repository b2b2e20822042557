import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from agent.laws import Rules
from agent.policy import evaluate_all_machines
from agent.weights import hash_network, save_weights
from local_arena.agent_files.player import parse_player
from local_arena.players.export import build
from local_arena.players.network_players import load_model
from submission.bundler import bundle_agent

STANDALONE_SCRIPT = """
import pathlib, sys
namespace = {}
exec(pathlib.Path(sys.argv[1]).read_text(), namespace)
agent, last = [v for v in namespace.values() if callable(v)][-1], []
for step in range(300):
    last = [agent(dict(step=step, agentIndex=0, reward=step // 2, lastActions=last), {}), step % 9]
    assert type(last[0]) is int
assert "agent" not in sys.modules and "numba" not in sys.modules
print("played")
"""


def test_the_committed_file_is_not_stale(project_root):
    bundle_source = (project_root / "submission" / "main.py").read_text()
    assert bundle_source == bundle_agent(), "run `santa build`"
    assert len(bundle_source) < 1_000_000


@pytest.fixture
def edit_agent(project_root, tmp_path, monkeypatch):
    """Return a function that adds code to the start of a module, in a copy of `agent`."""
    agent_directory = shutil.copytree(project_root / "agent", tmp_path / "agent")
    (agent_directory / "helper.py").write_text("def double(value):\n    return 2 * value\n")
    monkeypatch.setattr("agent.__file__", str(agent_directory / "__init__.py"))

    def insert_code(inserted_code, module_name="features"):
        path = agent_directory / f"{module_name}.py"
        future_import = "from __future__ import annotations\n"
        path.write_text(
            path.read_text().replace(future_import, f"{future_import}{inserted_code}\n")
        )

    return insert_code


@pytest.mark.parametrize(
    "inserted_code",
    [
        "from agent.helper import double\nPROBE = double(3)",
        "from agent.helper import double as scale\nPROBE = scale(3)",
        "from .helper import (\n    double as scale,\n    double,\n)\nPROBE = scale(1) + double(2)",
        "from agent.posterior import WON as PAID, LOST as UNPAID\nPROBE = 6 * PAID + UNPAID",
        "from typing import cast as convert\nPROBE = convert(int, 6)",
        "from math import factorial as count_orders\nPROBE = count_orders(3)",
        "import operator as operators\nPROBE = operators.mul(2, 3)",
    ],
)
def test_imports_keep_their_semantics_in_the_bundle(inserted_code, edit_agent):
    edit_agent(inserted_code)
    namespace = {}
    exec(bundle_agent(), namespace)
    assert namespace["PROBE"] == 6
    entry_point = [value for value in namespace.values() if callable(value)][-1]
    assert entry_point({"step": 0, "agentIndex": 0, "reward": 0}, {}) in range(100)


def test_two_modules_may_use_the_same_alias(edit_agent):
    for module_name in ("features", "policy"):
        edit_agent("from agent.helper import double as scale", module_name)
    assert bundle_agent().count("\nscale = double\n") == 2


@pytest.mark.parametrize(
    ("inserted_code", "expected_message"),
    [
        ("GAIN = 1", "GAIN is defined twice"),
        ("if True:\n    GAIN = 1", "GAIN is defined twice"),
        ("def agent(): pass", "agent is defined twice"),
        ("from agent.helper import double as GAIN", "GAIN is defined twice"),
        ("from numpy import random", "random is defined twice"),
        ("from numpy import max", "would hide Python's built-in"),
        ("from agent import helper", "one file cannot express"),
        ("from . import helper", "one file cannot express"),
        ("import agent.helper as helper", "one file cannot express"),
        ("import agent.helper\ndef probe(): return agent.helper.double(3)", "uses agent"),
        ("def probe():\n    from agent.helper import double", "move it to the top level"),
        ("from agent.network import get_dimensions\nPROBE = get_dimensions", "uses get_dimensions"),
        ("from agent.missing import double", "missing.py does not exist"),
    ],
)
def test_code_that_would_change_semantics_in_the_bundle_is_rejected(
    inserted_code, expected_message, edit_agent
):
    edit_agent(inserted_code)
    with pytest.raises(ValueError, match=expected_message):
        bundle_agent()


@pytest.mark.parametrize("python_executable", [sys.executable, os.environ.get("SANTA_OLD_PYTHON")])
def test_the_bundle_needs_only_numpy(python_executable, project_root, tmp_path):
    if not python_executable:
        pytest.skip("set SANTA_OLD_PYTHON to a Python 3.7 with NumPy 1.19")
    command = [
        python_executable,
        "-W",
        "error",
        "-c",
        STANDALONE_SCRIPT,
        project_root / "submission" / "main.py",
    ]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "played\n"


@pytest.mark.parametrize("rules", [Rules(), Rules(20, 0.9, 10, 300)])
def test_bundle_scores_match_the_compiled_agent(rules, play_game):
    episode, namespace = play_game("vegas", "pretend_updates", **rules._asdict()), {}
    exec(bundle_agent(), namespace)
    configuration = dict(zip(namespace["KAGGLE_KEYS"], rules, strict=True))
    compiled_seat = parse_player("agent").create_seat(rules)
    total_reward, max_error = 0, 0.0
    for turn in episode.get_turns(1, episode.rounds):
        total_reward += turn.result > 0
        last_actions = [turn.theirs, turn.mine]
        observation = {
            "step": turn.step,
            "agentIndex": 1,
            "reward": total_reward,
            "lastActions": last_actions,
        }
        namespace["agent"](observation, configuration)
        compiled_seat.move_function(*turn)
        policy_state = compiled_seat.state.state
        if turn.step % policy_state.network.settings.refresh:  # the context is from an earlier step
            continue
        _, scores = namespace[evaluate_all_machines.__name__](
            namespace["PLAYER"].policy_state, turn.step
        )
        assert evaluate_all_machines(policy_state, turn.step)[1] == pytest.approx(scores, abs=1e-5)
        tie_breaks = 1e-5 * policy_state.order / rules.machines
        score_errors = (policy_state.scores - tie_breaks - scores)[policy_state.shortlist]
        assert len(set(policy_state.shortlist)) == policy_state.network.settings.shortlist
        max_error = max(max_error, np.abs(score_errors).max())
    assert max_error < 1e-5


def test_the_bundle_wins_a_full_game_in_kaggles_runner(project_root):
    from kaggle_environments import make

    path = str(project_root / "submission" / "main.py")
    final_states = make("mab").run([lambda observation: 0, path])[-1]
    assert [seat_state.status for seat_state in final_states] == ["DONE", "DONE"]
    assert final_states[1].reward > 300 > final_states[0].reward
    eight_seat_states = make("mab", {"episodeSteps": 40, "banditCount": 5}).run([path] * 8)[-1]
    assert {seat_state.status for seat_state in eight_seat_states} == {"DONE"}


def test_build_embeds_custom_weights_and_the_sign_test(tmp_path):
    network = load_model("self_play")
    save_weights(network, tmp_path / "mine.npz")
    build(tmp_path / "main.py", "agent:sign_test=true", tmp_path / "mine.npz")
    namespace = {}
    exec((tmp_path / "main.py").read_text(), namespace)
    assert namespace["PLAYER"].use_sign_test
    assert hash_network(namespace["NETWORK"]) == hash_network(network)


def test_build_does_not_overwrite_its_weights_file(tmp_path):
    path = tmp_path / "mine.npz"
    save_weights(load_model("self_play"), path)
    original_bytes = path.read_bytes()
    for arguments in (("agent", path), (f"agent:weights={path}",)):
        with pytest.raises(ValueError, match="input"):
            build(path, *arguments, force=True)
    assert path.read_bytes() == original_bytes


def test_build_does_not_overwrite_an_existing_file(write_file):
    with pytest.raises(ValueError, match="exists already"):
        build(write_file("main.py", "mine = 1"))
