"""Compiling built-ins on a second core, since numba compiles one function at a time."""

import contextlib
import subprocess
from collections.abc import Iterable, Iterator

from local_arena.agent_files.player import Player
from local_arena.agent_files.processes import get_server_command
from local_arena.players.registry import get_builtins
from local_arena.rules import COMPETITION_RULES
lazy from local_arena.engine.seats import is_cache_missing


@contextlib.contextmanager
def compile_in_background(players: Iterable[Player]) -> Iterator[None]:
    """Compile the built-ins among `players` into the cache in a subprocess, during the block.

    The subprocess starts only if at least two are uncached. This process compiles, as usual, any
    that it needs before the subprocess has cached them.
    """
    move_functions = {
        player.name: player.builtin.move_function for player in players if not player.sources
    }
    uncached_names = []
    if len(move_functions) > 1:
        uncached_names = [
            name
            for name, move_function in move_functions.items()
            if is_cache_missing(move_function)
        ]
    if len(uncached_names) < 2:
        yield
        return
    with subprocess.Popen(
        get_server_command(__name__, *uncached_names),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield
        finally:
            process.kill()


def serve(*builtin_names: str) -> None:
    """The subprocess's entry point: compile the move function of each of `builtin_names`.

    The parent process compiles the network, which takes as long as all the rest.
    """
    for name in builtin_names:
        get_builtins()[name].create_uncompiled_seat(COMPETITION_RULES).compile()
