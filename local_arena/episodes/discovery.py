"""Finds the files that may hold episodes, in directories and archives, without extracting them."""

import contextlib
import functools
import io
import os
import tarfile
import zipfile
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, NamedTuple, cast

from local_arena.common.errors import InputError
from local_arena.episodes import kaggle_log, npz_archive, pack
from local_arena.episodes.streams import (
    CHUNK_BYTES,
    read_with_limit,
    read_zip_member,
    translate_decompression_errors,
    validate_size,
)

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
EPISODE_SUFFIXES = (*kaggle_log.SUFFIXES, pack.SUFFIX, npz_archive.SUFFIX, kaggle_log.HTML_SUFFIX)
MAX_ARCHIVE_DEPTH = 2  # an archive in an archive is read, but none within that

# A member's name, and a function that reads it. Call that before advancing to the next member.
ArchiveMember = tuple[str, Callable[[], bytes]]


class FileEntry(NamedTuple):
    """A file on disk, a member of an archive, or the error that prevented reading one."""

    path: Path  # for a member, the archive's path joined with the member's name
    data: bytes | None = None  # a member's contents
    error: str = ""

    def open(self) -> IO[bytes]:
        """Open the contents for reading. Raises OSError if the file cannot be opened."""
        return self.path.open("rb") if self.data is None else io.BytesIO(self.data)


def has_suffix(path: PurePath, *suffixes: str) -> bool:
    """Return whether the name of `path` ends in one of the lower-case `suffixes`, in any case."""
    return path.name.lower().endswith(suffixes)


def format_error(error: InputError | OSError) -> str:
    """Return the message of `error`, without an OSError's number and path."""
    return getattr(error, "strerror", None) or str(error)


def _is_hidden(entry_name: str) -> bool:
    return entry_name.startswith((".", "__MACOSX")) and entry_name != ".."


def _should_read(relative_path: PurePath) -> bool:
    is_hidden = any(map(_is_hidden, relative_path.parts))
    return not is_hidden and has_suffix(relative_path, *EPISODE_SUFFIXES, *ARCHIVE_SUFFIXES)


def list_episode_files(path: Path) -> list[Path]:
    """Return the episode files and archives under `path`, sorted, or `[path]` for a file.

    Unreadable directories and broken links are included, so that reading them reports the cause.
    """
    if not path.is_dir():
        return [path]
    file_paths: list[Path] = []
    visited_directories: set[Path] = set()
    errors: list[OSError] = []
    for directory, subdirectories, file_names in os.walk(
        path, onerror=errors.append, followlinks=True
    ):
        resolved_directory = Path(directory).resolve()
        if resolved_directory in visited_directories:  # through another symbolic link, or a cycle
            subdirectories.clear()
            continue
        visited_directories.add(resolved_directory)
        subdirectories[:] = sorted(name for name in subdirectories if not _is_hidden(name))
        file_paths += (Path(directory, name) for name in file_names)
    episode_paths = [
        file_path
        for file_path in file_paths
        if _should_read(file_path.relative_to(path))
        and (file_path.is_file() or not file_path.exists())
    ]
    return sorted([*episode_paths, *(Path(error.filename) for error in errors)])


def iterate_entries(files_by_path: Mapping[Path, list[Path]]) -> Iterator[FileEntry]:
    """Yield each file once, in order, with archives replaced by their members.

    Args:
        files_by_path: Each input path, with its `list_episode_files`. A path that holds no episode
            file gives an entry with an error.
    """
    visited_paths: set[Path] = set()
    for path, file_paths in files_by_path.items():
        has_entries = False
        for file_path in file_paths:
            resolved_path = file_path.resolve()
            if resolved_path in visited_paths:
                has_entries = True
                continue
            visited_paths.add(resolved_path)
            for entry in _expand_archive(FileEntry(file_path)):
                has_entries = True
                yield entry
        if not has_entries:
            path_type = "directory" if path.is_dir() else "archive"
            suffixes = ", ".join(EPISODE_SUFFIXES)
            yield FileEntry(path, error=f"the {path_type} holds no {suffixes} file")


def _expand_archive(entry: FileEntry, depth: int = 0) -> Iterator[FileEntry]:
    """Yield the members of `entry` one at a time if it is an archive, otherwise `entry` itself."""
    if entry.path.name.startswith("._") or not has_suffix(entry.path, *ARCHIVE_SUFFIXES):
        yield entry
        return
    iterate_members = _iterate_zip if has_suffix(entry.path, ".zip") else _iterate_tar
    try:
        if depth == MAX_ARCHIVE_DEPTH:
            raise InputError(
                f"archives are opened only {MAX_ARCHIVE_DEPTH} deep: unpack the outer one"
            )
        with entry.open() as file, contextlib.closing(iterate_members(file)) as members:
            for member_name, read_member in members:
                relative_path = PurePosixPath(member_name.replace("\\", "/").lstrip("/"))
                if not _should_read(relative_path):
                    continue
                try:
                    member = FileEntry(entry.path / relative_path, read_member())
                except InputError as error:
                    yield FileEntry(entry.path / relative_path, error=str(error))
                else:
                    yield from _expand_archive(member, depth + 1)
    except (InputError, OSError) as error:
        yield FileEntry(entry.path, error=format_error(error))


def _iterate_zip(file: IO[bytes]) -> Generator[ArchiveMember]:
    """Yield the members sorted by path, as a directory's files are."""
    with translate_decompression_errors("zip archive"), zipfile.ZipFile(file) as archive:
        for member in sorted(archive.infolist(), key=lambda info: info.filename.split("/")):
            if not member.is_dir():
                yield member.filename, functools.partial(read_zip_member, archive, member)


def _iterate_tar(file: IO[bytes]) -> Generator[ArchiveMember]:
    """Yield the members in stored order, since seeking back would decompress the stream again."""

    def read_member(member: tarfile.TarInfo) -> bytes:
        validate_size(member.size)
        with translate_decompression_errors("tar archive"):
            return read_with_limit(cast(IO[bytes], archive.extractfile(member)))

    with translate_decompression_errors("tar archive"), _open_tar(file) as archive:
        for member in archive:
            if member.isfile():
                yield member.name, functools.partial(read_member, member)
        # `tarfile` treats a corrupt or missing header as the end, where only zeros should follow.
        # Reading to the end also makes gzip verify its checksum.
        stream = cast(IO[bytes], archive.fileobj)
        trailing_chunks = iter(functools.partial(stream.read, CHUNK_BYTES), b"")
        if {not chunk.strip(b"\0") for chunk in trailing_chunks} != {True}:
            raise InputError("damaged tar archive: its end-of-archive marker is missing")


def _open_tar(file: IO[bytes]) -> tarfile.TarFile:
    try:
        return tarfile.open(fileobj=file)
    except tarfile.ReadError:  # its message has a line for every compression tried
        raise InputError("not a tar archive, or a damaged one") from None
