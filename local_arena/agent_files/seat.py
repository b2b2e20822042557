"""An agent file's side of a game, in a process of its own."""

import atexit
import contextlib
import gc
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from local_arena.agent_files import generators
from local_arena.agent_files.channel import REPLY_BYTES, TURN_FORMAT, GameSettings, SeatChannel
from local_arena.agent_files.forfeits import (
    CLOSED_STREAM_CAUSE,
    check_action,
    create_exception_forfeit,
    create_timeout_forfeit,
)
from local_arena.agent_files.libraries import ImportMonitor, ProjectFinder
from local_arena.agent_files.loader import AgentFile, AgentFunction, create_struct
from local_arena.agent_files.output_streams import open_streams
from local_arena.episodes.record import Forfeit
from local_arena.rules import MOVE_TIMEOUT_SECONDS, get_kaggle_configuration

type SeatFunction = Callable[[SeatChannel, AgentFile, int, GameSettings], None]
STREAM_BASE_CLASS: Any = io.IOBase.__base__  # of every open file; testing for it skips the ABC
CLOSING_ORDER: dict[type, int] = {  # outer layers first; other types count as 0
    io.TextIOWrapper: -1,
    io.BufferedWriter: 1,
    io.BufferedRandom: 1,
    io.FileIO: 2,
}


def enter_agent_directory(file: AgentFile, seat: int, game_settings: GameSettings) -> None:
    """Enter the directory of `file`, and seed the generators for `seat` from `game_settings`."""
    os.chdir(file.path.parent)
    os.environ["PWD"] = str(file.path.parent)
    os.environ["TMPDIR"] = tempfile.tempdir = str(file.temporary_directory)
    sys.dont_write_bytecode = True
    sys.meta_path.insert(0, ProjectFinder())
    generators.seed_seat(game_settings.player_seed, seat)


def finalize_agent() -> None:
    """Run exit handlers and flush open files, without the cost of finalizing the interpreter."""
    atexit._run_exitfuncs()
    # The fork server froze its own objects, so these are the game's.
    streams = [value for value in gc.get_objects() if issubclass(type(value), STREAM_BASE_CLASS)]
    for stream in sorted(streams, key=lambda stream: CLOSING_ORDER.get(type(stream), 0)):
        with contextlib.suppress(Exception):
            stream.close()


def play_seat(
    channel: SeatChannel, file: AgentFile, seat: int, game_settings: GameSettings
) -> None:
    """Play one game with `file` in `seat` under `game_settings`, communicating over `channel`."""
    enter_agent_directory(file, seat, game_settings)
    namespace: dict[str, Any] = {}
    get_import_seconds = ImportMonitor(channel).get_seconds_since
    answer_turns(
        channel, file, seat, game_settings, lambda: file.load_agent(namespace), get_import_seconds
    )
    finalize_agent()


def answer_turns(
    channel: SeatChannel,
    file: AgentFile,
    seat: int,
    game_settings: GameSettings,
    load_agent: Callable[[], AgentFunction],
    get_exempt_seconds: Callable[[float], float] = lambda start_time: 0.0,
) -> None:
    """Answer turns until the worker closes the pipe or the agent forfeits.

    Args:
        channel: The channel to the worker.
        file: The agent's main file.
        seat: 0 or 1.
        game_settings: The game's settings.
        load_agent: Returns the agent. It is called during the first move.
        get_exempt_seconds: Returns the seconds since a `perf_counter` value that are not charged
            to the agent.
    """
    configuration_entries = {"episodeSteps": game_settings.rules.steps} | get_kaggle_configuration(
        game_settings.rules
    )
    raw_path, machine_count = str(file.path), game_settings.rules.machines
    bank_seconds = game_settings.overage_time
    # Looked up now, so that the agent's patches to these modules cannot reach them.
    get_time, read, write, unpack = time.perf_counter, os.read, os.write, TURN_FORMAT.unpack
    turn_pipe, reply_pipe, turn_bytes = channel.turn_pipe, channel.reply_pipe, TURN_FORMAT.size
    total_reward = 0
    agent_function: AgentFunction | None = None
    # Preloaded libraries may hold the fork server's streams. So those serve as the streams that
    # the runner has during loading: the first move's stderr, and a stdout that is never closed.
    loading_stdout, stderr = sys.stdout, sys.stderr
    stdout = open_streams()[0]
    sys.stdout, sys.stderr = loading_stdout, stderr
    get_reference_count = sys.getrefcount
    unsaved_reference_count = 0  # matches no streams, so that the first move's are always closed
    while packed_turn := read(turn_pipe, turn_bytes):
        step, own_action, opponent_action, result = unpack(packed_turn)
        total_reward += result > 0
        if seat:  # the runner's keys are in a different order in each seat
            observation_entries = {
                "remainingOverageTime": bank_seconds,
                "agentIndex": 1,
                "reward": total_reward,
                "step": step,
                "lastActions": [opponent_action, own_action] if step else [],
            }
        else:
            observation_entries = {
                "remainingOverageTime": bank_seconds,
                "step": step,
                "agentIndex": 0,
                "reward": total_reward,
                "lastActions": [own_action, opponent_action] if step else [],
            }
        observation = create_struct(observation_entries)
        configuration = create_struct(configuration_entries.copy())
        configuration["__raw_path__"] = raw_path
        start_time = get_time()
        try:
            if agent_function is None:
                agent_function = load_agent()
                if loading_stdout.closed:
                    stdout.close()
                sys.stdout = stdout
            action = agent_function(observation, configuration)
        except BaseException as error:
            return channel.send_message(
                "forfeit", create_exception_forfeit(file, seat, step, error)
            )
        overrun_seconds = get_time() - start_time - MOVE_TIMEOUT_SECONDS
        if stdout.closed or stderr.closed:
            return channel.send_message("forfeit", Forfeit(seat, step, CLOSED_STREAM_CAUSE))
        # The runner closes both streams after each move. That shows only to an agent that has
        # saved or replaced one, so the others save the time.
        if (
            get_reference_count(stdout) + get_reference_count(stderr) != unsaved_reference_count
            or sys.stdout is not stdout
            or sys.stderr is not stderr
        ):
            previous_streams = stdout, stderr
            stdout, stderr = open_streams()  # first, since the agent's threads may print any time
            unsaved_reference_count = get_reference_count(stdout) + get_reference_count(stderr)
            for stream in previous_streams:
                stream.close()
        if overrun_seconds > 0:
            bank_seconds -= max(overrun_seconds - get_exempt_seconds(start_time), 0)
            if bank_seconds < 0:
                return channel.send_message(
                    "forfeit", create_timeout_forfeit(seat, step, game_settings.bank_seconds)
                )
        if type(action) is not int or not 0 <= action < machine_count:
            if rejection := check_action(action, seat, step, machine_count):
                return channel.send_message("forfeit", *rejection)
            action = int(action or 0)
        write(reply_pipe, (action + 1).to_bytes(REPLY_BYTES))
    return None
