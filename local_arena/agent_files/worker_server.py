"""The worker process, which runs games with agent files. `workers` is its client.

It runs built-ins, but never an agent file's code: that runs in a seat process.
"""

import faulthandler
import os
import pickle
import signal
import sys
import traceback

from local_arena.agent_files.processes import set_parent_death_signal, signal_group
from local_arena.agent_files.seat_process import ForkServerClient
from local_arena.common.errors import InputError
from local_arena.common.processes import exit_with_parent


def _exit_with_parent(parent_pid: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    set_parent_death_signal(signal.SIGKILL)  # works even while a built-in holds the GIL
    exit_with_parent(parent_pid, lambda: signal_group(0, signal.SIGTERM))


def _make_picklable(error: Exception) -> Exception:
    """Return a copy of `error` that survives pickling, with its traceback as a note."""
    traceback_text = "".join(traceback.format_exception(error)).rstrip()
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    if not isinstance(error, InputError):
        error.add_note(f"In a worker process:\n{traceback_text}")
    return error


def replace_environment(environment: dict[str, str]) -> None:
    """Set this worker's variables to `environment`, and close the fork servers that lack them."""
    os.environ.clear()
    os.environ.update(environment)
    while ForkServerClient.instances:
        ForkServerClient.instances.popitem()[1].close()


def serve(parent_pid: str, cleanup_pipe: str, *import_paths: str) -> None:
    """Answer pickled calls until standard input closes or the process `parent_pid` ends.

    Args:
        parent_pid: The ID of the command's process.
        cleanup_pipe: A descriptor that delays the deletion of the worker's directory while open.
        import_paths: The command's `sys.path`, in which a user's own built-ins are found.
    """
    _exit_with_parent(int(parent_pid))
    ForkServerClient.cleanup_pipe = int(cleanup_pipe)
    sys.path += [path for path in import_paths if path not in sys.path]
    request_stream, reply_stream = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable(all_threads=False)
    while request_stream.peek(1):
        pickled_call = pickle.load(request_stream)
        try:
            function, arguments = pickle.loads(pickled_call)
            reply: tuple[object, Exception | None] = (function(*arguments), None)
        except Exception as error:
            reply = (None, _make_picklable(error))
        pickle.dump(reply, reply_stream)
        reply_stream.flush()
