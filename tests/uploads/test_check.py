import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from local_arena.common.paths import get_cache_root
from local_arena.contests.check import check, is_fit
from local_arena.uploads.building import build_upload

pytestmark = pytest.mark.usefixtures("reuse_workers")

# Its optional dependencies take three quarters of the import, which every game of a check repeats.
IMPORT_LIGHTGBM = (
    "import sys; sys.modules.update(sklearn=None, pandas=None, pyarrow=None); import lightgbm"
)
EXPECTED_FIX_BY_SOURCE = {
    "\ufeffdef act(o): return 0": "without a byte-order mark",
    "def act(o) return 0": "fix the error",
    "import numpy\ndef act(o): return numpy.argmax([1])": "int(machine)",
    "def act(o): return 1 if o.step else None": "every path",
    "def act(o): return 0 if o.agentIndex == 0 else -1": "from 0 to",
    "HERE = __file__\ndef act(o): return 0": "__raw_path__",
    "def act(o): return 0\ndef helper(a, b, c): return 0": "last in the file",
    "import helper\ndef act(o): return 0": ".tar.gz",
    "def agent(o, c): return helper()\ndef helper(): return 3": "move agent to the end",
    "%%writefile main.py": "notebook command",
    "import agent.laws\ndef act(o): return 0": "copy the code",
    "open('helper.py')\ndef act(o): return 0": "files beside it",
    "def act(o): return 0\nclass Notes: pass": "move act to the end",
    "import numpy\ndef act(o): return int(numpy.ones(1))": ".item()",
    "import os\nos.environ['SANTA_STORE']\ndef act(o): return 0": "environment variables",
    "import os\ndef act(o): os._exit(0)": "os._exit",
    "import time\ndef act(o): time.sleep(0.4); return 0": "0.25 s",
}


def join_messages(findings, status):
    matching_findings = [finding for finding in findings if finding.status == status]
    return " ".join(f"{finding.detail} {finding.fix}" for finding in matching_findings)


def check_in_arena(path):
    return check(path, real_runner=False)


def get_statuses(findings):
    return {finding.status for finding in findings}


@pytest.mark.parametrize(("source", "expected_fix"), EXPECTED_FIX_BY_SOURCE.items())
def test_each_failure_has_its_fix(source, expected_fix, write_file):
    write_file("helper.py", "")
    findings = check(write_file("mine.py", source), bank=0.3, real_runner=False)
    assert not is_fit(findings)
    assert any(expected_fix in finding.fix for finding in findings if finding.status == "fail")


def test_every_external_dependency_is_reported(write_file, tmp_path, monkeypatch):
    for file_name in (
        "model.txt",
        "by_path.py",
        "by_variable.py",
        "site-packages/copied.py",
        "x.db",
    ):
        write_file(f"external/{file_name}", "")
    external_directory = tmp_path / "external"
    monkeypatch.setenv("PYTHONPATH", f"{external_directory}:{external_directory}/site-packages")
    monkeypatch.syspath_prepend(external_directory / "site-packages")
    source = f"""
        import os, sqlite3, sys
        try: import by_variable
        except ImportError: pass
        sys.path.insert(0, "{external_directory}")
        import by_path, copied
        def act(o):
            if o.step == 1500:
                open("{external_directory}/model.txt")
                sqlite3.connect("{external_directory}/x.db")
                open("{external_directory}/log.txt", "w")
            return 0
        """
    failure_messages = join_messages(check_in_arena(write_file("project/mine.py", source)), "fail")
    for file_name in ("model.txt", "by_path.py", "by_variable.py", "copied", "x.db", "log.txt"):
        assert file_name in failure_messages


def test_model_opened_by_native_code_is_reported(write_file, tmp_path):
    lightgbm, numpy = pytest.importorskip("lightgbm"), pytest.importorskip("numpy")
    dataset = lightgbm.Dataset(numpy.eye(3), numpy.ones(3))
    lightgbm.train({"verbose": -1, "num_threads": 1}, dataset, 1).save_model(tmp_path / "v2.txt")
    source = f"""
        {IMPORT_LIGHTGBM}
        lightgbm.Booster(model_file="{tmp_path}/v%d.txt" % 2)
        def act(o): return 0
        """
    findings = check_in_arena(write_file("project/mine.py", source))
    assert [finding.detail for finding in findings if finding.status == "fail"] == [
        f"opens {tmp_path}/v2.txt, which the upload lacks"
    ]


def test_fallback_to_the_uploaded_copy_is_fit(write_file, write_bundle):
    source = f"""
        import os, tempfile
        paths = [{write_file("action.txt", "")!r}, "action.txt"]
        paths.append("/kaggle_simulations/agent/action.txt")
        ACTION = int(open(next(filter(os.path.exists, paths))).read())
        tempfile.TemporaryFile()
        if __name__ == "__main__":
            import local_arena
        def act(o): return ACTION
        """
    findings = check_in_arena(write_bundle("b.tar.gz", {"main.py": source, "action.txt": "7"}))
    assert get_statuses(findings) == {"pass"}, findings


def test_bundle_must_be_gzipped_and_within_the_size_limit(write_bundle):
    path = write_bundle("plain.tar.gz", {"main.py": "def act(o): return 0"}, "w")
    assert "gzip" in join_messages(check(path), "fail")
    os.truncate(path, 100_000_001)
    assert "limit of 100 MB" in join_messages(check(path), "fail")


APPEND_TO_PATH = "import sys\nsys.path.append('/kaggle_simulations/agent/lib')\n"
DEFERRED_IMPORT = "def act(o):\n    import inner\n    return 0"
RUNNER_CASES = [  # main.py, a status, and text in the findings of that status ("" for no finding)
    ("open('action.txt')\ndef act(o): return 0", "fail", "never enters"),
    (APPEND_TO_PATH + DEFERRED_IMPORT, "fail", "path.insert(0, '/kaggle_simulations/agent/lib')"),
    ("from sys import stderr\ndef act(o): return stderr.write('') * 0", "fail", "file=sys.stderr"),
    ("def act(o, c): return len(c.__raw_path__) * 0", "fail", "as a key"),
    (APPEND_TO_PATH.replace("append(", "insert(0, ") + DEFERRED_IMPORT, "warn", ""),
    ("import outer\ndef act(o): return 0", "warn", "1.7.11"),
    ("def act(o, c): return len(c['__raw_path__']) * 0", "warn", "1.7.11"),
]
RUNNER_SCRIPT = """
import os, sys
from kaggle_environments import make
for path in sys.argv[1:]:
    if not os.fork():
        print(make("mab", {"episodeSteps": 4}).run([path, "random"])[-1][0].status, flush=True)
        os._exit(0)
    os.wait()
"""


def test_verdicts_match_the_kaggle_runner(write_bundle, tmp_path):
    verdicts, main_paths = [], []
    for index, (source, status, expected_text) in enumerate(RUNNER_CASES):
        file_contents = {"main.py": source, "action.txt": "", "outer.py": "", "lib/inner.py": ""}
        bundle_path = write_bundle(f"{index}.tar.gz", file_contents)
        findings = check_in_arena(bundle_path)
        messages = join_messages(findings, status)
        assert expected_text in messages if expected_text else not messages
        verdicts.append("DONE" if is_fit(findings) else "INVALID")
        directory = tmp_path / str(index)
        with tarfile.open(bundle_path) as archive:
            archive.extractall(directory, filter="data")
        main_paths.append(directory / "main.py")
        main_paths[-1].write_text(source.replace("/kaggle_simulations/agent", str(directory)))
    command = [sys.executable, "-c", RUNNER_SCRIPT, *main_paths]
    runner_output = subprocess.run(command, capture_output=True, text=True).stdout
    assert runner_output.split()[-len(main_paths) :] == verdicts == ["INVALID"] * 4 + ["DONE"] * 3


def test_the_committed_submission_is_fit(project_root, run_santa):
    (check_record,) = run_santa("check", project_root / "submission" / "main.py", "--json").json
    assert {finding["status"] for finding in check_record["findings"]} == {"pass"}
    assert check_record["findings"][-1]["check"] == "Kaggle's runner"


def test_unfit_file_exits_with_status_one(write_file, run_santa):
    assert "not fit" in run_santa("check", write_file("mine.py", "x = 1"), status=1).stdout


def test_build_reports_a_missing_kaggle_runner(write_file, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kaggle_environments", None)
    upload = build_upload(write_file("mine.py", "def act(o): return 0"), tmp_path / "upload.tar.gz")
    assert "WARN  Kaggle's runner: not installed" in repr(upload)
    assert is_fit(upload.findings)


def test_error_caused_by_a_missing_file_gets_the_missing_file_fix(write_file):
    write_file("models/span.txt", "9")
    source = "import glob\nPATH = glob.glob('models/*')[0]\ndef agent(o, c): return 0"
    last_finding = check_in_arena(write_file("mine.py", source))[-1]
    assert last_finding.detail.endswith("raised IndexError")
    assert last_finding.fix.startswith("submit a .tar.gz")


@pytest.mark.parametrize(
    ("statement", "expected_text"),
    [
        ("os.makedirs('{0}', exist_ok=True); open('{0}/model.txt')", "model.txt"),
        ("os.path.exists('near.txt') and open('near.txt')", "looks for near.txt"),
        ("[open(name) for name in glob.glob('n*.txt')]", "near.txt"),
        ("ACTION = int(os.access('near.txt', os.R_OK))", "near.txt"),
        ("pathlib.Path('{0}', 'model.txt').is_file()", "model.txt"),
        ("ctypes.CDLL(None).open(b'{0}/model.txt', 0)", "model.txt"),
    ],
)
def test_missing_file_fails_even_without_a_forfeit(statement, expected_text, write_file, tmp_path):
    write_file("models/model.txt", "")
    write_file("project/near.txt", "")
    statement = statement.format(tmp_path / "models")
    source = f"import ctypes, glob, os, pathlib\nACTION = 0\n{statement}\ndef act(o): return ACTION"
    findings = check_in_arena(write_file("project/mine.py", source))
    assert expected_text in join_messages(findings, "fail")


def test_unused_sibling_files_are_ignored(write_file):
    write_file("scipy/train.py", "")
    os.truncate(write_file("episodes.csv", ""), 300_000_000)
    source = """
        import scipy
        if __name__ == "__main__":
            open("episodes.csv")
        def act(o): return 0
        """
    assert get_statuses(check_in_arena(write_file("mine.py", source))) == {"pass"}


@pytest.fixture
def temporary_file():
    with tempfile.NamedTemporaryFile(dir="/tmp") as file:
        yield Path(file.name)


CACHING_AGENT = """
import os
PATH = {path_expression}
if not os.path.exists(PATH):
    os.makedirs(os.path.dirname(PATH) or ".", exist_ok=True)
    with open(PATH + ".part", "w") as file:
        file.write({content_expression})
    os.replace(PATH + ".part", PATH)
ACTION = int(open(PATH).read())
def act(o): return ACTION
"""


@pytest.mark.parametrize(
    ("path_expression", "cache_path"),
    [
        ("'/tmp/' + '{temporary_file.name}'", "{temporary_file}"),
        ("'{tmp_path}/cache/table'", "cache/table"),
        ("'table'", "project/table"),
    ],
)
def test_existing_cache_that_the_agent_recreates_is_not_a_dependency(
    path_expression, cache_path, write_file, tmp_path, temporary_file
):
    template_arguments = {"tmp_path": tmp_path, "temporary_file": temporary_file}
    cache_file = Path(write_file(cache_path.format(**template_arguments), "07"))
    path_expression = path_expression.format(**template_arguments)
    source = CACHING_AGENT.format(path_expression=path_expression, content_expression="'7'")
    findings = check_in_arena(write_file("project/mine.py", source))
    assert get_statuses(findings) == {"pass"}, findings
    assert cache_file.read_text() == "07"


def test_existing_cache_in_the_home_directory_is_not_a_dependency(
    write_file, run_santa, tmp_path, monkeypatch
):
    write_file("home/.cache/table", "7")
    monkeypatch.setenv("SANTA_CACHE", str(get_cache_root()))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    source = CACHING_AGENT.format(
        path_expression="os.path.expanduser('~/.cache/table')", content_expression="'7'"
    )
    assert (
        "is fit"
        in run_santa("check", write_file("project/mine.py", source), "--no-real-runner").stdout
    )


def test_input_of_an_existing_cache_is_reported(write_file, temporary_file):
    temporary_file.write_text("7")
    write_file("input.txt", "7")
    source = CACHING_AGENT.format(
        path_expression=repr(str(temporary_file)), content_expression="open('input.txt').read()"
    )
    assert "looks for input.txt" in join_messages(
        check_in_arena(write_file("mine.py", source)), "fail"
    )


def test_sibling_file_that_the_agent_recreates_differently_is_reported(write_file):
    write_file("table", "8")
    source = CACHING_AGENT.format(path_expression="'table'", content_expression="'7'")
    assert "plays with table" in join_messages(
        check_in_arena(write_file("mine.py", source)), "fail"
    )


def test_optional_database_in_tmp_is_not_classified_as_a_cache(write_file, temporary_file):
    source = f"import sqlite3\nsqlite3.connect('{temporary_file}')\ndef act(o): return 0"
    findings = check_in_arena(write_file("mine.py", source))
    assert f"opens {temporary_file}" in join_messages(findings, "fail")


def test_fixes_are_suggested_for_relative_paths_old_pickles_and_notebook_cells(
    write_file, write_bundle
):
    def get_last_fix(path):
        return check_in_arena(path)[-1].fix

    source = f"{IMPORT_LIGHTGBM}\nlightgbm.Booster(model_file='model.txt')\ndef act(o): return 0"
    path = write_bundle("a.tar.gz", {"main.py": source, "model.txt": ""})
    assert "open it as /kaggle_simulations/agent/model.txt" in get_last_fix(path)
    source = "import pickle; pickle.load(open('/kaggle_simulations/agent/model', 'rb'))"
    file_contents = {
        "main.py": source,
        "model": "csklearn.ensemble._gb_losses\nLeastSquaresError\n.",
    }
    assert "pickle is from another version" in get_last_fix(write_bundle("b.tar.gz", file_contents))
    cells = [{"cell_type": "code", "source": f"%%writefile main.py\n{source}"}]
    path = write_file("work.ipynb", json.dumps({"cells": cells}))
    assert "other cells are not run" in get_last_fix(path)
