"""The hashes that key compiled code and stored games change when they must, and only then."""

import ast
import shutil
import subprocess
import sys

import pytest

from local_arena.agent_files.jobs import Job, Terms, run_job
from local_arena.agent_files.player import parse_player
from local_arena.common import hashing
from local_arena.common.imports import find_imported_files, find_runtime_files, hash_files
from local_arena.rules import parse_rules


def print_loaded_paths(agent_path):
    """Play a built-in and the file `agent_path`, then print every file opened or imported."""
    opened_paths = []
    sys.addaudithook(lambda event, arguments: event == "open" and opened_paths.append(arguments[0]))
    for opponent in ("first_place_trees", agent_path):
        players = parse_player("agent"), parse_player(opponent)
        run_job(Job(players, Terms(parse_rules(["episodeSteps=3"])), [0]))
    module_paths = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    print(*opened_paths, *module_paths, sep="\n")


def compute_keys(root_directory):
    """Return the keys of stored games, of a compiled built-in, and of the compiled engine."""
    return (
        hash_files(root_directory, find_runtime_files(root_directory, [hashing.JOB_MODULE])),
        hash_files(
            root_directory,
            find_imported_files(root_directory, ["local_arena.players.trained_agent"]),
        ),
        hash_files(
            root_directory, find_imported_files(root_directory, ["local_arena.engine.compiled"])
        ),
    )


@pytest.mark.parametrize(
    ("pattern", "expected_changes"),
    [
        ("agent/posterior.py", [True, True, True]),
        ("local_arena/engine/kernels.py", [True, True, True]),
        ("agent/policy.py", [True, True, False]),
        ("local_arena/players/boosted.py", [True, False, False]),
        ("local_arena/agent_files/fork_server.py", [True, False, False]),
        ("agent/weights.npz", [True, False, False]),
        ("local_arena/players/models/lying.npz", [True, False, False]),
        ("local_arena/training/*.*", [False, False, False]),
        ("local_arena/fitting/*.py", [False, False, False]),
        ("local_arena/reports/**/*.*", [False, False, False]),
        ("local_arena/contests/*.py", [False, False, False]),
        ("local_arena/cli/*.py", [False, False, False]),
        ("local_arena/__init__.py", [False, False, False]),
    ],
)
def test_an_edit_changes_only_the_keys_that_depend_on_it(
    pattern, expected_changes, project_root, tmp_path
):
    for package in ("agent", "local_arena", "submission"):
        shutil.copytree(
            project_root / package, tmp_path / package, ignore=shutil.ignore_patterns("__pyc*")
        )
    edited_paths = list(tmp_path.glob(pattern))
    assert edited_paths
    for path in edited_paths:
        path.write_bytes(path.read_bytes() + b"# edited\n")
    key_pairs = zip(compute_keys(project_root), compute_keys(tmp_path), strict=True)
    assert [
        original_key != edited_key for original_key, edited_key in key_pairs
    ] == expected_changes


@pytest.mark.parametrize(
    "source",
    [
        "import os, agent.helper as helper",
        "lazy from agent.helper import double",
        "from agent import (\n    other,  # unused (for now)\n    helper as renamed,\n)",
        "from . import helper",
        "from .helper import *",
        "def load_helper():\n    import agent.helper",
    ],
)
def test_every_import_syntax_is_followed(source, tmp_path):
    module_sources = {
        "main": source,
        "helper": "import agent.leaf",
        "leaf": "",
        "unused": "",
        "__init__": "",
    }
    (tmp_path / "agent").mkdir()
    for module_name, module_source in module_sources.items():
        (tmp_path / "agent" / f"{module_name}.py").write_text(module_source)
    module_names = {file_path.stem for file_path in find_imported_files(tmp_path, ["agent.main"])}
    assert module_names - {"__init__"} == {"main", "helper", "leaf"}


def test_the_scanner_finds_every_import_that_the_parser_does(project_root):
    runtime_files = find_runtime_files(project_root, [hashing.JOB_MODULE])
    for file_path in filter(lambda file_path: file_path.suffix == ".py", runtime_files):
        for node in ast.walk(ast.parse(file_path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                base_module = getattr(node, "module", None)
                module_names = [
                    f"{base_module}.{alias.name}" if base_module else alias.name
                    for alias in node.names
                ]
                paths = [
                    project_root / f"{module_name.replace('.', '/')}.py"
                    for module_name in [*module_names, base_module or ""]
                ]
                assert {path for path in paths if path.is_file()} <= runtime_files, file_path


def test_the_key_of_stored_games_covers_every_file_that_a_game_loads(project_root, write_file):
    agent_path = write_file("constant.py", "def act(): return 0")
    script = f"import runpy; runpy.run_path({__file__!r})['print_loaded_paths']({agent_path!r})"
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, cwd=project_root, text=True)
    package_prefixes = f"{project_root}/agent/", f"{project_root}/local_arena/"
    loaded_paths = {
        line
        for line in output.splitlines()
        if line.startswith(package_prefixes) and "__init__" not in line and ".pyc" not in line
    }
    assert f"{project_root}/local_arena/players/models/first_place.npz" in loaded_paths
    assert loaded_paths <= set(map(str, find_runtime_files(project_root, [hashing.JOB_MODULE])))
