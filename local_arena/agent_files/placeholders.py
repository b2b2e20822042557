"""Detecting a game's access to a path that was omitted from its copy of the agent's directory.

Each omitted entry has a placeholder of the same name, so directory listings are complete. The
placeholder is a symbolic link to one sentinel link, which points to itself. Any lookup through it
therefore fails with ELOOP and updates the sentinel's access time, whether Python, native code or
a subprocess made it. Python's failed lookups are also logged: that gives the full path, and works
on file systems that keep no access times.

Asking whether an omitted file is a directory, as `os.walk` and `glob` do, is no access: the failed
lookup gives the right answer.
"""

import contextlib
import errno
import glob
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from local_arena.common.errors import InputError

MONITORING_TOOL_ID = 4  # one of those that Python reserves for no tool
RECURSIVE_EVENTS = frozenset({"pathlib.Path.glob", "pathlib.Path.rglob", "pathlib.Path.walk"})
SHADOWED_PREFIX = "../agent/"  # leads back into the copy, and so can have no placeholder


class OmittedPathError(InputError):
    """A game used a path that is not in the copy of its agent's directory."""

    names: frozenset[str] = frozenset()  # those of `Sources.omitted_names` that the game used


class AccessLog(NamedTuple):
    """The record of accesses to the placeholders below one directory."""

    directory: Path
    omitted_directories: tuple[str, ...]  # absolute paths of the placeholders of subdirectories
    has_omitted_files: bool = False

    @property
    def sentinel_path(self) -> Path:
        """The target of every placeholder."""
        return self.directory / "omitted"

    @property
    def file_target(self) -> str:
        """Another spelling of `sentinel_path`, which marks the placeholder of a regular file."""
        return f"{self.directory}/./{self.sentinel_path.name}"

    @property
    def log_path(self) -> Path:
        """A file of absolute paths, each terminated by a null byte."""
        return self.directory / "accessed"

    def create_sentinel(self) -> None:
        """Create the link at `sentinel_path`, with an access time of zero."""
        self.sentinel_path.symlink_to(self.sentinel_path)
        _clear_access_time(self.sentinel_path)

    def is_sentinel_followed(self) -> bool:
        """Return whether the sentinel has an access time."""
        return self.sentinel_path.lstat().st_atime_ns != 0

    def undo_file_lookup(self, path: str) -> bool:
        """Return whether `path` is a file's placeholder, and if so clear the record of its use."""
        with contextlib.suppress(OSError):
            if os.readlink(path) == self.file_target:  # noqa: PTH115
                self.log_path.touch()  # the sentinel no longer shows whether to check the others
                _clear_access_time(path)
                _clear_access_time(self.sentinel_path)
                return True
        return False

    def record_path(self, path: str) -> None:
        """Append the absolute `path` to the log, if it is below `directory`."""
        if path.startswith(f"{self.directory}/"):
            with self.log_path.open("ab") as log_file:
                log_file.write(os.fsencode(path) + b"\0")

    def pop_accessed_paths(self, placeholder_paths: Iterable[str]) -> list[str]:
        """Return the logged paths, then those of `placeholder_paths` that were followed.

        The log is cleared. Access times are not, so a copy with a followed link is not reusable.
        """
        paths = []
        has_log = self.log_path.exists()
        if has_log:
            paths = os.fsdecode(self.log_path.read_bytes()).split("\0")[:-1]
            self.log_path.unlink()
        is_followed = self.is_sentinel_followed()
        if is_followed or has_log:
            followed_paths, removed_paths = [], []
            for path in sorted(placeholder_paths):
                if not Path(path).is_symlink():
                    removed_paths.append(path)  # it may have been followed before its removal
                elif os.lstat(path).st_atime_ns:
                    followed_paths.append(path)
            paths += followed_paths or (removed_paths if is_followed else [])
        return paths


def _clear_access_time(link_path: str | Path) -> None:
    os.utime(link_path, (0, 0), follow_symlinks=False)


def create_placeholder(path: str, access_log: AccessLog, is_file: bool) -> None:
    """Create a placeholder at `path`, whose accesses show in `access_log`.

    `is_file` says that the original is known to be a regular file.
    """
    with contextlib.suppress(FileExistsError):  # on a case-insensitive file system
        os.symlink(access_log.file_target if is_file else access_log.sentinel_path, path)  # noqa: PTH211
        _clear_access_time(path)


def log_failed_lookups(access_logs: Sequence[AccessLog]) -> None:
    """For the rest of this process, record Python's accesses to placeholders in `access_logs`."""
    get_working_directory, walk_code = os.getcwd, os.walk.__code__  # the agent may patch `os`
    unfollowed_logs: list[AccessLog] = []  # as of the latest directory listing

    def record_error(code: CodeType, _offset: int, error: BaseException) -> None:
        if not isinstance(error, OSError) or not isinstance(error.filename, str | bytes | Path):
            return
        path = os.fsdecode(error.filename)
        is_directory_test = code is walk_code or code.co_filename == glob.__file__
        if is_directory_test and any(log.undo_file_lookup(path) for log in unfollowed_logs):
            return
        if error.errno == errno.ELOOP or SHADOWED_PREFIX in path:
            with contextlib.suppress(OSError):  # the working directory may have been deleted
                for access_log in access_logs:
                    access_log.record_path(str(Path(get_working_directory(), path)))

    def record_traversal(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.scandir":  # so that undoing a lookup cannot hide an earlier access
            unfollowed_logs[:] = [log for log in access_logs if not log.is_sentinel_followed()]
        # These traversals skip symbolic links without following them, so no lookup fails.
        if event not in RECURSIVE_EVENTS:
            return
        prefix, is_recursive = "", True
        if event == "pathlib.Path.glob":
            prefix, wildcard, _ = os.fspath(arguments[1]).partition("**")
            is_recursive = bool(wildcard)
        pattern = f"{os.path.realpath(arguments[0] / prefix)}/**"
        for access_log in access_logs if is_recursive else ():
            for path in access_log.omitted_directories:
                if Path(path).full_match(pattern):
                    access_log.record_path(path)

    if access_logs:
        sys.monitoring.use_tool_id(MONITORING_TOOL_ID, "santa")
        sys.monitoring.register_callback(
            MONITORING_TOOL_ID, sys.monitoring.events.RAISE, record_error
        )
        sys.monitoring.set_events(MONITORING_TOOL_ID, sys.monitoring.events.RAISE)
    if any(log.omitted_directories or log.has_omitted_files for log in access_logs):
        sys.addaudithook(record_traversal)
