"""The worker's side of an environment's agent files: a seat process for each game in progress."""

import contextlib
import resource
from collections.abc import Iterator
from typing import NamedTuple

from local_arena.agent_files.channel import GameSettings
from local_arena.agent_files.directory_copy import DirectoryCopy
from local_arena.agent_files.player import Player
from local_arena.agent_files.seat import play_seat
from local_arena.agent_files.seat_process import (
    ForkServerClient,
    GameReport,
    MoveFunction,
    SeatProcess,
)
from local_arena.agent_files.watchdog import Watchdog
from local_arena.episodes.record import Forfeit
from local_arena.rules import NO_PULL, get_round_count

MIN_DESCRIPTOR_LIMIT = 2048  # each game keeps up to four open; some systems allow 256 by default


class HostedGame(NamedTuple):
    """An agent file's process in one game."""

    process: SeatProcess
    request_move: MoveFunction


# A worker serves one environment, so these are that environment's.
_players: dict[int, Player] = {}  # by opponent index
_fork_servers: dict[int, ForkServerClient] = {}  # by opponent index
# By game: the opponent index, and its copy
_directory_copies: dict[int, tuple[int, DirectoryCopy]] = {}
_hosted_games: dict[int, HostedGame] = {}  # by game


def raise_descriptor_limit() -> None:
    """Let this process open MIN_DESCRIPTOR_LIMIT files, or as many as its hard limit allows."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft_limit = max(soft_limit, min(MIN_DESCRIPTOR_LIMIT, hard_limit))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))


def add_player(opponent_index: int, player: Player) -> None:
    """Make the agent file `player` available as `opponent_index`, with a fork server of its own."""
    _players[opponent_index] = player
    _fork_servers[opponent_index] = ForkServerClient()


def start_game(
    game_index: int, opponent_index: int, seat: int, game_settings: GameSettings
) -> None:
    """Start a process for `opponent_index` in `seat` of game `game_index`, which has none."""
    player, server = _players[opponent_index], _fork_servers[opponent_index]
    assert player.sources
    if game_index in _directory_copies and _directory_copies[game_index][0] != opponent_index:
        _directory_copies.pop(game_index)[1].delete()
    if game_index not in _directory_copies:
        _directory_copies[game_index] = (opponent_index, DirectoryCopy(player.sources, player.name))
    agent_file = _directory_copies[game_index][1].restore(dict(player.settings))
    if any(game.process.server is server for game in _hosted_games.values()):
        server.pending_libraries.clear()  # a failed preload restarts the server, ending its games
    process = SeatProcess(
        server,
        [agent_file],
        game_settings,
        GameReport(),
        play_seat,
        agent_file,
        seat,
        game_settings,
    )
    _hosted_games[game_index] = HostedGame(process, process.create_move_function(seat))


def end_game(game_index: int) -> None:
    """End the process of the game at `game_index`, if it has one.

    Raises:
        InputError: The agent used a path that is not in the copy of its directory.
    """
    if hosted_game := _hosted_games.pop(game_index, None):
        with Watchdog() as watchdog:
            watchdog.add_process(hosted_game.process)
        _directory_copies[game_index][1].require_no_omitted_access()


def request_moves(turns: dict[int, list[int]]) -> tuple[list[int], dict[int, Forfeit]]:
    """Return an action for each of `turns`, and the forfeits by game. Finished games are ended.

    `turns` has the fields of a Turn, by game. Raises InputError as `end_game` does.
    """
    with _watch_processes([_hosted_games[index].process for index in turns]):
        actions = [_hosted_games[index].request_move(*turn) for index, turn in turns.items()]
    forfeits = {}
    for (index, (step, *_)), action in zip(turns.items(), actions, strict=True):
        process = _hosted_games[index].process
        if action == NO_PULL:
            forfeits[index] = process.report.forfeits[0]
        if action == NO_PULL or step + 1 == get_round_count(process.game_settings.rules):
            end_game(index)
    return actions, forfeits


@contextlib.contextmanager
def _watch_processes(processes: list[SeatProcess]) -> Iterator[None]:
    """Kill any of `processes` that hangs during the block, and leave the others running."""
    with Watchdog() as watchdog:
        watchdog.seat_processes += processes
        yield
