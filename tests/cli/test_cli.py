import re
import subprocess
import sys

import pytest


def test_json_output_has_the_documented_keys(run_santa):
    (estimate_record,) = run_santa("estimate", "1,0,1", "--law", "ideal", "--json").json
    assert (estimate_record["most_likely"], round(estimate_record["likelihood"], 5)) == (
        69,
        0.14814,
    )
    assert run_santa("sign-test", 21, 7, "--json").json[0]["verdict"] == "first"
    (match_record,) = run_santa(
        "match", "bayes_ucb", "random", "--games", 4, "--save", "g.santa", "--json"
    ).json
    assert [match_record[key] for key in ("games", "wins", "draws", "losses", "forfeits")] == [
        4,
        4,
        0,
        0,
        [0, 0],
    ]
    game_records = run_santa("replay", "g.santa", "--json").json
    assert {(game_record["rounds"], *game_record["statuses"]) for game_record in game_records} == {
        (1999, "DONE", "DONE")
    }
    for key, mean_key in (("scores", "margin"), ("expected_scores", "adjusted_margin")):
        margins = [
            (-1) ** game_index * (game_record[key][0] - game_record[key][1])
            for game_index, game_record in enumerate(game_records)
        ]
        assert sum(margins) / 4 == pytest.approx(match_record[mean_key])


def test_the_version_matches_the_latest_changelog_entry(run_santa, project_root):
    latest_version = re.search(
        r"^## ([\d.]+)$", (project_root / "CHANGELOG.md").read_text(), re.MULTILINE
    )[1]
    assert run_santa("--version").stdout == f"{latest_version}\n"


def test_agent_output_is_excluded_from_json(run_santa, write_file):
    agent_path = write_file(
        "noisy.py", "import os\nprint('hello')\ndef act(): os.write(1, b'raw'); return 0"
    )
    arguments = (
        "match",
        agent_path,
        agent_path,
        "--games",
        2,
        "--config",
        "episodeSteps=3",
        "--json",
        "--no-store",
    )
    quiet_process, verbose_process = run_santa(*arguments), run_santa(*arguments, "--show-output")
    assert quiet_process.json == verbose_process.json and quiet_process.json[0]["games"] == 2
    assert "hello" in verbose_process.stderr and "hello" not in quiet_process.stderr


def test_a_traceback_is_shown_once(run_santa, write_file):
    process = run_santa(
        "gauntlet", write_file("bad.py", "def act(): 1 / 0"), "random", "vegas", "--games", 4
    )
    assert process.stdout.count("ZeroDivisionError: division by zero") == 1


def test_an_invalid_log_does_not_stop_a_batch(run_santa, write_file):
    run_santa(
        "match", "random", "vegas", "--games", 2, "--config", "episodeSteps=5", "--save", "logs"
    )
    write_file("logs/broken.json", "{")
    process = run_santa("replay", "logs", "--json", status=1)
    assert len(process.json) == 2
    assert process.stderr == "error: logs/broken.json: the file is cut short\n"
    assert run_santa("export", "logs", "--json", status=1).json[0]["games"] == 2


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("match agnet vegas", "did you mean 'agent'"),
        ("match agent vegas --games 0", "number of games"),
        ("match agent vegas --games 99999999999999999999999", "100,000,000"),
        ("match agent vegas --seed -1", "seed"),
        ("match agent vegas --jobs 0", "jobs"),
        ("match agent vegas --engine kagle", "did you mean 'kaggle'"),
        ("match agent:weights=none.npz vegas", "none.npz: No such file"),
        ("match agent", "Missing argument"),
        ("replay logs --team A --team B", "--team takes one value"),
        ("build -o a.py -o b.py", "takes one value"),
        ("tournament agent", "number of players"),
        ("tune bayes_ucb --param c=1", "LOW:HIGH"),
        ("train --set widht=64", "did you mean 'width'"),
        ("estimate 1,1 --decay 0", "impossible"),
        ("sign-test 3 1 --delta 2", "delta"),
    ],
)
def test_invalid_input_prints_a_one_line_error(command, expected_message, run_santa):
    process = run_santa(*command.split(), status=2)
    assert (
        expected_message in process.stderr
        and process.stderr.count("\n") == 1
        and not process.stdout
    )


@pytest.mark.parametrize(
    ("command", "module_name", "expected_arguments"),
    [
        ("train", "jax", '".[train]"'),
        (
            "match random random --engine kaggle",
            "kaggle_environments",
            "--no-deps kaggle-environments",
        ),
        ("match random random --cluster 127.0.0.1:1", "distributed", '".[cluster]"'),
    ],
)
def test_a_missing_extra_prints_the_install_command(command, module_name, expected_arguments):
    script = (
        f"import sys; sys.modules[{module_name!r}] = None; from local_arena.cli import main; main()"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, *command.split()], capture_output=True, text=True
    )
    assert (
        f"pip install {expected_arguments}" in process.stderr and "Traceback" not in process.stderr
    )


def test_an_internal_error_prints_its_traceback():
    script = (
        "from local_arena.cli import maths; maths.print_report = lambda *args: int('bug');"
        "from local_arena.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "estimate", "1,0"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1 and "Traceback" in process.stderr and "'bug'" in process.stderr
