import os
import threading

from local_arena.common import processes


def test_the_callback_runs_only_after_the_parent_exits(monkeypatch):
    parent_pids, exit_event = iter([7, 7, 1]), threading.Event()
    monkeypatch.setattr(processes, "POLL_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(os, "getppid", lambda: next(parent_pids))
    processes.exit_with_parent(7, exit_event.set)
    assert exit_event.wait(60) and next(parent_pids, None) is None
