"""A Python function as a player. It becomes a generated agent file, so every game starts afresh."""

import base64
import functools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

lazy import cloudpickle

from local_arena.agent_files.loader import LIBRARY_DIRECTORIES, PROJECT_PACKAGES
from local_arena.agent_files.sources import Sources
from local_arena.common.console import print_notice
from local_arena.common.errors import InputError
from local_arena.common.paths import PROJECT_ROOT
lazy from local_arena.agent_files.function_pickler import FunctionPickler

FUNCTION_FILE_NAME = "<function>"  # the name of the generated file
MAX_ARGUMENTS_LENGTH = 60  # characters, in the name of a `functools.partial`
SEEDED_GENERATOR_NOTICE = (
    "{} uses a random generator that was given a seed, so it draws the same numbers in every game."
)
# Strings are written as literals, so that the rules for the paths in a file's code apply to them.
MAIN_FILE_TEMPLATE = """\
import importlib
PATH_STRINGS = {path_strings!r}
KAGGLE_STRINGS = {kaggle_strings!r}
PAYLOAD = {payload!r}
loader = importlib.import_module("local_arena.agent_files.function_loader")
agent = loader.load_function(PAYLOAD, KAGGLE_STRINGS)
"""


def get_function_name(function: Callable[..., Any]) -> str:
    """Return the player name for `function`, with the bound arguments of a `functools.partial`."""
    if isinstance(function, functools.partial):
        keywords = (f"{name}={value!r}" for name, value in function.keywords.items())
        arguments = ", ".join([*map(repr, function.args), *keywords])
        return f"{get_function_name(function.func)}({arguments[:MAX_ARGUMENTS_LENGTH]})"
    return getattr(function, "__name__", type(function).__name__)


def create_function_sources(function: Callable[..., Any]) -> Sources:
    """Return an agent file that plays `function` in a copy of the current directory.

    The file holds the globals that `function` uses, with their current values.

    Raises:
        InputError: `function` uses an object that cannot be sent to another process.
    """
    main_file = _generate_main_file(function)
    _require_loadable(function, main_file)
    return Sources(FUNCTION_FILE_NAME, {FUNCTION_FILE_NAME: main_file}, Path.cwd())


def _is_user_module(module: object, function: Callable[..., Any]) -> bool:
    """Return whether `module` defines `function` or is under the current directory.

    Installed libraries and this project's packages are never user modules.
    """
    spec = vars(module).get("__spec__") if type(module) is ModuleType else None
    if not (spec and sys.modules.get(spec.name) is module and str(spec.origin).endswith(".py")):
        return False
    if spec.name.split(".")[0] in PROJECT_PACKAGES or spec.origin.startswith(LIBRARY_DIRECTORIES):
        return False
    is_defining_module = spec.name == getattr(function, "func", function).__module__
    return is_defining_module or Path(spec.origin).is_relative_to(Path.cwd())


def _generate_main_file(function: Callable[..., Any]) -> bytes:
    modules = list(sys.modules.values())
    user_modules = {module for module in modules if _is_user_module(module, function)}
    pickler = FunctionPickler([module.__name__ for module in user_modules])
    for module in user_modules:  # a seat that imported them would miss the changes made here
        cloudpickle.register_pickle_by_value(module)
    try:
        payload = pickler.dump_function(function)
    except Exception as error:  # an object's `__reduce__` may raise anything
        raise InputError(
            f"{get_function_name(function)} uses {pickler.describe_failure(error)}, "
            "which cannot be sent to "
            f"a game's process ({error}): create it inside the function, or use an agent file"
        ) from None
    finally:
        for module in user_modules:
            cloudpickle.unregister_pickle_by_value(module)
    if pickler.has_seeded_generator:
        print_notice(SEEDED_GENERATOR_NOTICE.format(get_function_name(function)))
    # Data may hold millions of strings, so only those that could be a path here are listed.
    entry_names = {os.pardir, *(entry.name for entry in Path.cwd().iterdir())}
    data_paths = {
        text for text in pickler.data_strings if entry_names.intersection(text.split("/"))
    }
    return MAIN_FILE_TEMPLATE.format(
        path_strings=sorted(pickler.literal_strings | data_paths),
        kaggle_strings=pickler.kaggle_strings,
        payload=base64.b64encode(payload),
    ).encode()


def _require_loadable(function: Callable[..., Any], main_file: bytes) -> None:
    """Raise InputError unless a new process can execute `main_file`, as every seat must."""
    prelude = f"import sys; sys.path.append({str(PROJECT_ROOT)!r})\n".encode()
    command = [sys.executable, "-B", "-P", "-"]
    process = subprocess.run(command, input=prelude + main_file, capture_output=True)
    if process.returncode:
        error_lines = process.stderr.decode(errors="replace").strip().splitlines()
        cause = error_lines[-1] if error_lines else f"exit status {process.returncode}"
        raise InputError(
            f"{get_function_name(function)} cannot be loaded in a game's process ({cause}): "
            "create that object inside the function, or use an agent file"
        )
