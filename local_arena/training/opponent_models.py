"""The league's fitted players and scouts: fitted at the start, and scouts again in every epoch."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from local_arena.agent_files.player import Player
from local_arena.common.outputs import write_output
from local_arena.episodes.record import Episode
from local_arena.fitting.examples import Examples, concatenate_examples
from local_arena.fitting.model_families import MODEL_FAMILIES, FitOptions
from local_arena.training.league import League, Member, Role
from local_arena.training.recipe import Recipe

EpisodeSeat = tuple[Episode, int]  # a game, and the seat from which examples are taken
MAX_EXAMPLES_BY_FAMILY = {"network": 1_000_000, "first_place": 600_000, "second_place": 600_000}
MAX_EXAMPLES_PER_SEAT = 800
MAX_SEATS_PER_MODEL = 4000
# The source of each of a member's models, cyclically. Most use the user's episodes: such models
# trust their opponent's pulls more, as real entries do.
SOURCE_INDEX_CYCLE = (0, 1, 0, 0)


def _get_model_path(directory: Path, member: Member, model_index: int, epoch: int) -> Path:
    """A scout alternates between two files, so that a run can resume from the previous epoch."""
    suffix = f"-{'ab'[epoch % 2]}" if member.role == Role.SCOUT else ""
    return directory / f"{member.label}-{model_index}{suffix}.npz"


def _load_models(directory: Path, member: Member, epoch: int) -> list[Any]:
    model_family = MODEL_FAMILIES[member.model]
    return [
        model_family.load_model(_get_model_path(directory, member, model_index, epoch))
        for model_index in range(member.models)
    ]


def _save_models(directory: Path, member: Member, models: Sequence[Any], epoch: int) -> None:
    for model_index, model in enumerate(models):
        path = _get_model_path(directory, member, model_index, epoch)
        with write_output(path, should_overwrite=True) as temporary_path:
            MODEL_FAMILIES[member.model].save_model(model, temporary_path)


def load_model_players(directory: Path, league: League, epoch: int) -> dict[str, list[Player]]:
    """Return the fitted players of `league` by label, as `epoch` left them in `directory`."""
    return {
        member.label: [
            MODEL_FAMILIES[member.model].create_player(model, is_fast=True)
            for model in _load_models(directory, member, epoch)
        ]
        for member in league.members
        if member.has_models
    }


def _sample_examples(
    family_name: str, games: Sequence[EpisodeSeat], generator: np.random.Generator
) -> Examples:
    model_family = MODEL_FAMILIES[family_name]
    game_indices = generator.permutation(len(games))[:MAX_SEATS_PER_MODEL]
    example_count = min(
        MAX_EXAMPLES_BY_FAMILY[family_name] // len(game_indices), MAX_EXAMPLES_PER_SEAT
    )
    return concatenate_examples(
        model_family.sample_examples(episode, generator, seat, example_count)
        for episode, seat in (games[index] for index in game_indices)
    )


def fit_models(
    directory: Path,
    league: League,
    game_sources: Sequence[Sequence[EpisodeSeat]],
    recipe: Recipe,
    generator: np.random.Generator,
    pool: Executor,
) -> None:
    """Fit and save the initial models of the fitted players and scouts.

    Args:
        directory: The run's directory.
        league: Names the members and their model families.
        game_sources: The user's episodes, if there are any, and then games among built-ins.
        recipe: Gives the number of updates.
        generator: Spawns a generator for each data set and each model.
        pool: Runs the fits.
    """
    members = [member for member in league.members if member.has_models]

    def get_dataset_key(member: Member, model_index: int) -> tuple[str, int]:
        source_index = SOURCE_INDEX_CYCLE[model_index % len(SOURCE_INDEX_CYCLE)]
        return member.model, source_index % len(game_sources)

    dataset_keys = sorted(
        {get_dataset_key(member, index) for member in members for index in range(member.models)}
    )
    dataset_futures = {
        (family_name, source_index): pool.submit(
            _sample_examples, family_name, game_sources[source_index], dataset_generator
        )
        for (family_name, source_index), dataset_generator in zip(
            dataset_keys, generator.spawn(len(dataset_keys)), strict=True
        )
    }
    datasets = {key: future.result() for key, future in dataset_futures.items()}
    futures_by_member = [
        [
            pool.submit(
                MODEL_FAMILIES[member.model].fit_model,
                datasets[get_dataset_key(member, model_index)],
                FitOptions(
                    recipe.warm_up_updates, is_fast=True, is_randomised=member.role == Role.FITTED
                ),
                model_generator,
            )
            for model_index, model_generator in enumerate(generator.spawn(member.models))
        ]
        for member in members
    ]
    for member, futures in zip(members, futures_by_member, strict=True):
        _save_models(directory, member, [future.result() for future in futures], 0)


def refit_scouts(
    directory: Path,
    league: League,
    games: Sequence[EpisodeSeat],
    epoch: int,
    generator: np.random.Generator,
    pool: Executor,
) -> None:
    """Refit one model of each scout, in rotation, and save all its models for this epoch.

    Args:
        directory: The run's directory.
        league: Names the scouts.
        games: The learner's games, each with its opponent's seat. If empty, nothing is refitted.
        epoch: The epoch that is ending.
        generator: Spawns a generator for each scout.
        pool: Runs the fits.
    """

    def refit_scout(member: Member, generator: np.random.Generator) -> None:
        models = _load_models(directory, member, epoch - 1)
        if games:
            examples = _sample_examples(member.model, games, generator)
            model_index = epoch % len(models)
            update_count = min(len(games), MAX_SEATS_PER_MODEL)  # under three passes over the data
            models[model_index] = MODEL_FAMILIES[member.model].fit_model(
                examples, FitOptions(update_count, is_fast=True), generator, models[model_index]
            )
        _save_models(directory, member, models, epoch)

    scouts = [member for member in league.members if member.role == Role.SCOUT]
    list(pool.map(refit_scout, scouts, generator.spawn(len(scouts))))
