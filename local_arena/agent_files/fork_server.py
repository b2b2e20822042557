"""A process that holds an agent file's libraries, and forks a clean process for each game.

It never runs the file, nor calls a library, so it has no thread pool that a fork would break.
"""

import contextlib
import faulthandler
import gc
import os
import signal
import socket
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from local_arena.agent_files import generators, processes
from local_arena.agent_files.channel import SeatChannel
from local_arena.agent_files.libraries import Library
from local_arena.agent_files.loader import AgentFile
from local_arena.agent_files.output_streams import open_streams
from local_arena.agent_files.placeholders import log_failed_lookups

DESCRIPTOR_COUNT = 3  # a game's turn pipe, reply pipe and crash log


class ForkServer:
    """The requests that a worker's `ForkServerClient` can make."""

    def __init__(self, worker_socket: socket.socket, cleanup_pipe: int) -> None:
        self.worker_socket, self.cleanup_pipe = worker_socket, cleanup_pipe
        self.connection = Connection(os.dup(worker_socket.fileno()))
        self.child_pids: set[int] = set()
        self.stderr_descriptor = os.dup(2)

    def preload_libraries(self, libraries: list[Library]) -> None:
        """Import `libraries`, so that later games start with them."""
        for library in libraries:
            library.preload()

    def fork_game(
        self,
        agent_files: list[AgentFile],
        should_show_output: bool,
        play_function: Callable[..., None],
        *arguments: Any,
    ) -> int:
        """Start a process that runs `play_function(channel, *arguments)`, and return its ID.

        It hosts `agent_files`. If `should_show_output`, what it prints goes to the command's
        standard error.
        """
        descriptors = socket.recv_fds(self.worker_socket, 1, DESCRIPTOR_COUNT)[1]
        for file in agent_files:
            with contextlib.suppress(Exception):  # it fails again in the game, and forfeits
                file.compile_source()
        gc.freeze()  # a collection in the game would copy every page that it visits
        child_pid = os.fork()
        if not child_pid:
            self._run_child(descriptors, agent_files, should_show_output, play_function, arguments)
        with contextlib.suppress(OSError):
            os.setpgid(child_pid, child_pid)
        self.child_pids.add(child_pid)
        for descriptor in descriptors:
            os.close(descriptor)
        return child_pid

    def _run_child(
        self,
        descriptors: list[int],
        agent_files: list[AgentFile],
        should_show_output: bool,
        play_function: Callable[..., None],
        arguments: tuple[Any, ...],
    ) -> NoReturn:
        exit_process, exit_code = os._exit, 1
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            processes.set_parent_death_signal(signal.SIGKILL)
            os.setpgid(0, 0)
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            if should_show_output:
                os.dup2(self.stderr_descriptor, 1)
                os.dup2(self.stderr_descriptor, 2)
            self.worker_socket.close()
            self.connection.close()
            os.close(self.cleanup_pipe)
            os.close(self.stderr_descriptor)
            turn_pipe, reply_pipe, crash_log = descriptors
            faulthandler.enable(crash_log, all_threads=False)
            channel = SeatChannel(turn_pipe, reply_pipe)
            try:
                log_failed_lookups([file.access_log for file in agent_files if file.access_log])
                play_function(channel, *arguments)
                exit_code = 0
            except Exception:
                channel.send_message("host_error", traceback.format_exc())
        finally:
            exit_process(exit_code)

    def kill_game(self, child_pid: int) -> int:
        """Kill the process `child_pid` and its descendants, and return its exit code."""
        processes.signal_group(child_pid)
        os.kill(child_pid, signal.SIGKILL)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
        self.child_pids.remove(child_pid)
        if not self.child_pids:
            processes.kill_descendants()
        return exit_code

    def shut_down(self, *_: object) -> NoReturn:
        """Kill every game's processes, and exit."""
        for child_pid in self.child_pids:
            processes.signal_group(child_pid)
        processes.kill_descendants()
        os._exit(0)


def serve(socket_descriptor: str, cleanup_pipe: str) -> None:
    """Answer the requests on `socket_descriptor`, each a ForkServer method, until it closes.

    The worker's directory is deleted only after the descriptor `cleanup_pipe` is closed.
    """
    server = ForkServer(socket.socket(fileno=int(socket_descriptor)), int(cleanup_pipe))
    signal.signal(signal.SIGTERM, server.shut_down)
    processes.set_parent_death_signal(signal.SIGTERM)
    processes.adopt_orphans()
    os.dup2(1, 2)  # discards what libraries print as they load
    open_streams()
    generators.replace_entropy()
    try:
        while True:
            method_name, *arguments = server.connection.recv()
            try:
                response = (getattr(server, method_name)(*arguments), "")
            except Exception:
                response = (None, traceback.format_exc())
            server.connection.send(response)
    finally:
        server.shut_down()
