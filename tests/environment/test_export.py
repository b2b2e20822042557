"""From a trained policy to a file for Kaggle."""

import os
import runpy
import subprocess
import sys
from math import floor as round_down

import numpy as np
import pytest

from local_arena.cli import app
from local_arena.environment import write_agent, write_observers

WEIGHTS = {"scale": (np.float32(2), float("inf"))}
GENERATOR = np.random.default_rng(0)
PLAY_SCRIPT = """
import sys
namespace = {}
exec(open(sys.argv[1]).read(), namespace)
agent = [value for value in namespace.values() if callable(value)][-1]
assert type(agent(dict(step=0, agentIndex=0, reward=0, lastActions=[]), {})) is int
"""


def argmax(scores):
    """Has the name of a function in the generated file, and another meaning."""
    return round_down(np.argmin(-scores))


def select_machine(parameters: UndefinedType, observation):  # noqa: F821
    machine_rows = np.minimum(
        observation["machines"][:, :5] * WEIGHTS["scale"][0], WEIGHTS["scale"][1]
    )
    return argmax(machine_rows @ parameters["layers"][0])


def sample_machine(parameters, observation):
    return GENERATOR.integers(100)


@pytest.mark.parametrize(
    ("observation_kind", "weights"),
    [("counts", [-0.2, 0.3, 0.1, 1, 0.5]), ("features", [1, 0, 2, 0, 0])],
)
def test_the_written_agent_plays_as_its_policy_did(
    observation_kind, weights, make_environment, play_game, tmp_path
):
    parameters = {"layers": [np.array(weights, np.float32)]}
    write_agent(tmp_path / "trained.py", select_machine, parameters, observation_kind)
    environment = make_environment(observation=observation_kind)
    observation, actions = environment.reset(seed=0)[0], []
    for _ in range(29):
        actions.append(select_machine(parameters, observation))
        observation, *_ = environment.step(actions[-1])
    assert len(set(actions)) > 1
    assert play_game(tmp_path / "trained.py", "vegas", steps=30).actions[0].tolist() == actions
    python_executable = os.environ.get("SANTA_OLD_PYTHON", sys.executable)
    subprocess.run(
        [python_executable, "-I", "-c", PLAY_SCRIPT, tmp_path / "trained.py"], check=True
    )


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ((lambda parameters, observation: 0, {}, "counts"), "<lambda> is not one"),
        ((sample_machine, {}, "counts"), "GENERATOR is a Generator"),
        ((select_machine, {"layers": [object()]}, "counts"), r"parameters\['layers'\]\[0\]"),
        ((select_machine, {}, "raw"), "unknown observation 'raw'"),
    ],
)
def test_an_unsupported_export_is_refused(arguments, expected_message, tmp_path):
    with pytest.raises(ValueError, match=expected_message):
        write_agent(tmp_path / "trained.py", *arguments)
    assert not (tmp_path / "trained.py").exists()


def test_export_writes_the_observers_without_logs(run_santa, tmp_path):
    process = run_santa("export", "--features", tmp_path / "exported.py")
    assert process.stdout.startswith("Wrote ") and not list(tmp_path.glob("*.parquet"))
    write_observers(tmp_path / "expected.py")
    assert (tmp_path / "exported.py").read_text() == (tmp_path / "expected.py").read_text()


@pytest.mark.parametrize(
    "options", ["", "--features f.py -o r.parquet", "--features f.py --team a"]
)
def test_export_of_rows_needs_logs(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="give LOGS to export"):
        app(["export", *options.split()], standalone_mode=False)
    assert not (tmp_path / "f.py").exists()


def test_the_example_trains_an_agent_that_passes_check(project_root, tmp_path, monkeypatch, capsys):
    options = "--episode-steps 40 --iteration-count 2 --game-count 4 --update-count 30"
    monkeypatch.setattr(sys, "argv", ["train_agent.py", *options.split()])
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(project_root / "examples" / "train_agent.py"))["main"]() == 0
    output_lines = capsys.readouterr().out.splitlines()
    first_loss, second_loss = (float(line.split()[-1]) for line in output_lines[:2])
    assert second_loss < first_loss
