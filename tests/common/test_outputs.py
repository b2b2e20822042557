import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from local_arena.common.errors import InputError
from local_arena.common.outputs import require_distinct, require_writable, write_output, write_text
from local_arena.episodes.sources import episode_writer, read_episodes

SHORT_OPTIONS = ("--games", 3, "--config", "episodeSteps=5")


def test_only_an_unmodified_earlier_output_is_replaced(tmp_path):
    path = tmp_path / "new" / "out.py"
    write_text(path, "first")
    write_text(path, "second")
    path.write_text("edited")
    with pytest.raises(InputError, match=r"out\.py has changed.*--force"):
        write_text(path, "third")
    assert path.read_text() == "edited" and os.listdir(path.parent) == ["out.py"]  # noqa: PTH208
    write_text(path, "third", should_overwrite=True)
    assert path.read_text() == "third"


def test_a_failure_names_the_output_and_keeps_the_previous_content(tmp_path):
    write_text(path := tmp_path / "out.py", "old")
    with (
        pytest.raises(OSError, match="No space") as error_info,
        write_output(path) as temporary_path,
    ):
        temporary_path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert error_info.value.filename == str(path) and path.read_text() == "old"
    with pytest.raises(InputError, match="not a regular file"):
        require_writable(Path(os.devnull), should_overwrite=True)


@pytest.mark.parametrize(
    "command",
    [
        ("build", "-o"),
        ("fit", "games.santa", "-o"),
        ("export", "games.santa", "-o"),
        ("export", "games.santa", "--features"),
        ("replay", "games.santa", "--team", "vegas", "--html"),
        ("gauntlet", "vegas", "random", *SHORT_OPTIONS, "--report"),
    ],
    ids=lambda command: command[0] + command[-1],
)
def test_every_command_needs_force_to_replace_a_user_file(
    command, run_santa, write_file, play_game, tmp_path
):
    with episode_writer(tmp_path / "games.santa") as save_episode:
        save_episode(play_game("random", "vegas", steps=5))
    path = Path(write_file("mine.html", "mine"))
    assert "mine.html exists already" in run_santa(*command, path, status=2).stderr
    assert path.read_text() == "mine"
    if command[0] != "fit":  # which is slow
        run_santa(*command, path, "--force")
        assert path.read_bytes() != b"mine"


def test_a_broken_pipe_does_not_truncate_a_save(run_santa, tmp_path):
    run_santa("match", "random", "vegas", *SHORT_OPTIONS, "--save", "all.santa")
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    command = [Path(sys.executable).with_name("santa"), "replay", "all.santa", "--json"]
    subprocess.run(
        [*command, "--save", "copy.santa"], cwd=tmp_path, stdout=write_descriptor, check=True
    )
    os.close(write_descriptor)
    assert len(list(read_episodes(tmp_path / "copy.santa"))) == 3


@pytest.mark.parametrize(
    "path_alias",
    ["data/log", "./data/../data/log", "missing/../data/log", "link/log", "symlink", "hardlink"],
)
def test_an_input_is_recognized_under_any_name(path_alias, write_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    input_path = write_file("data/log", "content")
    Path("link").symlink_to("data")
    Path("symlink").symlink_to(input_path)
    Path("hardlink").hardlink_to(input_path)
    with pytest.raises(InputError, match="is an input"):
        require_distinct([path_alias], [input_path])
    with pytest.raises(InputError, match="collide"):
        require_distinct([path_alias, input_path])
    require_distinct([path_alias, "data/new", None], ["data", None])


@pytest.mark.parametrize(
    "path_alias", ["new/page", "link/page", "NEW/Page", "new", "new/page/part"]
)
def test_outputs_collide_before_they_exist(path_alias, tmp_path):
    (tmp_path / "link").symlink_to("new")
    with pytest.raises(InputError, match="collide"):
        require_distinct([tmp_path / "new/page", tmp_path / path_alias])


def test_a_possible_input_may_be_an_unmodified_earlier_output(tmp_path):
    path = tmp_path / "page.html"
    write_text(path, "first")
    require_distinct([path], possible_inputs=[path])
    with pytest.raises(InputError, match="is an input"):
        require_distinct([path], inputs=[path])
    path.write_text("edited")
    with pytest.raises(InputError, match="is an input"):
        require_distinct([path], possible_inputs=[path])


def test_a_missing_directory_in_the_path_does_not_hide_an_existing_file(write_file, tmp_path):
    path = Path(write_file("notes.txt", "mine"))
    with pytest.raises(InputError, match="missing is not a directory"):
        write_text(tmp_path / "missing/../notes.txt", "new")
    assert path.read_text() == "mine"


def test_an_output_may_have_the_longest_name(tmp_path):
    path = tmp_path / ("x" * 255)
    write_text(path, "content")
    assert path.read_text() == "content"
