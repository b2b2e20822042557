"""Validation of user input, with one-line error messages."""

import difflib
import importlib.util
import sys
from collections.abc import Iterable

from agent.errors import InputError


def create_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Return the error for an unknown `name` of this `kind`, such as "player".

    The message suggests the closest of `valid_names`, or lists them all if none is close.
    """
    choices = list(valid_names)
    close_matches = difflib.get_close_matches(name, choices, n=1, cutoff=0.5)
    if close_matches:
        return InputError(f"unknown {kind} {name!r}: did you mean {close_matches[0]!r}?")
    return InputError(f"unknown {kind} {name!r}: the choices are {', '.join(choices) or 'none'}")


def parse_pairs(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Return the (key, value) pairs in `texts`, each of which is like `a=1` or `a=1,b=2`."""
    assignments = (part for text in texts for part in text.split(",") if part.strip())
    partitions = (assignment.partition("=") for assignment in assignments)
    return [(key.strip(), value.strip()) for key, _, value in partitions]


def get_install_hint(extra: str) -> str:
    """Return the instruction that installs the optional dependency group `extra`.

    "kaggle" means Kaggle's runner, whose other games need libraries that Python 3.15 lacks.
    """
    pip_command = f"{sys.executable} -m pip install"
    if extra == "kaggle":
        return (
            f"run `{pip_command} jsonschema requests"
            f" && {pip_command} --no-deps kaggle-environments`"
        )
    return f'in a clone of the project, run `{pip_command} ".[{extra}]"`'


def require_extra(extra: str, *module_names: str) -> None:
    """Raise InputError, saying how to install `extra`, if one of `module_names` is missing."""
    for module_name in module_names:
        if importlib.util.find_spec(module_name) is None:
            raise InputError(f"this needs {module_name}: {get_install_hint(extra)}")


def require_range(parameter_name: str, value: float, minimum: float, maximum: float) -> None:
    """Raise InputError for the parameter `parameter_name` unless `minimum <= value <= maximum`."""
    if not minimum <= value <= maximum:
        raise InputError(
            f"{parameter_name} must lie between {minimum:,} and {maximum:,}, not {value:,}"
        )
