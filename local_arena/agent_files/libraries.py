"""Monitoring a game's imports, so that its fork server can preload the libraries for the next."""

import contextlib
import importlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, NamedTuple

from local_arena.agent_files import generators
from local_arena.agent_files.channel import SeatChannel
from local_arena.agent_files.loader import (
    LIBRARY_DIRECTORIES,
    PROJECT_PACKAGES,
    get_module_location,
)
from local_arena.agent_files.processes import count_threads
from local_arena.common.paths import PROJECT_ROOT


class Library(NamedTuple):
    """An installed module that a game imported."""

    module_name: str
    environment: dict[str, str]  # the variables that the agent had set before importing it

    def preload(self) -> None:
        """Import the module, with `environment` in force only during the import."""
        previous_values = {name: os.environ.get(name) for name in self.environment}
        os.environ.update(self.environment)
        with generators.preserve_random_state(self.module_name):
            importlib.import_module(self.module_name)
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _is_installed(spec: ModuleSpec | None) -> bool:
    path = get_module_location(spec)
    return not path or path.startswith(LIBRARY_DIRECTORIES)


class ProjectFinder:
    """Finds the user's own `agent` or `submission` module if there is one, and otherwise ours.

    Ours are unloaded for this, so code that runs in a seat process imports none of them lazily.
    """

    def __init__(self) -> None:
        self.initial_paths = list(sys.path)
        for name in list(sys.modules):
            if name.partition(".")[0] in ("agent", "submission"):
                del sys.modules[name]

    def find_spec(self, module_name: str, *_: object) -> ModuleSpec | None:
        """Return the spec of `module_name`, or None if it is not one of this project's."""
        if module_name not in PROJECT_PACKAGES:
            return None
        added_paths = [path for path in sys.path if path not in self.initial_paths]
        if spec := PathFinder.find_spec(module_name, added_paths):
            return spec
        environment_paths = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
        spec = PathFinder.find_spec(module_name, environment_paths)
        if spec and not spec.submodule_search_locations:  # a package there is another copy of ours
            return spec
        return PathFinder.find_spec(module_name, [str(PROJECT_ROOT)])


class ImportMonitor:
    """A module finder that installs itself first, and reports each library's import over `channel`.

    Only a fork server's first game imports the libraries, and all its games must be identical.
    So an import leaves the generators unchanged, and its time is not charged to the agent.
    """

    def __init__(self, channel: SeatChannel) -> None:
        self.channel = channel
        self.is_importing = False
        self.can_preload = True
        self.import_intervals: list[tuple[float, float]] = []  # `perf_counter` start and end
        self.initial_environment = dict(os.environ)
        self.thread_id = threading.get_ident()
        sys.meta_path.insert(0, self)

    def get_seconds_since(self, start_time: float) -> float:
        """Return the time spent importing libraries since the `perf_counter` value `start_time`."""
        return sum(end - start for start, end in self.import_intervals if start >= start_time)

    def find_spec(self, module_name: str, *arguments: Any) -> ModuleSpec | None:
        """Return the other finders' spec for `module_name`. A library's gets a LibraryLoader."""
        if self.is_importing or threading.get_ident() != self.thread_id:
            return None
        other_finders = (finder for finder in sys.meta_path if finder is not self)
        specs = (finder.find_spec(module_name, *arguments) for finder in other_finders)
        spec = next(filter(None, specs), None)
        if (
            spec
            and spec.has_location
            and _is_installed(spec)
            and module_name.split(".")[0] not in PROJECT_PACKAGES
        ):
            spec.loader = LibraryLoader(spec.loader, self)  # type: ignore[assignment]
        return spec

    @contextlib.contextmanager
    def track_import(self, library_name: str) -> Iterator[None]:
        """Time and report the block, which imports the library `library_name`."""
        is_nested_import, self.is_importing = self.is_importing, True
        start_time = time.perf_counter()
        self.channel.send_message("importing")
        previous_modules, previous_thread_count = set(sys.modules), count_threads()
        environment = dict(os.environ.items() - self.initial_environment.items())
        library = None
        try:
            with generators.preserve_random_state(library_name):
                yield
            new_names = sys.modules.keys() - previous_modules
            new_specs = [get_module_spec(sys.modules[new_name]) for new_name in new_names]
            # Threads do not survive a fork, and a later library may import this one.
            self.can_preload &= count_threads() <= previous_thread_count
            self.can_preload &= all(map(_is_installed, new_specs))
            library = Library(library_name, environment) if self.can_preload else None
        finally:
            self.channel.send_message("imported", library)
            self.is_importing = is_nested_import
            self.import_intervals.append((start_time, time.perf_counter()))


class LibraryLoader:
    """A proxy for a library's own loader, until the library is executed."""

    def __init__(self, loader: Any, monitor: ImportMonitor) -> None:
        self.loader, self.monitor = loader, monitor

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        """Execute `module` with its own loader, under the monitor."""
        module.__loader__ = module.__spec__.loader = self.loader
        with self.monitor.track_import(module.__spec__.name):
            self.loader.exec_module(module)


def get_module_spec(module: object) -> ModuleSpec | None:
    """Return the spec of `module`, if any, without triggering a module that loads lazily."""
    try:
        return object.__getattribute__(module, "__dict__").get("__spec__")
    except AttributeError:
        return None
