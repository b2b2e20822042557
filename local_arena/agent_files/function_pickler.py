"""Pickling a function player so that, in a seat, it behaves like the same code in a file."""

import contextlib
import functools
import io
import logging
import operator
import pkgutil
import random
import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType
from typing import Any, TypeAliasType

import cloudpickle
import numpy as np

from local_arena.agent_files import function_loader
from local_arena.agent_files.seed_detection import (
    has_clock_seed,
    has_explicit_seed,
    is_system_seeded,
)
from local_arena.agent_files.sources import KAGGLE_ROOT

# Objects of which each process has its own. They are sent by name, so the seat's are used.
PROCESS_SINGLETONS = (
    "random:_inst",
    "numpy.random.mtrand:_rand",
    "numpy.random.mtrand:_rand._bit_generator",
    "torch:default_generator",
    "os:environ",
    "sys:__stdout__",
    "sys:__stderr__",
    "sys:stdout",
    "sys:stderr",
)
LOGGER_ATTRIBUTES = ("handlers", "filters", "propagate", "disabled")
KAGGLE_DIRECTORY_NAME = KAGGLE_ROOT.removeprefix("/")
DISPATCHER_CODE = operator.attrgetter("__code__")(functools.singledispatch(id))


class _EntropyPlaceholder:
    """A placeholder that unpickles as new entropy from the seat's seed."""

    def __reduce__(self) -> tuple[Any, ...]:
        return function_loader.draw_entropy, ()


class FunctionPickler(cloudpickle.Pickler):
    """A pickler for one function, which also records the strings that the function uses.

    Attributes:
        kaggle_strings: The strings that mention Kaggle's directory. The payload holds only their
            indices, so that they can be written as text and redirected like a file's.
        literal_strings: The string constants in the pickled code.
        has_seeded_generator: Whether a random generator was pickled with its state.
    """

    def __init__(self, by_value_modules: Collection[str]) -> None:
        """`by_value_modules` names the modules that are pickled rather than imported again."""
        self._buffer = io.BytesIO()
        super().__init__(self._buffer)
        self.kaggle_strings: list[str] = []
        self.literal_strings: set[str] = set()
        self.has_seeded_generator = False
        self._by_value_modules = {"__main__", *by_value_modules}
        self._all_strings: set[str] = set()
        self._identifiers: set[str] = set()
        self._loggers: list[logging.Logger] = []
        self._variable_names: dict[int, str] = {}  # of closure variables and defaults, by `id`
        self._last_object: object = None
        self._fresh_entropies: dict[int, _EntropyPlaceholder] = {}
        self._singleton_names = {
            id(pkgutil.resolve_name(name)): name
            for name in PROCESS_SINGLETONS
            if name.partition(":")[0] in sys.modules
        }

    @property
    def data_strings(self) -> set[str]:
        """The strings in the function's globals, closures and defaults."""
        return self._all_strings - self._identifiers

    def dump_function(self, function: Callable[..., Any]) -> bytes:
        """Return the payload for `load_function`: `sys.path`, `function` and its loggers."""
        self.dump([str(Path(entry).absolute()) for entry in sys.path])
        self._all_strings.clear()
        self.dump(function)
        self.dump((logging.root.manager.disable, self._list_logger_configurations()))
        return self._buffer.getvalue()

    def describe_failure(self, error: Exception) -> str:
        """Return the variable name and type of the object that caused the pickling `error`."""
        notes = "\n".join(reversed(getattr(error, "__notes__", [])))
        variable_names = re.findall(r"when serializing dict item '(?!__)(.*)'", notes)
        variable_names += filter(None, [self._variable_names.get(id(self._last_object))])
        if "LoggerConfiguration" in notes:
            variable_names.insert(0, "logging")
        object_type = type(self._last_object)
        type_name = f"{object_type.__module__}.{object_type.__qualname__}"
        return f"{'.'.join(variable_names)} (a {type_name})" if variable_names else f"a {type_name}"

    def persistent_id(self, value: object) -> int | None:
        """Record `value` if it is a string, and return its index if it is in `kaggle_strings`."""
        if type(value) is not str:
            return None
        self._all_strings.add(value)
        if KAGGLE_DIRECTORY_NAME not in value:
            return None
        self.kaggle_strings.append(value)
        return len(self.kaggle_strings) - 1

    def reducer_override(self, value: Any) -> Any:
        """Return how to rebuild `value` in a seat, as `__reduce__` does, or NotImplemented."""
        self._last_object = value
        if singleton_name := self._singleton_names.get(id(value)):
            return pkgutil.resolve_name, (singleton_name,)
        match value:
            case LazyImportType():
                return operator.getitem, ([value.resolve()], 0)
            case random.Random() | np.random.RandomState() | np.random.BitGenerator():
                return self._reduce_generator(value)
            case np.random.SeedSequence() if is_system_seeded(value):
                # Sequences that were spawned from one parent go on sharing their entropy.
                sequence_state: dict[str, Any] = dict(value.state)
                entropy = self._fresh_entropies.setdefault(
                    sequence_state["entropy"], _EntropyPlaceholder()
                )
                return function_loader.create_seed_sequence, (
                    sequence_state | {"entropy": entropy},
                )
            case functools._lru_cache_wrapper() if not self._is_importable(value):
                arguments: tuple[Any, ...] = (value.__wrapped__, value.cache_parameters())
                return function_loader.create_cached_function, arguments
            case TypeAliasType() if value.__module__ in self._by_value_modules:
                return TypeAliasType, (value.__name__, value.__value__)
            case logging.Handler():
                return _reduce_log_handler(value)
            case logging.Logger():
                self._loggers.append(value)
            case FunctionType() if self._is_local_dispatcher(value):
                registry = dict(vars(value)["registry"])
                restore_registry = function_loader.register_implementations
                arguments = (registry[object],)
                return functools.singledispatch, arguments, registry, None, None, restore_registry
            case FunctionType():
                self._record_variable_names(value)
            case CodeType():
                self._record_code_strings(value)
        return super().reducer_override(value)

    def _reduce_generator(self, generator: Any) -> Any:
        """Recreate a generator that had no fixed seed. Any other is pickled with its state."""
        if isinstance(generator, random.Random):
            if isinstance(generator, random.SystemRandom) or not has_explicit_seed(generator):
                return type(generator), ()
        elif isinstance(generator, np.random.RandomState):
            if is_system_seeded(generator._bit_generator.seed_seq):
                return type(generator), (generator._bit_generator,)
            if has_clock_seed(generator):
                return type(generator), ()
        elif is_system_seeded(generator.seed_seq):
            return type(generator), (generator.seed_seq,)
        self.has_seeded_generator = True
        return NotImplemented

    def _is_local_dispatcher(self, function: FunctionType) -> bool:
        """Return whether `function` is from `functools.singledispatch`, and cannot be imported."""
        return function.__code__ is DISPATCHER_CODE and not self._is_importable(function)

    def _is_importable(self, function: Any) -> bool:
        """Return whether a seat can get `function` by importing its module."""
        if function.__module__ in self._by_value_modules:
            return False
        try:
            get_function = operator.attrgetter(function.__qualname__)
            return get_function(sys.modules[function.__module__]) is function
        except AttributeError, KeyError:
            return False

    def _record_variable_names(self, function: FunctionType) -> None:
        code = function.__code__
        parameter_names = reversed(code.co_varnames[: code.co_argcount])
        for name, default in zip(
            parameter_names, reversed(function.__defaults__ or ()), strict=False
        ):
            self._variable_names[id(default)] = name
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # the cell is empty
                self._variable_names[id(cell.cell_contents)] = name

    def _record_code_strings(self, code: CodeType) -> None:
        self.literal_strings.update(value for value in code.co_consts if isinstance(value, str))
        self._identifiers.update(code.co_names, code.co_varnames, code.co_freevars)
        self._identifiers.update([code.co_name, code.co_qualname, code.co_filename])

    def _list_logger_configurations(self) -> list[function_loader.LoggerConfiguration]:
        """Return the loggers that the function refers to or names, and their ancestors."""
        if not self._loggers and "logging" not in self._all_strings:
            return []
        logger_names = sorted(self.literal_strings | self._by_value_modules)
        pending_loggers: list[Any] = [logging.root, *self._loggers]
        pending_loggers += map(logging.root.manager.loggerDict.get, logger_names)
        configurations = {}
        while pending_loggers:
            logger = pending_loggers.pop()
            if isinstance(logger, logging.Logger) and logger not in configurations:
                attributes = {name: getattr(logger, name) for name in LOGGER_ATTRIBUTES}
                configurations[logger] = function_loader.LoggerConfiguration(
                    logger, logger.level, attributes
                )
                pending_loggers.append(logger.parent)
        return list(configurations.values())


def _reduce_log_handler(handler: logging.Handler) -> tuple[Any, ...]:
    attributes = {name: value for name, value in vars(handler).items() if name != "lock"}
    if isinstance(handler, logging.FileHandler):
        # The seat opens the file at its first record, and keeps the lines that are there.
        attributes |= {"stream": None, "mode": "a", "delay": True}
    return function_loader.create_log_handler, (type(handler),), attributes
