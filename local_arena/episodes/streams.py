"""Reads bytes from files that may be compressed, corrupt or too large."""

import contextlib
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from io import BufferedIOBase
from lzma import LZMAError
from typing import IO

from local_arena.common.errors import InputError
from local_arena.common.paths import MAX_UNPACKED_BYTES

CHUNK_BYTES = 8 << 20  # one read of the whole size limit would allocate all of it
ZIP_ENCRYPTED_FLAG = 1


def validate_size(byte_count: int) -> None:
    """Raise InputError if `byte_count` exceeds the size limit for one file."""
    if byte_count > MAX_UNPACKED_BYTES:
        raise InputError(
            f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB, the limit for one file"
        )


def validate_zip_member(member: zipfile.ZipInfo) -> None:
    """Raise InputError if `member` is encrypted or has a negative offset.

    For these, `zipfile` raises generic exceptions that cannot be distinguished from a bug's.
    """
    if member.flag_bits & ZIP_ENCRYPTED_FLAG:
        raise InputError("it needs a password: unpack the archive first")
    if member.header_offset < 0:
        raise InputError(f"damaged zip archive: a member has offset {member.header_offset}")


def read_zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Return the contents of `member` of `archive`, or raise InputError if it cannot be read."""
    validate_size(member.file_size)
    validate_zip_member(member)
    with translate_decompression_errors("zip archive"), archive.open(member) as file:
        return read_with_limit(file)


def read_with_limit(file: IO[bytes] | BufferedIOBase) -> bytes:
    """Return the rest of `file`. Raises InputError as soon as that exceeds the size limit."""
    chunks, byte_count = [], 0
    while chunk := file.read(CHUNK_BYTES):
        chunks.append(chunk)
        byte_count += len(chunk)
        validate_size(byte_count)
    return b"".join(chunks)


@contextlib.contextmanager
def translate_decompression_errors(format_name: str) -> Iterator[None]:
    """Convert the standard library's errors for a corrupt `format_name` file into InputError."""
    try:
        yield
    except EOFError:
        raise InputError("the file is cut short") from None
    except NotImplementedError as error:
        raise InputError(
            f"this {format_name} cannot be read here; unpack it first: {error}"
        ) from None
    except (
        OSError,  # from gzip and bz2
        UnicodeDecodeError,  # in a member's name
        LZMAError,
        ZstdError,
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"damaged {format_name}: {error}") from None
