"""How exploitable a player is: its margin against the best exploiter that several searches find."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agent.network import Network
from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import Player, PlayerLike, parse_player
from local_arena.common.errors import InputError, require_range
from local_arena.common.outputs import write_text
from local_arena.common.parallelism import get_worker_count
from local_arena.contests.arena import Arena
from local_arena.contests.match import Match, match
from local_arena.fitting.examples import concatenate_examples
from local_arena.players.network_players import get_agent_network, load_model
from local_arena.players.trained_agent import load_shipped_network
from local_arena.reports.notebook import ReportMixin
from local_arena.reports.training import render_attack_report
from local_arena.statistics.tally import flatten_interval
from local_arena.training import ppo
from local_arena.training.attack_record import (
    create_headers,
    find_default_directory,
    load_finished_searches,
)
from local_arena.training.epoch_metrics import EpochMetrics
from local_arena.training.evaluation import EVALUATION_SEED_OFFSET
from local_arena.training.exploiters import Search, run_search
from local_arena.training.league import create_league
from local_arena.training.opponents import Opponent
from local_arena.training.recipe import MARGIN_ONLY_OBJECTIVE, Phase, Recipe
from local_arena.training.run_directory import (
    load_run_network,
    open_run_directory,
    require_distinct_outputs,
    require_writable_outputs,
    save_run_network,
)
from local_arena.training.sampler import Sampler

DEFAULT_GAME_COUNT = 100_000
# Where a search starts. The first two are stored in attack.json.
START_FROM_TARGET = "its own network"
START_FROM_LYING_NETWORK = "lying_network"
START_FROM_BEST = "the best so far"


class PlannedSearch(NamedTuple):
    method: Phase
    origin: str | int  # a START_FROM constant, or the number of an earlier search
    game_fraction: float  # of the attack's games


SEARCH_PLAN = (
    PlannedSearch(Phase.PPO, START_FROM_TARGET, 0.36),
    PlannedSearch(Phase.PPO, START_FROM_LYING_NETWORK, 0.12),
    *(PlannedSearch(Phase.ES, origin, 0.055) for origin in (START_FROM_LYING_NETWORK, 1, 2)),
    # The gains of these vary widely, so each has its own seed.
    *[PlannedSearch(Phase.ES, START_FROM_BEST, 0.055)] * 6,
)
RANKING_GAME_FRACTION = 0.0016  # for the result of each search
CONFIRMATION_GAME_FRACTION = 0.004  # for the best result


@dataclass(repr=False)
class AttackResult(ReportMixin):
    """The result of `attack`."""

    directory: Path
    searches: list[dict[str, Any]]  # each with the player's margin against its result
    confirmation: Match  # of the player against the best result, on new deals

    def render_report(self) -> Any:
        """Return the terminal report."""
        return render_attack_report(self.as_dict())

    def as_dict(self) -> dict[str, Any]:
        """Return the JSON of `santa attack`."""
        return self.confirmation.as_dict() | {
            "player": self.confirmation.players[0].label,
            "weights": str(self.directory / "weights.npz"),
            "best": _get_best_search_number(self.searches),
            "searches": self.searches,
        }


def _get_best_search_number(searches: list[dict[str, Any]]) -> int:
    return min(searches, key=lambda search: search["adjusted_margin"])["number"]


def get_batch_counts(game_count: int) -> list[int]:
    """Return the number of batches in each search of an attack of `game_count` games."""
    return [int(search.game_fraction * game_count) // Recipe.games for search in SEARCH_PLAN]


def attack(
    player: PlayerLike,
    games: int = DEFAULT_GAME_COUNT,
    seed: int = 0,
    folder: Path | str | None = None,
    jobs: int | None = None,
    on_batch: Callable[[int], object] | None = None,
    force: bool = False,
) -> AttackResult:
    """Train exploiters of a player. The same call resumes after the last finished search.

    Args:
        player: A built-in's name, an agent file's path or a `Player`.
        games: The most games to play, at least 1,000.
        seed: Seeds the searches and the deals.
        folder: The output directory. By default it is in `runs/`, named after the arguments.
        jobs: The number of cores to use. By default all are used.
        on_batch: Called with the number of batches that have just finished.
        force: Overwrite files even if they were edited or written by another program.

    Returns:
        Each search's margin, and the player's match against the best exploiter.

    Raises:
        InputError: An argument is out of range, `player` is unknown or forfeits every game, or
            `folder` is locked, holds another attack or has files that may not be overwritten.
    """
    require_range("games", games, 1000, 100_000_000)
    target_player = parse_player(player)
    recipe = Recipe(seed=seed)
    jobs = get_worker_count(jobs)
    headers = create_headers(target_player, games, seed)
    directory = Path(folder) if folder else find_default_directory(target_player, headers)
    require_distinct_outputs(directory, [target_player])
    record_path = directory / "attack.json"
    league = create_league([target_player.label])
    has_weights = target_player.name == "agent" and target_player.weights
    target_network = target_player.weights if has_weights else get_agent_network(target_player.name)
    initial_networks = {
        START_FROM_TARGET: target_network or load_shipped_network(),
        START_FROM_LYING_NETWORK: load_model("lying"),
    }

    def sample_opponent(_: np.random.Generator) -> Opponent:
        return Opponent(0, target_player)

    def play_target(exploiter: Network, game_fraction: float, seed_offset: int) -> Match:
        game_count = max(int(game_fraction * games), 2)
        terms = Terms(seed=EVALUATION_SEED_OFFSET + 2 * seed + seed_offset)
        opponent = Player("agent", weights=exploiter)
        match_result = match(target_player, opponent, game_count, terms, Arena(jobs, None))
        if not match_result.tally.adjusted.count:
            raise InputError(f"{target_player.label} forfeited every game: `santa check` shows why")
        return match_result

    with open_run_directory(directory, jobs) as pool:
        searches = load_finished_searches(record_path, headers)
        require_writable_outputs(directory, is_resumed=bool(searches), should_overwrite=force)
        schedule = zip(SEARCH_PLAN, get_batch_counts(games), strict=True)
        for search_number, ((method, origin, _), batch_count) in enumerate(schedule, 1):
            if search_number <= len(searches):
                if on_batch:
                    on_batch(batch_count)
                continue
            if origin == START_FROM_BEST:
                origin = _get_best_search_number(searches)
            if isinstance(origin, str):
                initial_network = initial_networks[origin]
            else:
                initial_network = load_run_network(directory, f"search-{origin}")
            generator = np.random.default_rng([seed, search_number])
            sampler = Sampler(
                recipe=recipe,
                objective=MARGIN_ONLY_OBJECTIVE,
                sample_opponent=sample_opponent,
                metrics=EpochMetrics(league),
                logged_examples=concatenate_examples([]),
                generator=generator,
                pool=pool,
                on_batch=on_batch,
            )
            learner = ppo.create_learner(initial_network, 1, recipe, generator)
            exploiter = run_search(Search(method, batch_count), initial_network, learner, sampler)
            save_run_network(directory, f"search-{search_number}", exploiter)
            margins = play_target(exploiter, RANKING_GAME_FRACTION, 0).tally.adjusted
            searches.append(
                {
                    "number": search_number,
                    "method": method,
                    "games": batch_count * recipe.games,
                    "start": origin if target_network or origin != START_FROM_TARGET else "agent",
                    "test_games": margins.count,
                    **flatten_interval("adjusted_margin", margins.interval()),
                }
            )
            attack_record = headers[0] | {"searches": searches}
            write_text(record_path, json.dumps(attack_record, indent=1), should_overwrite=True)
        best_exploiter = load_run_network(directory, f"search-{_get_best_search_number(searches)}")
        save_run_network(directory, "weights", best_exploiter)
        confirmation = play_target(best_exploiter, CONFIRMATION_GAME_FRACTION, 1)
        return AttackResult(directory, searches, confirmation)
