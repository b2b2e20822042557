"""Compiling plain functions with numba, through a disk cache keyed by their source code."""

import contextlib
import functools
import gc
import hashlib
import inspect
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, LazyImportType
from typing import Any

import filelock
import numba
from numba.core import event
from numba.extending import register_jitable

from local_arena.common.console import print_notice
from local_arena.common.hashing import hash_module_sources
from local_arena.common.paths import get_cache_root
from local_arena.engine import kernels
from local_arena.engine.native import LinkOnlyCompiler

# A user's player raises where plain Python would: on a bad index or a division by zero.
CHECKED_OPTIONS = {"error_model": "python", "boundscheck": True, "fastmath": False}
OPTIMIZATION_LEVEL = 2  # level 3 takes longer, and its code is no faster
LOCK_NOTICE_DELAY_SECONDS = 2.0  # a process that only loads from the cache holds the lock briefly
_lock = threading.RLock()
_registered_functions: set[Callable[..., Any]] = set(kernels.OVERLOADED_FUNCTIONS)


@functools.cache
def get_cache_directory(source_hash: str) -> Path | None:
    """Create and return the cache directory for `source_hash`, or None if it is not writable."""
    directory = get_cache_root() / source_hash
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return None
    return directory


def is_project_function(function: Callable[..., Any]) -> bool:
    """Return whether `function` is defined in this project, and not by a user."""
    return function.__module__.startswith(("agent.", "local_arena."))


def register_function(function: Callable[..., Any]) -> None:
    """Make `function`, and every plain function that it calls, callable from compiled code."""
    if function not in _registered_functions:
        _registered_functions.add(function)
        options = kernels.JIT_OPTIONS if is_project_function(function) else CHECKED_OPTIONS
        register_jitable(forceinline=True, pipeline_class=LinkOnlyCompiler, **options)(function)
        register_callees(function)


def register_callees(function: Callable[..., Any]) -> None:
    """Apply `register_function` to every plain function that `function` refers to."""
    closure = inspect.getclosurevars(function)
    for name, callee in {**closure.globals, **closure.nonlocals}.items():
        if isinstance(callee, LazyImportType):  # numba would see the proxy too
            callee = function.__globals__[name] = callee.resolve()
        if isinstance(callee, FunctionType):
            register_function(callee)


class CompilationNotifier(event.Listener):
    """Prints one notice when the compilation of `label` starts. A cache hit prints none."""

    def __init__(self, label: str) -> None:
        self.label = label

    def on_start(self, _: Any) -> None:
        if self.label:
            print_notice(f"Compiling {self.label} (first run only)...")
        self.label = ""

    def on_end(self, _: Any) -> None:
        pass


def compile_function(
    function: Callable[..., Any],
    signature: Any,
    label: str,
    cache_directory: Path | None,
    **options: Any,
) -> Any:
    """Compile `function`, or load it from the cache, and return numba's dispatcher.

    Args:
        function: A plain function in the subset that numba compiles.
        signature: Its numba signature, or its argument types.
        label: Its name in notices to the user.
        cache_directory: A result of `get_cache_directory`, or None for no cache. Its hash must
            cover every callee, because numba checks only the file that defines `function`.
        **options: Further options for `numba.njit`.
    """
    options |= kernels.JIT_OPTIONS
    entry_directory = cache_directory / function.__qualname__ if cache_directory else None
    notifier = CompilationNotifier(label)
    with _lock, event.install_listener("numba:run_pass", notifier), pause_garbage_collection():
        register_callees(function)
        entry_context = (
            open_cache_entry(entry_directory, label)
            if entry_directory
            else contextlib.nullcontext()
        )
        with configure_numba(str(entry_directory or "")), entry_context:
            return numba.njit(signature, cache=bool(entry_directory), **options)(function)


@contextlib.contextmanager
def configure_numba(cache_directory: str) -> Iterator[None]:
    """Set numba's global `cache_directory` and optimisation level, and restore them on exit."""
    config: Any = numba.config
    previous_settings = config.CACHE_DIR, config.OPT
    config.CACHE_DIR, config.OPT = cache_directory, type(config.OPT)(OPTIMIZATION_LEVEL)
    try:
        yield
    finally:
        config.CACHE_DIR, config.OPT = previous_settings


@contextlib.contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable garbage collection, which would take a sixth of the compilation time."""
    is_initially_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if is_initially_enabled:
            gc.enable()


@contextlib.contextmanager
def acquire_compile_lock(lock_path: str, label: str) -> Iterator[None]:
    """Hold the file lock at `lock_path`, and tell the user if `label` has to wait for it."""
    lock = filelock.FileLock(lock_path)
    try:
        lock.acquire(timeout=LOCK_NOTICE_DELAY_SECONDS)
    except filelock.Timeout:
        print_notice(f"Waiting for another process to finish compiling {label}...")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def open_cache_entry(directory: Path, label: str) -> Iterator[None]:
    """Lock the cache entry `directory` of the function `label`, and verify its checksum.

    An entry that fails is emptied, because corrupt machine code would crash the process.
    """

    def compute_checksum() -> bytes:
        files = sorted(directory.glob("*/*"))
        return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()

    checksum_path = directory / "checksum"
    with acquire_compile_lock(f"{directory}.lock", label):
        if not checksum_path.exists() or checksum_path.read_bytes() != compute_checksum():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
        yield
        checksum_path.write_bytes(compute_checksum())


class LazyCompiledFunction:
    """A function that is compiled at its first call, for the argument types of that call."""

    def __init__(self, function: Callable[..., Any], label: str, should_release_gil: bool) -> None:
        self.function = function
        self.label = label
        self.should_release_gil = should_release_gil
        # Hash the sources as they were imported; they may be edited before the first call.
        self.source_hash = hash_module_sources(function.__module__, __name__)
        self.dispatcher: Any = None

    def get_dispatcher(self, *arguments: Any) -> Callable[..., Any]:
        """Return the compiled function, compiling it for the types of `arguments` if necessary."""
        if not self.dispatcher:
            with _lock:
                signature = tuple(map(numba.typeof, arguments))
                cache_directory = get_cache_directory(self.source_hash)
                self.dispatcher = self.dispatcher or compile_function(
                    self.function,
                    signature,
                    self.label,
                    cache_directory,
                    nogil=self.should_release_gil,
                )
        return self.dispatcher

    def __call__(self, *arguments: Any) -> Any:
        return self.get_dispatcher(*arguments)(*arguments)


def compile_lazily(
    label: str, should_release_gil: bool = True
) -> Callable[[Callable[..., Any]], LazyCompiledFunction]:
    """Return a decorator that compiles one of the project's functions at its first call.

    `label` names it in notices to the user. With `should_release_gil`, other threads run during a
    call.
    """
    return lambda function: LazyCompiledFunction(function, label, should_release_gil)
