import os
import queue
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import filelock
import numpy as np
import pytest

from agent.laws import Rules
from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.processes import get_server_command
from local_arena.contests.arena import Arena
from local_arena.contests.match import match
from local_arena.engine import jit, seats
from local_arena.players.baselines import new_notes
from local_arena.players.registry import Builtin, Range, get_builtins

MATCH_SCRIPT = """
from local_arena.contests.arena import Arena
from local_arena.contests.match import match
print(match("bayes_ucb", "one_machine", 2, arena=Arena(store=None)).tally.adjusted.mean)
"""


def test_only_corruption_or_an_edit_to_a_dependency_invalidates_the_cache(project_root, tmp_path):
    install_directory = tmp_path / "install"
    for package in ("agent", "local_arena"):
        shutil.copytree(
            project_root / package,
            install_directory / package,
            ignore=shutil.ignore_patterns("__py*"),
        )

    def run_match():
        environment_overrides = {
            "SANTA_CACHE": str(tmp_path / "cache"),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        command, environment = (
            [sys.executable, "-c", MATCH_SCRIPT],
            os.environ | environment_overrides,
        )
        return subprocess.run(
            command, cwd=install_directory, env=environment, capture_output=True, text=True
        )

    installed_paths = sorted(install_directory.rglob("*"))
    cold_run, warm_run = run_match(), run_match()
    assert "Compiling bayes_ucb" in cold_run.stderr
    assert (warm_run.stdout, warm_run.stderr) == (cold_run.stdout, "")
    assert sorted(install_directory.rglob("*")) == installed_paths  # so a read-only install works
    for corrupt_bytes in (
        lambda cache_bytes: cache_bytes[: len(cache_bytes) // 2],
        lambda cache_bytes: cache_bytes.replace(b"\x48", b"\xcc"),
    ):
        for file_path in (tmp_path / "cache").glob("*/*bayes_ucb/*/*.nbc"):
            file_path.write_bytes(corrupt_bytes(file_path.read_bytes()))
        recompiled_run = run_match()
        assert (
            recompiled_run.stdout == cold_run.stdout
            and "Compiling bayes_ucb" in recompiled_run.stderr
        )
    for package in ("training", "reports"):
        for file_path in (install_directory / "local_arena" / package).glob("*.py"):
            file_path.write_text(file_path.read_text() + "# edited\n")
    assert run_match().stderr == ""
    posterior_path = install_directory / "agent" / "posterior.py"
    posterior_path.write_text(
        posterior_path.read_text().replace("result != UNOBSERVED", "result == UNOBSERVED")
    )
    assert float(run_match().stdout) < float(cold_run.stdout) - 50


def test_waiting_for_a_compile_lock_is_reported(tmp_path, monkeypatch):
    def return_one():
        return 1

    notices = queue.SimpleQueue()
    monkeypatch.setattr(jit, "print_notice", notices.put)
    monkeypatch.setattr(jit, "LOCK_NOTICE_DELAY_SECONDS", 0.01)
    lock = filelock.FileLock(tmp_path / f"{return_one.__qualname__}.lock")
    with ThreadPoolExecutor(1) as executor:
        with lock:
            future = executor.submit(jit.compile_function, return_one, (), "vegas", tmp_path)
            notice = notices.get(timeout=60)
            assert not future.done()
        assert notice == "Waiting for another process to finish compiling vegas..."
        assert future.result()() == 1


def test_a_builtin_may_call_a_function_that_it_imports_lazily(
    write_file, tmp_path, monkeypatch, play_game
):
    write_file("late_helper.py", "def double(step): return 2 * step")
    source = "lazy from late_helper import double\ndef move(notes, turn): return double(turn.step)"
    monkeypatch.syspath_prepend(tmp_path)
    move_function = runpy.run_path(write_file("late_player.py", source), run_name="late_player")[
        "move"
    ]
    monkeypatch.setitem(get_builtins(), "late", Builtin(move_function, new_notes))
    assert play_game("late", "random", steps=4).actions[0].tolist() == [0, 2, 4]


def move_with_fault(notes, turn, fault: Annotated[float, Range(0, 3)] = 0):
    if turn.step == 5 and fault == 0:
        raise KeyError("custom message")
    if turn.step == 5 and fault == 1:
        return int(notes.scores[turn.step * 1000])
    return 1 // (turn.step - 5) % 2 if fault == 2 else 100 * (turn.step == 5)


@pytest.mark.parametrize(
    ("fault_index", "expected_message"),
    list(enumerate(["custom message", "out of bounds", "by zero", "machine"])),
)
def test_a_fault_in_a_builtin_stops_the_contest(fault_index, expected_message, monkeypatch):
    monkeypatch.setitem(get_builtins(), "faulty", Builtin(move_with_fault, new_notes))
    with pytest.raises((LookupError, ArithmeticError), match=expected_message):
        match(f"faulty:fault={fault_index}", "random", 2, Terms(Rules(steps=9)), Arena(store=None))


def test_a_fault_in_a_builtin_stops_a_match_against_an_agent_file(monkeypatch, write_file):
    monkeypatch.setitem(get_builtins(), "faulty", Builtin(move_with_fault, new_notes))
    file_path = write_file("steady.py", "def act(): return 1")
    with pytest.raises(Exception, match=r"(?s)test_jit\.py.*custom message"):
        match("faulty", file_path, 2, Terms(Rules(steps=9)), Arena(store=None))


def test_a_project_builtin_may_allocate_arrays(monkeypatch, play_game):
    def move_with_allocation(notes, turn):
        return np.arange(3)[turn.step % 3]

    move_with_allocation.__module__ = "local_arena.players.baselines"
    monkeypatch.setattr(seats, "get_move_cache_directory", lambda move: None)
    monkeypatch.setitem(get_builtins(), "sorter", Builtin(move_with_allocation, new_notes))
    assert play_game("sorter", "random", steps=6).actions[0].tolist() == [0, 1, 2, 0, 1]


def test_the_background_process_compiles_players_but_not_the_network(tmp_path):
    command = get_server_command("local_arena.contests.compiling", "agent", "random")
    subprocess.run(command, env=os.environ | {"SANTA_CACHE": str(tmp_path)}, check=True)
    cached_names = {
        file_path.parent.name.rpartition(".")[2] for file_path in tmp_path.glob("*/*/checksum")
    }
    assert cached_names == {"agent", "random"}
