import json
import os
import subprocess

import pytest

from local_arena.agent_files.sources import Sources
from local_arena.uploads.compatibility import NEW_NAMES, find_incompatibilities
from local_arena.uploads.findings import is_fit
from local_arena.uploads.static_checks import check_source_code

LAZY_ANNOTATIONS = "from __future__ import annotations\n"
INCOMPATIBLE_SOURCES = [
    'f"{dict(a=1)["a"]}"',
    'f"{len=}"',
    "with (open('/dev/null') as a, open('/dev/null') as b): pass",
    "def f(): return *[], 1",
    "{(): 0}[*[]]",
    "lazy import os",
    "(x := 1)  # noqa",
    "PAIR: tuple = 1, 2",
    "PAIR: tuple = (1), (2)",
    "for x in []:\n try: pass\n finally:\n  if x: continue",
    "def f(scores: list[float]): pass",
    "def f() -> tuple[int, int]: pass",
    "class A:\n counts: dict[str, int] = {}",
    LAZY_ANNOTATIONS + "Scores = list[float]",
    "from collections import deque\nx: deque[int]",
    "from collections.abc import Callable\nx: Callable[[], int]",
    "def f(x: int | None = None): pass",
    "class A: pass\nclass B: pass\ndef f(x: A | B): pass",
    "isinstance(1, int | float)",
    "class Node:\n def copy(self) -> Node: pass",
    "def f(x: Later): pass\nclass Later: pass",
    "DEFAULTS = {'a': 1}\nDEFAULTS | DEFAULTS",
    "import math\nmath.prod([])",
    "import math as m\nm.gcd(2, 4, 6)",
    "from functools import cache",
    "from functools import lru_cache\n@lru_cache\ndef f(): pass",
    "from typing import Literal",
    "import tomllib",
    "'ab'.removeprefix('a')",
    "zip([], [], strict=True)",
    "from dataclasses import dataclass\n@dataclass(slots=True)\nclass A: pass",
]
COMPATIBLE_SOURCES = [
    'f"a={1} {2}=" "b" f"{3}"',
    "PAIR: tuple = (1, 2)",
    "try: pass\nfinally:\n for x in []: continue",
    LAZY_ANNOTATIONS + "def f(x: list[int] | None) -> Later: pass",
    "def f():\n scores: list[int] = []\nf()",
    "def f(x: 'list[int]'): pass",
    "from typing import List\nclass A: pass\ndef f(x: List[A]) -> A: pass",
    "list = [1]\nlist[0]",
    "{1} | {2}, 1 | 2",
    "COUNTS = {'a': 1}\n{1} | COUNTS.keys()",
    "try: from functools import cache\nexcept ImportError: pass",
    "if __name__ == '__main__':\n import tomllib",
    "from functools import lru_cache\n@lru_cache(None)\ndef f(): pass",
    "import numpy\nnumpy.prod([])",
]
RUN_SOURCES_SCRIPT = """
import json, sys
for source in json.load(sys.stdin):
    try:
        exec(source, {})
        print("passes")
    except Exception:
        print("fails")
"""


@pytest.mark.parametrize("source", INCOMPATIBLE_SOURCES)
def test_code_that_fails_in_python_3_7_is_found(source):
    assert find_incompatibilities(source.encode())


@pytest.mark.parametrize("source", COMPATIBLE_SOURCES)
def test_code_that_runs_in_python_3_7_is_accepted(source):
    assert find_incompatibilities(source.encode()) == []


@pytest.mark.skipif("SANTA_OLD_PYTHON" not in os.environ, reason="SANTA_OLD_PYTHON is not set")
def test_python_3_7_agrees_with_the_cases_and_the_table_of_new_names():
    new_name_sources = [
        "from {0} import {2}".format(*qualified_name.rpartition("."))
        if "." in qualified_name
        else f"try: {qualified_name}\nexcept NameError: import {qualified_name}"
        for qualified_name in sorted(NEW_NAMES)
    ]
    for source in new_name_sources:
        exec(source, {})
    failing_sources = INCOMPATIBLE_SOURCES + new_name_sources
    sources = failing_sources + COMPATIBLE_SOURCES
    command = [os.environ["SANTA_OLD_PYTHON"], "-c", RUN_SOURCES_SCRIPT]
    output = subprocess.check_output(command, input=json.dumps(sources), text=True)
    outcomes_by_source = zip(sources, output.split(), strict=True)
    assert [
        source for source, outcome in outcomes_by_source if outcome == "fails"
    ] == failing_sources


def test_incompatibility_is_a_warning_with_its_line_number():
    sources = Sources("main.py", {"main.py": b"x = 1\nPAIR: tuple = 1, 2"})
    (warning,) = [finding for finding in check_source_code(sources) if finding.status != "pass"]
    assert warning.status == "warn"
    assert warning.detail.startswith("main.py, line 2: Python 3.7 cannot run it")


def test_module_in_another_encoding_is_read():
    file_contents = {"main.py": b"import helper", "helper.py": b"# coding: latin-1\n# caf\xe9"}
    assert is_fit(list(check_source_code(Sources("main.py", file_contents))))


def test_ruff_settings_in_the_environment_write_no_file(tmp_path, monkeypatch):
    notes_path = tmp_path / "notes.txt"
    notes_path.write_text("notes")
    monkeypatch.setenv("RUFF_OUTPUT_FILE", str(notes_path))
    monkeypatch.setenv("RUFF_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    assert find_incompatibilities(b"(x := 1)")
    assert list(tmp_path.iterdir()) == [notes_path]
    assert notes_path.read_text() == "notes"


def test_deeply_nested_generated_code_is_checked():
    source = "def act(o): return " + " + ".join(["o.step"] * 1500)
    findings = check_source_code(Sources("main.py", {"main.py": source.encode()}))
    assert [finding.status for finding in findings] == ["pass"]
