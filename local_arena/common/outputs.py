"""The one rule for output files.

An output is never an input or another output of the same command, even with `--force`. Without
`--force`, it replaces an existing file only if santa wrote that file and it is unmodified since.
"""

import contextlib
import hashlib
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
lazy import fcntl

from local_arena.common.errors import InputError
from local_arena.common.paths import get_cache_root

type OptionalPaths = Iterable[Path | str | None]


class _FileIdentity(NamedTuple):
    """Equal for all spellings of a path and all links to a file, whether or not it exists yet."""

    device: int
    inode: int  # of the file, or else of its nearest existing ancestor
    missing_parts: tuple[str, ...]  # the path's components below that ancestor

    def is_ancestor_of(self, other: _FileIdentity) -> bool:
        """Return whether `other` is this path, or would have to be created below it."""
        prefix = other.missing_parts[: len(self.missing_parts)]
        return self == other._replace(missing_parts=prefix)


def _get_identity(path: Path) -> _FileIdentity:
    resolved_path = path.resolve()
    ancestor = next(filter(Path.exists, [resolved_path, *resolved_path.parents]))
    stat_result = ancestor.stat()
    # Some file systems ignore letter case and Unicode normalization.
    missing_parts = tuple(
        unicodedata.normalize("NFC", part).casefold()
        for part in resolved_path.relative_to(ancestor).parts
    )
    return _FileIdentity(stat_result.st_dev, stat_result.st_ino, missing_parts)


def _drop_unset_paths(paths: OptionalPaths) -> Iterator[Path]:
    return (Path(path) for path in paths if path is not None)


def require_distinct(
    outputs: OptionalPaths, inputs: OptionalPaths = (), possible_inputs: OptionalPaths = ()
) -> None:
    """Check that no output is an input or another output. Call it before any work is done.

    Paths are compared as files, so symbolic links, hard links and other spellings are detected.
    Entries that are None are ignored.

    Args:
        outputs: The files and directories that the command writes.
        inputs: The files and directories that it reads.
        possible_inputs: Files that a search found, such as the contents of an input directory.
            They count as inputs, except for an unmodified output of an earlier command, so that a
            command can be repeated.

    Raises:
        InputError: An output is an input, or collides with another output.
    """
    output_paths: dict[_FileIdentity, Path] = {}
    for path in _drop_unset_paths(outputs):
        identity = _get_identity(path)
        for other_identity, other_path in output_paths.items():
            if identity.is_ancestor_of(other_identity) or other_identity.is_ancestor_of(identity):
                raise InputError(
                    f"the outputs {other_path} and {path} collide: give each a separate name"
                )
        output_paths[identity] = path

    for input_paths, is_certain in ((inputs, True), (possible_inputs, False)):
        for input_path in filter(Path.exists, _drop_unset_paths(input_paths)):
            stat_result = input_path.stat()
            output_path = output_paths.get(
                _FileIdentity(stat_result.st_dev, stat_result.st_ino, ())
            )
            if output_path and (is_certain or not is_unmodified_output(input_path)):
                raise InputError(
                    f"{output_path} is an input, which is never overwritten: choose another name"
                )


def get_checksum_path(path: Path) -> Path:
    """Return the cache file that holds the checksum of what santa last wrote at `path`."""
    return get_cache_root() / "written" / hashlib.sha256(bytes(path.resolve())).hexdigest()


def _compute_checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def is_unmodified_output(path: Path) -> bool:
    """Return whether `path` is a file that santa wrote and that has not changed since."""
    checksum_path = get_checksum_path(path)
    if not (path.is_file() and checksum_path.is_file()):
        return False
    return checksum_path.read_bytes() == _compute_checksum(path)


def require_writable(path: Path, should_overwrite: bool = False, new_checksum: bytes = b"") -> None:
    """Check that an output may be written at `path`. Call it before any work is done.

    Args:
        path: The output file. Missing parent directories are allowed.
        should_overwrite: Whether a modified file, or one that santa did not write, may be replaced.
        new_checksum: The SHA-256 of the new content, if known. Identical content is always allowed.

    Raises:
        InputError: `path` is not writable, is not a regular file, or must not be replaced.
    """
    for ancestor in path.parents:
        # Such a path seems not to exist, although the path that it resolves to may.
        if ancestor.name == ".." and not ancestor.exists():
            raise InputError(f"{path}: {ancestor.parent} is not a directory")
    target_path = path.resolve()
    if os.path.lexists(target_path) and not target_path.is_file():
        raise InputError(f"{path} is not a regular file: choose another name")
    directory = next(filter(os.path.lexists, target_path.parents))
    if not directory.is_dir() or not os.access(directory, os.W_OK | os.X_OK):
        raise InputError(f"{path}: no file can be written in {directory}")
    if should_overwrite or not target_path.exists() or is_unmodified_output(target_path):
        return
    if _compute_checksum(target_path) != new_checksum:
        has_checksum = get_checksum_path(path).is_file()
        reason = "has changed since santa wrote it" if has_checksum else "exists already"
        raise InputError(f"{path} {reason}: choose another name, or give --force to replace it")


@contextlib.contextmanager
def attribute_errors_to(path: Path) -> Iterator[None]:
    """Re-raise any OSError with `path` as its filename, in place of a temporary file or none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextlib.contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds.

    Parent directories are created, and a symbolic link at `path` is followed.

    Raises:
        OSError: Writing failed. Its filename is `path`.
    """
    target_path = path.resolve()
    # The end of the name keeps the suffix, and leaves room for the prefix in the longest name.
    temporary_path = target_path.with_name(f".{os.getpid()}.{target_path.name[-60:]}")
    with attribute_errors_to(path):
        target_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            temporary_path.replace(target_path)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextlib.contextmanager
def write_output(path: Path, should_overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path like `replace_atomically`, and record the checksum of the new file.

    Raises:
        InputError: `require_writable` rejects `path`, given `should_overwrite`.
    """
    require_writable(path, should_overwrite=True)
    with replace_atomically(path) as temporary_path:
        yield temporary_path
        checksum = _compute_checksum(temporary_path)
        require_writable(path, should_overwrite, checksum)
    with contextlib.suppress(OSError):  # without a checksum, the next command only asks for --force
        checksum_path = get_checksum_path(path)
        checksum_path.parent.mkdir(parents=True, exist_ok=True)
        checksum_path.write_bytes(checksum)


def write_text(path: Path, text: str, should_overwrite: bool = False) -> None:
    """Write `text` to `path` through `write_output`, passing on `should_overwrite`."""
    with write_output(path, should_overwrite) as temporary_path:
        temporary_path.write_text(text, newline="\n")


def lock_file(descriptor: int, path: Path) -> None:
    """Lock the open file `descriptor` exclusively, until it is closed or the process exits.

    Raises:
        InputError: Another process holds the lock. The message names `path`.
    """
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"another command is writing to {path}: choose another name") from None


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it for the block. If it is new and stays empty, remove it.

    Raises:
        InputError: Another process holds the lock.
    """
    with contextlib.ExitStack() as stack:
        with attribute_errors_to(directory):
            is_new = not directory.resolve().exists()
            directory.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, descriptor)
        lock_file(descriptor, directory)
        try:
            yield
        finally:
            if is_new and not any(directory.iterdir()):
                directory.rmdir()
