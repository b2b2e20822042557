"""Unpickling a function player in a seat's process. `function_pickler` writes the payload."""

import base64
import functools
import io
import logging
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class LoggerConfiguration(NamedTuple):
    """What `pickle` omits from a logger, which it stores by name alone."""

    logger: logging.Logger
    level: int
    attributes: dict[str, Any]


class _FunctionUnpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, kaggle_strings: Sequence[str]) -> None:
        super().__init__(io.BytesIO(payload))
        self.kaggle_strings = kaggle_strings

    def persistent_load(self, index: int) -> str:
        return self.kaggle_strings[index]


def load_function(payload: bytes, kaggle_strings: Sequence[str]) -> Callable[..., Any]:
    """Return the function in `payload`, with the caller's `sys.path` and logging configuration.

    Args:
        payload: The result of `FunctionPickler.dump_function`, in base64.
        kaggle_strings: The pickler's `kaggle_strings`, as redirected into the seat's directory.
    """
    unpickler = _FunctionUnpickler(base64.b64decode(payload), kaggle_strings)
    sys.path += [*unpickler.load(), str(Path.cwd())]  # the agent loader pops the last entry
    function = unpickler.load()
    disabled_level, logger_configurations = unpickler.load()
    logging.disable(disabled_level)
    for logger, level, attributes in logger_configurations:
        vars(logger).update(attributes)
        logger.setLevel(level)
    return function


def draw_entropy() -> Any:
    """Return the entropy that a NumPy generator created now without a seed would get."""
    return np.random.SeedSequence().entropy


def create_seed_sequence(sequence_state: dict[str, Any]) -> np.random.SeedSequence:
    """Return the SeedSequence whose `sequence_state` property is `sequence_state`."""
    return np.random.SeedSequence(**sequence_state)


def create_cached_function(
    function: Callable[..., Any], cache_parameters: dict[str, Any]
) -> Callable[..., Any]:
    """Return `function` with an empty `functools.lru_cache(**cache_parameters)`."""
    return functools.lru_cache(**cache_parameters)(function)


def register_implementations(dispatcher: Any, registry: dict[type, Callable[..., Any]]) -> None:
    """Register each function of `registry` with the `functools.singledispatch` `dispatcher`."""
    for argument_type, function in registry.items():
        dispatcher.register(argument_type, function)


def create_log_handler(handler_class: type[logging.Handler]) -> logging.Handler:
    """Return an instance of `handler_class` with a new lock, to receive pickled attributes."""
    handler = handler_class.__new__(handler_class)
    logging.Handler.__init__(handler)
    return handler
