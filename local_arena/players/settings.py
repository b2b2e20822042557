"""Parsing a player's name and settings, as in `bayes_ucb:c=0.6`."""

import math
import re
from collections.abc import Mapping
from typing import Any

from local_arena.common.errors import InputError, create_unknown_name_error, require_range

NAME_WITH_SETTINGS = re.compile(r"(.+?):(\s*\w+\s*(?:=.*)?)")
BOOLEAN_VALUES = {"true": True, "false": False, "1": True, "0": False}


def split_player_name(text: str) -> tuple[str, str]:
    """Return the name in `text` and its `key=value` pairs, which are "" if it has none."""
    match = NAME_WITH_SETTINGS.fullmatch(text)
    return (match[1], match[2]) if match else (text, "")


def format_player_label(name: str, settings: Mapping[str, Any]) -> str:
    """Return `name` with `settings` in the form that `split_player_name` reads."""
    pairs = ",".join(f"{key}={_format_value(value)}" for key, value in settings.items())
    return f"{name}:{pairs}" if pairs else name


def _format_value(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0")


def parse_setting_value(
    player_name: str,
    key: str,
    text: str,
    defaults: Mapping[str, Any],
    ranges: Mapping[str, Any] = frozendict(),
) -> Any:
    """Return the value that `text` gives to a player's setting `key`.

    Args:
        player_name: For error messages.
        key: The setting's name.
        text: The value as the user wrote it.
        defaults: Every setting's default, whose type decides the result's. None means a string.
        ranges: The (minimum, maximum) of each numeric setting that has limits.

    Raises:
        InputError: `key` is not in `defaults`, or `text` is not a valid value for it.
    """
    if key not in defaults:
        raise create_unknown_name_error(f"parameter of {player_name}", key, defaults)
    default, description = defaults[key], f"{key} of {player_name}"
    if default is None:
        return text
    if isinstance(default, bool):
        if text.lower() not in BOOLEAN_VALUES:
            raise InputError(f"{description} is true or false, not {text!r}")
        return BOOLEAN_VALUES[text.lower()]
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{description} must be a number, not {text!r}")
    if key in ranges:
        require_range(description, value, *ranges[key])
    return int(value) if isinstance(default, int) and value.is_integer() else value
