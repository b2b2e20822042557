"""Starting, pinning and killing processes, with what each operating system offers for it."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Collection, Iterable
from pathlib import Path

from local_arena.common.paths import PROJECT_ROOT

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
LIBC = ctypes.CDLL(None)
# Our packages come from this very copy, whatever is installed or in the working directory.
SERVER_SCRIPT = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); import agent, local_arena, submission;"
    "del sys.path[0]; from {} import serve; arguments = sys.argv[1:]; del sys.argv[1:];"
    "serve(*arguments)"
)


def get_server_command(module_name: str, *arguments: object) -> list[str]:
    """Return the command for a new Python that calls `module_name.serve(*map(str, arguments))`."""
    script = SERVER_SCRIPT.format(module_name)
    return [sys.executable, "-P", "-c", script, str(PROJECT_ROOT), *map(str, arguments)]


def signal_group(group_id: int, signal_number: int = signal.SIGKILL) -> None:
    """Send `signal_number` to the process group `group_id`, if it still exists."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group_id, signal_number)


def set_parent_death_signal(signal_number: int) -> None:
    """On Linux, have this process receive `signal_number` when its parent dies."""
    if sys.platform == "linux":
        LIBC.prctl(PR_SET_PDEATHSIG, signal_number)


def adopt_orphans() -> None:
    """On Linux, become the parent of orphaned descendants, so `kill_descendants` finds them."""
    if sys.platform == "linux":
        LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1)


def kill_descendants() -> None:
    """Kill and reap every child of this process, and so in turn the orphans that they leave."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0] or _kill_children():
            pass


def _kill_children() -> int:
    killed_count = 0
    for stat_path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            fields_after_name = stat_path.read_bytes().rpartition(b")")[2].split()
            pid, parent_pid = int(stat_path.parent.name), int(fields_after_name[1])
            if parent_pid == os.getpid():
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
                killed_count += 1
    return killed_count


def _list_thread_ids(pid: int) -> list[int]:
    try:
        return [int(path.name) for path in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:  # the system has no /proc, or the process has ended
        return []


def count_threads() -> int:
    """Return the number of this process's threads, including native ones on Linux."""
    return max(len(_list_thread_ids(os.getpid())), threading.active_count())


def set_affinity(pids: Iterable[int], core_ids: Collection[int]) -> None:
    """Restrict every thread of the processes `pids` to `core_ids`."""
    for pid in pids:
        for thread_id in _list_thread_ids(pid):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(thread_id, core_ids)


def describe_exit(exit_code: int) -> str:
    """Return a phrase for how a process ended. A negative `exit_code` is a signal's number."""
    if exit_code < 0:
        return f"crashed: {signal.strsignal(-exit_code)}"
    return f"ended its process with exit code {exit_code}"
