"""Checks of the arguments that every environment class takes."""

import numbers
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from local_arena.common.errors import InputError, create_unknown_name_error, require_range

MAX_MEMORY_SHARE = 0.5  # of the computer's; the learner needs the rest


class RenderModeError(InputError, TypeError):
    """An unsupported `render_mode`. On a TypeError, Stable-Baselines3 retries without one."""


def require_no_render_mode(render_mode: str | None) -> None:
    """Raise RenderModeError unless `render_mode` is None."""
    if render_mode is not None:
        raise RenderModeError(f"render_mode must be None, not {render_mode!r}")


def require_choice(parameter_name: str, value: object, choices: Collection[str]) -> None:
    """Raise InputError for `parameter_name` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise create_unknown_name_error(parameter_name, str(value), choices)


def require_count(parameter_name: str, value: object, maximum: int) -> None:
    """Raise InputError for `parameter_name` unless `value` is an integer in 1..`maximum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{parameter_name} must be an integer, not {value!r}")
    require_range(parameter_name, int(value), 1, maximum)


def require_known_options(
    options: Mapping[str, Any] | None, known_names: Collection[str] = ()
) -> None:
    """Raise InputError if the `options` of a reset have a key that is not in `known_names`."""
    if not isinstance(options, Mapping | None):
        raise InputError(f"options must be a dict or None, not {options!r}")
    for name in options or ():
        require_choice("reset option", name, known_names)


def require_memory(game_count: int, game_bytes: int) -> None:
    """Raise InputError if `game_count` games of `game_bytes` each would exhaust the memory."""
    max_bytes = int(MAX_MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    if game_count * game_bytes > max_bytes:
        raise InputError(
            f"num_envs={game_count:,} would take {game_count * game_bytes / 1e9:,.1f} GB of "
            f"memory, and the limit here is {max_bytes / 1e9:,.1f} GB: use at most "
            f"{max_bytes // game_bytes:,} games at once, or a smaller banditCount or episodeSteps"
        )


def parse_actions(actions: Any, expected_shape: tuple[int, ...], machine_count: int) -> np.ndarray:
    """Return `actions` as an integer array of `expected_shape`.

    Raises:
        InputError: `actions` has another shape, or a value that is not below `machine_count`.
    """
    action_array = np.asarray(actions)
    if action_array.shape != expected_shape:
        raise InputError(f"actions must have shape {expected_shape}, not {action_array.shape}")
    is_integer = action_array.dtype.kind in "iu"
    # As an unsigned integer, a negative action is too large.
    invalid_actions = (
        action_array[action_array.astype(np.uint64) >= machine_count]
        if is_integer
        else action_array
    )
    if invalid_actions.size:
        raise InputError(
            f"an action must be an integer from 0 to {machine_count - 1}, "
            f"not {invalid_actions.item(0)!r}"
        )
    return action_array
