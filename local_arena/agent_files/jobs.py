"""Playing one job: some games between two players, in this process or on a cluster worker."""

import dataclasses
import hashlib
import numbers
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agent.laws import Rules
from local_arena.agent_files.channel import GameSettings
from local_arena.agent_files.interpreted import play_interpreted_game, query_player
from local_arena.agent_files.player import Player
from local_arena.agent_files.player_transfer import call_in_worker
from local_arena.common.errors import (
    InputError,
    create_unknown_name_error,
    require_extra,
    require_range,
)
from local_arena.common.hashing import hash_playing_sources
from local_arena.episodes.pull_accounting import compute_margin_breakdown
from local_arena.episodes.record import Episode, Forfeit
from local_arena.rules import (
    COMPETITION_RULES,
    NO_PULL,
    generate_randomness,
    get_kaggle_configuration,
    get_round_count,
    make_rules,
)
lazy from local_arena.agent_files.kaggle_games import play_in_kaggle
lazy from local_arena.engine.accounting import classify_pulls_compiled
lazy from local_arena.engine.compiled import play_compiled_game

type PlayerPair = tuple[Player, Player]  # (A, B)
ENGINE_NAMES = ("arena", "kaggle")
STAGE_COUNT = 20  # equal parts of a game, each with a margin of its own


@dataclass(frozen=True)
class Terms:
    """Everything besides the players that decides the result of a game.

    Attributes:
        rules: The number of machines and steps, the decay and the resolution.
        seed: With a game's index, decides its thresholds, draws and the players' generators.
        engine: "arena", or "kaggle" for Kaggle's own runner.
        bank: The seconds in each agent file's time bank.

    Raises:
        InputError: A value is out of range, or `engine` is unknown or not installed.
    """

    rules: Rules = COMPETITION_RULES
    seed: int = 0
    engine: str = "arena"
    bank: float = 60.0

    def __post_init__(self) -> None:
        if not isinstance(self.seed, numbers.Integral):
            raise InputError(f"the seed must be an integer, not {self.seed!r}")
        object.__setattr__(self, "seed", int(self.seed))
        object.__setattr__(self, "rules", make_rules(get_kaggle_configuration(self.rules)))
        require_range("the seed", self.seed, 0, 2**63 - 1)
        require_range("the time bank", self.bank, 0, 86_400)
        if self.engine not in ENGINE_NAMES:
            raise create_unknown_name_error("engine", self.engine, ENGINE_NAMES)
        if self.engine == "kaggle":
            require_extra("kaggle", "kaggle_environments")


class Outcome(NamedTuple):
    """The result of one game for player A, whose seat is `game_index % 2`."""

    game_index: int
    score: int
    opponent_score: int
    adjusted_margin: float
    stage_margins: bytes  # float32, (STAGE_COUNT,): the luck-adjusted margin within each stage
    forfeits: tuple[Forfeit, ...]  # `seat` is 0 for A and 1 for B
    action_digest: bytes = b""  # empty unless a player is an agent file
    margin_breakdown: bytes = b""  # float32, BREAKDOWN_SHAPE; empty after a forfeit


class Job(NamedTuple):
    """Games to play, with all that a cluster worker needs to play them."""

    players: PlayerPair
    terms: Terms
    game_indices: Sequence[int]
    should_keep_episodes: bool = False
    should_show_output: bool = False
    episode_name_suffix: str = ""
    project_digest: bytes = hash_playing_sources()  # of the playing code that created the job
    versions: tuple[str, str] = ("", "")  # A's and B's, for the episodes that are kept


class JobResult(NamedTuple):
    """The results of a job's games, in the order of `Job.game_indices`."""

    outcomes: list[Outcome]
    episodes: list[Episode]  # empty unless the job asks for them
    min_game_seconds: float


def run_job(job: Job) -> JobResult:
    """Play the games of `job` and return their outcomes.

    Raises:
        InputError: This process has different playing code from the one that created `job`.
    """
    if job.project_digest != hash_playing_sources():
        raise InputError("a cluster worker has another version of this project: install this one")
    stage_starts = np.arange(STAGE_COUNT) * get_round_count(job.terms.rules) // STAGE_COUNT
    has_agent_file = any(player.sources for player in job.players)
    outcomes, episodes = [], []
    min_game_seconds = np.inf
    start_time = time.perf_counter()
    for game_index, episode in zip(job.game_indices, play_games(job), strict=True):
        outcome = _summarize_episode(episode, game_index, stage_starts)
        if has_agent_file:
            action_digest = hashlib.blake2b(episode.actions.tobytes(), digest_size=8).digest()
            outcome = outcome._replace(action_digest=action_digest)
        outcomes.append(outcome)
        if job.should_keep_episodes:
            first_team, second_team = order_by_seat(
                [player.label for player in job.players], game_index
            )
            episode_name = f"seed-{job.terms.seed}-game-{game_index}{job.episode_name_suffix}"
            teams = (first_team, second_team)
            first_version, second_version = order_by_seat(job.versions, game_index)
            versions = (first_version, second_version)
            episodes.append(
                dataclasses.replace(episode, teams=teams, name=episode_name, versions=versions)
            )
        end_time = time.perf_counter()
        min_game_seconds = min(min_game_seconds, end_time - start_time)
        start_time = end_time
    return JobResult(outcomes, episodes, min_game_seconds)


def order_by_seat[Item](pair: Sequence[Item], game_index: int) -> list[Item]:
    """Reorder `pair` from (A, B) to (seat 0, seat 1) in game `game_index`, or back again."""
    return [pair[game_index % 2], pair[1 - game_index % 2]]


def _summarize_episode(episode: Episode, game_index: int, stage_starts: np.ndarray) -> Outcome:
    """Return A's outcome. `stage_starts`, of shape (STAGE_COUNT,), has each stage's first round."""
    seat = game_index % 2
    opponent_seat = 1 - seat
    forfeits = tuple(
        forfeit._replace(seat=int(forfeit.seat != seat)) for forfeit in episode.forfeits
    )
    round_margins = episode.chances[seat] - episode.chances[opponent_seat]
    if forfeits:
        stage_margins = np.zeros(STAGE_COUNT)
        margin_breakdown = b""
    else:
        stage_margins = np.add.reduceat(round_margins, stage_starts)
        is_empty_stage = stage_starts[:-1] == stage_starts[1:]
        stage_margins[:-1][is_empty_stage] = 0  # where reduceat gives one element, not a sum
        breakdown = compute_margin_breakdown(episode, seat, classify_pulls_compiled)
        margin_breakdown = breakdown.astype("<f4").tobytes()
    scores = episode.scores
    return Outcome(
        game_index,
        scores[seat],
        scores[opponent_seat],
        float(round_margins.sum()),
        stage_margins.astype("<f4").tobytes(),
        forfeits,
        margin_breakdown=margin_breakdown,
    )


def play_games(job: Job) -> Iterator[Episode]:
    """Yield an episode for each of `job.game_indices`. Agent files play in a worker process."""
    terms, rules = job.terms, job.terms.rules
    if terms.engine == "arena" and not any(player.sources for player in job.players):
        seats = [player.create_seat(rules) for player in job.players]
        for game_index in job.game_indices:
            first_seat, second_seat = order_by_seat(seats, game_index)
            randomness = generate_randomness(rules, terms.seed, game_index)
            yield play_compiled_game(first_seat, second_seat, rules, randomness)
        return
    play_game = play_in_kaggle if terms.engine == "kaggle" else play_interpreted_game
    for game_index in job.game_indices:
        randomness = generate_randomness(rules, terms.seed, game_index)
        game_settings = GameSettings(
            rules, terms.bank, job.should_show_output, randomness.player_seed
        )
        yield call_in_worker(
            play_game, order_by_seat(job.players, game_index), randomness, game_settings
        )[0]


def query_actions(
    player: Player, episode: Episode, seat: int, bank_seconds: float
) -> tuple[list[int], list[Forfeit]]:
    """Give `player` the observations that `seat` had in `episode`, with a bank of `bank_seconds`.

    Returns:
        Its action for each observation until it forfeits, and a list with that forfeit, if any.
    """
    game_settings = GameSettings(episode.rules, bank_seconds, False, 0)
    pull_count = int((episode.actions[seat] != NO_PULL).sum())
    turns = episode.get_turns(seat, pull_count)
    actions, report = call_in_worker(query_player, [player], seat, turns, game_settings)
    return actions, report.forfeits
