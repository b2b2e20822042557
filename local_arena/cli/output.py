"""Results go to standard output; progress and errors go to standard error."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

lazy from rich.console import Console
lazy from tqdm import tqdm

from local_arena.common.console import draw_bar, hide_bar, print_notice, write_to_stream
lazy from local_arena.reports.formatting import escape_controls

BAR_DELAY_SECONDS = 1.0  # a run shorter than this shows no progress bar
LOG_INTERVAL_SECONDS = 10.0  # between progress lines, where the bar is not redrawn in place


def write_stdout(text: str) -> None:
    """Write `text` to standard output, above the progress bar."""
    with hide_bar():
        write_to_stream(text, sys.stdout)


def print_renderable(renderable: Any) -> None:
    """Print a rich `renderable` to standard output, 200 columns wide unless that is a terminal."""
    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
    with console.capture() as capture:
        console.print(renderable)
    write_stdout(capture.get())


def print_report(record: Any, as_json: bool, render_record: Callable[[Any], Any]) -> None:
    """Print `record` as one line of JSON if `as_json`, or else print `render_record(record)`."""
    if as_json:
        write_stdout(json.dumps(record) + "\n")
    else:
        print_renderable(render_record(record))


def print_message(message: str) -> None:
    """Print `message` to standard error as one line, with control characters escaped."""
    print_notice(escape_controls(message).replace("\n", "\\n"))


def print_error(message: str) -> None:
    """Print `message` like `print_message`, with the prefix "error: "."""
    print_message(f"error: {message}")


@contextlib.contextmanager
def track_progress(
    unit: str, total: int | None, should_redraw: bool = True
) -> Iterator[Callable[[int], None]]:
    """Show progress on standard error for the duration of the block.

    Args:
        unit: The plural noun for what is counted, such as "games".
        total: The expected count, or None if it is unknown.
        should_redraw: Whether to redraw one bar in place on a terminal. Pass False if other
            processes write to the terminal; progress is then printed as lines.

    Yields:
        A function to call with each increment of the count.
    """
    should_redraw = should_redraw and sys.stderr.isatty()

    class ProgressBar(tqdm):
        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            text = str(self) if msg is None else msg
            if should_redraw:
                draw_bar(text)
            elif text:
                print_notice(text)

    with ProgressBar(
        total=total,
        unit=f" {unit}",
        leave=False,
        delay=BAR_DELAY_SECONDS if should_redraw else LOG_INTERVAL_SECONDS,
        mininterval=0.1 if should_redraw else LOG_INTERVAL_SECONDS,
        miniters=1,
        dynamic_ncols=should_redraw,
        smoothing=0.05,
    ) as progress_bar:

        def advance_progress(increment: int) -> None:
            if progress_bar.n:
                progress_bar.update(increment)
            else:  # the first increment includes compilation or resumed work, so it sets no rate
                progress_bar.n = progress_bar.initial = progress_bar.last_print_n = increment
                progress_bar.start_t = progress_bar.last_print_t = time.time()

        yield advance_progress
