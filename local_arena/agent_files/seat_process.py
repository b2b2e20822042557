"""The worker's handles on the processes that run agent files."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, ClassVar

from local_arena.agent_files import processes
from local_arena.agent_files.channel import (
    MESSAGE_MARKER,
    REPLY_BYTES,
    TURN_FORMAT,
    GameSettings,
    read_message,
)
from local_arena.agent_files.libraries import Library
from local_arena.agent_files.loader import AgentFile
from local_arena.episodes.record import Forfeit
from local_arena.rules import NO_PULL

type MoveFunction = Callable[[int, int, int, int], int]  # a Turn's fields -> a machine or NO_PULL
MAX_FORK_SERVER_COUNT = 8
GRACE_SECONDS = 1.0  # past the time bank, before a move counts as hung
IMPORT_TIMEOUT_SECONDS = 300.0  # for importing a library, which is not charged to the agent
EXIT_TIMEOUT_SECONDS = 3.0  # for a process to flush its files after the game


@dataclass
class GameReport:
    """What a game produced besides its moves."""

    forfeits: list[Forfeit] = field(default_factory=list)
    void_pulls: list[int] = field(default_factory=lambda: [NO_PULL, NO_PULL])  # by seat
    observations: list[Any] = field(default_factory=list)  # sent by a caller's own SeatFunction

    def add_forfeit(self, forfeit: Forfeit, void_pull: int = NO_PULL) -> None:
        """Record `forfeit`, and the machine `void_pull` that decays despite it."""
        self.forfeits.append(forfeit)
        self.void_pulls[forfeit.seat] = void_pull


class ForkServerClient:
    """The worker's end of a `fork_server` process."""

    cleanup_pipe: ClassVar[int]  # open in every process that needs the worker's directory
    instances: ClassVar[dict[object, ForkServerClient]] = {}  # the most recently used last

    def __init__(self) -> None:
        self.can_preload = True
        self.pending_libraries: list[Library] = []
        self._start_process()

    @classmethod
    def get_instance(cls, key: object) -> ForkServerClient:
        """Return the server for `key`, starting one if needed and closing the least recent."""
        server = cls.instances[key] = cls.instances.pop(key) if key in cls.instances else cls()
        if len(cls.instances) > MAX_FORK_SERVER_COUNT:
            cls.instances.pop(next(iter(cls.instances))).close()
        return server

    def _start_process(self) -> None:
        self.client_socket, server_socket = socket.socketpair()
        with server_socket:
            descriptors = (server_socket.fileno(), self.cleanup_pipe)
            self.process = subprocess.Popen(
                processes.get_server_command("local_arena.agent_files.fork_server", *descriptors),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=descriptors,
                # A file's compiled functions are kept, though all that it writes itself is not.
                env=os.environ | {"NUMBA_CACHE_DIR": str(Path("numba").absolute())},
            )
        self.connection = Connection(os.dup(self.client_socket.fileno()))

    def close(self) -> None:
        """Close the connection, and wait for the server to exit."""
        self.connection.close()
        self.client_socket.close()
        self.process.wait()

    def call(self, method_name: str, *arguments: Any, descriptors: tuple[int, ...] = ()) -> Any:
        """Return `ForkServer.<method_name>(*arguments)`, having also sent it `descriptors`.

        Raises:
            ChildProcessError: The server died.
            RuntimeError: The method raised an exception.
        """
        try:
            self.connection.send((method_name, *arguments))
            if descriptors:
                socket.send_fds(self.client_socket, [b"."], descriptors)
            return_value, traceback = self.connection.recv()
        except EOFError, OSError:
            cause = processes.describe_exit(self.process.wait())
            raise ChildProcessError(f"the process that starts agent files {cause}") from None
        if traceback:
            raise RuntimeError(f"a fork server failed:\n{traceback}")
        return return_value

    def preload_pending_libraries(self) -> None:
        """Have the server import the libraries that earlier games imported."""
        libraries, self.pending_libraries = self.pending_libraries, []
        if libraries and self.can_preload:
            try:
                self.call("preload_libraries", libraries)
            except RuntimeError, ChildProcessError:  # one loads only as the agent prepares it
                self.close()
                self.can_preload = False
                self._start_process()


class SeatProcess:
    """A process that `server` forks to run `play_function(channel, *arguments)` for one game."""

    def __init__(
        self,
        server: ForkServerClient,
        files: list[AgentFile],
        game_settings: GameSettings,
        report: GameReport,
        play_function: Callable[..., None],
        *arguments: Any,
    ) -> None:
        self.server = server
        self.files = files
        self.game_settings = game_settings
        self.report = report
        self.timeout_seconds = game_settings.bank_seconds + GRACE_SECONDS
        self.wait_counter = 0  # incremented before and after each wait, so odd during one
        self.has_hung = False
        self.exit_code: int | None = None
        server.preload_pending_libraries()
        child_turn_pipe, self.turn_pipe = os.pipe()
        self.reply_pipe, child_reply_pipe = os.pipe()
        self.crash_log = tempfile.TemporaryFile(dir=".")  # noqa: SIM115
        descriptors = (child_turn_pipe, child_reply_pipe, self.crash_log.fileno())
        try:
            self.pid = server.call(
                "fork_game",
                files,
                game_settings.should_show_output,
                play_function,
                *arguments,
                descriptors=descriptors,
            )
        finally:
            os.close(child_turn_pipe)
            os.close(child_reply_pipe)

    def create_move_function(self, seat: int) -> MoveFunction:
        """Return the move function of `seat`. With NO_PULL, it adds a forfeit to the report."""
        turn_pipe, reply_pipe = self.turn_pipe, self.reply_pipe
        pack, decode, write, read = TURN_FORMAT.pack, int.from_bytes, os.write, os.read

        def request_move(step: int, own_action: int, opponent_action: int, result: int) -> int:
            self.wait_counter += 1
            try:
                write(turn_pipe, pack(step, own_action, opponent_action, result))
            except BrokenPipeError:
                reply = 0
            else:
                reply = decode(read(reply_pipe, REPLY_BYTES))
            while reply == MESSAGE_MARKER and (message := self._handle_message()):
                if message[0] == "forfeit":
                    self.report.add_forfeit(*message[1:])
                    self.wait_counter += 1
                    return NO_PULL
                reply = decode(read(reply_pipe, REPLY_BYTES))
            self.wait_counter += 1
            if 0 < reply < MESSAGE_MARKER:
                return reply - 1
            self.report.add_forfeit(self.create_crash_forfeit(seat, step))
            return NO_PULL

        return request_move

    def receive_message(self) -> tuple[Any, ...] | None:
        """Wait for the next message and return it, or None once the process has ended."""
        self.wait_counter += 1
        try:
            is_message = int.from_bytes(os.read(self.reply_pipe, REPLY_BYTES)) == MESSAGE_MARKER
            return self._handle_message() if is_message else None
        finally:
            self.wait_counter += 1

    def _handle_message(self) -> tuple[Any, ...] | None:
        match message := read_message(self.reply_pipe):
            case ("importing",):
                self.timeout_seconds += IMPORT_TIMEOUT_SECONDS
            case ("imported", library):
                self.timeout_seconds -= IMPORT_TIMEOUT_SECONDS
                self.wait_counter += 2  # restarts the watchdog's count
                self.server.pending_libraries += [library] if library else []
            case ("host_error", traceback):
                raise RuntimeError(f"hosting an agent file failed:\n{traceback}")
            case ("observed", observation):
                self.report.observations.append(observation)
        return message

    def create_crash_forfeit(self, seat: int, step: int) -> Forfeit:
        """Return the forfeit of `seat`, whose process crashed or hung at `step`."""
        cause = processes.describe_exit(self.kill())
        if self.has_hung:
            cause = f"hung: no answer within its {self.game_settings.bank_seconds:g} s time bank"
        self.crash_log.seek(0)
        frames = reversed(self.crash_log.read().decode(errors="replace").splitlines())
        traceback = "\n".join(
            frame for frame in frames if any(str(file.root) in frame for file in self.files)
        )
        for file in self.files:
            traceback = file.restore_original_paths(traceback)
        return Forfeit(seat, step, cause, traceback)

    def kill(self) -> int:
        """Kill the process unless that was done already, and return its exit code."""
        if self.exit_code is None:
            self.exit_code = self.server.call("kill_game", self.pid)
        return self.exit_code

    def __enter__(self) -> SeatProcess:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self.crash_log:
            os.close(self.turn_pipe)
            self.timeout_seconds = EXIT_TIMEOUT_SECONDS
            try:
                while not error_type and self.exit_code is None and self.receive_message():
                    pass
            finally:
                os.close(self.reply_pipe)
                self.kill()
