"""The connection to a Dask cluster."""

import contextlib
import functools
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from typing import Any
lazy import asyncio

lazy from distributed import Client, KilledWorker
lazy from distributed.comm import CommClosedError, normalize_address, resolve_address
lazy from distributed.utils import silence_logging_cmgr

from local_arena.agent_files.workers import close_idle_workers
from local_arena.common.errors import InputError, require_extra

CONNECT_TIMEOUT = 10  # seconds
WORKER_TIMEOUT = 60  # seconds
CLEANUP_TIMEOUT = 30  # seconds
POLL_INTERVAL = 0.1  # seconds between checks of the connection


class _ClusterExecutor(Executor):
    """An executor whose pending futures all fail once `client` has lost its scheduler.

    Dask's own futures can stay pending forever then, so a monitor thread resolves these instead.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        self._pending_futures: set[Future[Any]] = set()
        self._lock = threading.Lock()  # guards `_pending_futures`
        self._shutdown_event = threading.Event()
        self._monitor_thread = threading.Thread(target=self._monitor_connection, daemon=True)
        self._monitor_thread.start()

    @property
    def is_connected(self) -> bool:
        """Whether the client still receives the scheduler's messages."""
        # After a scheduler's `stream-closed` message, the client stops reading but stays "running".
        return self.client.status == "running" and not self.client._handle_report_task.done()

    def submit[Result](
        self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any
    ) -> Future[Result]:
        task = self.client.submit(function, *arguments, pure=False, **keywords)
        return self.schedule_call(lambda: task)

    def schedule_call[Result](self, function: Callable[[], Awaitable[Result]]) -> Future[Result]:
        """Return a future of `await function()`, which runs in the client's event loop."""

        async def await_result() -> Result:
            return await function()

        def copy_outcome(source_future: Future[Result]) -> None:
            try:
                result = source_future.result()
            except BaseException as error:
                self._resolve_future(future, error=error)
            else:
                self._resolve_future(future, result)

        future = Future[Result]()
        with self._lock:
            self._pending_futures.add(future)
        source_future = asyncio.run_coroutine_threadsafe(
            await_result(), self.client.loop.asyncio_loop
        )
        source_future.add_done_callback(copy_outcome)
        future.add_done_callback(lambda _: source_future.cancel())
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the monitor thread and fail the pending futures.

        `wait` and `cancel_futures` are ignored: this never waits for a task to finish.
        """
        self._shutdown_event.set()
        self._monitor_thread.join()
        self._fail_pending_futures()

    def _resolve_future(
        self, future: Future[Any], result: object = None, error: BaseException | None = None
    ) -> None:
        """Set the `result` or `error` of `future`, unless it is resolved or cancelled already."""
        with self._lock:
            if future not in self._pending_futures:
                return
            self._pending_futures.remove(future)
        if future.set_running_or_notify_cancel():
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(error)

    def _fail_pending_futures(self) -> None:
        with self._lock:
            futures = list(self._pending_futures)
        for future in futures:
            self._resolve_future(future, error=CommClosedError("the client is disconnected"))

    def _monitor_connection(self) -> None:
        while not self._shutdown_event.wait(POLL_INTERVAL):
            if not self.is_connected:
                self._fail_pending_futures()


@contextlib.contextmanager
def connect_to_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """Yield an executor for the Dask scheduler at `address`, and its workers' total thread count.

    Raises:
        InputError: The scheduler does not answer, has no workers, or stops during the block; or
            one job kills several workers.
    """
    require_extra("cluster", "distributed")
    try:
        resolve_address(normalize_address(address))  # a Client would wait on a malformed address
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    # A client that loses its scheduler logs several tracebacks, which the error below replaces.
    with silence_logging_cmgr(logging.CRITICAL), client, _ClusterExecutor(client) as executor:
        try:
            thread_count = _wait_for_workers(client, address)
            yield executor, thread_count
        except KilledWorker:
            raise InputError(f"the workers at {address} keep dying during the same job") from None
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or not executor.is_connected:
                raise InputError(f"the Dask scheduler at {address} stopped") from None
            raise
        finally:
            if executor.is_connected:
                cleanup = functools.partial(client.run, close_idle_workers, on_error="ignore")
                with contextlib.suppress(TimeoutError):  # its error does not affect the results
                    executor.schedule_call(cleanup).exception(CLEANUP_TIMEOUT)


def _wait_for_workers(client: Client, address: str) -> int:
    """Return the workers' total thread count, once there is at least one worker."""
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT)
    except TimeoutError:
        raise InputError(f"the Dask scheduler at {address} has no workers") from None
    return max(sum(client.nthreads().values()), 1)
