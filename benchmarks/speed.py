"""Times every feature through each interface, beside Kaggle's runner and a plain Python loop.

Inputs are made from a fresh seed on each run. Needs every extra but `cluster`, and an idle machine.
"""

import contextlib
import functools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import psutil
import typer
lazy from kaggle_environments import make

from agent.history import estimate
from agent.laws import Rules
from agent.weights import load_weights
from benchmarks.environment import benchmark_environments
from local_arena.agent_files.jobs import Job, Terms, run_job
from local_arena.agent_files.loader import AgentFile, AgentFunction, create_struct
from local_arena.agent_files.player import parse_player
from local_arena.agent_files.workers import create_worker_executor
from local_arena.cli.output import print_renderable
from local_arena.contests.arena import Arena
from local_arena.contests.match import match
from local_arena.contests.pools import DEFAULT_POOL
from local_arena.episodes.analysis import analyse
from local_arena.episodes.kaggle_log import read_log
from local_arena.players.export import build
from local_arena.reports.formatting import create_table
from local_arena.rules import (
    COMPETITION_RULES,
    apply_pulls,
    get_decay_factors,
    get_kaggle_configuration,
)
from local_arena.training.recipe import Recipe
from local_arena.training.run import train

TableRow = tuple[str, str, str]  # workload, measurement, comparison
SEED = random.randrange(10**9)
TRIVIAL_AGENT_SOURCE = (
    "def act(observation, configuration): return observation.step % configuration.banditCount"
)


def time_call(function: Callable[..., object], *arguments: Any, repeat_count: int = 3) -> float:
    """Return the minimum seconds that `function(*arguments)` takes in `repeat_count` calls."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function(*arguments)
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def time_self_play(
    player: Path | str, game_count: int, worker_count: int = 1, rules: Rules = COMPETITION_RULES
) -> float:
    """Return the seconds per game of `player` against itself, over `game_count` games."""
    arguments = (player, player, game_count, Terms(rules, SEED), Arena(worker_count, None))
    return time_call(match, *arguments, repeat_count=2) / game_count


def time_kaggle_game(agent_path: Path) -> float:
    """Return the seconds that Kaggle's runner takes for a self-play game of `agent_path`."""
    return time_call(lambda: make("mab").run([str(agent_path)] * 2))


@functools.cache
def _get_builtin_seat(name: str) -> Any:
    return parse_player(name).create_seat(COMPETITION_RULES)


def load_agent_function(player: Path | str) -> AgentFunction:
    """Return `player`, a file or a built-in's name, as a function. A built-in must take seat 1."""
    if isinstance(player, Path):
        return AgentFile(player, player.parent).load_agent({})
    seat, total_reward = _get_builtin_seat(player), 0
    seat.reset()

    def choose_action(observation: Any, _: Any) -> int:
        nonlocal total_reward
        if not observation.step:
            return seat.move_function(0, -1, -1, -1)
        opponent_action, action = observation.lastActions
        result = observation.reward - total_reward
        total_reward += result
        return seat.move_function(observation.step, action, opponent_action, result)

    return choose_action


def play_plain_loop(agent_path: Path, opponent: Path | str) -> None:
    """Play `agent_path` against `opponent` in one process, with no checks, timer or record."""
    agent_functions = [load_agent_function(agent_path), load_agent_function(opponent)]
    configuration = create_struct(get_kaggle_configuration(COMPETITION_RULES))
    decay_factors = get_decay_factors(COMPETITION_RULES)
    thresholds = [float(random.randint(0, 100)) for _ in range(100)]
    scores = [0, 0]
    actions: list[int] = []
    for step in range(1999):
        actions = [
            agent_function(
                create_struct(
                    {
                        "step": step,
                        "agentIndex": seat,
                        "reward": scores[seat],
                        "lastActions": actions,
                    }
                ),
                configuration,
            )
            for seat, agent_function in enumerate(agent_functions)
        ]
        pull_thresholds = apply_pulls(thresholds, actions[0], actions[1], decay_factors)
        for seat, threshold in enumerate(pull_thresholds):
            scores[seat] += random.random() * 101 < threshold


def time_arena_and_loop(
    agent_path: Path, opponent: Path | str, game_count: int
) -> tuple[float, float]:
    """Return the median seconds per game of `agent_path` against `opponent`: arena, plain loop.

    The two alternate for `game_count` games each, so that both run under the same load.
    """
    players = (parse_player(agent_path), parse_player(opponent))
    arena_durations, loop_durations = [], []
    with create_worker_executor(1) as executor:
        for game_index in range(game_count):
            start_time = time.perf_counter()
            executor.submit(run_job, Job(players, Terms(seed=SEED), [game_index])).result()
            arena_durations.append(time.perf_counter() - start_time)
            loop_durations.append(time_call(play_plain_loop, agent_path, opponent, repeat_count=1))
    return statistics.median(arena_durations), statistics.median(loop_durations)


def start_command(command: str, **environment: str) -> subprocess.Popen[bytes]:
    """Start `santa` with the arguments in `command` and the extra variables in `environment`."""
    return subprocess.Popen(
        [str(Path(sys.executable).with_name("santa")), *command.split()],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | environment,
    )


def _wait_for_success(process: subprocess.Popen[bytes], command: str) -> None:
    if exit_status := process.wait():
        raise RuntimeError(f"santa {command} exited with status {exit_status}")


def run_command(command: str, **environment: str) -> None:
    """Run `command` with `environment` as `start_command` does; raise RuntimeError if it fails."""
    _wait_for_success(start_command(command, **environment), command)


def get_memory_bytes(process: psutil.Process) -> int:
    """Return the proportional set size of `process`, or its resident size where there is none."""
    memory_info = process.memory_full_info()
    return getattr(memory_info, "pss", memory_info.rss)


def measure_peak_memory(command: str) -> str:
    """Run `command`, and return the peak memory of it and its workers as text."""
    process, peak_bytes = start_command(command), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            parent_process = psutil.Process(process.pid)
            process_tree = [parent_process, *parent_process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(map(get_memory_bytes, process_tree)))
        time.sleep(0.1)
    _wait_for_success(process, command)
    return f"{peak_bytes >> 20} MB"


def benchmark_builtins() -> Iterator[TableRow]:
    """Yield the times of games between built-ins, compared with Kaggle's runner."""
    trivial_seconds = time_kaggle_game(Path("trivial.py").resolve())
    submission_seconds = time_kaggle_game(Path("ours.py").resolve())
    yield "Kaggle's runner, two trivial files", f"{trivial_seconds:.2f} s a game", ""
    yield "Kaggle's runner, our file's self-play", f"{submission_seconds:.2f} s a game", ""
    for player_name, base_count, runner_seconds in (
        ("bayes_ucb", 1000, trivial_seconds),
        ("agent", 30, submission_seconds),
    ):
        for game_count in (base_count, 10 * base_count):
            serial_seconds = time_self_play(player_name, game_count)
            yield (
                f"{player_name} self-play, {game_count:,} games",
                f"{1e3 * serial_seconds:.3f} ms a game",
                f"{runner_seconds / serial_seconds:,.0f}x the runner",
            )
        parallel_seconds = time_self_play(player_name, game_count, worker_count=2)
        yield (
            "  on two cores",
            f"{1e3 * parallel_seconds:.3f} ms a game",
            f"{serial_seconds / parallel_seconds:.2f}x one core",
        )
        for label, rules in (("machines", Rules(machines=1000)), ("rounds", Rules(steps=20_000))):
            scaled_seconds = time_self_play(player_name, base_count, rules=rules)
            yield (
                f"  with ten times the {label}",
                f"{1e3 * scaled_seconds:.3f} ms a game",
                f"{scaled_seconds / serial_seconds:.1f}x the time",
            )


def _format_loop_comparison(label: str, arena_seconds: float, loop_seconds: float) -> TableRow:
    return (
        label,
        f"{1e3 * arena_seconds:.0f} ms a game",
        f"{arena_seconds / loop_seconds:.2f}x the plain loop",
    )


def benchmark_agent_files(reference_path: Path | None) -> Iterator[TableRow]:
    """Yield the times of games between agent files, including `reference_path` if there is one.

    Targets: 30x the runner; 1.1x the plain loop against a built-in, and 1.25x for two files.
    """
    trivial_path, submission_path = Path("trivial.py").resolve(), Path("ours.py").resolve()
    agent_paths = [submission_path, reference_path] if reference_path else [submission_path]
    runner_seconds = time_kaggle_game(trivial_path)
    arena_seconds, overhead_seconds = time_arena_and_loop(trivial_path, trivial_path, 100)
    yield "plain Python loop, two trivial files", f"{1e3 * overhead_seconds:.1f} ms a game", ""
    yield (
        "two trivial files",
        f"{1e3 * arena_seconds:.1f} ms a game",
        f"{runner_seconds / arena_seconds:.0f}x the runner",
    )

    move_seconds = {}
    for path in agent_paths:
        for opponent in ("vegas", path):
            arena_seconds, loop_seconds = time_arena_and_loop(path, opponent, 21)
            label = f"{path.name} against {'itself' if opponent == path else opponent}"
            yield _format_loop_comparison(label, arena_seconds, loop_seconds)
        move_seconds[path] = (loop_seconds - overhead_seconds) / 3998

    Path("crowded/logs").mkdir(parents=True)
    for index in range(10_000):
        Path(f"crowded/log{index}.json").touch()
        Path(f"crowded/logs/{index}.json").touch()
    for path in agent_paths:
        durations = time_arena_and_loop(path.copy_into("crowded").resolve(), "vegas", 21)
        yield _format_loop_comparison(f"{path.name} against vegas, beside 20,000 files", *durations)

    serial_seconds = time_self_play(submission_path, 20)
    parallel_seconds = time_self_play(submission_path, 40, worker_count=2)
    yield (
        "our file's self-play, two cores",
        f"{1e3 * parallel_seconds:.0f} ms a game",
        f"{serial_seconds / parallel_seconds:.2f}x one core",
    )
    comparison = ""
    if reference_path:
        move_time_ratio = move_seconds[submission_path] / move_seconds[reference_path]
        comparison = f"{move_time_ratio:.2f}x {reference_path.name}"
    yield "our file, one move", f"{1e6 * move_seconds[submission_path]:.0f} µs", comparison
    load_seconds = time_call(lambda: exec(submission_path.read_text(), {}))
    yield "our file, loading", f"{1e3 * load_seconds:.0f} ms", ""


def benchmark_library(log_path: Path) -> Iterator[TableRow]:
    """Yield the times of analysing the log at `log_path`, and of estimating a threshold."""
    analysis_seconds = time_call(lambda: analyse(read_log(log_path)), repeat_count=9)
    json_seconds = time_call(json.loads, log_path.read_bytes(), repeat_count=9)
    yield (
        "read, check and analyse a log",
        f"{1e3 * analysis_seconds:.0f} ms",
        f"{analysis_seconds / json_seconds:.2f}x json.loads",
    )
    for pull_count in (40, 4000):
        history = [random.randrange(2) for _ in range(pull_count)]
        yield f"estimate, {pull_count} pulls", f"{1e3 * time_call(estimate, history):.2f} ms", ""


def benchmark_commands(log_path: Path) -> Iterator[TableRow]:
    """Yield the wall time of each command. `replay` reads the log at `log_path`."""
    contest_options = f"--no-store --seed {SEED}"
    for game_count in (40, 400):
        run_command(
            f"match vegas bayes_ucb --games {game_count} --save logs{game_count} {contest_options}"
        )
    run_command("replay logs400 --save games.santa")
    commands = (
        *("--help", "estimate 1,0,1", "sign-test 21 7", "build -o built.py"),
        *(f"replay {log_path}{options}" for options in ("", " --agent agent", " --html page.html")),
        *("check ours.py", "replay logs40", "replay logs400", "replay games.santa"),
        *(f"match agent vegas --games {game_count}" for game_count in (100, 1000)),
        *(f"match trivial.py trivial.py --games {game_count}" for game_count in (100, 1000)),
        "gauntlet agent",
        "tournament vegas greedy bayes_ucb ucb --report page.html",
        "tune bayes_ucb",
    )
    # Fills the compile cache.
    run_command(f"gauntlet agent ucb {' '.join(DEFAULT_POOL)} --games 1 {contest_options}")
    run_command(f"match agent trivial.py --games 1 {contest_options}")
    for command in commands:
        is_contest = command.startswith(("match", "gauntlet", "tournament", "tune"))
        full_command = f"{command} {contest_options}" if is_contest else command
        duration = time_call(run_command, full_command, repeat_count=1)
        yield f"santa {command.replace(str(log_path), 'LOG')}", f"{duration:.2f} s", ""
    for index, command in enumerate(("match agent vegas", "gauntlet agent")):
        cache_directory = Path(f"cache{index}").resolve()
        run_uncached = functools.partial(run_command, SANTA_CACHE=str(cache_directory))
        duration = time_call(run_uncached, f"{command} {contest_options}", repeat_count=1)
        yield f"santa {command}, nothing compiled", f"{duration:.1f} s", ""


def benchmark_training() -> Iterator[TableRow]:
    """Yield the time of a league epoch from the shipped weights, after one that compiles."""
    for batch_count in (6, 60):
        recipe = Recipe().replace(
            seed=SEED,
            epochs=2,
            batches=batch_count,
            exploiter_every=1,
            exploiter_batches=batch_count // 3,
            exploiter_es_batches=0,
            warm_up_updates=100,
        )
        curve = train(f"run{batch_count}", recipe, start=load_weights())["curve"]
        game_count = curve[-1]["games"] - curve[-2]["games"]
        duration = curve[-1]["seconds"]
        yield (
            f"an epoch of {game_count:,} games",
            f"{duration:.1f} s",
            f"{game_count / duration:.0f} games a second",
        )
    settings = "batches=2,games=4,width=32,warm_up_games=8,warm_up_updates=10,test_games=2"
    duration = time_call(run_command, f"train -o trial --epochs 1 --set {settings}", repeat_count=1)
    yield "santa train, the docs' trial run", f"{duration:.1f} s", ""


def benchmark_memory() -> Iterator[TableRow]:
    """Yield peak memory at two game counts. Games are short, since only their number matters."""
    for players, base_count in (("greedy vegas", 100_000), ("ours.py trivial.py", 300)):
        for game_count in (base_count, 10 * base_count):
            command = f"match {players} --games {game_count} --config episodeSteps=50"
            yield f"santa {command}", "", measure_peak_memory(f"{command} --store {game_count}.db")
    for log_count in (40, 400):
        run_command(f"match vegas greedy --games {log_count} --no-store --save many{log_count}")
        yield f"santa replay, {log_count} logs", "", measure_peak_memory(f"replay many{log_count}")


def main(
    rival: Annotated[
        Path | None, typer.Option(resolve_path=True, help="An agent file to time.")
    ] = None,
    log: Annotated[Path | None, typer.Option(resolve_path=True, help="A real .json log.")] = None,
    only: Annotated[
        str, typer.Option(help="games, files, environment, library, commands, training or memory.")
    ] = "",
) -> None:
    """Print a table of timings for each section, or for the section that `only` names."""
    with tempfile.TemporaryDirectory() as working_directory:
        os.chdir(working_directory)
        Path("trivial.py").write_text(TRIVIAL_AGENT_SOURCE)
        build("ours.py")
        run_command(f"match agent vegas --games 1 --seed {SEED} --no-store --save game.json")
        log_path = log or Path("game.json")
        sections = {
            "games": benchmark_builtins(),
            "files": benchmark_agent_files(rival),
            "environment": benchmark_environments(SEED),
            "library": benchmark_library(log_path),
            "commands": benchmark_commands(log_path),
            "training": benchmark_training(),
            "memory": benchmark_memory(),
        }
        for section_name, rows in sections.items():
            if only in ("", section_name):
                print_renderable(create_table((section_name, "time", "comparison"), rows))


if __name__ == "__main__":
    typer.run(main)
