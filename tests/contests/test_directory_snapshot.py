import os
import subprocess
import sys
from pathlib import Path

import pytest

from local_arena.contests import directory_snapshot
from local_arena.contests.directory_snapshot import DirectorySnapshot


@pytest.fixture
def agent_directory(tmp_path, write_file, monkeypatch):
    """The current directory, with data files, a link to data outside it, and a link cycle."""
    for relative_path in (
        "agent/data/a/b/c/d/e/model",
        "agent/.hidden",
        "outside/one",
        "outside/two",
    ):
        write_file(relative_path, "1")
    monkeypatch.chdir(tmp_path / "agent")
    Path("linked").symlink_to("../outside")
    Path("current").symlink_to("../outside/one")
    Path("broken").symlink_to("../missing")
    Path("data/cycle").symlink_to("..")
    return Path.cwd()


def compute_digest(agent_directory, *output_names):
    output_paths = {str(agent_directory / relative_path) for relative_path in output_names}
    return DirectorySnapshot(agent_directory).compute_digest(output_paths)


def replace_keeping_size_and_time(relative_path):
    stat_result = Path(relative_path).stat()
    while (
        Path(relative_path).stat().st_ctime_ns == stat_result.st_ctime_ns
    ):  # until the clock's next tick
        Path(relative_path).write_text("2")
        os.utime(relative_path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))


def retarget_link(relative_path, target_path):
    Path(relative_path).unlink()
    Path(relative_path).symlink_to(target_path)


DIRECTORY_CHANGES = {
    "edit a deep file": lambda: Path("data/a/b/c/d/e/model").write_text("22"),
    "edit but keep the size and time": lambda: replace_keeping_size_and_time(".hidden"),
    "edit through a linked directory": lambda: Path("../outside/two").write_text("22"),
    "add a file": lambda: Path("data/new").touch(),
    "add a name that is not UTF-8": lambda: Path(os.fsdecode(b"\xff")).touch(),
    "add an empty directory": lambda: Path("empty").mkdir(),
    "remove a file": lambda: Path(".hidden").unlink(),
    "rename a directory": lambda: Path("data/a").rename("data/z"),
    "retarget a link": lambda: retarget_link("current", "../outside/two"),
    "create a link's target": lambda: Path("../missing").touch(),
}


@pytest.mark.parametrize("change_name", DIRECTORY_CHANGES)
def test_any_change_alters_the_digest(change_name, agent_directory):
    initial_digest = compute_digest(agent_directory)
    assert compute_digest(agent_directory) == initial_digest
    DIRECTORY_CHANGES[change_name]()
    assert compute_digest(agent_directory) != initial_digest


def test_outputs_bytecode_and_the_cache_do_not_alter_the_digest(
    agent_directory, write_file, monkeypatch
):
    monkeypatch.setenv("SANTA_CACHE", str(agent_directory / "cache"))
    output_names = ("pages/new/report.html", "data")
    initial_digest = compute_digest(agent_directory, *output_names)
    for relative_path in (
        output_names[0],
        "data/seed-0-game-1.json.gz",
        "__pycache__/a.pyc",
        "cache/a",
    ):
        write_file(f"agent/{relative_path}", "")
    assert compute_digest(agent_directory, *output_names) == initial_digest


@pytest.mark.parametrize(
    "relative_path", ["data/model.json.gz", "seed-0-game-1.json.gz", "out/other.txt"]
)
def test_non_output_files_alter_the_digest(relative_path, agent_directory, write_file):
    initial_digest = compute_digest(agent_directory, "data", "out/report.html")
    write_file(f"agent/{relative_path}", "")
    assert compute_digest(agent_directory, "data", "out/report.html") != initial_digest


def test_redirected_standard_streams_are_found(agent_directory):
    script = (
        "from local_arena.contests.directory_snapshot import DirectorySnapshot;"
        "print(*sorted(DirectorySnapshot('.').redirect_paths))"
    )
    with Path("out.txt").open("w") as stdout, Path("data/err.txt").open("w") as stderr:
        subprocess.run([sys.executable, "-c", script], stdout=stdout, stderr=stderr, check=True)
    assert (
        Path("out.txt").read_text() == f"{agent_directory}/data/err.txt {agent_directory}/out.txt\n"
    )


def test_a_scan_stops_at_the_entry_limit(agent_directory, monkeypatch):
    assert DirectorySnapshot(agent_directory).is_complete
    monkeypatch.setattr(directory_snapshot, "MAX_ENTRY_COUNT", 5)
    assert not DirectorySnapshot(agent_directory).is_complete
