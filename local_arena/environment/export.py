"""From training to Kaggle: the module that computes observations, and a whole agent file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from local_arena.common.outputs import write_text
from local_arena.environment.validation import require_choice
from submission.bundler import OBSERVER_NAMES, bundle_features, bundle_policy


def write_observers(output: Path | str, force: bool = False) -> None:
    """Write a module that computes the environment's observations on Kaggle. It needs only NumPy.

    It defines `FeatureObserver` and `CountObserver`, and the `Features` of `santa export`.

    Args:
        output: The path to write.
        force: Overwrite the file even if it was edited or written by another program.

    Raises:
        InputError: `output` may not be written.
    """
    write_text(Path(output), bundle_features(), force)


def write_agent(
    output: Path | str,
    policy: Callable[[Any, Any], Any],
    parameters: Any,
    observation: str,
    force: bool = False,
) -> None:
    """Write one file for Kaggle that plays `policy(parameters, observation)` at every step.

    Args:
        output: The path to write.
        policy: A top-level function that returns a machine for one game's observation. Its source
            is copied, with the functions, constants and imports that it uses.
        parameters: Arrays, numbers and strings, in any nesting of dicts, lists and tuples.
        observation: What `policy` was trained on: "features" or "counts".
        force: Overwrite the file even if it was edited or written by another program.

    Raises:
        InputError: An argument is invalid, `policy` uses something that cannot be written as
            source code, or `output` may not be written.
    """
    require_choice("observation", observation, OBSERVER_NAMES)
    write_text(Path(output), bundle_policy(policy, parameters, observation), force)
