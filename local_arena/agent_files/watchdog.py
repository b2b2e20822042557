"""Polling a game's processes from a timer, so that moves carry no cost for timeouts."""

import contextlib
import os
import signal
import sys

from local_arena.agent_files import processes
from local_arena.agent_files.seat_process import GRACE_SECONDS, SeatProcess

TICK_SECONDS = 0.1
MIN_PINNED_TURN_COUNT = 50  # per tick; from this rate a game's processes are quicker on one core


class Watchdog(contextlib.ExitStack):
    """Kills a seat process that hangs, and pins a fast game to one core.

    Passing a turn to a process on another core costs several times as much as on the same one.
    """

    def __init__(self) -> None:
        super().__init__()
        self.seat_processes: list[SeatProcess] = []
        # Each process's `wait_counter` at the last tick, and the ticks that it has waited since.
        self.progress: dict[SeatProcess, tuple[int, int]] = {}
        self.core_ids = os.sched_getaffinity(0) if sys.platform == "linux" else set()
        self.is_pinned = False

    def __enter__(self) -> Watchdog:
        signal.signal(signal.SIGALRM, self._handle_tick)
        signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
        self.callback(self.set_pinned, False)
        self.callback(signal.setitimer, signal.ITIMER_REAL, 0)
        return self

    def add_process(self, process: SeatProcess) -> SeatProcess:
        """Watch `process`, which then ends with the block, and return it."""
        self.seat_processes.append(process)
        return self.enter_context(process)

    def set_pinned(self, should_pin: bool) -> None:
        """Run the worker and its seats on the current core if `should_pin`, else on any."""
        if len(self.core_ids) > 1 and should_pin != self.is_pinned:
            self.is_pinned = should_pin
            core_ids = {processes.LIBC.sched_getcpu()} if should_pin else self.core_ids
            pids = [process.pid for process in self.seat_processes if process.exit_code is None]
            processes.set_affinity([os.getpid(), *pids], core_ids)

    def _handle_tick(self, *_: object) -> None:
        turn_count = 0
        for process in self.seat_processes:
            previous_counter, tick_count = self.progress.get(process, (0, 0))
            is_waiting = process.wait_counter % 2 == 1
            is_stalled = is_waiting and process.wait_counter == previous_counter
            tick_count = tick_count + 1 if is_stalled else 0
            self.progress[process] = (process.wait_counter, tick_count)
            turn_count += (process.wait_counter - previous_counter) // 2
            overdue_seconds = tick_count * TICK_SECONDS - process.timeout_seconds
            if overdue_seconds > GRACE_SECONDS:
                processes.signal_group(process.pid)
            elif overdue_seconds > 0 and not process.has_hung:
                process.has_hung = True
                processes.signal_group(process.pid, signal.SIGABRT)  # it then dumps its stack
        # Not before the first turn, or a new fork server would inherit the one core.
        if self.seat_processes and self.seat_processes[0].wait_counter:
            self.set_pinned(turn_count >= MIN_PINNED_TURN_COUNT)
