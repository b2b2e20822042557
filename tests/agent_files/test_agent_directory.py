import gzip
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from agent.laws import Rules
from local_arena.agent_files import directory_copy
from local_arena.agent_files.agent_directory import MAX_UNNAMED_ENTRY_COUNT, select_copied_names
from local_arena.agent_files.directory_copy import MAX_SCANNED_ENTRY_COUNT, DirectoryCopy
from local_arena.agent_files.jobs import Job, Terms, play_games
from local_arena.agent_files.player import parse_player
from local_arena.common.errors import InputError
from local_arena.common.paths import MAX_UNPACKED_BYTES
from local_arena.contests.arena import Arena
from local_arena.contests.match import match

MODIFYING_STATEMENTS = {
    "resolved path": 'Path("table%d.json" % 0).resolve().write_text("changed!")',
    "dot-dot path": 'open("mod" + "els/../table%d.json" % 0, "w").close()',
    "scandir": '[os.remove(entry) for entry in os.scandir("mod" + "els")]',
    "shell": 'os.system("echo more >> tab*; rm -r mod*; touch new; ln -s ../../seat-tmp models")',
    "native code": 'sqlite3.connect("memory%d.db" % 0).executescript("CREATE TABLE new (x)")',
    "same size": 'os.write(os.open("table%d.json" % 0, os.O_WRONLY), b"O")',
    "memory map": 'mmap.mmap(os.open("table%d.json" % 0, os.O_RDWR), 0).write(b"O")',
    "new files": 'os.mkdir("new"), Path("new/w").write_text("!"), Path("models/0").write_text("!")',
    "renaming": 'os.rename("table%d.json" % 0, "models/w")',
    "PWD variable": 'Path(os.environ["PWD"], "table%d.json" % 0).write_text("changed!")',
    "whole directory": "shutil.rmtree(os.getcwd())",
}
# Each is an expression on the variable `path`, which no string literal names.
ACCESS_EXPRESSIONS = {
    "open": "open(path).read()",
    "append": "open(path, 'a').write('more')",
    "exists": "os.path.exists(path)",
    "absolute path": "(Path.cwd() / path).is_file()",
    "access": "os.access(path, os.R_OK)",
    "native code": "ctypes.CDLL(None).open(path.encode(), 0)",
    "subprocess": "os.system('cat ' + path)",
}
KERNEL_DETECTED_ACCESSES = ("access", "native code", "subprocess")


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def has_access_times(directory):
    link_path = directory / "link"
    link_path.symlink_to(directory)
    os.utime(link_path, (0, 0), follow_symlinks=False)
    has_access_time = link_path.exists() and link_path.lstat().st_atime > 0
    link_path.unlink()
    return has_access_time


def play_first_moves(path, game_count=2, engine="arena"):
    players = parse_player(path), parse_player("one_machine")
    terms = Terms(Rules(steps=2), engine=engine)
    episodes = list(play_games(Job(players, terms, range(0, 2 * game_count, 2))))
    assert not episodes[0].forfeits, episodes[0].forfeits[0].traceback
    return [int(episode.actions[0, 0]) for episode in episodes]


def write_agent(directory, statement, path=""):
    """Write an agent that runs `statement` on load and plays `MACHINE`, and return its path."""
    agent_path = directory / "mine.py"
    agent_path.write_text(
        "import ctypes, glob, os\nfrom pathlib import Path\n"
        f"MACHINE, path = 0, bytes.fromhex({path.encode().hex()!r}).decode()\n"
        f"{statement}\ndef act(): return int(MACHINE)"
    )
    return agent_path


@pytest.fixture(scope="module")
def large_directory(tmp_path_factory):
    """An agent's directory that exceeds both budgets. No test may change its data."""
    project_directory = tmp_path_factory.mktemp("project")
    directory = project_directory / "src"
    for relative_path in ("src/logs/archive", "models", "agent"):
        (project_directory / relative_path).mkdir(parents=True)
    for index in range(MAX_UNNAMED_ENTRY_COUNT + 1):
        (directory / f"logs/archive/{index}.json").touch()
        (directory / f"logs/{index}.json").write_text("5")
    for relative_path in (
        "src/logs/summary.txt",
        "src/large.bin",
        "models/stride.txt",
        "agent/weights.txt",
    ):
        (project_directory / relative_path).write_text("7")
    os.truncate(directory / "large.bin", MAX_UNPACKED_BYTES + 1)
    return directory


@pytest.mark.parametrize("extra_file_count", [0, MAX_SCANNED_ENTRY_COUNT])
@pytest.mark.parametrize("modification_name", MODIFYING_STATEMENTS)
def test_writes_affect_neither_the_users_files_nor_a_later_game(
    modification_name, extra_file_count, write_file, tmp_path
):
    for index in range(extra_file_count):
        write_file(f"src/empty/{index}", "")
    source = f"""
        import mmap, os, shutil, sqlite3
        from pathlib import Path
        files = filter(Path.is_file, Path().rglob("*[0w]*"))
        content = b"".join(sorted(path.read_bytes() for path in files))
        {MODIFYING_STATEMENTS[modification_name]}
        def act(): return int(content == b"modeloriginal")
        """
    for relative_path, file_content in {
        "table0.json": "original",
        "models/w": "model",
        "memory0.db": "",
    }.items():
        write_file(f"src/{relative_path}", file_content)
    path = write_file("src/mine.py", source)
    expected_tree = read_tree(tmp_path / "src")
    assert play_first_moves(path, 3) == [1, 1, 1]
    assert read_tree(tmp_path / "src") == expected_tree


def test_symbolic_links_are_copied_as_their_targets(write_file, tmp_path):
    write_file("store/weights.txt", "7"), write_file("src/notes.txt", "")
    link_targets = {
        "models": "../store",
        "latest": "../store/weights.txt",
        "up": "..",
        "gone": "none",
    }
    for relative_path, target_path in link_targets.items():
        (tmp_path / "src" / relative_path).symlink_to(target_path)
    statement = (
        "MACHINE = int(open(path).read()) + int(open('latest').read()) + os.path.exists('gone')\n"
        "open(path, 'w'), open('latest', 'w')"
    )
    assert play_first_moves(write_agent(tmp_path / "src", statement, "models/weights.txt")) == [
        14,
        14,
    ]
    assert (tmp_path / "store/weights.txt").read_text() == "7"


def test_computed_names_are_found_and_modification_times_are_kept(write_file):
    source = """
        import glob, importlib, os
        newest = max(glob.glob("m*/v?"), key=os.path.getmtime)
        pick = int(open(newest).read()) + importlib.import_module("p%d" % 1).PICK
        def act(): return pick
        """
    write_file("models/v1", "7"), write_file("p1.py", "PICK = 2")
    os.utime(write_file("models/v2", "1"), (9, 9))
    assert play_first_moves(write_file("mine.py", source)) == [9, 9]


@pytest.mark.parametrize(
    ("path_literal", "expected_count"),
    [
        ("''", 2),
        ("'logs/7.json'", 2),  # which is among `sources.files`
        ("'large.bin'", 3),
        ("'*.bin'", 3),
        ("f'la{path}.bin'", 3),
        ("'la%s.bin'", 3),
        ("'*', f'{path}.bin'", 2),
        ("'logs/archive'", MAX_UNNAMED_ENTRY_COUNT + 4),
        ("'logs/*.json'", 2 * MAX_UNNAMED_ENTRY_COUNT + 5),
        ("f'logs/game{path}.json'", 2 * MAX_UNNAMED_ENTRY_COUNT + 5),
    ],
)
def test_named_paths_are_copied_whatever_their_size(path_literal, expected_count, large_directory):
    copied_names = select_copied_names(
        parse_player(write_agent(large_directory, path_literal)).sources
    )
    assert {"logs/", "logs/summary.txt"} <= set(copied_names)
    assert len(copied_names) == expected_count


def test_deleting_more_files_than_the_budget_leaves_the_originals(large_directory):
    statement = "MACHINE = len([os.remove(name) for name in glob.glob(path)]) % 100"
    path = write_agent(large_directory, statement, "logs/*.json")
    assert play_first_moves(path) == [1, 1]
    assert len(list(large_directory.glob("logs/*.json"))) == MAX_UNNAMED_ENTRY_COUNT + 1


def test_overwriting_one_of_many_logs_leaves_the_original(large_directory):
    statement = "MACHINE = open('logs/0.json').read(); open('logs/0.json', 'w').write('9')"
    assert play_first_moves(write_agent(large_directory, statement)) == [5, 5]
    assert (large_directory / "logs/0.json").read_text() == "5"


def test_paths_that_are_not_omitted_do_not_stop_the_game(large_directory):
    statement = (
        "MACHINE = not any(map(os.path.exists, [path, '../none', '../agent/none', '../../none']))\n"
        "MACHINE += len(glob.glob(path[:5] + '*.txt')) + os.path.exists('../src/mine.py')\n"
        "open(path, 'w'), open('../none', 'w')"
    )
    assert play_first_moves(write_agent(large_directory, statement, "logs/new.json")) == [3, 3]


@pytest.mark.parametrize("access_kind", ACCESS_EXPRESSIONS)
@pytest.mark.parametrize("relative_path", ["large.bin", "../models/stride.txt"])
def test_using_an_omitted_path_stops_the_game(
    relative_path, access_kind, large_directory, tmp_path
):
    if access_kind in KERNEL_DETECTED_ACCESSES and not has_access_times(tmp_path):
        pytest.skip("the temporary directory's file system keeps no access times")
    expected_message = (
        r"large\.bin', which was left out"
        if relative_path == "large.bin"
        else "models.* is outside"
    )
    with pytest.raises(InputError, match=expected_message):
        play_first_moves(
            write_agent(large_directory, ACCESS_EXPRESSIONS[access_kind], relative_path)
        )


@pytest.mark.parametrize(
    ("statement", "path", "expected_name"),
    [
        ("open(path)", "logs/7.json", "src/logs/7.json"),
        ("os.listdir(path)", "logs/archive", "src/logs/archive"),
        ("list(Path().rglob(path))", "*.json", "src/logs/archive"),
        ("list(Path().glob(path))", "**/*.json", "src/logs/archive"),
        ("(Path.cwd().parent / path).exists()", "models/stride.txt", "models/stride.txt"),
        ("os.path.exists(path)", "../agent/weights.txt", "agent/weights.txt"),
        ("os.path.exists(path)", "../../{}/models", "models"),
    ],
)
def test_the_error_names_the_omitted_path(statement, path, expected_name, large_directory):
    project_directory = large_directory.parent
    with pytest.raises(InputError) as error_info:
        play_first_moves(
            write_agent(large_directory, statement, path.format(project_directory.name))
        )
    assert repr(str(project_directory / expected_name)) in str(error_info.value)


def test_using_an_omitted_path_stops_kaggles_runner_too(large_directory):
    path = write_agent(large_directory, ACCESS_EXPRESSIONS["exists"], "../models/stride.txt")
    with pytest.raises(InputError, match=r"stride\.txt"):
        play_first_moves(path, engine="kaggle")


def test_a_model_is_copied_once_for_all_games_and_settings(write_file, play_game, tmp_path):
    write_file("src/model.bin", "")
    source = f"""
        import os
        PICK = 1
        status = os.stat("model.bin")
        print(status.st_ino, status.st_ctime_ns, file=open({str(tmp_path / "log")!r}, "a"))
        def act(): return PICK
        """
    path = write_file("src/mine.py", source)
    for machine in (2, 3, 3, 2):
        assert play_game(f"{path}:PICK={machine}", "one_machine", steps=2).actions[0, 0] == machine
    assert len(set((tmp_path / "log").read_text().splitlines())) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
def test_restoring_a_large_copy_visits_only_the_changed_files(write_file, tmp_path, monkeypatch):
    for index in range(MAX_SCANNED_ENTRY_COUNT):
        write_file(f"src/logs/{index}.json", "original")
    monkeypatch.chdir(tmp_path)
    agent_copy = DirectoryCopy(
        parse_player(write_agent(tmp_path / "src", "'logs'")).sources, "mine.py"
    )
    agent_copy.restore({})
    expected_tree = read_tree(agent_copy.directory)
    for relative_path in ("logs/7.json", "logs/new.json"):
        (agent_copy.directory / relative_path).write_text("changed")
    get_fingerprint = Mock(wraps=directory_copy._get_fingerprint)
    monkeypatch.setattr(directory_copy, "_get_fingerprint", get_fingerprint)
    agent_copy.restore({})
    assert read_tree(agent_copy.directory) == expected_tree
    assert {Path(call.args[0]).name for call in get_fingerprint.mock_calls} == {"mine.py", "7.json"}
    agent_copy.delete()


@pytest.mark.parametrize(
    "expression",
    [
        "[name for _, _, names in os.walk('.') for name in names if name == 'w']",
        "glob.glob('**/w', recursive=True)",
        "[name for name in glob.glob('**', recursive=True) if name.endswith('w')]",
        "list(Path().glob('*/w'))",
    ],
)
def test_a_directory_scan_skips_an_omitted_file_but_access_is_detected(
    expression, write_file, tmp_path
):
    write_file("store/w", "")
    os.truncate(write_file("large.bin", ""), MAX_UNPACKED_BYTES + 1)
    search_statement = f"MACHINE = len({expression})"
    assert play_first_moves(write_agent(tmp_path, search_statement)) == [1, 1]
    for access_kind in ("open", "native code"):
        for statements in (
            [ACCESS_EXPRESSIONS[access_kind], search_statement],
            [search_statement, ACCESS_EXPRESSIONS[access_kind]],
        ):
            if access_kind == "native code" and not has_access_times(tmp_path):
                continue
            with pytest.raises(InputError, match=r"large\.bin"):
                play_first_moves(write_agent(tmp_path, "\n".join(statements), "large.bin"), 1)


def test_a_recursive_search_skips_git_and_virtual_environments(write_file, tmp_path):
    for index in range(MAX_UNNAMED_ENTRY_COUNT + 1):
        write_file(f"venv/lib/{index}.npy", "")
    for relative_path in ("venv/pyvenv.cfg", ".git/objects/0.npy", "store/weights.npy"):
        write_file(relative_path, "")
    statement = (
        "VERSION = 'v%d'\n"
        "MACHINE = len(list(Path().rglob(path))) + len(glob.glob('**/' + path, recursive=True))\n"
        "MACHINE += sum(name.endswith('y') for _, _, names in os.walk('.') for name in names)"
    )
    assert play_first_moves(write_agent(tmp_path, statement, "*.npy")) == [4, 4]


def test_no_standard_library_function_is_patched(write_file):
    source = """
        import builtins, importlib._bootstrap, io, os, shutil
        native = [builtins.open, io.open, os.stat, os.listdir, os.remove, os.open, os.chdir]
        pure = [shutil.rmtree, importlib._bootstrap._find_and_load, type(os.environ).__getitem__]
        is_intact = {type(function) for function in native} == {type(len)}
        is_intact &= not any("local_arena" in function.__code__.co_filename for function in pure)
        def act(): return int(is_intact)
        """
    assert play_first_moves(write_file("mine.py", source), 1) == [1]


def test_a_traceback_shows_the_users_original_line(write_file, play_game):
    source_line = 'open("/kaggle_simulations/agent/data/pick.txt")'
    path = write_file("mine.py", f"{source_line}\ndef act(): return 0")
    traceback = play_game(path, "one_machine", steps=2).forfeits[0].traceback
    assert f'File "{path}", line 1, in <module>\n    {source_line}\nFileNotFoundError' in traceback
    assert traceback.endswith("'/kaggle_simulations/agent/data/pick.txt'\n")


def test_buffered_log_files_are_flushed_after_each_game(write_file, tmp_path):
    source = f"""
        import gzip, logging, logging.handlers
        log = logging.getLogger("mine")
        log.addHandler(logging.handlers.MemoryHandler(
            999, target=logging.FileHandler("{tmp_path}/logging")))
        plain, zipped = open("{tmp_path}/plain", "a"), gzip.open("{tmp_path}/zipped", "at")
        def act(observation):
            log.warning("move"), plain.write("move\\n"), zipped.write("move\\n")
            return 0
        """
    match(
        write_file("src/mine.py", source), "one_machine", 4, Terms(Rules(steps=6)), Arena(1, None)
    )
    log_contents = [
        (tmp_path / relative_path).read_bytes() for relative_path in ("logging", "plain", "zipped")
    ]
    assert log_contents[0] == log_contents[1] == gzip.decompress(log_contents[2]) == b"move\n" * 20


def test_a_module_with_a_numba_cache_plays(write_file):
    write_file("fast.py", "import numba\n@numba.njit(cache=True)\ndef add_seven(x): return x + 7")
    path = write_file("mine.py", "import fast\ndef act(obs): return fast.add_seven(obs.step)")
    command = [sys.executable, "-c", "import fast; fast.add_seven(1)"]
    subprocess.run(command, cwd=Path(path).parent, check=True)
    assert play_first_moves(path) == [7, 7]
