"""The worker's side of a game in Kaggle's runner."""

import contextlib
import dataclasses
import os

from local_arena.agent_files.channel import REPLY_BYTES, GameSettings
from local_arena.agent_files.forfeits import create_timeout_forfeit
from local_arena.agent_files.interpreted import create_builtin_move_function
from local_arena.agent_files.kaggle_runner import run_in_kaggle
from local_arena.agent_files.libraries import Library
from local_arena.agent_files.player_transfer import Entrant, FileEntrant
from local_arena.agent_files.processes import describe_exit
from local_arena.agent_files.seat_process import (
    GRACE_SECONDS,
    IMPORT_TIMEOUT_SECONDS,
    ForkServerClient,
    GameReport,
    SeatProcess,
)
from local_arena.agent_files.watchdog import Watchdog
from local_arena.episodes.kaggle_log import parse_log
from local_arena.episodes.record import Episode, Forfeit
from local_arena.rules import GameRandomness


def play_in_kaggle(
    entrants: list[Entrant], randomness: GameRandomness, game_settings: GameSettings
) -> tuple[Episode, GameReport]:
    """Play one game in Kaggle's runner, and return its episode and report.

    After a crash the game is played again, with the move that crashed as a plain forfeit.

    Args:
        entrants: The two players, by seat.
        randomness: The starting thresholds and every random draw.
        game_settings: The rules, the time bank, the players' seed and whether to show their output.

    Raises:
        ChildProcessError: The runner died outside any move.
    """
    crash_forfeits: dict[int, Forfeit] = {}  # by seat
    log_bytes = b""
    while not log_bytes:
        report = GameReport()
        log_bytes = _attempt_game(entrants, randomness, game_settings, crash_forfeits, report)
    episode = parse_log(log_bytes)
    for seat in {0, 1} - {forfeit.seat for forfeit in report.forfeits}:
        if episode.forfeited[seat]:
            timeout_forfeit = create_timeout_forfeit(
                seat, episode.rounds, game_settings.bank_seconds
            )
            report.add_forfeit(crash_forfeits.get(seat, timeout_forfeit))
    report.forfeits.sort()
    return dataclasses.replace(episode, forfeits=tuple(report.forfeits)), report


def _attempt_game(
    entrants: list[Entrant],
    randomness: GameRandomness,
    game_settings: GameSettings,
    crash_forfeits: dict[int, Forfeit],
    report: GameReport,
) -> bytes:
    """Return the runner's log; or b"", having added an entry to `crash_forfeits`."""
    file_entrants = {
        seat: entrant for seat, entrant in enumerate(entrants) if isinstance(entrant, FileEntrant)
    }
    source_hashes = frozenset(entrant.key.source_hash for entrant in file_entrants.values())
    server = ForkServerClient.get_instance(source_hashes)
    move_functions = {
        seat: create_builtin_move_function(entrant, seat, game_settings)
        for seat, entrant in enumerate(entrants)
        if not isinstance(entrant, FileEntrant)
    }
    server.preload_pending_libraries()
    server.call("preload_libraries", [Library("kaggle_environments", {})])
    files_by_seat = {seat: entrant.restore_directory() for seat, entrant in file_entrants.items()}
    crash_steps = {seat: forfeit.step for seat, forfeit in crash_forfeits.items()}
    runner_call = (run_in_kaggle, files_by_seat, crash_steps, randomness, game_settings)
    with Watchdog() as watchdog:
        process = SeatProcess(
            server, list(files_by_seat.values()), game_settings, report, *runner_call
        )
        watchdog.add_process(process)
        # The runner's own work is charged to no agent.
        process.timeout_seconds = IMPORT_TIMEOUT_SECONDS
        current_move = None
        while message := process.receive_message():
            match message:
                case ("turn", seat, turn):
                    machine = move_functions[seat](*turn)
                    with contextlib.suppress(BrokenPipeError):
                        os.write(process.turn_pipe, machine.to_bytes(REPLY_BYTES))
                case ("move_started", seat, step):
                    process.timeout_seconds = game_settings.bank_seconds + GRACE_SECONDS
                    current_move = (seat, step)
                case ("move_finished",):
                    process.timeout_seconds = IMPORT_TIMEOUT_SECONDS
                    current_move = None
                case ("forfeit", *rejection):
                    report.add_forfeit(*rejection)
                case ("crash", forfeit):
                    crash_forfeits[forfeit.seat] = forfeit
                    process.kill()
                    return b""
                case ("log", log_bytes):
                    return log_bytes
        if not current_move:
            cause = describe_exit(process.kill())
            raise ChildProcessError(f"Kaggle's runner {cause} outside any move")
        crash_forfeits[current_move[0]] = process.create_crash_forfeit(*current_move)
    return b""
