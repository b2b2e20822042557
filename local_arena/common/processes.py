"""Terminating a worker process whose parent was killed before it could do so."""

import os
import threading
import time
from collections.abc import Callable

POLL_INTERVAL_SECONDS = 0.2


def exit_with_parent(
    parent_pid: int, on_parent_exit: Callable[[], object] = lambda: os._exit(1)
) -> None:
    """Call `on_parent_exit` from a daemon thread once `parent_pid` is not this process's parent.

    By default the process exits with status 1. This does nothing on systems other than POSIX.
    """

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(POLL_INTERVAL_SECONDS)
        on_parent_exit()

    if os.name == "posix":
        threading.Thread(target=poll_parent, daemon=True).start()
