"""Measures each optimization in `local_arena.engine.native`, by a match with and without it.

Every measurement is made in a new process with an empty compile cache.
"""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import typer
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from local_arena.cli.output import print_renderable
from local_arena.contests.arena import Arena
from local_arena.contests.match import match
from local_arena.engine import jit, kernels, seats
from local_arena.reports.formatting import create_table

DISABLING_PATCHES = {  # by optimization: the module, its attribute, and the replacement
    "relu_tile": (kernels, "TILE_COLUMN_COUNT", 10**6),
    "drop_refcounts": (seats, seats.drop_refcounts.__name__, register_jitable(lambda state: state)),
    "LinkOnlyCompiler": (jit, jit.LinkOnlyCompiler.__name__, Compiler),
}
PLAYER_BY_OPTIMIZATION = {
    "relu_tile": "agent",
    "drop_refcounts": "bayes_ucb",
    "LinkOnlyCompiler": "agent",
}
GAME_COUNTS = {"agent": 50, "bayes_ucb": 3000}


def _patch_attribute(module: object, attribute: str, replacement: object) -> None:
    getattr(module, attribute)  # raises if it was renamed, when a patch would have no effect
    setattr(module, attribute, replacement)


def time_match(optimization: str, is_disabled: bool) -> float:
    """Return the processor seconds of `optimization`'s match, without it if `is_disabled`."""
    if optimization == "drop_refcounts":
        # Built-in players are compiled without reference counts anyway, so treat them as a user's.
        _patch_attribute(seats, jit.is_project_function.__name__, lambda _: False)
    if is_disabled:
        _patch_attribute(*DISABLING_PATCHES[optimization])
    player, durations = PLAYER_BY_OPTIMIZATION[optimization], []
    with tempfile.TemporaryDirectory() as os.environ["SANTA_CACHE"]:
        for _ in range(1 if optimization == "LinkOnlyCompiler" else 2):  # the first also compiles
            start_time = time.process_time()
            match(player, player, GAME_COUNTS[player], arena=Arena(jobs=1, store=None))
            durations.append(time.process_time() - start_time)
    return min(durations)


def main() -> None:
    """Print each optimization's speedup."""
    rows = []
    process_context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, process_context, max_tasks_per_child=1) as executor:
        for optimization, player in PLAYER_BY_OPTIMIZATION.items():
            durations = list(executor.map(time_match, [optimization] * 2, [False, True]))
            workload = f"{GAME_COUNTS[player]:,} games of {player}"
            if optimization == "LinkOnlyCompiler":
                workload += ", first run"
            duration_cells = [f"{duration:.2f} s" for duration in durations]
            rows.append(
                (optimization, workload, *duration_cells, f"{durations[1] / durations[0]:.2f}x")
            )
    print_renderable(
        create_table(
            ("piece", "work", "with it", "the plain way", "gain"), rows, text_column_count=2
        )
    )


if __name__ == "__main__":
    typer.run(main)
