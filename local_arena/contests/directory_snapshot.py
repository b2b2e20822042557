"""The state of every file under an agent's directory, to detect a change without reading any."""

import contextlib
import hashlib
import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from local_arena.common.paths import get_cache_root

MAX_ENTRY_COUNT = 200_000  # bounds the cost for an agent in, say, a home directory
SAVED_GAME_PATTERN = re.compile(r"seed-\d+-game-\d+.*\.json\.gz$")
STANDARD_OUTPUT_DESCRIPTORS = (1, 2)


class DirectorySnapshot:
    """The entries under `directory`, at any depth and through symbolic links, as they are now.

    A file's state includes its inode's change time, which every write advances and which no
    program can set back. Bytecode and this project's cache are derived data, and are skipped.

    Attributes:
        is_complete: False if there are more than MAX_ENTRY_COUNT entries.
        redirect_paths: The files there that are this process's standard output or error.
    """

    def __init__(self, directory: Path) -> None:
        self.is_complete = True
        self.redirect_paths: set[str] = set()
        self._entry_fingerprints: dict[str, str] = {}
        stream_stat_results = list(_stat_output_streams())
        for path, stat_result in _walk_directory(directory):
            if len(self._entry_fingerprints) == MAX_ENTRY_COUNT:
                self.is_complete = False
                break
            self._entry_fingerprints[path] = _format_fingerprint(stat_result)
            if stat_result and any(
                os.path.samestat(stat_result, stream_stat_result)
                for stream_stat_result in stream_stat_results
            ):
                self.redirect_paths.add(path)

    def compute_digest(self, output_paths: Collection[str]) -> str:
        """Return a digest of the entries, without those that a command creates as its outputs.

        Args:
            output_paths: Resolved paths to leave out, with their parent directories' own entries.
                In a directory among them only saved games are left out, since it may hold inputs.
        """
        excluded_paths = {str(parent) for path in output_paths for parent in Path(path).parents}
        excluded_paths.update(output_paths)
        lines = []
        for path, fingerprint in self._entry_fingerprints.items():
            parent, _, name = path.rpartition(os.sep)
            is_saved_game = parent in output_paths and SAVED_GAME_PATTERN.search(name)
            if path not in excluded_paths and not is_saved_game:
                lines.append(f"{path}\0{fingerprint}\0")
        return hashlib.sha256(os.fsencode("".join(sorted(lines)))).hexdigest()


def _stat_output_streams() -> Iterator[os.stat_result]:
    for descriptor in STANDARD_OUTPUT_DESCRIPTORS:
        with contextlib.suppress(OSError):  # it is closed
            yield os.fstat(descriptor)


def _walk_directory(directory: Path) -> Iterator[tuple[str, os.stat_result | None]]:
    """Yield each entry's path and status, which is None for a broken link."""
    cache_directory = get_cache_root().resolve()
    pending_directories = [os.path.realpath(directory)]
    visited_directories = {*pending_directories, str(cache_directory)}
    while pending_directories:
        with contextlib.suppress(OSError), os.scandir(pending_directories.pop()) as entries:
            for entry in entries:
                if entry.name == "__pycache__" or entry.path == str(cache_directory):
                    continue
                try:
                    stat_result = entry.stat()
                except OSError:
                    stat_result = None
                yield entry.path, stat_result
                if stat_result and stat.S_ISDIR(stat_result.st_mode):
                    real_path = os.path.realpath(entry) if entry.is_symlink() else entry.path
                    if real_path not in visited_directories:
                        visited_directories.add(real_path)
                        pending_directories.append(real_path)


def _format_fingerprint(stat_result: os.stat_result | None) -> str:
    if stat_result is None:
        return ""
    if stat.S_ISDIR(stat_result.st_mode):  # its times change whenever an output is created in it
        return f"{stat_result.st_ino} {stat_result.st_mode}"
    timestamps = f"{stat_result.st_mtime_ns} {stat_result.st_ctime_ns}"
    return f"{stat_result.st_ino} {stat_result.st_size} {timestamps}"
