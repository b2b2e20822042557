"""The `seed` and `configuration` arguments that every contest function takes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from agent.observations import KAGGLE_KEYS
from local_arena.agent_files.jobs import Terms
from local_arena.common.errors import InputError, create_unknown_name_error
from local_arena.rules import get_kaggle_configuration, make_rules

type Configuration = Mapping[str, Any]


def resolve_terms(
    terms: Terms | None, seed: int | None, configuration: Configuration | None
) -> Terms:
    """Return `terms`, or the default terms, with the other arguments applied on top.

    Args:
        terms: The source of every value that the other arguments do not set.
        seed: Replaces `terms.seed`.
        configuration: Kaggle's keys, such as `banditCount`. Each replaces one of `terms.rules`.

    Raises:
        InputError: A key is unknown or cannot be changed, or a value is out of range.
    """
    terms = terms or Terms()
    if seed is not None:
        terms = dataclasses.replace(terms, seed=seed)
    if configuration is None:
        return terms
    if not isinstance(configuration, Mapping):
        raise InputError(f"configuration must be a dict with Kaggle's keys, not {configuration!r}")
    base_configuration = get_kaggle_configuration(terms.rules)
    for key, value in configuration.items():
        if key not in base_configuration:
            raise create_unknown_name_error("configuration key", str(key), KAGGLE_KEYS)
        if key not in KAGGLE_KEYS and value != base_configuration[key]:
            raise InputError(f"{key} is always {base_configuration[key]}, not {value!r}")
    return dataclasses.replace(terms, rules=make_rules({**base_configuration, **configuration}))
