"""Runs the examples in the docs, and checks their links.

Each page's code blocks run in order, in one directory:

- A `python` or `toml` block whose first line is `# NAME` is written to that file.
- Any other `python` block runs as a script.
- In a `console` block, each `$ santa` command runs as written, and must print the lines under it.
- In an `sh` block, each `santa` command runs with the `TINY_SIZE_OPTIONS` that it accepts.
"""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import typer

from local_arena.cli import app
from local_arena.players import registry
from local_arena.training import attack, es, evaluation

PROJECT_ROOT = Path(__file__).parents[1]
PAGE_PATHS = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").glob("*.md"))]
BLOCK_PATTERN = re.compile(r"^```(python|toml|console|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMANDS = typer.main.get_command(app).commands
TINY_SIZE_OPTIONS = {
    "--games": "2",
    "--test-games": "2",
    "--confirm-games": "2",
    "--generations": "1",
    "--rounds": "1",
    "--epochs": "1",
    "--config": "episodeSteps=50",
    "--set": "batches=1,games=2,width=32,warm_up_games=2,warm_up_updates=2,test_games=2,"
    "exploiter_batches=1,exploiter_es_batches=1",
}
MIN_ATTACK_GAME_COUNT = 1000
# Files that `sh` blocks assume the reader to have, besides `logs`.
ASSUMED_AGENT_FILES = ("rival.py", "trained.py")


def run_command(arguments):
    """Run `santa` in this process, which has most of its code compiled already."""
    assert not app(arguments, standalone_mode=False), shlex.join(arguments)


def find_santa_commands(script):
    """Return the arguments of each `santa` command in the shell `script`."""
    commands = re.split(r"\n|&&", script.replace("\\\n", " "))
    token_lists = [shlex.split(command, comments=True) for command in commands]
    return [tokens[1:] for tokens in token_lists if tokens[:1] in (["santa"], ["./santa"])]


def add_tiny_size_options(arguments):
    """Return `arguments` followed by the options that override its size."""
    command_name = arguments[0]
    if command_name == "attack":
        return [*arguments, f"--games={MIN_ATTACK_GAME_COUNT}"]
    accepted_options = {
        option_name for option in COMMANDS[command_name].params for option_name in option.opts
    }
    return arguments + [
        f"{option_name}={option_value}"
        for option_name, option_value in TINY_SIZE_OPTIONS.items()
        if option_name in accepted_options
    ]


def run_shell_block(script):
    for arguments in find_santa_commands(script):
        for file_name in set(arguments).intersection(ASSUMED_AGENT_FILES):
            Path(file_name).write_text("def act(observation): return observation.step % 100\n")
        if "logs" in arguments and not Path("logs").exists():
            run_command(["match", "vegas", "greedy", "--games=2", "--save=logs"])
        run_command(add_tiny_size_options(arguments))


def run_console_block(transcript, capsys):
    """Check the output of each command in `transcript`. In a line, `...` matches any text."""
    for example in transcript.split("$ santa ")[1:]:
        command, *expected_lines = example.splitlines()
        capsys.readouterr()
        run_command(shlex.split(command, comments=True))
        output_lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
        assert output_lines, command
        for expected_line in expected_lines:
            pattern = ".*".join(map(re.escape, " ".join(expected_line.split()).split("...")))
            assert any(re.fullmatch(pattern, line) for line in output_lines), command


def run_python_block(source):
    """Run `source` as a script in this process, then discard its local modules and built-ins."""
    script_path = Path("example.py").resolve()
    script_path.write_text(source)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(script_path.parent)
        monkeypatch.setattr(registry, "_builtins", dict(registry.get_builtins()))
        try:
            runpy.run_path(str(script_path), run_name="__main__")
        finally:
            for module_path in script_path.parent.glob("*.py"):
                sys.modules.pop(module_path.stem, None)


@pytest.fixture
def reduced_training_sizes(monkeypatch):
    """Reduce the sizes that no option sets. An attack makes one search, of one batch."""
    search = attack.SEARCH_PLAN[-1]._replace(origin=attack.START_FROM_TARGET)
    monkeypatch.setattr(attack, "SEARCH_PLAN", [search])
    monkeypatch.setattr(es, "COVARIANCE_GAME_COUNT", 2)
    monkeypatch.setattr(evaluation, "PLAY_OFF_GAME_MULTIPLIER", 1)


@pytest.mark.usefixtures("reduced_training_sizes", "reuse_workers")
@pytest.mark.parametrize(
    "page_path",
    [page_path for page_path in PAGE_PATHS if BLOCK_PATTERN.search(page_path.read_text())],
    ids=lambda page_path: page_path.name,
)
def test_the_examples_run(page_path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for language, block_text in BLOCK_PATTERN.findall(page_path.read_text()):
        if language == "sh":
            run_shell_block(block_text)
        elif language == "console":
            run_console_block(block_text, capsys)
        elif file_name_match := re.match(r"# (\w+\.\w+)\n", block_text):
            Path(file_name_match[1]).write_text(block_text)
        elif language == "python":
            run_python_block(block_text)


def test_every_santa_command_in_a_script_is_found():
    script = (
        "pip install . && ./santa players  # all\nsanta build \\\n  -o a.py && santa check a.py"
    )
    assert find_santa_commands(script) == [["players"], ["build", "-o", "a.py"], ["check", "a.py"]]


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda page_path: page_path.name)
def test_link_targets_exist(page_path):
    for relative_path, anchor in re.findall(
        r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page_path.read_text()
    ):
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), relative_path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in anchors
