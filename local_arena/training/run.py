"""The training loop. docs/training.md has it as pseudocode."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from agent.network import Network
from local_arena.agent_files.player import Player
from local_arena.common.parallelism import get_worker_count
from local_arena.contests.compiling import compile_in_background
from local_arena.episodes.record import Episode
from local_arena.training import es, opponent_models, ppo_loop
from local_arena.training.checkpoint import RunState, save_checkpoint
from local_arena.training.epoch_metrics import EpochMetrics
from local_arena.training.evaluation import evaluate_network, run_play_off
from local_arena.training.exploiters import Search, plan_searches, run_search
from local_arena.training.initialisation import RunInputs, open_run, run_warm_up_epoch
from local_arena.training.league import League, Role
from local_arena.training.learning_curve import EpochRecord, rank_epochs, select_finalists
from local_arena.training.opponents import OpponentPool
from local_arena.training.recipe import Phase, Recipe
from local_arena.training.run_directory import (
    load_run_network,
    open_run_directory,
    save_run_network,
    write_results,
)
from local_arena.training.sampler import Sampler

type ProgressCallback = Callable[[int], object] | None


def train(
    folder: Path | str,
    recipe: Recipe | None = None,
    episodes: Iterable[Episode] = (),
    start: Network | None = None,
    against: Sequence[str | Player] = (),
    jobs: int | None = None,
    on_batch: ProgressCallback = None,
    on_epoch: Callable[[dict[str, Any]], object] | None = None,
    league: League | Path | str | None = None,
    on_start: ProgressCallback = None,
    force: bool = False,
) -> dict[str, Any]:
    """Train a network, or resume or extend a run.

    Args:
        folder: The run's directory. Its `weights.npz` is the best network so far.
        recipe: The settings. By default they are the stored run's, or else `Recipe()`.
        episodes: Logged games to learn from too. A resumed run needs the same ones again.
        start: The network to start from. By default a new one is warmed up.
        against: Players that replace both the league and its judges.
        jobs: The number of cores to use. By default all are used.
        on_batch: Called with the number of batches that have just finished.
        on_epoch: Called with each finished epoch's point of the curve.
        league: A league or its TOML file. By default it is the stored run's, or `league.toml`.
        on_start: Called once, with the number of batches that remain.
        force: Overwrite files even if they were edited or written by another program.

    Returns:
        The JSON of `santa train`: the path `weights`, the play-off's `best` result and the `curve`.

    Raises:
        InputError: The league is invalid, the arguments differ from the stored run's, `folder` is
            locked or has files that may not be overwritten, or the opponents forfeit every game.
    """
    directory = Path(folder)
    jobs = get_worker_count(jobs)
    with open_run_directory(directory, jobs) as pool, contextlib.ExitStack() as exit_stack:
        run_state, run_inputs = open_run(directory, recipe, episodes, start, against, league, force)
        if jobs > 1:
            exit_stack.enter_context(compile_in_background(run_inputs.all_players))
        recipe, curve = run_state.recipe, run_state.curve
        has_exploiters = run_state.league.has_role(Role.EXPLOITER)
        epochs = range(len(curve), recipe.epochs + 1)
        if on_start:
            searches = [search for epoch in epochs for search in _plan_epoch(epoch, run_state)]
            on_start(sum(search.batch_count for search in searches))
        for epoch in epochs:
            start_time = time.monotonic()
            # A generator for each epoch makes a resumed run equal to an uninterrupted one.
            generator = np.random.default_rng([recipe.seed, epoch])
            if epoch:
                network, metrics = _run_epoch(
                    directory, run_state, run_inputs, generator, pool, on_batch
                )
            else:
                network, metrics = (
                    run_warm_up_epoch(directory, run_state, run_inputs, generator, pool),
                    {},
                )
            evaluation_metrics = evaluate_network(
                network, run_inputs.judges, recipe.test_games, 2 * recipe.seed, jobs
            )
            game_count = _count_games(epoch, run_state) + (curve[-1].games if epoch else 0)
            elapsed_seconds = round(time.monotonic() - start_time, 1)
            phase = recipe.get_phase(epoch)
            curve.append(
                EpochRecord(epoch, phase, game_count, elapsed_seconds, evaluation_metrics | metrics)
            )
            save_run_network(directory, f"epoch-{epoch}", network)
            save_checkpoint(directory, run_state)
            best_epoch = rank_epochs(curve, has_exploiters)[0]
            write_results(directory, best_epoch, [record.to_dict() for record in curve])
            if on_epoch:
                on_epoch(curve[-1].to_dict())
        finalists = select_finalists(curve, has_exploiters)
        best_result = run_play_off(directory, finalists, run_inputs.judges, recipe, jobs)
        curve_points = [record.to_dict() for record in curve]
        write_results(directory, best_result["epoch"], curve_points, best_result)
    return {"weights": str(directory / "weights.npz"), "best": best_result, "curve": curve_points}


def _plan_exploiter_searches(epoch: int, run_state: RunState) -> list[Search]:
    return (
        plan_searches(epoch, run_state.recipe) if run_state.league.has_role(Role.EXPLOITER) else []
    )


def _plan_epoch(epoch: int, run_state: RunState) -> list[Search]:
    """Return the searches for exploiters in `epoch`, and then the learner's own training."""
    recipe = run_state.recipe
    phase = recipe.get_phase(epoch)
    batch_counts = {Phase.WARM_UP: 0, Phase.PPO: recipe.batches, Phase.ES: recipe.es.batches}
    return [*_plan_exploiter_searches(epoch, run_state), Search(phase, batch_counts[phase])]


def _count_games(epoch: int, run_state: RunState) -> int:
    ppo_batch_size = run_state.recipe.games
    es_batch_size = 2 * max(ppo_batch_size // 2, 1)  # whole pairs
    return sum(
        batch_count * (es_batch_size if method == Phase.ES else ppo_batch_size)
        for method, batch_count in _plan_epoch(epoch, run_state)
    )


def _run_epoch(
    directory: Path,
    run_state: RunState,
    run_inputs: RunInputs,
    generator: np.random.Generator,
    pool: Executor,
    on_batch: ProgressCallback,
) -> tuple[Network, dict[str, Any]]:
    """Train exploiters of the last epoch's network and then the learner, updating `run_state`.

    Returns:
        The epoch's network and its metrics.
    """
    recipe, league = run_state.recipe, run_state.league
    epoch = len(run_state.curve)
    snapshots = [load_run_network(directory, f"epoch-{index}") for index in range(epoch)]
    players = run_inputs.players | opponent_models.load_model_players(directory, league, epoch - 1)
    opponent_pool = OpponentPool(league, players, snapshots, {})
    metrics = EpochMetrics(league)
    sampler = Sampler(
        recipe=recipe,
        objective=run_inputs.objective,
        sample_opponent=opponent_pool.sample_opponent,
        metrics=metrics,
        logged_examples=run_inputs.logged_examples,
        generator=generator,
        pool=pool,
        on_batch=on_batch,
    )
    search_margins = [
        _train_exploiter(search, snapshots[-1], directory, run_state, sampler)
        for search in _plan_exploiter_searches(epoch, run_state)
    ]
    opponent_pool.exploiters = {
        name: load_run_network(directory, name) for name in run_state.exploiters.rank_names()
    }

    if recipe.get_phase(epoch) == Phase.PPO:
        batch_indices = range((epoch - 1) * recipe.batches, epoch * recipe.batches)
        learning_rates = ppo_loop.get_linear_schedule(
            recipe.ppo.learning_rate, batch_indices, recipe.ppo_epoch_count * recipe.batches
        )
        run_state.learner = ppo_loop.train_learner(run_state.learner, learning_rates, sampler)
        network = run_state.learner.average
    else:  # the learner stays unchanged, in case the run is extended
        opponent_pool.self_player = Player("agent", weights=snapshots[-1])
        es_records = itertools.takewhile(
            lambda record: record.phase == Phase.ES, run_state.curve[::-1]
        )
        finished_batch_count = len(list(es_records)) * recipe.es.batches
        network = es.optimise_network(snapshots[-1], recipe.es, sampler, finished_batch_count)

    run_state.exploiters.update_margins(metrics.margins_by_exploiter)
    opponent_models.refit_scouts(directory, league, metrics.scout_games, epoch, generator, pool)
    summary = metrics.get_summary() | {"prices": run_state.learner.prices.round(3).tolist()}
    if search_margins:
        summary["search_margin"] = min(search_margins)
    return network, summary


def _train_exploiter(
    search: Search, target_network: Network, directory: Path, run_state: RunState, sampler: Sampler
) -> float:
    """Add the result of `search` as an exploiter; return `target_network`'s margin against it."""
    epoch = len(run_state.curve)
    exploiters = run_state.exploiters
    member_index = [member.role for member in run_state.league.members].index(Role.EXPLOITER)
    search_sampler = sampler.create_search_sampler(
        Player("agent", weights=target_network), member_index
    )
    initial_network = exploiters.select_initial_network(
        search, epoch, run_state.recipe, run_state.learner.policy, directory
    )
    network = run_search(search, initial_network, run_state.learner, search_sampler)
    [search_margins] = search_sampler.metrics.margins_by_member.values()
    exploiter_name = exploiters.add_exploiter(search.method, epoch, search_margins)
    save_run_network(directory, exploiter_name, network)
    return exploiters.standings[exploiter_name].margin
