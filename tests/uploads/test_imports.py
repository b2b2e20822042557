import sys

import pytest

from local_arena.agent_files.player import parse_player
from local_arena.agent_files.sources import Sources
from local_arena.contests.check import check, is_fit
from local_arena.uploads.building import build_upload
from local_arena.uploads.dependencies import collect_dependencies
from local_arena.uploads.missing_imports import check_unreached_imports
from local_arena.uploads.packing import write_upload
from local_arena.uploads.reachability import find_reachable_code

pytestmark = pytest.mark.usefixtures("reuse_workers")

AGENT_SOURCE = "\ndef act(o): return 0"
IMPORTING_FUNCTION = "def load():\n import target\n"
IMPORTING_CLASS = "class A:\n def load(self):\n  import target\n"
REACHABLE_SOURCES = [
    "def act(o):\n if o.reward > 900:\n  import target",
    IMPORTING_FUNCTION + "def act(o): return o.reward > 900 and load()",
    IMPORTING_FUNCTION + "HANDLERS = {1: load}" + AGENT_SOURCE,
    IMPORTING_FUNCTION + "def act(o): return globals()[o.name]()",
    IMPORTING_CLASS + "def act(o): return A().load()",
    IMPORTING_CLASS + "def act(o): return getattr(A(), 'load')()",
    IMPORTING_CLASS + "def act(o): return getattr(A(), f'lo{o.name}')()",
    IMPORTING_CLASS.replace("load", "__call__") + "act = A()",
    IMPORTING_CLASS.replace("A:", "A(Thread):") + "def act(o): A().start()",
    "@register\n" + IMPORTING_FUNCTION + AGENT_SOURCE,
    AGENT_SOURCE + "\n" + IMPORTING_FUNCTION,
    IMPORTING_FUNCTION + "def temporary(): pass\ndel temporary",
    "def other(): pass\n" + IMPORTING_FUNCTION + "def other(): pass",
    "from helper import load",
    "from helper import *",
    "from helper import load as renamed\ndef act(o): renamed()",
    "import helper\ndef act(o): helper.load()",
    "IS_LATE = False\ndef act(o):\n global IS_LATE\n if IS_LATE:\n  import target\n IS_LATE = True",
    "DEBUG = False\ndef act(o):\n if DEBUG or o.step:\n  import target",
    "if __name__ == '__main__': pass\nelse: import target",
    "import random\nif random.random() < 0.001: import target",
    "def act(o): importlib.import_module('target')",
    "NAMES = ['get']\ndef act(o): __import__(f'tar{NAMES[o.step]}')",
]
UNREACHABLE_SOURCES = [
    IMPORTING_FUNCTION + AGENT_SOURCE,
    IMPORTING_FUNCTION + AGENT_SOURCE + "\nif __name__ == '__main__': load()",
    IMPORTING_FUNCTION
    + "def main(): load()"
    + AGENT_SOURCE
    + "\nif '__main__' == __name__: main()",
    "@functools.cache\n" + IMPORTING_FUNCTION + AGENT_SOURCE,
    IMPORTING_CLASS + "def act(o): return A().play()",
    IMPORTING_CLASS.replace("load", "__init__") + AGENT_SOURCE,
    "from helper import load" + AGENT_SOURCE,
    "from typing import TYPE_CHECKING\nif TYPE_CHECKING: import target",
    "DEBUG = False\ndef act(o):\n if DEBUG and o.step:\n  import target",
    "MODE = 'play'\nif MODE in ('train', 'upload'): import target",
    "DEBUG = 0\ndef act(o):\n if not DEBUG: return 0\n import target",
]
RARE_IMPORT_AGENT = """
def act(o):
    if o.reward > 1900:
        from endgame import ACTION
        return ACTION
    return 0
"""


def create_sources(main_source, other_files):
    file_contents = {"main.py": main_source} | other_files
    return Sources(
        "main.py", {file_name: source.encode() for file_name, source in file_contents.items()}
    )


@pytest.mark.parametrize("source", REACHABLE_SOURCES + UNREACHABLE_SOURCES)
def test_import_is_reachable_only_if_a_game_could_execute_it(source):
    sources = create_sources(source, {"helper.py": IMPORTING_FUNCTION, "target.py": ""})
    is_reachable = "target.py" in find_reachable_code(sources).file_names
    assert is_reachable == (source in REACHABLE_SOURCES)


@pytest.mark.parametrize(
    ("statement", "missing_module"),
    [
        ("import absent", "absent"),
        ("import package.absent", "package.absent"),
        ("from package import absent", "package.absent"),
        ("from package import ATTRIBUTE, present", None),
        ("from package.present import anything", None),
        ("import extension, numpy, generated", None),
        ("try: import absent\n except ImportError: pass", None),
        ("try: import sibling\n except ImportError: pass", "sibling.py"),
        ("sys.path.insert(0, 'lib'); import nested", "lib/nested.py"),
    ],
)
def test_unreached_import_fails_if_the_upload_lacks_the_module(
    statement, missing_module, write_file, tmp_path
):
    write_file("sibling.py", "")
    write_file("lib/nested.py", "")
    file_contents = {
        "package/__init__.py": "ATTRIBUTE = 1",
        "package/present.py": "",
        "extension.so": "",
    }
    upload_sources = create_sources(f"def act(o):\n {statement}", file_contents)
    findings = check_unreached_imports(upload_sources, [tmp_path], {"generated"})
    expected_detail = (
        f"main.py, line 2: a game may import {missing_module}, which is missing from the upload"
    )
    assert [finding.detail for finding in findings] == [expected_detail] * bool(missing_module)


def test_module_that_no_game_can_import_is_excluded_and_the_upload_is_fit(
    write_file, tmp_path, short_terms
):
    write_file("project/target.py", "KEY = 'secret'")
    source = IMPORTING_FUNCTION + AGENT_SOURCE + "\nif __name__ == '__main__': load()"
    path = write_file("project/mine.py", source)
    upload_record = build_upload(path, tmp_path / "upload.tar.gz", terms=short_terms).as_dict()
    assert (len(upload_record["members"]), upload_record["left_out"], upload_record["fit"]) == (
        1,
        ["target.py"],
        True,
    )
    assert upload_record["findings"][-1]["check"] == "Kaggle's runner"
    assert is_fit(check(path, real_runner=False))
    assert write_upload(parse_player(path), tmp_path / "single.py", short_terms).excluded_names == [
        "target.py"
    ]


def test_module_that_only_rare_games_import_is_missing_until_included(
    write_file, tmp_path, short_terms, monkeypatch
):
    monkeypatch.setitem(sys.modules, "kaggle_environments", None)  # to skip the runner's games
    write_file("project/endgame.py", "ACTION = 1")
    path, output_path = write_file("project/mine.py", RARE_IMPORT_AGENT), tmp_path / "upload.tar.gz"
    upload_record = build_upload(path, output_path, terms=short_terms).as_dict()
    assert (upload_record["members"], upload_record["left_out"]) == (["main.py"], ["endgame.py"])
    (failure,) = [finding for finding in upload_record["findings"] if finding["status"] == "fail"]
    assert "endgame.py, which is missing from the upload" in failure["detail"]
    assert "--include endgame.py" in failure["fix"]
    assert not is_fit(check(output_path, real_runner=False))
    assert not is_fit(check(path, real_runner=False))
    assert is_fit(build_upload(path, output_path, ["endgame.py"], terms=short_terms).findings)


def test_dependencies_hold_only_the_modules_that_trial_games_import(write_file, short_terms):
    write_file("package/__init__.py", "")
    write_file("package/used.py", "def upload():\n from . import unused")
    write_file("package/unused.py", "")
    write_file("optional.py", "")
    write_file("computed.py", "")
    source = """
        import package.used
        __import__("comp" + "uted")
        try: import optional
        except ImportError: pass
        def act(o): return 0
        """
    sources, excluded_names = collect_dependencies(
        parse_player(write_file("mine.py", source)), short_terms
    )
    expected_modules = {"computed.py", "optional.py", "package/__init__.py", "package/used.py"}
    assert sources.files.keys() == {"mine.py", *expected_modules}
    assert excluded_names == ["package/unused.py"]


def test_sibling_named_like_a_standard_module_gets_no_include_suggestion(
    write_file, short_terms, capfd
):
    write_file("random.py", AGENT_SOURCE)
    source = """
        import random
        def act(o): return random.SystemRandom().randrange(100)
        if __name__ == "__main__":
            print("random.py")
        """
    sources, excluded_names = collect_dependencies(
        parse_player(write_file("mine.py", source)), short_terms
    )
    assert (list(sources.files), excluded_names) == (["mine.py"], [])
    assert "--include" not in capfd.readouterr().err
