"""Reads episodes from any mix of logs, packs, directories and archives, and saves them."""

import contextlib
import dataclasses
import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

lazy from loky import ProcessPoolExecutor

from local_arena.common.console import print_notice
from local_arena.common.errors import InputError
from local_arena.common.outputs import replace_atomically, require_writable
from local_arena.common.parallelism import get_worker_count
from local_arena.common.processes import exit_with_parent
from local_arena.episodes import kaggle_log, npz_archive, pack
from local_arena.episodes.discovery import (
    ARCHIVE_SUFFIXES,
    FileEntry,
    format_error,
    has_suffix,
    iterate_entries,
    list_episode_files,
)
from local_arena.episodes.duplicates import EpisodeSet
from local_arena.episodes.log_schema import NotALogError
from local_arena.episodes.record import Episode

MULTI_EPISODE_READERS = {
    pack.SUFFIX: pack.read_pack,
    npz_archive.SUFFIX: npz_archive.read_npz_archive,
}
# Files that are often stored beside logs: scrapers' metadata, the agents' printed output, a
# dataset's description, and HTML pages. They are skipped unless they are logs.
SIDECAR_PATTERN = re.compile(r"(?i)(.*_info|\d+-\d|dataset-metadata)\.json(\.gz)?|.*\.html")
MIN_PARALLEL_LOG_COUNT = 16  # fewer logs are read faster than worker processes start
TYPICAL_COMPRESSED_LOG_BYTES = 100_000  # for estimating the number of logs in an archive
MAX_QUEUED_MEMBER_BYTES = 16 << 20  # a larger archive member is not queued for a worker


class ScanResult(NamedTuple):
    """An episode from the file at `path`, or the error that the file gave."""

    path: Path
    episode: Episode | None
    error: str = ""


def _read_entry(entry: FileEntry) -> Iterator[ScanResult]:
    path = entry.path
    if entry.error:
        yield ScanResult(path, None, entry.error)
        return
    if path.name.startswith("._"):  # macOS metadata for the file of that name
        return
    reader = MULTI_EPISODE_READERS.get(path.suffix.lower())
    try:
        with entry.open() as file:
            for episode in reader(file) if reader else [kaggle_log.load_log(file)]:
                yield ScanResult(
                    path,
                    dataclasses.replace(episode, cached_pull_thresholds=episode.pull_thresholds),
                )
    except (InputError, OSError) as error:
        is_other_format = isinstance(error, NotALogError)
        if not (is_other_format and SIDECAR_PATTERN.fullmatch(path.name)):
            yield ScanResult(path, None, format_error(error))


def _read_entry_as_list(entry: FileEntry) -> list[ScanResult]:
    return list(_read_entry(entry))


def _read_in_parallel(entries: Iterator[FileEntry], worker_count: int) -> Iterator[ScanResult]:
    """Yield the results of `entries` in order, through a bounded queue of futures."""
    futures: deque[Future[list[ScanResult]]] = deque()

    def drain_queue(max_pending_count: int) -> Iterator[ScanResult]:
        while len(futures) > max_pending_count:
            yield from futures.popleft().result()

    executor = ProcessPoolExecutor(
        worker_count, initializer=exit_with_parent, initargs=(os.getpid(),)
    )
    with executor:
        for entry in entries:
            is_large = len(entry.data or b"") > MAX_QUEUED_MEMBER_BYTES
            if is_large or has_suffix(entry.path, *MULTI_EPISODE_READERS):
                yield from drain_queue(0)
                yield from _read_entry(entry)
            else:
                futures.append(executor.submit(_read_entry_as_list, entry))
                yield from drain_queue(4 * worker_count)
        yield from drain_queue(0)


class EpisodeScanner:
    """An iterable of a ScanResult for each distinct game and each unreadable file, in order.

    Corrections to a log's configuration are reported on standard error, each message once.

    Args:
        paths: Files, directories and archives.
        jobs: The number of worker processes, by default one for each core.
        name_filter: If set, only games or files with this name are yielded.
    """

    def __init__(
        self, paths: Iterable[Path | str], jobs: int | None = None, name_filter: str | None = None
    ) -> None:
        self._worker_count = get_worker_count(jobs)
        self._name_filter = name_filter
        # Listed now, so that games which are saved into these directories are not read back.
        self._files_by_path = {path: list_episode_files(path) for path in map(Path, paths)}
        self.files = list(itertools.chain.from_iterable(self._files_by_path.values()))
        self.duplicate_count = self.failure_count = 0  # so far in the current iteration

    @property
    def estimated_game_count(self) -> int | None:
        """The estimated number of games, or None if a file may hold several."""
        if any(has_suffix(path, *MULTI_EPISODE_READERS, *ARCHIVE_SUFFIXES) for path in self.files):
            return None
        return sum(not SIDECAR_PATTERN.fullmatch(path.name) for path in self.files)

    def __iter__(self) -> Generator[ScanResult]:
        self.duplicate_count = self.failure_count = 0
        yielded_episodes = EpisodeSet()
        reported_corrections: set[str] = set()
        for scan_result in self._read_files():
            if not scan_result.episode:
                self.failure_count += 1
                yield scan_result
                continue
            file_name = os.fsencode(scan_result.path.name).decode(errors="replace")
            episode_name = scan_result.episode.name or re.sub(
                r"(?i)\.(json(\.gz)?|html)$", "", file_name
            )
            aliases = (
                episode_name,
                file_name.partition(".")[0],
                *re.findall(r"^seed-\d+-game-\d+", episode_name),
            )
            if self._name_filter and self._name_filter not in aliases:
                continue
            if not yielded_episodes.add(scan_result.episode):
                self.duplicate_count += 1
                continue
            for correction in scan_result.episode.corrections:
                if correction not in reported_corrections:
                    reported_corrections.add(correction)
                    print_notice(f"{str(scan_result.path)!r} and any log like it: {correction}")
            path = (
                scan_result.path.absolute()
            )  # an archive's member has the archive among its parents
            source_path = next(filter(Path.is_file, [path, *path.parents]), None)
            episode = dataclasses.replace(
                scan_result.episode, name=episode_name, source_path=source_path
            )
            yield scan_result._replace(episode=episode)

    def _read_files(self) -> Iterator[ScanResult]:
        entries = iterate_entries(self._files_by_path)
        log_count = sum(map(_estimate_log_count, self.files))
        if log_count < MIN_PARALLEL_LOG_COUNT or self._worker_count == 1:
            return itertools.chain.from_iterable(map(_read_entry, entries))
        return _read_in_parallel(entries, self._worker_count)


def _estimate_log_count(path: Path) -> int:
    if not path.is_file() or has_suffix(path, *MULTI_EPISODE_READERS):
        return 0
    if has_suffix(path, *ARCHIVE_SUFFIXES):
        return path.stat().st_size // TYPICAL_COMPRESSED_LOG_BYTES
    return 1


def read_episodes(*paths: Path | str, jobs: int | None = None) -> Iterator[Episode]:
    """Yield each distinct game in `paths`, which are files, directories or archives, in order.

    `jobs` is the number of worker processes, by default one for each core. Raises InputError at
    the first file that cannot be read.
    """
    for path, episode, error in EpisodeScanner(paths, jobs):
        if not episode:
            raise InputError(f"{path}: {error}")
        yield episode


@contextlib.contextmanager
def episode_writer(
    path: Path | str, count: int | None = None
) -> Iterator[Callable[[Episode], None]]:
    """Provide a function that saves an episode to `path`, and never overwrites one.

    A game can be read back as soon as that function returns, even if the process is then killed.

    Args:
        path: A `.santa` pack, one `.json` or `.json.gz` log, or otherwise a directory of logs.
        count: The number of games to be saved, if known, so that too many fail at once.

    Raises:
        InputError: `path` exists already, is in a read-only format, or cannot hold `count` games.
    """
    path = Path(path)
    if has_suffix(path, pack.SUFFIX):
        with pack.open_pack_writer(path) as append_episode:
            yield append_episode
        return
    is_single_log = has_suffix(path, *kaggle_log.SUFFIXES)
    capacity_error = InputError(
        f"{path} holds one game: save more to a directory or a {pack.SUFFIX} file"
    )
    if path.is_file() or (is_single_log and path.exists()):
        raise pack.create_exists_error(path)
    if has_suffix(path, *ARCHIVE_SUFFIXES, npz_archive.SUFFIX) and not path.is_dir():
        raise InputError(
            f"{path} is in a format that is only read: save to a directory or a {pack.SUFFIX} file"
        )
    if is_single_log and count not in (None, 1):
        raise capacity_error
    require_writable(path if is_single_log else path / ".game", should_overwrite=True)

    def save_episode(episode: Episode) -> None:
        if is_single_log and path.exists():
            raise capacity_error
        log_bytes = kaggle_log.encode_log(episode, should_compress=not has_suffix(path, ".json"))
        log_path = path if is_single_log else _choose_log_path(path, episode.name, log_bytes)
        with replace_atomically(log_path) as temporary_path:
            temporary_path.write_bytes(log_bytes)

    yield save_episode


def _choose_log_path(directory: Path, episode_name: str, log_bytes: bytes) -> Path:
    """Return the first numbered path for `episode_name` that is unused or holds `log_bytes`."""
    stem = re.sub(r"[^\w-]", "_", episode_name)[:100] or "episode"
    path, copy_number = directory / f"{stem}.json.gz", 1
    while path.exists() and path.read_bytes() != log_bytes:
        copy_number += 1
        path = directory / f"{stem}-{copy_number}.json.gz"
    return path
