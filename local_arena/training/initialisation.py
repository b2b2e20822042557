"""Starting a new run, or restoring a stopped one."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agent.network import Network
from local_arena.agent_files.player import Player, parse_players
from local_arena.common.console import print_notice
from local_arena.common.errors import InputError
from local_arena.common.hashing import hash_arrays
from local_arena.episodes.record import Episode
from local_arena.fitting.examples import (
    Examples,
    concatenate_examples,
    enforce_game_limit,
    extract_examples,
)
from local_arena.training import opponent_models, ppo
from local_arena.training.checkpoint import (
    CHECKPOINT_FILE_NAME,
    RunState,
    load_checkpoint,
    require_same_run,
)
from local_arena.training.league import (
    League,
    create_league,
    encode_without_directories,
    load_players,
    read_league,
    shorten_names,
)
from local_arena.training.recipe import MARGIN_ONLY_OBJECTIVE, Objective, Recipe
from local_arena.training.run_directory import require_distinct_outputs, require_writable_outputs
from local_arena.training.warm_up import (
    ATYPICAL_OPPONENTS,
    STANDARD_OPPONENTS,
    play_standard_games,
    warm_up_policy,
)

BACKUP_FILE_NAME = "checkpoint-before-migration.npz"


class RunInputs(NamedTuple):
    """What a run needs besides its state."""

    players: dict[str, list[Player]]  # by member's label
    judges: list[Player]
    episodes: list[Episode]
    logged_examples: Examples  # from `episodes`
    objective: Objective

    @property
    def all_players(self) -> list[Player]:
        """The players that a run uses, in the order of their first use."""
        return [
            *map(Player, STANDARD_OPPONENTS),
            *self.judges,
            *map(Player, ATYPICAL_OPPONENTS),
            *(player for players in self.players.values() for player in players),
        ]


def open_run(
    directory: Path,
    recipe: Recipe | None,
    episodes: Iterable[Episode],
    initial_network: Network | None,
    against: Sequence[str | Player],
    league: League | Path | str | None,
    should_overwrite: bool = False,
) -> tuple[RunState, RunInputs]:
    """Load the run in a directory, or create the state of a new one.

    Args:
        directory: The run's directory.
        recipe: The settings, or None for the stored or the default ones.
        episodes: The user's logged games.
        initial_network: The network to start from, if any.
        against: Players that replace the league and its judges, if any.
        league: A league or its TOML file, or None for the stored or the default one.
        should_overwrite: Allow the run to overwrite users' files.

    Returns:
        The run's state, and its players and data.

    Raises:
        InputError: The arguments conflict with each other or with the stored run, the league is
            invalid, or `directory` has files that may not be overwritten.
    """
    if against and league:
        raise InputError("choose --against or --league, not both")
    run_state = load_checkpoint(directory)
    target_players = parse_players(against)
    require_writable_outputs(directory, bool(run_state), should_overwrite)
    target_labels = [target.label for target in target_players]
    for label in target_labels:
        if target_labels.count(label) > 1:
            raise InputError(f"two of the players to train against are called {label}")
    recipe = recipe or (run_state.recipe if run_state else Recipe())
    league = read_league(league) if isinstance(league, Path | str) else league
    # Separate generators, so that the episodes' digest does not depend on the networks' sizes.
    network_generator, example_generator = np.random.default_rng(recipe.seed).spawn(2)
    episodes = list(enforce_game_limit(episodes))
    logged_examples = concatenate_examples(
        extract_examples(episode, example_generator) for episode in episodes
    )
    input_digests = _compute_input_digests(logged_examples, initial_network, target_players, league)
    if run_state:
        specified_digests = {
            option: value for option, value in input_digests.items() if value is not None
        }
        require_same_run(directory, run_state, recipe, specified_digests)
        if league and len(league.members) != len(run_state.league.members):
            raise InputError(f"{directory} holds a run with other members: leave out --league")
        run_state.recipe = recipe
        run_state.league = league = league or run_state.league  # its files may have been moved
    league = league or (create_league(target_labels) if target_players else read_league())
    players = load_players(league, target_players)
    source_paths = {episode.source_path for episode in episodes}
    require_distinct_outputs(directory, list(players.values()), source_paths)
    if not run_state:
        policy = ppo.create_policy(recipe, network_generator, initial_network)
        learner = ppo.create_learner(policy, len(league.members), recipe, network_generator)
        run_state = RunState(recipe, league, input_digests, learner)
    _require_unchanged_files(directory, run_state, list(players.values()))
    if run_state.dropped_components:  # the next checkpoint will be written without them
        (directory / CHECKPOINT_FILE_NAME).copy(directory / BACKUP_FILE_NAME)
        dropped_names = ", ".join(run_state.dropped_components)
        print_notice(f"This run no longer uses: {dropped_names}. {BACKUP_FILE_NAME} keeps them.")
    players_by_member = {
        member.label: [players[member.player]] for member in league.members if member.player
    }
    judges = [players[name] for name in league.judge_names]
    if run_state.input_digests["--against"]:
        objective = MARGIN_ONLY_OBJECTIVE
    else:
        objective = recipe.objective
        judges = shorten_names(judges)
    return run_state, RunInputs(players_by_member, judges, episodes, logged_examples, objective)


def _compute_input_digests(
    logged_examples: Examples,
    initial_network: Network | None,
    targets: Sequence[Player],
    league: League | None,
) -> dict[str, Any]:
    """Return what identifies each input, by command-line option, or None where it is absent."""
    target_digests = [
        [target.label, hash_arrays(target.weights.parameters if target.weights else ())]
        for target in targets
    ]
    return {
        "--episodes": hash_arrays([logged_examples.targets]),
        "--start": initial_network and hash_arrays(initial_network.parameters),
        "--against": target_digests or None,
        "--league": league and hash_arrays([np.array(encode_without_directories(league))]),
    }


def _require_unchanged_files(directory: Path, run_state: RunState, players: list[Player]) -> None:
    """Raise `InputError` if an opponent's file changed: one curve must not mix two versions."""
    file_players = [player for player in players if player.sources or player.weights]
    current_digests = [
        hash_arrays(player.weights.parameters) if player.weights else player.source_hash
        for player in file_players
    ]
    stored_digests = run_state.input_digests.setdefault("files", current_digests)
    for player, current_digest in zip(file_players, current_digests, strict=True):
        if current_digest not in stored_digests:
            raise InputError(
                f"{player.label} has changed since the run in {directory} began: "
                "restore it, or choose another directory"
            )


def run_warm_up_epoch(
    directory: Path,
    run_state: RunState,
    run_inputs: RunInputs,
    generator: np.random.Generator,
    pool: Executor,
) -> Network:
    """Run epoch 0: fit the league's models, and warm up a policy that starts from scratch.

    Args:
        directory: The run's directory, in which the models are saved.
        run_state: The new run's state. Its learner is replaced.
        run_inputs: Gives the user's episodes.
        generator: The epoch's random generator.
        pool: Plays the games and runs the fits.

    Returns:
        The epoch's network.
    """
    recipe, learner = run_state.recipe, run_state.learner
    if any(member.has_models for member in run_state.league.members):
        new_episodes = play_standard_games(recipe.warm_up_games, generator, pool)
        new_games, logged_games = (
            [(episode, seat) for episode in episodes if episode.rounds for seat in range(2)]
            for episodes in (new_episodes, run_inputs.episodes)
        )
        game_sources = [logged_games, new_games] if logged_games else [new_games]
        opponent_models.fit_models(
            directory, run_state.league, game_sources, recipe, generator, pool
        )
    if not run_state.input_digests["--start"]:
        policy = warm_up_policy(learner.policy, run_inputs.logged_examples, recipe, generator, pool)
        run_state.learner = learner._replace(policy=policy, average=policy)
    return run_state.learner.average
