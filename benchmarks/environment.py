"""Times the training environments beside Kaggle's `env.train`, in processor time on one core.

Run it as `python -m benchmarks.environment`.

Each figure is the median of REPEAT_COUNT runs of whole games, which alternate with `env.train`'s.
"""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
lazy from kaggle_environments import make

from local_arena.cli.output import print_renderable
from local_arena.reports.formatting import create_table
from local_arena.rules import COMPETITION_RULES, get_round_count

ENVIRONMENT_ID = "local_arena.environment:Santa2020-v0"
SELF_PLAY_ID = "local_arena.environment:Santa2020SelfPlay-v0"
ROUND_COUNT = get_round_count(COMPETITION_RULES)
REPEAT_COUNT = 3


class Workload(NamedTuple):
    """Whole games in one environment class."""

    label: str
    observation: str
    game_count: int | None  # None for `SantaEnv`
    environment_id: str = ENVIRONMENT_ID


WORKLOADS = (
    Workload("256 games against vegas", "raw", 256),  # target: 1,500x
    Workload("256 games against vegas", "counts", 256),  # target: 400x
    Workload("256 games against vegas", "features", 256),  # target: 100x
    Workload("2,560 games against vegas", "raw", 2560),
    Workload("256 games of self-play", "features", 256, SELF_PLAY_ID),
    Workload("one game against vegas", "raw", None),
    Workload("one game against vegas", "features", None),
)


def measure_step_rate(environment: Any, actions: Any, game_count: int) -> float:
    """Return the steps per second of a reset and `actions`, in `game_count` games at once."""
    start_time = time.process_time()
    environment.reset()
    for action in actions:
        environment.step(action)
    return len(actions) * game_count / (time.process_time() - start_time)


def measure_kaggle_rate() -> float:
    """Return the steps per second of Kaggle's `env.train`, against a trivial function."""
    trainer = make("mab").train([None, lambda observation: observation["step"] % 100])
    return measure_step_rate(trainer, [step % 100 for step in range(ROUND_COUNT)], 1)


def prepare_workload(workload: Workload, seed: int) -> Callable[[], float]:
    """Compile `workload`, and return a function that measures its steps per second with `seed`."""
    environment: Any
    if workload.game_count:
        environment = gymnasium.make_vec(
            workload.environment_id, workload.game_count, observation=workload.observation
        )
    else:
        environment = gymnasium.make(workload.environment_id, observation=workload.observation)
    action_shape = (ROUND_COUNT, *environment.action_space.shape)
    actions = np.random.default_rng(seed).integers(COMPETITION_RULES.machines, size=action_shape)
    environment.reset(seed=seed)
    environment.step(actions[0])
    return lambda: measure_step_rate(environment, actions, workload.game_count or 1)


def benchmark_environments(seed: int) -> Iterator[tuple[str, str, str]]:
    """Yield each workload's median rate with `seed`, and its ratio to that of `env.train`.

    The workloads and `env.train` take turns, so that all run under the same load.
    """
    rate_functions = [measure_kaggle_rate]
    rate_functions += [prepare_workload(workload, seed) for workload in WORKLOADS]
    rates_by_repetition = [[measure() for measure in rate_functions] for _ in range(REPEAT_COUNT)]
    kaggle_rate, *rates = map(statistics.median, zip(*rates_by_repetition, strict=True))
    yield "Kaggle's env.train", f"{kaggle_rate:,.0f} steps a second", ""
    for workload, rate in zip(WORKLOADS, rates, strict=True):
        label = f"{workload.label}, {workload.observation}"
        yield label, f"{rate:,.0f} steps a second", f"{rate / kaggle_rate:,.0f}x"


def main() -> None:
    """Print the table, for a fresh seed."""
    rows = benchmark_environments(random.randrange(10**9))
    print_renderable(create_table(("environment", "speed", "comparison"), rows))


if __name__ == "__main__":
    main()
