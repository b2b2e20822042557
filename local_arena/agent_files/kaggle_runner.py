"""Kaggle's own runner, with our random draws in place of its own, in a process for one game.

Both agent files run in that process. Built-ins stay in the worker: see `kaggle_games`.
"""

import itertools
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
lazy import kaggle_environments
lazy from kaggle_environments.agent import build_agent
lazy from kaggle_environments.envs.mab import mab
lazy from kaggle_environments.errors import InvalidArgument

from local_arena.agent_files.channel import REPLY_BYTES, GameSettings, SeatChannel
from local_arena.agent_files.forfeits import (
    CLOSED_STREAM_CAUSE,
    check_action,
    create_exception_forfeit,
)
from local_arena.agent_files.libraries import ImportMonitor, get_module_spec
from local_arena.agent_files.loader import AgentFile, AgentFunction, get_module_location
from local_arena.agent_files.seat import enter_agent_directory, finalize_agent
from local_arena.episodes.record import Forfeit
from local_arena.rules import GameRandomness, get_kaggle_configuration


class ScriptedRandom:
    """Replaces the `random` object of Kaggle's `mab` module with the numbers of `randomness`."""

    def __init__(self, randomness: GameRandomness) -> None:
        self.draws = randomness.draws
        # Cyclic, since the runner draws the thresholds again at each reset.
        self.scripted_values: Iterator[int] = itertools.cycle(randomness.thresholds.tolist())

    def begin_round(self, step: int, is_pulling: list[bool]) -> None:
        """Queue the draws of `step` for the seats whose entry in `is_pulling` is true."""
        self.scripted_values = iter(self.draws[is_pulling, step].tolist())

    def randint(self, low: int, high: int) -> int:
        """Return the next queued number, which is already between `low` and `high`."""
        return next(self.scripted_values)


def _create_builtin_agent(channel: SeatChannel, seat: int) -> AgentFunction:
    """Return an agent that forwards each turn to the built-in in the worker."""
    previous_reward, read = 0, os.read

    def choose_action(observation: Any, configuration: Any) -> int:
        nonlocal previous_reward
        turn = (0, -1, -1, -1)
        if observation.step:
            last_actions = observation.lastActions
            result = observation.reward - previous_reward
            turn = (observation.step, last_actions[seat], last_actions[1 - seat], result)
        previous_reward = observation.reward
        channel.send_message("turn", seat, turn)
        return int.from_bytes(read(channel.turn_pipe, REPLY_BYTES))

    return choose_action


def _create_file_agent(
    file: AgentFile, seat: int, game_settings: GameSettings, channel: SeatChannel, crash_step: int
) -> AgentFunction:
    """Return `file` under Kaggle's own loader. Its logs give no causes, so they are sent here."""
    call_agent = build_agent(str(file.path), {}, "mab")[0]
    working_directory = file.path.parent
    seat_modules: dict[str, Any] = {}  # in `sys.modules` only in its moves: names may collide

    def choose_action(observation: Any, configuration: Any) -> Any:
        nonlocal working_directory
        step = observation.step
        if step == crash_step:
            return RuntimeError()
        channel.send_message("move_started", seat, step)
        os.chdir(working_directory)
        sys.modules.update(seat_modules)
        module_count = len(sys.modules)
        stdout, stderr = sys.stdout, sys.stderr
        try:
            action = call_agent(observation, configuration)
        except BaseException as error:
            loading_error = isinstance(error, InvalidArgument) and error.__context__
            channel.send_message(
                "forfeit", create_exception_forfeit(file, seat, step, loading_error or error)
            )
            return RuntimeError()
        finally:
            if stdout.closed or stderr.closed:  # the runner is about to fail in reading them
                channel.send_message("crash", Forfeit(seat, step, CLOSED_STREAM_CAUSE))
            working_directory = Path.cwd()
            for name in list(seat_modules if len(sys.modules) == module_count else sys.modules):
                if name in seat_modules or _is_from_copy(sys.modules[name], file):
                    seat_modules[name] = sys.modules.pop(name, None)
            channel.send_message("move_finished")
        if rejection := check_action(action, seat, step, game_settings.rules.machines):
            channel.send_message("forfeit", *rejection)
            if not isinstance(action, float | np.generic):  # some objects crash the runner
                return RuntimeError()
        return action

    return choose_action


def _is_from_copy(module: object, file: AgentFile) -> bool:
    return get_module_location(get_module_spec(module)).startswith(f"{file.root}/")


def run_in_kaggle(
    channel: SeatChannel,
    files_by_seat: dict[int, AgentFile],
    crash_steps: dict[int, int],
    randomness: GameRandomness,
    game_settings: GameSettings,
) -> None:
    """Play one game in Kaggle's runner, and send its log.

    Args:
        channel: The channel to the worker.
        files_by_seat: The agent files, by seat. Any other seat has a built-in.
        crash_steps: By seat, the step at which a file forfeits without being called.
        randomness: The starting thresholds and every random draw.
        game_settings: The game's settings.
    """
    scripted_random = mab.random = ScriptedRandom(randomness)
    environment = kaggle_environments.make("mab", get_kaggle_configuration(game_settings.rules))
    original_reset, original_step = environment.reset, environment.step
    if files_by_seat:
        first_seat = min(files_by_seat)
        enter_agent_directory(files_by_seat[first_seat], first_seat, game_settings)
        ImportMonitor(channel)
    agents = [
        _create_file_agent(
            files_by_seat[seat], seat, game_settings, channel, crash_steps.get(seat, -1)
        )
        if seat in files_by_seat
        else _create_builtin_agent(channel, seat)
        for seat in range(2)
    ]

    def reset_with_bank(seat_count: int) -> None:  # no setting reaches the bank, and `run` resets
        for seat_state in original_reset(seat_count):
            seat_state.observation.remainingOverageTime = game_settings.overage_time

    def step_with_draws(actions: list[Any], logs: list[Any]) -> Any:
        is_pulling = [
            not check_action(action, 0, 0, game_settings.rules.machines) for action in actions
        ]
        scripted_random.begin_round(len(environment.steps) - 1, is_pulling)
        return original_step(actions, logs)

    environment.reset, environment.step = reset_with_bank, step_with_draws
    environment.run(agents)
    for log in itertools.chain.from_iterable(environment.logs):
        print(log.get("stdout", "") + log.get("stderr", ""), end="")
    channel.send_message("log", json.dumps(environment.toJSON()).encode())
    finalize_agent()
