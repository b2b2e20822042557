"""Finding what a game changed in a large directory tree, without visiting every file."""

import contextlib
import os
import struct
import sys
from collections.abc import Iterable

from local_arena.agent_files.processes import LIBC

# From <sys/inotify.h>
IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE = 0x2, 0x4, 0x8  # only the last shows a write through `mmap`
IN_MOVE, IN_CREATE, IN_DELETE, IN_DELETE_SELF, IN_MOVE_SELF = 0xC0, 0x100, 0x200, 0x400, 0x800
FILE_EVENTS = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE
DIRECTORY_EVENTS = IN_MOVE | IN_CREATE | IN_DELETE | IN_DELETE_SELF | IN_MOVE_SELF
EVENT_HEADER = struct.Struct("iIII")  # watch descriptor, mask, cookie, length of the name
READ_BYTES = 1 << 16


class ChangeMonitor:
    """Records changes to the entries of `directories` with Linux's inotify."""

    def __init__(self, directories: Iterable[str]) -> None:
        self.descriptor = -1  # on another system, or beyond the user's inotify limits
        self.directories_by_watch: dict[int, str] = {}
        if sys.platform == "linux":
            self.descriptor = LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            event_mask = FILE_EVENTS | DIRECTORY_EVENTS
            for directory in directories:
                watch_descriptor = LIBC.inotify_add_watch(
                    self.descriptor, os.fsencode(directory), event_mask
                )
                if watch_descriptor < 0:
                    self.close()
                    break
                self.directories_by_watch[watch_descriptor] = directory

    def pop_changed_paths(self) -> set[str] | None:
        """Return the entries that were written, created or removed since the last call.

        None means that any entry may have changed.
        """
        if self.descriptor < 0:
            return None
        event_bytes = bytearray()
        with contextlib.suppress(BlockingIOError):
            while chunk := os.read(self.descriptor, READ_BYTES):
                event_bytes += chunk
        changed_paths, offset = set(), 0
        while offset < len(event_bytes):
            watch_descriptor, _, _, name_length = EVENT_HEADER.unpack_from(event_bytes, offset)
            if not name_length:  # the queue overflowed, or a directory itself changed
                return None
            offset += EVENT_HEADER.size + name_length
            name = bytes(event_bytes[offset - name_length : offset]).rstrip(b"\0")
            changed_paths.add(f"{self.directories_by_watch[watch_descriptor]}/{os.fsdecode(name)}")
        return changed_paths

    def close(self) -> None:
        """Stop recording. `pop_changed_paths` then returns None."""
        if self.descriptor >= 0:
            os.close(self.descriptor)
            self.descriptor = -1
