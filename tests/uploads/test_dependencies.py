import tarfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.laws import Rules
from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import parse_player
from local_arena.common.errors import InputError
from local_arena.contests.check import check
from local_arena.uploads.dependencies import collect_dependencies, minimize_file_set
from local_arena.uploads.packing import write_upload

pytestmark = pytest.mark.usefixtures("reuse_workers")

SHORT_TERMS = Terms(Rules(steps=5))
AGENT_SOURCE = '''"""A docstring."""
from __future__ import annotations
import ctypes, os
import tools.offset
def read_with_libc(name):
    libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(9)
    libc.read(libc.open(name.encode(), 0), text, 8)
    return int(text.value or 0)
SHIFT = read_with_libc("model%d.bin" % 2) + os.path.exists("flag")
open("log.txt", "w"), open("out" + "put/log", "w")
if __name__ == "__main__":
    import passwords
    open(".private")
def act(observation):
    return SHIFT + tools.offset.OFFSET + int(open(f"seat{observation.agentIndex}.txt").read())
'''
REQUIRED_FILES = {
    "tools/offset.py": "OFFSET = 1",
    "model2.bin": "20",
    "flag": "",
    "seat0.txt": "3",
    "seat1.txt": "4",
}
UNUSED_FILES = (".private", "passwords.py", "log.txt", "model1.bin", "tools/notes.py", "output/old")


@pytest.fixture
def player(write_file):
    for file_name, file_content in (dict.fromkeys(UNUSED_FILES, "") | REQUIRED_FILES).items():
        write_file(f"project/{file_name}", file_content)
    return parse_player(write_file("project/mine.py", AGENT_SOURCE))


def test_bundle_holds_the_required_files_and_plays_the_same_actions(player, play_game, tmp_path):
    output_path = tmp_path / "upload.tar.gz"
    dependencies = write_upload(player, output_path, SHORT_TERMS)
    with tarfile.open(output_path) as archive:
        assert set(archive.getnames()) == {"main.py", "output", *REQUIRED_FILES}
    assert dependencies.excluded_names == [".private", "log.txt"]
    assert play_game(output_path, output_path, steps=2).actions.tolist() == [[25], [26]]
    assert {finding.status for finding in check(output_path)} == {"pass"}


def test_include_adds_files_and_must_match_one(player, tmp_path):
    packed_files = collect_dependencies(player, SHORT_TERMS, ["model*", "tools"]).sources.files
    assert {"model1.bin", "tools/notes.py"} <= packed_files.keys()
    assert ".private" not in packed_files
    with pytest.raises(InputError, match="--include nothing"):
        write_upload(player, tmp_path / "upload.tar.gz", SHORT_TERMS, ["nothing"])


def test_nondeterministic_agent_includes_no_unused_file(write_file):
    write_file("secret.txt", "")
    source = "import os\nNAME = 'secret.txt'\ndef act(): return os.urandom(1)[0] % 100"
    sources, excluded_names = collect_dependencies(
        parse_player(write_file("mine.py", source)), SHORT_TERMS
    )
    assert (list(sources.files), excluded_names) == (["mine.py"], ["secret.txt"])


def test_minimization_rejects_inconsistent_trials():
    # One trial reports that "b" is required, and a repeated trial contradicts it.
    trial_results = iter([False, True, False, True, True])
    assert minimize_file_set(["a", "b"], lambda _: next(trial_results), 3) is None


@given(st.sets(st.sampled_from("abcdefg")))
def test_minimization_finds_exactly_the_required_files(required_files):
    assert minimize_file_set([*"abcdefg"], required_files.issubset, 3) == required_files


@pytest.mark.parametrize(
    "path_expression", ["'lib'", "'/kaggle_simulations/agent/lib/'", "os.path.join(HERE, 'lib')"]
)
def test_module_in_a_subdirectory_on_sys_path_counts_as_code(path_expression, write_file):
    write_file("lib/endgame.py", "")
    write_file("lib/other.py", "")
    source = f"sys.path.insert(0, {path_expression})\ndef load(): import endgame"
    code_files = parse_player(write_file("mine.py", source)).sources.code
    assert list(code_files) == ["mine.py", "lib/endgame.py"]


def test_include_follows_symlinks_and_skips_the_previous_output(write_file, tmp_path):
    player = parse_player(write_file("project/mine.py", "def act(): return 0"))
    output_path = tmp_path / "project/upload.tgz"
    write_file("external/a.txt", "")
    (tmp_path / "project/models").symlink_to(tmp_path / "external")
    for include_patterns in (["models/*.txt"], ["*"]):
        packed_files = write_upload(
            player, output_path, SHORT_TERMS, include_patterns
        ).sources.files
        assert list(packed_files) == ["main.py", "models/a.txt"]
    write_file("project/main.py", "")
    with pytest.raises(InputError, match=r"becomes main\.py in a bundle"):
        write_upload(player, output_path, SHORT_TERMS, ["main.py"])


def test_output_never_replaces_a_file_that_a_trial_game_reads(write_file):
    model_path = Path(write_file("model1.tgz", "7"))
    player = parse_player(
        write_file("mine.py", "def act(): return int(open('model%d.tgz' % 1).read())")
    )
    with pytest.raises(InputError, match="is an input"):
        write_upload(player, model_path, SHORT_TERMS, should_overwrite=True)
    assert model_path.read_text() == "7"
