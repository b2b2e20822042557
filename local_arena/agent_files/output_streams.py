"""An agent's `sys.stdout` and `sys.stderr`, which Kaggle's runner replaces for every move."""

import io
import os
import sys

_write_bytes = os.write  # the agent may patch `os`


class OutputStream(io.StringIO):
    """Behaves like the runner's buffer, but passes its text on to file descriptor 1."""

    __slots__ = ()

    def write(self, text: str) -> int:
        """Write `text` and return its length. Raises ValueError if the stream is closed."""
        super().write(text[:0] if isinstance(text, str) else text)  # for its errors alone
        _write_bytes(1, text.encode(errors="replace"))
        return len(text)


def open_streams() -> tuple[OutputStream, OutputStream]:
    """Assign new streams to `sys.stdout` and `sys.stderr`, and return them in that order."""
    streams = sys.stdout, sys.stderr = OutputStream(), OutputStream()
    return streams
