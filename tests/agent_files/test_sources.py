import json
import shutil
import tarfile
from pathlib import Path

import pytest

from local_arena.agent_files.player import parse_player, parse_players
from local_arena.common.errors import InputError

AGENT_SOURCE = "def act(observation):\n    return 7\n"


@pytest.fixture
def play_first_move(play_game):
    return lambda player: play_game(player, "one_machine", steps=2).actions[0, 0]


@pytest.fixture
def write_notebook(write_file):
    def write_notebook(file_name, *cells):
        cells = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
        return write_file(file_name, json.dumps({"cells": cells}))

    return write_notebook


def test_kaggles_directory_is_found_however_its_path_is_built(write_bundle, play_first_move):
    source = """
        import os, pathlib
        paths = [
            os.path.join("/kaggle_simulations", "agent", "one"),
            os.path.join(os.sep, "kaggle_simulations", "agent", "one"),
            open("/kaggle_simulations/agent/path").read(),
        ]
        def act(): return sum(int(pathlib.Path(path).read_text()) for path in paths)
        """
    file_contents = {"main.py": source, "one": "1", "path": "/kaggle_simulations/agent/one"}
    assert (
        play_first_move(write_bundle("B.TAR.GZ", file_contents | {"._main.py": "\0\5\26\7"})) == 3
    )


def test_links_in_a_bundle_are_resolved_or_reported(write_file, tmp_path, play_first_move):
    directory = Path(
        write_file("src/main.py", "def act(): return int(open('new/pick').read())")
    ).parent
    write_file("src/v2/a", "7")
    (directory / "v2" / "pick").hardlink_to(directory / "v2" / "a")
    for link_target in ("v2", "../outside"):
        (directory / "new").unlink(missing_ok=True)
        (directory / "new").symlink_to(link_target)
        with tarfile.open(tmp_path / f"{len(link_target)}.tgz", "w:gz") as archive:
            archive.add(directory, ".")
    assert play_first_move(tmp_path / "2.tgz") == 7
    with pytest.raises(InputError, match="'new' is a link"):
        parse_player(tmp_path / "10.tgz")


@pytest.mark.parametrize("line_ending", ["\r\n", "\r"])
def test_line_endings_and_a_wrong_coding_line_change_nothing(
    line_ending, tmp_path, play_first_move
):
    source = "# coding: cp1252\nNAME = 'éé'; PICK = 1\ndef act():\n\treturn PICK + len(NAME)"
    (tmp_path / "mine.py").write_bytes(source.replace("\n", line_ending).encode())
    assert play_first_move(f"{tmp_path}/mine.py:PICK=15") == 17


def test_a_notebook_plays_what_its_cells_write(write_notebook, play_first_move):
    path = write_notebook(
        "work.ipynb",
        "!pip install kaggle-environments",
        "%%writefile entry.py\nstale",
        "\n%%writefile /kaggle/working/entry.py\nimport picks",
        "%%writefile picks.py\nPICK = 7",
        "%%writefile -a entry.py\ndef act(): return picks.PICK",
    )
    assert play_first_move(path) == 7


def test_a_notebook_of_several_agents_requires_a_file_name_unless_one_is_the_submission(
    write_notebook,
):
    cells = ["%%writefile a.py\nA = 1", "%%writefile b.py\nB = 1"]
    path = write_notebook("two.ipynb", *cells)
    with pytest.raises(InputError, match=r"a\.py, b\.py: name one"):
        parse_player(path)
    assert parse_player(f"{path}/b.py:B=2").sources.main_name == "b.py"
    submission_notebook = write_notebook("three.ipynb", "%%writefile submission.py\n", *cells)
    assert parse_player(submission_notebook).sources.main_name == "submission.py"
    with pytest.raises(InputError, match="no cell"):
        parse_player(write_notebook("none.ipynb", AGENT_SOURCE))


def test_a_directory_listing_ignores_letter_case_and_os_metadata(
    write_file, write_bundle, write_notebook, tmp_path
):
    shutil.copy(write_file("A.PY", AGENT_SOURCE), write_file("._c.py", ""))
    write_bundle("B.TAR.GZ", {"main.py": AGENT_SOURCE})
    write_notebook("C.IPYNB", f"%%writefile other.py\n{AGENT_SOURCE}")
    write_notebook("wrote_a.ipynb", f"%%writefile A.PY\n{AGENT_SOURCE}")
    write_notebook("plots.ipynb", "plot()")
    (tmp_path / "directory.py").mkdir()
    player_names = [Path(player.name).name for player in parse_players([tmp_path])]
    assert player_names == ["A.PY", "B.TAR.GZ", "C.IPYNB"]


def test_a_file_named_like_a_library_is_still_an_agent(write_notebook, write_file, tmp_path):
    cells = [
        f"%%writefile {module_name}.py\nimport random\n{AGENT_SOURCE}"
        for module_name in ("random", "low")
    ]
    write_notebook("one/work.ipynb", *cells)
    for module_name in ("random", "low"):
        write_file(f"two/{module_name}.py", "import random\ndef act(): return 0")
    for directory_name in ("one", "two"):
        player_names = {
            Path(player.name).name for player in parse_players([tmp_path / directory_name])
        }
        assert player_names == {"random.py", "low.py"}


def test_a_file_that_a_notebook_only_appends_to_is_refused(write_notebook):
    path = write_notebook(
        "partial.ipynb", "open('main.py', 'w')", f"%%writefile -a main.py\n{AGENT_SOURCE}"
    )
    with pytest.raises(
        InputError, match=r"no %%writefile cell began main\.py.*file that it writes"
    ):
        parse_player(path)
