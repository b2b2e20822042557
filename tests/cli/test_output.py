import io
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from local_arena.cli import output
from local_arena.common.console import ERASE_LINE, print_notice


@pytest.mark.parametrize("is_terminal", [True, False])
def test_notices_from_threads_never_share_a_line_with_the_bar(is_terminal, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: is_terminal
    for stream_name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, stream_name, terminal)
    for constant_name in ("BAR_DELAY_SECONDS", "LOG_INTERVAL_SECONDS"):
        monkeypatch.setattr(output, constant_name, 0)
    notices = [f"notice {notice_index}" for notice_index in range(200)]
    with output.track_progress("games", 200) as advance_progress, ThreadPoolExecutor(4) as executor:
        for notice in notices:
            executor.submit(print_notice, notice)
            advance_progress(1)
        output.print_report([1], True, str)
    *terminal_lines, last_line = (
        line.rpartition(ERASE_LINE)[2] for line in terminal.getvalue().split("\n")
    )
    bar_lines = [line for line in terminal_lines if line.endswith("games/s]") and not is_terminal]
    assert sorted(set(terminal_lines) - set(bar_lines)) == sorted([*notices, "[1]"])
    assert last_line == "" and "0/200" in terminal.getvalue()
