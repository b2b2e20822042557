"""The copy of an agent's directory in which a seat plays. It is restored before each game."""

import functools
import importlib.util
import os
import py_compile
import shutil
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from local_arena.agent_files.agent_directory import (
    is_tool_directory,
    list_entries,
    select_copied_names,
)
from local_arena.agent_files.change_monitor import ChangeMonitor
from local_arena.agent_files.loader import AgentFile
from local_arena.agent_files.placeholders import (
    SHADOWED_PREFIX,
    AccessLog,
    OmittedPathError,
    create_placeholder,
)
from local_arena.agent_files.sources import KAGGLE_AGENT_DIRECTORY, Sources, replace_constants

MAX_REDIRECTED_BYTES = 64 << 20  # a larger file is copied without being searched for Kaggle's path
MAX_SCANNED_ENTRY_COUNT = 200  # a larger copy gets a ChangeMonitor, in place of an `lstat` for each


class DirectoryCopy:
    """An agent's files, laid out as on Kaggle below a new directory in the working directory.

    Nothing in it links to a user's file. Each entry that is not copied has a placeholder, and so
    has each entry of the directories above the agent's.
    """

    def __init__(self, sources: Sources, player_name: str) -> None:
        """Plan the copy of `sources`, which `restore` writes. Messages show `player_name`."""
        self.sources, self.player_name = sources, player_name
        self.settings: Mapping[str, float] = {}
        self.base_directory = Path(tempfile.mkdtemp(prefix="seat-", dir=".")).absolute()
        self.original_directory = sources.directory.resolve() if sources.directory else None
        ancestors = self.original_directory.parents if self.original_directory else ()
        # With as many levels as the original, so that every `..` stays below `base_directory`.
        root = self.base_directory.joinpath(*["up"] * max(len(ancestors) - 1, 1))
        self.directory = Path(f"{root}{KAGGLE_AGENT_DIRECTORY}")
        display_directory = sources.get_display_directory(player_name)
        self.file = AgentFile(self.directory / sources.main_name, root, display_directory)
        self.writers: dict[str, Callable[[Path], object]] = {}  # directories before their contents
        self.placeholders: dict[str, set[str]] = defaultdict(set)  # paths, by parent directory
        self.omitted_files: set[str] = set()  # the placeholders that stand for regular files
        self.fingerprints: dict[str, tuple[int, ...]] = {}  # of the paths in `writers`
        self.monitor: ChangeMonitor | None = None
        self._plan_copied_entries()
        self.access_log = AccessLog(self.base_directory, ())
        if self.original_directory:
            self._plan_placeholders(self.original_directory)
        for name in sources.omitted_names:
            path = self.directory / name
            self.placeholders[str(path.parent)].add(str(path))
        if self.placeholders:
            self.access_log.create_sentinel()
            self.file = self.file._replace(access_log=self.access_log)

    def _plan_copied_entries(self) -> None:
        names = [*self.sources.files, *select_copied_names(self.sources)]
        file_writers: dict[Path, Callable[[Path], object]] = {
            self.directory / name: functools.partial(self._write_file, name)
            for name in names
            if not name.endswith("/") and name not in self.sources.omitted_names
        }
        for name in self.sources.code.keys() - {self.sources.main_name}:
            bytecode_path = Path(importlib.util.cache_from_source(self.directory / name))
            file_writers[bytecode_path] = functools.partial(_compile_module, self.directory / name)
        directories = {self.directory / name for name in names if name.endswith("/")}
        directories |= {self.file.temporary_directory, *(path.parent for path in file_writers)}
        directories |= {(self.directory / name).parent for name in self.sources.omitted_names}
        directories |= {parent for directory in directories for parent in directory.parents}
        for directory in sorted(directories):
            if self.base_directory in directory.parents:
                self.writers[str(directory)] = self._reset_directory
        self.writers |= {str(path): writer for path, writer in file_writers.items()}

    def _plan_placeholders(self, original_directory: Path) -> None:
        omitted_directories = []
        prefix = f"{self.directory}/"
        for directory, writer in self.writers.items():
            if writer == self._reset_directory and f"{directory}/".startswith(prefix):
                parent = f"{directory}/".removeprefix(prefix)
                if is_tool_directory(original_directory, parent):
                    continue
                for name in list_entries(original_directory, parent):
                    path = prefix + name.removesuffix("/")
                    if path not in self.writers:
                        self.placeholders[directory].add(path)
                        if name.endswith("/"):
                            omitted_directories.append(path)
                        elif not (original_directory / name).is_symlink():
                            self.omitted_files.add(path)
        self.access_log = AccessLog(
            self.base_directory, tuple(omitted_directories), bool(self.omitted_files)
        )

        child, original_child = self.directory, original_directory
        while original_child != original_child.parent:
            # The child is also reachable under its original name, as in `../src/data.txt`.
            alias_writer = functools.partial(_write_alias, child.name)
            self.writers.setdefault(str(child.with_name(original_child.name)), alias_writer)
            child, original_child = child.parent, original_child.parent
            paths = {f"{child}/{name.removesuffix('/')}" for name in list_entries(original_child)}
            self.placeholders[str(child)] = paths - self.writers.keys()

    def restore(self, settings: Mapping[str, float]) -> AgentFile:
        """Rewrite whatever is missing or changed, and return the main file.

        `settings` replace the values of the main file's constants.
        """
        if repr(settings) != repr(self.settings):  # since 1 == 1.0 == True
            self.settings = settings
            self.file = self.file._replace(revision=self.file.revision + 1)
            self.fingerprints.pop(str(self.file.path), None)
        changed_paths = self.monitor.pop_changed_paths() if self.monitor else None
        if changed_paths is None or any(map(self._is_planned_directory, changed_paths)):
            self._restore_all_paths()
            self._restart_monitor()
        else:
            self._restore_changed_paths({str(self.file.path), *changed_paths})
        return self.file

    def _is_planned_directory(self, path: str) -> bool:
        return self.writers.get(path) == self._reset_directory

    def _restart_monitor(self) -> None:
        if self.monitor:
            self.monitor.close()
        if len(self.writers) > MAX_SCANNED_ENTRY_COUNT:
            self.monitor = ChangeMonitor(filter(self._is_planned_directory, self.writers))

    def _restore_changed_paths(self, paths: set[str]) -> None:
        """Restore `paths`, of which none is a directory in `writers`."""
        assert self.monitor
        for path in paths:
            if path not in self.writers:
                _remove_path(Path(path))
                if path in self.placeholders.get(path.rpartition("/")[0], ()):
                    create_placeholder(path, self.access_log, path in self.omitted_files)
            elif _get_fingerprint(path) != self.fingerprints.get(path):
                self.writers[path](Path(path))
                self.fingerprints[path] = _get_fingerprint(path)
        self.monitor.pop_changed_paths()  # which this method has just caused

    def _restore_all_paths(self) -> None:
        rewritten_paths = []
        for path, writer in self.writers.items():
            if _get_fingerprint(path) != self.fingerprints.get(path):
                writer(Path(path))
                rewritten_paths.append(path)
        parent_paths = {path.rpartition("/")[0] for path in rewritten_paths}
        for path in self.writers.keys() & {*rewritten_paths, *parent_paths}:
            if self._is_planned_directory(path):
                os.utime(path, (0, 0))  # so that a change shows even on a coarse clock
            self.fingerprints[path] = _get_fingerprint(path)

    def require_no_omitted_access(self) -> None:
        """Raise OmittedPathError, naming the path, if a game has used one that the copy lacks."""
        if not self.placeholders:
            return
        placeholder_paths = (path for paths in self.placeholders.values() for path in paths)
        names = list(
            map(self._get_relative_name, self.access_log.pop_accessed_paths(placeholder_paths))
        )
        prefixes = {
            str(prefix)
            for name in map(Path, map(os.path.normpath, names))
            for prefix in (name, *name.parents)
        }
        if used_names := self.sources.omitted_names & prefixes:
            error = OmittedPathError(
                f"{self.player_name} uses {min(used_names)!r}, which was not sent to the cluster: "
                "add it with --include"
            )
            error.names = used_names
            raise error
        if self.original_directory:
            self._require_no_omitted_name(names, self.original_directory)

    def _get_relative_name(self, path: str) -> str:
        name = path.removeprefix(f"{self.directory}/")
        return os.path.relpath(path, self.directory) if name == path else name

    def _require_no_omitted_name(self, names: list[str], original_directory: Path) -> None:
        for name in names:
            original_path = Path(os.path.normpath(original_directory / name))
            if SHADOWED_PREFIX in name and not original_path.exists():
                continue
            error_text = f"{self.player_name} uses {str(original_path)!r}"
            if not original_path.is_relative_to(original_directory):
                raise OmittedPathError(
                    f"{error_text}, which is outside its directory and so is not copied for its "
                    "games: move it into that directory, or use its absolute path"
                )
            literal = original_path.relative_to(original_directory).as_posix()
            raise OmittedPathError(
                f"{error_text}, which was left out of the copy of its directory: to include it, "
                f"name it or its directory in a string in the code, such as DATA = {literal!r}"
            )

    def delete(self) -> None:
        """Delete the copy from the disk."""
        if self.monitor:
            self.monitor.close()
        _remove_path(self.base_directory)

    def _write_file(self, name: str, path: Path) -> None:
        _remove_path(path)
        original_path = self.original_directory / name if self.original_directory else None
        stat_result = original_path.stat() if original_path and original_path.is_file() else None
        modification_time = stat_result.st_mtime if stat_result else 0
        content = self.sources.files.get(name)
        if name == self.sources.main_name:
            content = replace_constants(self.sources, self.settings).files[name]
            modification_time += self.file.revision  # which invalidates numba's cache of the file
        if content is not None:
            path.write_bytes(self.file.redirect_kaggle_paths(content))
        elif not original_path or not stat_result:
            return  # the user has deleted it since the command began
        elif stat_result.st_size > MAX_REDIRECTED_BYTES:
            original_path.copy(path)
        else:
            path.write_bytes(self.file.redirect_kaggle_paths(original_path.read_bytes()))
        path.chmod(0o700)  # it may be an executable
        os.utime(path, (modification_time, modification_time))

    def _reset_directory(self, directory: Path) -> None:
        """Make `directory` hold its placeholders and otherwise only paths in `writers`."""
        if not directory.is_dir(follow_symlinks=False):
            _remove_path(directory)
            directory.mkdir(parents=True)
        directory.chmod(0o700)
        missing_placeholders = set(self.placeholders.get(str(directory), ()))
        for entry in list(os.scandir(directory)):
            if entry.is_symlink() and entry.path in missing_placeholders:
                missing_placeholders.remove(entry.path)
            elif entry.path not in self.writers:
                _remove_path(Path(entry))
        for path in missing_placeholders:
            create_placeholder(path, self.access_log, path in self.omitted_files)


def _write_alias(target_name: str, path: Path) -> None:
    _remove_path(path)
    path.symlink_to(target_name)


def _compile_module(source_path: Path, bytecode_path: Path) -> None:
    _remove_path(bytecode_path)
    with warnings.catch_warnings(action="ignore"):
        py_compile.compile(str(source_path), str(bytecode_path), quiet=2)


def _get_fingerprint(path: str) -> tuple[int, ...]:
    try:
        stat_result = os.lstat(path)
    except OSError:
        return ()
    return (
        stat_result.st_ino,
        stat_result.st_size,
        stat_result.st_mode,
        stat_result.st_mtime_ns,
        stat_result.st_ctime_ns,
    )


def _remove_path(path: Path) -> None:
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
