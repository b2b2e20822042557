"""No command writes over its own input or another of its outputs, even with --force."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import local_arena
from local_arena.cli import app
from local_arena.common.errors import InputError
from local_arena.episodes.sources import episode_writer

SHORT_OPTIONS = "--games 1 --jobs 1 --config episodeSteps=3"


@pytest.fixture(autouse=True)
def input_files(play_game, write_file, project_root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file_name in ("logs/game.json", "games.santa"):
        with episode_writer(file_name) as save_episode:
            save_episode(play_game("random", "vegas", steps=5))
    write_file(
        "bot/mine.py", "import helper\nBONUS = 1.0\nPATTERN = 'params/*'\nTABLE = 'table.txt'"
    )
    for file_name in (
        "bot/helper.py",
        "bot/table.txt",
        "bot/params/a.json",
        "bot/extra/rare.tar.gz",
    ):
        write_file(file_name, "")
    write_file(
        "bot.ipynb", '{"cells": [{"cell_type": "code", "source": "%%writefile a.py\\nx = 1"}]}'
    )
    write_file(
        "league.toml", "judges = ['vegas']\n[[member]]\nplayer = 'agent:weights=run/weights.npz'"
    )
    Path("run").mkdir()
    shutil.copy(next((project_root / "agent").glob("*.npz")), "run/weights.npz")


def run_command(command):
    return app(command.split(), standalone_mode=False)


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "replay logs/game.json --html logs/game.json",
        "replay logs --html logs/game.json",
        "replay logs --save logs",
        "replay logs --agent bot/mine.py --html bot/helper.py",
        "replay logs --html same --save same",
        "replay logs --save saved --html saved/game.json.gz",
        "export games.santa -o games.santa",
        "export logs --features logs/game.json",
        "export logs -o same --features ./same",
        "fit logs -o logs/game.json",
        "build --weights run/weights.npz -o run/weights.npz",
        "build agent:weights=run/weights.npz -o run/weights.npz",
        "build bot/mine.py --include extra -o bot/extra/rare.tar.gz",
        "tune bot/mine.py vegas -o bot/helper.py",
        "tune bot/mine.py vegas -o same.tar.gz --store same.tar.gz",
        "match bot/mine.py vegas --store bot/helper.py",
        "match random vegas --store same.santa --save same.santa",
        "gauntlet bot/mine.py vegas --report bot/table.txt",
        "gauntlet bot/mine.py vegas --report bot/params/a.json",
        "gauntlet random vegas --baseline bot.ipynb/a.py --report bot.ipynb",
        "gauntlet random vegas --report results.db",
        "gauntlet random vegas --store my.db --report my.db-wal",
        "tournament bot vegas --report bot/mine.py",
        "tournament random vegas --report page --save page/games",
        "train --start run/weights.npz -o run",
        "train --against agent:weights=run/weights.npz -o run",
        "train --league league.toml -o run",
        "attack agent:weights=run/weights.npz -o run",
    ],
)
def test_colliding_paths_are_rejected_before_any_work(command, capsys):
    original_files = read_all_files()
    with pytest.raises(InputError, match=r"is an input|collide|that --save writes"):
        run_command(f"{command} --force")
    assert read_all_files() == original_files
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("command", "page_path"),
    [
        ("replay logs --html", "logs/page.html"),
        (f"gauntlet random vegas {SHORT_OPTIONS} --save saved --report", "saved/page.html"),
    ],
)
def test_a_page_in_the_log_directory_can_be_written_twice(command, page_path):
    for _ in range(2):
        assert not run_command(f"{command} {page_path}")
    assert "<html" in Path(page_path).read_text()


def test_a_name_that_is_not_utf_8_writes_the_file_or_prints_one_error_line():
    file_name = os.fsdecode(b"rows\xff.parquet")
    process = subprocess.run(
        [Path(sys.executable).with_name("santa"), "export", "logs", "-o", file_name],
        capture_output=True,
    )
    if process.returncode:
        assert process.stderr.count(b"\n") == 1 and b"cannot be encoded" in process.stderr
    assert Path(file_name).exists() == (process.returncode == 0)


@pytest.mark.parametrize("function_name", ["open", "sqlite3.connect"])
def test_a_file_that_an_agent_opens_by_a_computed_name_is_an_input(function_name, write_file):
    write_file("reader/mine.py", f"import sqlite3\n{function_name}('p%d' % 1)\ndef act(): return 0")
    write_file("reader/p1", "")
    command = f"gauntlet reader/mine.py vegas {SHORT_OPTIONS} --force --report"
    with pytest.raises(InputError, match="reader/p1 is an input"):
        run_command(f"{command} reader/p1")
    assert Path("reader/p1").read_text() == ""


def test_force_replaces_an_unused_file_in_the_agent_directory(write_file):
    write_file("simple/mine.py", "def act(): return 0")
    write_file("simple/page.html", "")
    run_command(f"gauntlet simple/mine.py vegas {SHORT_OPTIONS} --force --report simple/page.html")
    assert "<html" in Path("simple/page.html").read_text()


@pytest.mark.parametrize(
    "call_function",
    [
        lambda: local_arena.export([], "same", features="./same", force=True),
        lambda: local_arena.export(
            local_arena.read_episodes("games.santa"), "games.santa", force=True
        ),
        lambda: local_arena.train("run", against=["agent:weights=run/weights.npz"], force=True),
        lambda: local_arena.attack("agent:weights=run/weights.npz", folder="run", force=True),
    ],
    ids=["export features", "export source", "train", "attack"],
)
def test_the_python_functions_reject_colliding_paths(call_function):
    original_files = read_all_files()
    with pytest.raises(InputError, match=r"is an input|collide"):
        call_function()
    assert read_all_files() == original_files
