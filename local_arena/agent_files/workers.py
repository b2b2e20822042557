"""Calls in a worker process, which ends with all its descendants however the command ends.

Process pools cannot serve here: Dask's workers, being daemons, may not start one.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import cloudpickle

from local_arena.agent_files.agent_directory import WORKER_PREFIX
from local_arena.agent_files.processes import describe_exit, get_server_command, signal_group
from local_arena.agent_files.worker_server import replace_environment

SHUTDOWN_TIMEOUT_SECONDS = 5.0  # for a worker's processes to end before they are killed
DEFAULT_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "OMP_WAIT_POLICY": "PASSIVE",  # threads that spin would starve each other on a shared core
    "JE_ARROW_MALLOC_CONF": "background_thread:false",  # or importing pandas starts a thread
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",  # or macOS aborts a forked process
}
# Deletes the directory $0 once every writer to its input has ended, even if they were all killed.
CLEANUP_SCRIPT = (
    'trap "" HUP INT TERM; read _; rm -rf "$0" || { chmod -R u+rwX "$0"; rm -rf "$0"; }'
)


def _get_worker_environment() -> dict[str, str]:
    environment = DEFAULT_ENVIRONMENT | os.environ | {"PYTHONHASHSEED": "0"}
    if python_path := environment.get("PYTHONPATH"):  # the worker runs in another directory
        environment["PYTHONPATH"] = os.pathsep.join(
            map(os.path.abspath, python_path.split(os.pathsep))
        )
    return environment


class Worker:
    """The client of one `worker_server` process, which has its own temporary directory."""

    def __init__(self) -> None:
        directory = os.path.realpath(tempfile.mkdtemp(prefix=WORKER_PREFIX))
        cleanup_process = subprocess.Popen(
            ["/bin/sh", "-c", CLEANUP_SCRIPT, directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            start_new_session=True,
        )
        assert cleanup_process.stdin
        cleanup_pipe = cleanup_process.stdin.fileno()
        arguments = (os.getpid(), cleanup_pipe, *map(os.path.abspath, sys.path))
        self.environment = _get_worker_environment()
        self.process = subprocess.Popen(
            get_server_command("local_arena.agent_files.worker_server", *arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[cleanup_pipe],
            env=self.environment,
            cwd=directory,
            start_new_session=True,
        )
        self.close = weakref.finalize(self, _stop_worker, self.process, cleanup_process)
        self.is_busy = False

    def call[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Return `function(*arguments)`, called in the worker, or raise what it raises.

        Raises:
            ChildProcessError: The worker or one of its fork servers died.
            InterruptedError: Another thread closed the worker.
        """
        request_stream, reply_stream = self.process.stdin, self.process.stdout
        assert request_stream and reply_stream
        pickled_call = cloudpickle.dumps((function, arguments))
        try:
            pickle.dump(pickled_call, request_stream)
            request_stream.flush()
            return_value, error = pickle.load(reply_stream)
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            if not self.close.alive:
                raise InterruptedError("the contest was stopped") from None
            self.close()
            cause = describe_exit(self.process.wait())
            raise ChildProcessError(f"a worker process {cause}") from None
        except BaseException:  # the pending reply would be mistaken for the next call's
            self.close()
            raise
        if isinstance(error, ChildProcessError):  # a fork server died, and may have left processes
            self.close()
        if error:
            raise error
        return return_value


def _stop_worker(
    process: subprocess.Popen[bytes], cleanup_process: subprocess.Popen[bytes]
) -> None:
    signal_group(process.pid, signal.SIGTERM)  # on which each fork server kills its seats
    process.kill()
    try:
        cleanup_process.communicate(timeout=SHUTDOWN_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        signal_group(process.pid)
    with contextlib.suppress(OSError), process:  # closes the pipes, and waits
        pass
    with contextlib.suppress(subprocess.TimeoutExpired):
        cleanup_process.wait(SHUTDOWN_TIMEOUT_SECONDS)


class WorkerPool:
    """One worker for each thread that requests one, until `close`."""

    def __init__(self) -> None:
        self.workers: dict[int, Worker] = {}  # by thread ID
        self.lock = threading.Lock()
        self.is_closed = False

    def register_thread(self) -> None:
        """Make the calling thread take its worker from this pool."""
        _thread_state.pool = self

    def get_worker(self) -> Worker:
        """Return the calling thread's worker, marked busy. Raises InterruptedError if closed."""
        with self.lock:
            if self.is_closed:
                raise InterruptedError("the contest was stopped")
            worker = self.workers.get(threading.get_ident())
            if not worker or worker.process.poll() is not None:
                if worker:
                    worker.close()
                worker = self.workers[threading.get_ident()] = Worker()
            worker.is_busy = True
            return worker

    def close(self) -> None:
        """Stop every worker, even during a call."""
        with self.lock:
            self.is_closed = True
            for worker in self.workers.values():
                worker.close()


_thread_state = threading.local()
_default_pool = WorkerPool()  # for threads that we did not start: a Dask worker's, or the user's


@contextlib.contextmanager
def acquire_worker() -> Iterator[Worker]:
    """Yield the calling thread's worker, with this process's current environment variables."""
    worker = getattr(_thread_state, "pool", _default_pool).get_worker()
    try:
        environment = _get_worker_environment()
        if worker.environment != environment:
            worker.environment = environment
            worker.call(replace_environment, environment)
        yield worker
    finally:
        worker.is_busy = False


def close_idle_workers() -> None:
    """Stop the idle workers of threads that `create_worker_executor` did not start."""
    with _default_pool.lock:
        for worker in _default_pool.workers.values():
            if not worker.is_busy:
                worker.close()


@contextlib.contextmanager
def create_worker_executor(thread_count: int) -> Iterator[Executor]:
    """Yield an executor of `thread_count` threads, whose workers all stop with the block."""
    pool = WorkerPool()
    with ThreadPoolExecutor(thread_count, initializer=pool.register_thread) as executor:
        try:
            yield executor
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
            pool.close()
