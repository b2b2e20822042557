"""Fitting an agent on logged games, as the 1st and 2nd places did."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from agent.optimistic_policy import EXPECTED_OUTPUT
from local_arena.common.errors import InputError, require_range
from local_arena.common.outputs import require_writable, write_text
from local_arena.episodes.record import Episode
from local_arena.episodes.source_guard import guard_source_files
from local_arena.fitting import descent, regression
from local_arena.fitting.examples import (
    EXAMPLES_PER_SEAT,
    concatenate_examples,
    enforce_game_limit,
    extract_examples,
    select_seats,
)
from local_arena.fitting.model_families import MODEL_FAMILIES, FitOptions
from local_arena.statistics.intervals import Moments
from local_arena.statistics.tally import flatten_interval
from submission.bundler import bundle_fitted_agent

MIN_GAME_COUNT = 3
HELD_OUT_FRACTION = 0.1  # of the games
MIN_UPDATE_COUNT, MAX_UPDATE_COUNT = 20, 4000  # between them, one update for each seat of each game
DEFAULT_OPTIMISM, DEFAULT_HORIZON = 2.0, 1500.0  # of the agent file


def fit(
    episodes: Iterable[Episode],
    output: Path | str,
    team: str | None = None,
    seed: int = 0,
    force: bool = False,
) -> dict[str, Any]:
    """Fit a network to the machines' true chances, and write an agent file that plays by it.

    Args:
        episodes: The games to learn from. A tenth of them is held out.
        output: The path of the agent file.
        team: Use only the seats of this name or `name@version`. By default both seats are used.
        seed: Seeds the examples, the held-out games and the network.
        force: Overwrite `output` even if it was edited or written by another program.

    Returns:
        The JSON of `santa fit`: the network's RMS error on the held-out games (`rmse`), the
        posterior's (`posterior_rmse`) and their difference (`gain`), each with an interval.

    Raises:
        InputError: `seed` is out of range, `team` is unknown or has several versions, `output`
            may not be overwritten or is the source of an episode, or the number of games is not
            between `MIN_GAME_COUNT` and `MAX_GAME_COUNT`.
    """
    require_range("the seed", seed, 0, 2**63 - 1)
    require_writable(Path(output), force)
    generator = np.random.default_rng(seed)
    episodes = guard_source_files(episodes, [output])
    datasets = [
        extract_examples(episode, generator, seats)
        for episode, seats in enforce_game_limit(select_seats(episodes, team))
    ]
    if len(datasets) < MIN_GAME_COUNT:
        raise InputError(f"`fit` needs {MIN_GAME_COUNT} games or more, and found {len(datasets)}")
    datasets = [datasets[index] for index in generator.permutation(len(datasets))]
    held_out_count = max(round(HELD_OUT_FRACTION * len(datasets)), 2)
    examples = concatenate_examples(datasets[held_out_count:])
    update_count = min(
        max(len(examples.rows) // EXAMPLES_PER_SEAT, MIN_UPDATE_COUNT), MAX_UPDATE_COUNT
    )
    network = MODEL_FAMILIES["network"].fit_model(examples, FitOptions(update_count), generator)

    model_moments, posterior_moments, gain_moments = Moments(), Moments(), Moments()
    for dataset in datasets[:held_out_count]:
        posterior_mean, _ = descent.decode_posterior(dataset.rows)
        posterior_rmse = _compute_rms(dataset.targets - posterior_mean)
        errors = regression.compute_errors(network.parameters, network.input_columns, dataset)
        model_rmse = _compute_rms(errors[:, EXPECTED_OUTPUT])
        model_moments.add(model_rmse)
        posterior_moments.add(posterior_rmse)
        gain_moments.add(posterior_rmse - model_rmse)
    write_text(Path(output), bundle_fitted_agent(network, DEFAULT_OPTIMISM, DEFAULT_HORIZON), force)
    return {
        "path": str(output),
        "team": team,
        "games": len(datasets) - held_out_count,
        "held_out_games": held_out_count,
        **flatten_interval("rmse", model_moments.interval()),
        **flatten_interval("posterior_rmse", posterior_moments.interval()),
        **flatten_interval("gain", gain_moments.interval()),
    }


def _compute_rms(errors: Any) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))
