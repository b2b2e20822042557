"""A pack: many episodes in one compact file, which is readable after each game is appended.

Format 3 is a header, then for each game its length and a zlib-compressed MessagePack record. The
header has the offset at which the last complete game ends, and is rewritten after each game. So a
partial record from a killed process is ignored, while a truncated file is detected.

Format 2 has the same layout, but its records have no `versions`. Format 1 is a zip archive of those
records. Neither is written, and an unfinished pack of format 2 becomes format 3 when it is resumed.
"""

import contextlib
import math
import struct
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import msgspec
import numpy as np

from agent.observations import KAGGLE_KEYS
from local_arena.common.console import print_notice
from local_arena.common.errors import InputError
from local_arena.common.outputs import attribute_errors_to, lock_file
from local_arena.common.paths import MAX_UNPACKED_BYTES
from local_arena.episodes.duplicates import EpisodeSet
from local_arena.episodes.record import Episode, Forfeit, Status, validate_episode
from local_arena.episodes.streams import (
    read_zip_member,
    translate_decompression_errors,
    validate_size,
)
from local_arena.rules import NO_PULL, make_rules

SUFFIX = ".santa"
MAGIC_BYTES = b"santa episodes 3\n"
READABLE_MAGIC_BYTES = (MAGIC_BYTES, b"santa episodes 2\n")
FORMAT_1_ZIP_COMMENT = b"santa episodes 1"
HEADER = struct.Struct(f"<{len(MAGIC_BYTES)}sQ?")  # MAGIC_BYTES, the end offset, is_finished
LENGTH_PREFIX = struct.Struct("<I")


class Packed(msgspec.Struct):
    """One game's record. The field names are stored in the file."""

    configuration: dict[str, int | float]
    thresholds: list[int]
    actions: bytes  # seat 0's then seat 1's, each plus one, as `_get_action_dtype`
    results: bytes  # in the same order, one bit each
    statuses: tuple[Status, Status]
    teams: tuple[str, str]
    name: str
    forfeits: tuple[Forfeit, ...]
    void_pulls: tuple[int, int] = (NO_PULL, NO_PULL)
    versions: tuple[str, str] = ("", "")


def _get_action_dtype(machine_count: int) -> np.dtype:
    return np.dtype("u1" if machine_count < 256 else "<u2")


@contextlib.contextmanager
def open_pack_writer(path: Path) -> Iterator[Callable[[Episode], None]]:
    """Provide a function that appends an episode to the pack at `path`.

    An unfinished pack is resumed, and the games that it holds are skipped. A pack that ends up
    without games is deleted.

    Raises:
        InputError: `path` is a finished pack or something else, or another process is writing it.
    """
    if path.is_dir():
        raise create_exists_error(path)
    with attribute_errors_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            path.touch(exist_ok=False)
    with path.open("r+b", buffering=0) as file:
        if sys.platform != "win32":
            lock_file(file.fileno(), path)
        end_offset, existing_episodes = _resume_pack(file, path)

        def write_bytes(offset: int, remaining_bytes: bytes) -> None:
            with attribute_errors_to(path):
                file.seek(offset)
                while remaining_bytes:
                    remaining_bytes = remaining_bytes[file.write(remaining_bytes) :]

        def write_header(is_finished: bool = False) -> None:
            write_bytes(0, HEADER.pack(MAGIC_BYTES, end_offset, is_finished))

        def append_episode(episode: Episode) -> None:
            nonlocal end_offset
            if episode not in existing_episodes:
                record = zlib.compress(_encode_record(episode))
                write_bytes(end_offset, LENGTH_PREFIX.pack(len(record)) + record)
                end_offset += LENGTH_PREFIX.size + len(record)
                write_header()

        try:
            write_header()
            file.truncate(end_offset)
            yield append_episode
            write_header(is_finished=True)
        finally:
            if end_offset == HEADER.size:
                file.close()
                path.unlink(missing_ok=True)


def create_exists_error(path: Path) -> InputError:
    """Return the error for saving to a `path` that must not be overwritten."""
    return InputError(f"{path} exists already: choose another name, or remove it first")


def _resume_pack(file: IO[bytes], path: Path) -> tuple[int, EpisodeSet]:
    """Return the offset for the next game in `file`, and the games before it."""
    header, episodes = file.read(HEADER.size), EpisodeSet()
    if not header:
        return HEADER.size, episodes
    if len(header) < HEADER.size or not header.startswith(READABLE_MAGIC_BYTES):
        raise create_exists_error(path)
    _, end_offset, is_finished = HEADER.unpack(header)
    if is_finished:
        raise create_exists_error(path)
    try:
        records = _read_records(file, end_offset)
        game_count = sum(episodes.add(_decode_record(record)) for record in records)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    print_notice(
        "Adding to a pack whose saving was stopped. "
        f"Games kept, and not added again: {game_count:,}"
    )
    return end_offset, episodes


def _encode_record(episode: Episode) -> bytes:
    packed_episode = Packed(
        dict(zip(KAGGLE_KEYS, episode.rules, strict=True)),
        episode.thresholds.tolist(),
        (episode.actions + 1).astype(_get_action_dtype(episode.rules.machines)).tobytes(),
        np.packbits(episode.results).tobytes(),
        episode.statuses,  # type: ignore[arg-type]
        episode.teams,
        episode.name,
        episode.forfeits,
        episode.void_pulls,
        episode.versions,
    )
    return msgspec.msgpack.encode(packed_episode)


def read_pack(file: IO[bytes]) -> Iterator[Episode]:
    """Yield the episodes in `file`. Raises InputError if it is corrupt or not of format 1 to 3."""
    header = file.read(HEADER.size)
    if header.startswith(b"PK"):
        yield from map(_decode_record, _read_format_1_records(file))
    elif any(magic.startswith(header[: len(magic)]) for magic in READABLE_MAGIC_BYTES):
        _, end_offset, _ = HEADER.unpack(header + _read_exactly(file, HEADER.size - len(header)))
        yield from map(_decode_record, _read_records(file, end_offset))
    else:
        raise InputError("not a pack of format 1 to 3, which this version reads")


def _read_exactly(file: IO[bytes], byte_count: int) -> bytes:
    validate_size(byte_count)
    chunk = file.read(byte_count)
    if len(chunk) < byte_count:
        raise InputError("damaged pack: the file is cut short")
    return chunk


def _read_records(file: IO[bytes], end_offset: int) -> Iterator[bytes]:
    while file.tell() < end_offset:
        (record_length,) = LENGTH_PREFIX.unpack(_read_exactly(file, LENGTH_PREFIX.size))
        compressed_record = _read_exactly(file, record_length)
        decompressor = zlib.decompressobj()
        with translate_decompression_errors("pack"):
            record = decompressor.decompress(compressed_record, MAX_UNPACKED_BYTES + 1)
        validate_size(len(record))
        if not decompressor.eof:
            raise InputError("damaged pack: a game is cut short")
        yield record


def _read_format_1_records(file: IO[bytes]) -> Iterator[bytes]:
    with translate_decompression_errors("pack"), zipfile.ZipFile(file) as archive:
        if archive.comment != FORMAT_1_ZIP_COMMENT:
            raise InputError("a zip archive, but not a pack: if it holds logs, name it .zip")
        for member in archive.infolist():
            yield read_zip_member(archive, member)


def _decode_record(record: bytes) -> Episode:
    try:
        packed_episode = msgspec.msgpack.decode(record, type=Packed)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"damaged pack: {error}") from None
    rules = make_rules(packed_episode.configuration)
    action_dtype = _get_action_dtype(rules.machines)
    round_count, remainder = divmod(len(packed_episode.actions), 2 * action_dtype.itemsize)
    if remainder or len(packed_episode.results) != math.ceil(2 * round_count / 8):
        raise InputError("damaged pack: a game's `actions` and `results` differ in length")
    if not all(0 <= threshold <= rules.resolution for threshold in packed_episode.thresholds):
        raise InputError(f"damaged pack: a threshold is outside 0 to {rules.resolution}")
    actions = np.frombuffer(packed_episode.actions, action_dtype).astype(np.int16) - 1
    results = np.unpackbits(np.frombuffer(packed_episode.results, np.uint8), count=len(actions))
    episode = Episode(
        rules,
        np.array(packed_episode.thresholds, np.int32),
        actions.reshape(2, round_count),
        results.view(np.int8).reshape(2, round_count),
        packed_episode.statuses,
        packed_episode.teams,
        packed_episode.name,
        packed_episode.forfeits,
        void_pulls=packed_episode.void_pulls,
        versions=packed_episode.versions,
    )
    validate_episode(episode)
    return episode
