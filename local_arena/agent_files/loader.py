"""Loading and calling an agent file as Kaggle's runner does."""

import functools
import os
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from local_arena.agent_files.placeholders import AccessLog
from local_arena.agent_files.sources import KAGGLE_ROOT
from local_arena.common.paths import PROJECT_ROOT

AgentFunction = Callable[[Any, Any], Any]  # (observation, configuration) -> action
PROJECT_PACKAGES = {"agent", "local_arena", "submission"}  # importable here, but not on Kaggle
LIBRARY_DIRECTORIES = tuple(
    path + os.sep
    for directory in {
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        *(entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))),
    }
    for path in {directory, os.path.realpath(directory)}
)
# The name of Kaggle's directory where it begins a path, with or without a slash.
KAGGLE_PATH_PATTERN = re.compile(rb"""(?:(?<=/)(?<![\w./]/)|(?<=["']))kaggle_simulations\b""")
UNREACHABLE_PREFIX = f"{KAGGLE_ROOT}/out-of-reach"  # a path with this prefix never exists
HOST_FRAME_MARKERS = (
    str(PROJECT_ROOT / "local_arena"),
    "<frozen importlib",
    "/kaggle_environments/",
)


class Struct(dict[str, Any]):
    """An observation or configuration. As on Kaggle, a key assigned later is no attribute."""

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__[name] = self[name] = value


def create_struct(entries: dict[str, Any]) -> Struct:
    """Return a Struct with `entries` as keys and attributes. It takes ownership of `entries`."""
    instance = Struct(entries)
    object.__setattr__(instance, "__dict__", entries)
    return instance


class AgentFile(NamedTuple):
    """An agent's main file, in a copy of its directory."""

    path: Path
    root: Path  # corresponds to `/` on Kaggle
    display_directory: str = ""  # the directory or bundle that the user gave, for tracebacks
    revision: int = 0  # increases when the file at `path` is rewritten with other settings
    access_log: AccessLog | None = None  # None if the agent has no directory, as in a bundle

    @property
    def temporary_directory(self) -> Path:
        """The seat's `$TMPDIR`."""
        return self.root / "seat-tmp"

    def load_agent(
        self, namespace: dict[str, Any], on_entry: Callable[[Any], object] | None = None
    ) -> AgentFunction:
        """Execute the file in the empty `namespace`, and return the callable that it bound last.

        The result always takes (observation, configuration). `on_entry` is called with the
        callable itself. Raises whatever the file raises, or TypeError if it has no entry point.
        """
        code = self.compile_source()
        sys.path.append(str(self.path.parent))
        exec(code, namespace)
        sys.path.pop()  # as Kaggle does, even if the file has appended an entry of its own
        callables = [value for value in namespace.values() if callable(value)]
        if not callables:
            raise TypeError("the file defines nothing to call")
        entry_point = callables[-1]
        if on_entry:
            on_entry(entry_point)
        if not entry_point:
            raise TypeError("Kaggle's runner ignores an entry point whose truth value is False")
        parameter_count = getattr(getattr(entry_point, "__code__", None), "co_argcount", 2)
        if parameter_count >= 2:
            return entry_point
        return lambda *arguments: entry_point(*arguments[:parameter_count])

    def compile_source(self) -> CodeType:
        """Return the file's code object, which is cached. Raises SyntaxError as `compile` does."""
        return _compile_file(self.path, self.revision)

    def format_traceback(self, error: BaseException) -> str:
        """Return the traceback of `error` without the host's frames, with the user's own paths."""
        traceback_summary = traceback.TracebackException.from_exception(error)
        traceback_summary.stack[:] = [
            frame
            for frame in traceback_summary.stack
            if not any(marker in frame.filename for marker in HOST_FRAME_MARKERS)
        ]
        for frame in traceback_summary.stack:
            if str(self.root)[1:] in (frame.line or ""):  # redirection has shifted its columns
                frame.colno = frame.end_colno = None
        return self.restore_original_paths("".join(traceback_summary.format()))

    def redirect_kaggle_paths(self, content: bytes) -> bytes:
        """Return `content` with Kaggle's directory moved below `root`, unless it is binary."""
        if b"\0" in content or KAGGLE_ROOT[1:].encode() not in content:
            return content
        prefix = bytes(self.root)[1:] + b"/"
        return KAGGLE_PATH_PATTERN.sub(lambda match: prefix + match[0], content)

    def restore_original_paths(self, text: str) -> str:
        """Return `text` with the copy's paths replaced by those that the user wrote."""
        text = text.replace(f'File "{self.path.parent}', f'File "{self.display_directory}')
        text = text.replace(f"{self.root}{KAGGLE_ROOT}"[1:], KAGGLE_ROOT[1:])
        return text.replace(UNREACHABLE_PREFIX, "")


@functools.lru_cache(maxsize=4)
def _compile_file(path: Path, _revision: int) -> CodeType:
    # A byte-order mark stays in the text and is a syntax error, as on Kaggle.
    return compile(path.read_text(encoding="utf-8"), str(path), "exec", dont_inherit=True)


def get_module_location(spec: ModuleSpec | None) -> str:
    """Return the file or directory of the module that `spec` describes, or "" if it has none."""
    if not isinstance(spec, ModuleSpec):
        return ""
    if spec.has_location:
        return spec.origin or ""
    try:
        return next(iter(spec.submodule_search_locations or ()), "")
    except KeyError:  # a namespace package whose parent is no longer imported
        return ""
