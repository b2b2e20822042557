"""Scouting: repeatedly fitting a regression player, the scout, on its games against one player."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import Player, PlayerLike, parse_player
from local_arena.common.errors import InputError, create_unknown_name_error, require_range
from local_arena.common.parallelism import get_worker_count
from local_arena.contests.arena import Arena
from local_arena.contests.match import Match, play_matches
from local_arena.episodes.record import Episode
from local_arena.fitting.examples import MAX_GAME_COUNT, Examples, concatenate_examples
from local_arena.fitting.model_families import MODEL_FAMILIES, FitOptions
from local_arena.reports.fitting import render_scout_report
from local_arena.reports.notebook import ReportMixin

INITIAL_SCOUT = "optimistic_regression"
MAX_EXAMPLES_PER_GAME = 1200
MAX_VALUES_PER_ROUND = 150_000_000  # features times examples: 600 MB
RETAINED_ROUND_COUNT = 2  # a scout is fitted on the examples of this many latest rounds
UPDATES_PER_GAME = 4000 / 1200
TRIAL_GAME_FRACTION = 80 / 1200  # of a round's games, for each point of the parameter grid


@dataclass(frozen=True)
class Plan:
    """The options of `santa scout`. A value out of range raises `InputError`."""

    model: str = "network"  # a key of MODEL_FAMILIES
    rounds: int = 3  # of playing and fitting
    games: int = 1200  # in each round
    test_games: int = 400  # for the last scout
    seed: int = 0

    def __post_init__(self) -> None:
        if self.model not in MODEL_FAMILIES:
            raise create_unknown_name_error("model", self.model, MODEL_FAMILIES)
        require_range("rounds", self.rounds, 1, 100)
        require_range("games", self.games, 2, MAX_GAME_COUNT)
        require_range("test games", self.test_games, 2, 100_000)

    @property
    def trial_game_count(self) -> int:
        """The games in which a new scout tries each point of its parameter grid."""
        return max(round(min(TRIAL_GAME_FRACTION * self.games, 80)), 1)

    @property
    def total_game_count(self) -> int:
        grid_game_count = self.trial_game_count * len(MODEL_FAMILIES[self.model].parameter_grid)
        return self.rounds * (self.games + grid_game_count) + self.test_games


@dataclass(repr=False)
class ScoutResult(ReportMixin):
    """The result of `scout`."""

    plan: Plan
    matches: list[Match]  # the player against each scout, on deals which that scout never saw

    def render_report(self) -> Any:
        """Return the terminal report."""
        return render_scout_report(self.as_dict())

    def as_dict(self) -> dict[str, Any]:
        """Return the JSON of `santa scout`."""
        round_records = [
            {"fits": fit_count, "settings": result.players[1].settings} | result.as_dict()
            for fit_count, result in enumerate(self.matches)
        ]
        margin_fields = {
            key: value for key, value in round_records[-1].items() if key.startswith("adjusted")
        }
        label = self.matches[0].players[0].label
        return {"player": label, "model": self.plan.model, **margin_fields, "rounds": round_records}


def scout(
    player: PlayerLike,
    plan: Plan | None = None,
    jobs: int | None = None,
    on_games: Callable[[int], object] | None = None,
) -> ScoutResult:
    """Measure a player's margin against scouts that are fitted on their games against it.

    A scout has what a competitor has: its own results, and after a game the true thresholds.

    Args:
        player: A built-in's name, an agent file's path or a `Player`.
        plan: The model family, the numbers of rounds and games, and the seed.
        jobs: The number of cores to use. By default all are used.
        on_games: Called with the number of games that have just finished.

    Returns:
        One match for each round, and one against the last scout.

    Raises:
        InputError: `player` is unknown, or forfeits every game of a round.
    """
    target_player = parse_player(player)
    plan = plan or Plan()
    model_family = MODEL_FAMILIES[plan.model]
    terms = Terms(seed=plan.seed)
    examples_per_game = min(
        MAX_EXAMPLES_PER_GAME, MAX_VALUES_PER_ROUND // (model_family.feature_count * plan.games)
    )
    generator = np.random.default_rng(plan.seed)
    next_game_index = 0

    def play_new_deals(
        opponents: list[Player], game_count: int, on_episode: Any = None
    ) -> list[Match]:
        nonlocal next_game_index
        arena = Arena(jobs, None, on_games=on_games, on_episode=on_episode)
        deal_indices = range(next_game_index, next_game_index + game_count)
        next_game_index += game_count
        return play_matches(
            [(target_player, opponent) for opponent in opponents], deal_indices, terms, arena
        )

    def sample_examples(
        game_index: int, episode: Episode, generator: np.random.Generator
    ) -> Examples:
        scout_seat = 1 - game_index % 2
        return model_family.sample_examples(episode, generator, scout_seat, examples_per_game)

    current_scout = Player(INITIAL_SCOUT)
    matches: list[Match] = []
    recent_datasets = deque[Examples](maxlen=RETAINED_ROUND_COUNT)
    for _ in range(plan.rounds):
        episodes: list[Episode] = []
        game_indices = range(next_game_index, next_game_index + plan.games)
        matches += play_new_deals([current_scout], plan.games, episodes.append)
        if not matches[-1].tally.adjusted.count:
            cause = matches[-1].as_dict()["forfeit_causes"][0]["cause"]
            raise InputError(
                f"{target_player.label} forfeited every game, so it cannot be scouted: {cause}"
            )
        with ThreadPoolExecutor(get_worker_count(jobs)) as pool:
            datasets = pool.map(
                sample_examples, game_indices, episodes, generator.spawn(plan.games)
            )
            recent_datasets.append(concatenate_examples(datasets))
        fit_options = FitOptions(round(UPDATES_PER_GAME * plan.games))
        new_scout = model_family.create_player(
            model_family.fit_model(concatenate_examples(recent_datasets), fit_options, generator)
        )
        candidates = [
            new_scout.replace_settings(**parameters) for parameters in model_family.parameter_grid
        ]
        trials = play_new_deals(candidates, plan.trial_game_count)
        current_scout = min(trials, key=lambda trial: trial.tally.adjusted.mean).players[1]
    return ScoutResult(plan, matches + play_new_deals([current_scout], plan.test_games))
