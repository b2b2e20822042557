"""Games with an agent file in them, move by move in Python. Runs in a worker."""

from typing import Any

import numpy as np

from local_arena.agent_files.channel import GameSettings
from local_arena.agent_files.player import Player
from local_arena.agent_files.player_transfer import Entrant, FileEntrant
from local_arena.agent_files.seat import SeatFunction, play_seat
from local_arena.agent_files.seat_process import (
    ForkServerClient,
    GameReport,
    MoveFunction,
    SeatProcess,
)
from local_arena.agent_files.watchdog import Watchdog
from local_arena.episodes.record import Episode
from local_arena.rules import NO_PULL, GameRandomness, Turn, apply_pulls, get_decay_factors
lazy from local_arena.engine.compiled import seed_players

_builtin_cache: dict[int, tuple[Any, Any]] = {}  # by seat: a key, and that built-in's `Seat`


def create_builtin_move_function(
    player: Player, seat: int, game_settings: GameSettings
) -> MoveFunction:
    """Return the move function of the built-in `player` in `seat`, reset for `game_settings`.

    That function raises ValueError if the built-in chooses a machine that does not exist.
    """
    cache_key = (player.source_hash, player.label, game_settings.rules)
    if seat not in _builtin_cache or _builtin_cache[seat][0] != cache_key:
        _builtin_cache[seat] = (cache_key, player.create_seat(game_settings.rules))
    compiled_seat = _builtin_cache[seat][1]
    compiled_seat.reset()
    seed_players(game_settings.player_seed)
    choose_unchecked, machine_count = compiled_seat.move_function, game_settings.rules.machines

    def choose_machine(step: int, own_action: int, opponent_action: int, result: int) -> int:
        machine = choose_unchecked(step, own_action, opponent_action, result)
        if 0 <= machine < machine_count:
            return machine
        raise ValueError(f"{player.label} chose machine {machine}, which does not exist")

    return choose_machine


def _create_move_functions(
    entrants: dict[int, Entrant],
    game_settings: GameSettings,
    report: GameReport,
    watchdog: Watchdog,
    seat_function: SeatFunction,
) -> list[MoveFunction]:
    """Return a move function for each of `entrants`, which are keyed by seat."""
    servers = {  # first, so that new ones start while a built-in loads
        seat: ForkServerClient.get_instance(entrant.key.source_hash)
        for seat, entrant in entrants.items()
        if isinstance(entrant, FileEntrant)
    }
    move_functions = []
    for seat, entrant in entrants.items():
        if isinstance(entrant, FileEntrant):
            file = entrant.restore_directory()
            process = SeatProcess(
                servers[seat],
                [file],
                game_settings,
                report,
                seat_function,
                file,
                seat,
                game_settings,
            )
            move_functions.append(watchdog.add_process(process).create_move_function(seat))
        else:
            move_functions.append(create_builtin_move_function(entrant, seat, game_settings))
    watchdog.set_pinned(True)
    return move_functions


def play_interpreted_game(
    entrants: list[Entrant],
    randomness: GameRandomness,
    game_settings: GameSettings,
    seat_function: SeatFunction = play_seat,
) -> tuple[Episode, GameReport]:
    """Play one game, and return its episode and report.

    Args:
        entrants: The two players, by seat.
        randomness: The starting thresholds and every random draw.
        game_settings: The game's settings.
        seat_function: Runs an agent file in its seat's process.
    """
    thresholds = randomness.thresholds.astype(float).tolist()
    decay_factors = get_decay_factors(game_settings.rules)
    first_action = second_action = first_result = second_result = -1
    pulls: list[int] = []
    pulled_thresholds: list[float] = []
    report = GameReport()
    forfeits = report.forfeits
    with Watchdog() as watchdog:
        choose_first_action, choose_second_action = _create_move_functions(
            dict(enumerate(entrants)), game_settings, report, watchdog, seat_function
        )
        draw_pairs = zip(*randomness.draws.tolist(), strict=True)
        for step, (first_draw, second_draw) in enumerate(draw_pairs):
            first_action, second_action = action_pair = (
                choose_first_action(step, first_action, second_action, first_result),
                choose_second_action(step, second_action, first_action, second_result),
            )
            threshold_pair = apply_pulls(thresholds, first_action, second_action, decay_factors)
            pulls += action_pair
            pulled_thresholds += threshold_pair
            if forfeits:
                break
            first_result = first_draw < threshold_pair[0]
            second_result = second_draw < threshold_pair[1]
    actions = np.array(pulls, np.int16).reshape(-1, 2).T.copy()
    thresholds_by_seat = np.array(pulled_thresholds).reshape(-1, 2).T.copy()
    results = (randomness.draws[:, : actions.shape[1]] < thresholds_by_seat).view(np.int8)
    forfeited_seats = {forfeit.seat for forfeit in forfeits}
    statuses = ["INVALID" if seat in forfeited_seats else "DONE" for seat in range(2)]
    episode = Episode(
        game_settings.rules,
        randomness.thresholds,
        actions,
        results,
        (statuses[0], statuses[1]),
        forfeits=tuple(forfeits),
        cached_pull_thresholds=thresholds_by_seat,
        void_pulls=(report.void_pulls[0], report.void_pulls[1]),
    )
    return episode, report


def query_player(
    entrants: list[Entrant], seat: int, turns: list[Turn], game_settings: GameSettings
) -> tuple[list[int], GameReport]:
    """Return the machines that `entrants[0]` chooses for `turns` in `seat`, and the report.

    The list ends at a forfeit. The game runs under `game_settings`.
    """
    report, machines = GameReport(), []
    with Watchdog() as watchdog:
        (choose_machine,) = _create_move_functions(
            {seat: entrants[0]}, game_settings, report, watchdog, play_seat
        )
        for turn in turns:
            machine = choose_machine(*turn)
            if machine == NO_PULL:
                break
            machines.append(machine)
    return machines, report
