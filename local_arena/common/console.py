"""Thread-safe console output that does not overwrite the progress bar on the last line."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import TextIO

ERASE_LINE = "\r\x1b[K"
_console_lock = threading.RLock()
_bar_text = ""  # the progress bar on the terminal's last line, if any


def write_to_stream(text: str, stream: TextIO) -> None:
    """Write `text` to `stream` and flush it.

    After a broken pipe, as with `| head`, output is discarded: files may remain to be written.
    """
    try:
        stream.write(text)
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def draw_bar(text: str) -> None:
    """Replace the progress bar on the terminal with `text`. An empty `text` removes it."""
    global _bar_text
    with _console_lock:
        _bar_text = text
        write_to_stream(ERASE_LINE + text, sys.stderr)


@contextlib.contextmanager
def hide_bar() -> Iterator[None]:
    """Erase the progress bar for the block, and redraw it below whatever the block printed."""
    with _console_lock:
        bar_text = _bar_text
        if bar_text:
            draw_bar("")
        yield
        if bar_text:
            draw_bar(bar_text)


def print_notice(line: str) -> None:
    """Print `line` to standard error, above the progress bar."""
    with hide_bar():
        write_to_stream(f"{line}\n", sys.stderr)
