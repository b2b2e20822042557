"""The agent files that a Jupyter notebook writes with `%%writefile`."""

import json
import posixpath
import re
from pathlib import Path

from local_arena.agent_files.sources import (
    KAGGLE_AGENT_DIRECTORY,
    Sources,
    collect_sibling_files,
    has_suffix,
    require_size_limit,
)
from local_arena.agent_files.static_analysis import collect_code
from local_arena.common.errors import InputError, create_unknown_name_error

WRITEFILE_PATTERN = re.compile(r"\s*%%(?:writefile|file)[ \t]+([^\n]+)\n?")
APPEND_FLAG_PATTERN = re.compile(r"(?:^|\s)(?:-a|--append)(?:\s|$)")
SUBMISSION_NAMES = ("submission.py", "main.py")  # the files that Kaggle's notebooks submit
# The directories in which Kaggle's notebooks run, and in which they assemble bundles.
KAGGLE_DIRECTORY_PATTERN = re.compile(f"^(/kaggle/working|{KAGGLE_AGENT_DIRECTORY})/")


def read_written_files(path: Path) -> tuple[dict[str, bytes], set[str]]:
    """Read the `%%writefile` cells of the notebook at `path`.

    Returns:
        Each file's content by its relative path, and the paths that cells only append to.

    Raises:
        InputError: The file is too large, or is not a notebook.
    """
    require_size_limit(path, path.stat().st_size)
    try:
        cells = json.loads(path.read_bytes())["cells"]
        cell_texts = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except ValueError, KeyError, TypeError, RecursionError:
        raise InputError(f"{path}: not a complete Jupyter notebook") from None
    files: dict[str, bytes] = {}
    created_names = set()
    for cell_text in cell_texts:
        if magic_match := WRITEFILE_PATTERN.match(cell_text):
            argument, append_flag_count = APPEND_FLAG_PATTERN.subn(" ", magic_match[1])
            name = _parse_file_name(argument)
            if not append_flag_count:
                files[name] = b""
                created_names.add(name)
            body = cell_text[magic_match.end() :].removesuffix("\n") + "\n"
            files[name] = files.get(name, b"") + body.encode(errors="replace")
    return files, files.keys() - created_names


def _parse_file_name(argument: str) -> str:
    """Return the `argument` of `%%writefile` as a path inside the agent's directory."""
    unquoted_name = argument.strip().strip("\"'")
    name = posixpath.normpath(KAGGLE_DIRECTORY_PATTERN.sub("", unquoted_name))
    return posixpath.basename(name) if name.startswith(("/", "..", "~")) else name


def find_agent_names(files: dict[str, bytes]) -> list[str]:
    """Return the names in `files` that could be the notebook's agent.

    These are the files in `SUBMISSION_NAMES`, or else the Python files that no other imports.
    """
    python_names = [name for name in files if has_suffix(name, ".py")]
    imported_names = {
        module_file_name
        for name in python_names
        for module_file_name in collect_code(name, files.get)
        if module_file_name != name
    }
    submission_names = [
        name for name in python_names if posixpath.basename(name) in SUBMISSION_NAMES
    ]
    return submission_names or [name for name in python_names if name not in imported_names]


def read_notebook(path: Path, agent_name: str = "") -> Sources:
    """Return the sources of an agent that the notebook at `path` writes.

    Args:
        path: The notebook.
        agent_name: The agent's file name. It may be empty if the notebook writes one agent.

    Raises:
        InputError: The agent is missing or ambiguous, or a cell that is not run creates its code.
    """
    files, append_only_names = read_written_files(path)
    agent_names = [agent_name] if agent_name else find_agent_names(files)
    if not agent_names:
        raise InputError(f"{path} has no cell that begins with %%writefile NAME.py")
    if len(agent_names) > 1:
        raise InputError(
            f"{path} writes {', '.join(agent_names)}: name one, as in {path}/{agent_names[-1]}"
        )
    [agent_name] = agent_names
    if agent_name not in files:
        raise create_unknown_name_error(f"%%writefile cell of {path}", agent_name, files)
    if incomplete_names := append_only_names & collect_code(agent_name, files.get).keys():
        raise InputError(
            f"{path}: no %%writefile cell began {min(incomplete_names)}, and other cells are not "
            "run: run the notebook, and give the file that it writes"
        )
    directory, main_name = posixpath.split(agent_name)
    prefix = f"{directory}/" if directory else ""
    complete_files = {
        name.removeprefix(prefix): content
        for name, content in files.items()
        if name not in append_only_names
    }
    return collect_sibling_files(path, main_name, complete_files | {main_name: files[agent_name]})
