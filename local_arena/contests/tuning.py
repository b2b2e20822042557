"""Searching a player's parameters with CMA-ES, then confirming the result on held-out games."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
lazy from cmaes import CMA

from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import Player, PlayerLike, parse_player
from local_arena.common.errors import InputError, create_unknown_name_error, require_range
from local_arena.contests.arena import MAX_GAME_COUNT, Arena
from local_arena.contests.baseline import Comparison, compare
from local_arena.contests.match import play_matches
from local_arena.contests.pools import Contest, parse_opponents
from local_arena.contests.terms import Configuration, resolve_terms
from local_arena.players.registry import Range
from local_arena.reports.contests import render_tuning_report
from local_arena.reports.notebook import ReportMixin
from local_arena.statistics.intervals import Interval
from local_arena.statistics.tally import flatten_interval
from local_arena.uploads.building import Upload, build_upload
from local_arena.uploads.findings import Finding
from local_arena.uploads.packing import require_packable

TUNING_POOL = ("vegas", "pretend_updates", "quantile_regression")
INITIAL_SIGMA = 0.2  # the first generation's standard deviation, as a fraction of each range
ParameterBounds = Mapping[str, tuple[float, float] | None]


@dataclass(repr=False)
class Tuning(ReportMixin):
    """The result of `tune`.

    Attributes:
        ranges: The range searched for each parameter.
        generation_margins: Each generation's mean luck-adjusted margin; None if all forfeited.
        confirmation: The tuned values against the initial ones, on held-out deals.
        upload: The copy of the file with the tuned values, if one was written.
    """

    ranges: dict[str, Range]
    generation_margins: list[float | None]
    confirmation: Comparison
    upload: Upload | None = None

    @property
    def output_path(self) -> Path | None:
        """The path of the copy, if one was written."""
        return self.upload.path if self.upload else None

    @property
    def findings(self) -> list[Finding]:
        """The results of checking the copy."""
        return self.upload.findings if self.upload else []

    @property
    def initial_gauntlet(self) -> Contest:
        """The held-out games of the initial values."""
        return self.confirmation.old_gauntlet

    @property
    def tuned_gauntlet(self) -> Contest:
        """The held-out games of the tuned values."""
        return self.confirmation.new_gauntlet

    @property
    def gain(self) -> Interval:
        """The tuned values' luck-adjusted margin minus the initial values'."""
        return self.confirmation.gain

    @property
    def is_confirmed(self) -> bool:
        """Whether the tuned values never forfeited, and have a significantly higher win share.

        If the initial values forfeited, it is enough that the win share in the games that both
        completed is not significantly lower.
        """
        if self.tuned_gauntlet.count_forfeits():
            return False
        if self.initial_gauntlet.count_forfeits():
            return not self.confirmation.overall_gains.completed_win_share.is_negative(None, 1)
        return self.confirmation.verdict == "first"

    @property
    def chosen(self) -> Player | None:
        """The tuned player if it is confirmed; else the initial one, or None if that forfeited."""
        if self.is_confirmed:
            return self.tuned_gauntlet.players[0]
        return None if self.initial_gauntlet.count_forfeits() else self.initial_gauntlet.players[0]

    def render_report(self) -> Any:
        """Return the report that `santa tune` prints, as a rich renderable."""
        return render_tuning_report(self.as_dict())

    def as_dict(self) -> dict[str, Any]:
        """Return the record that `santa tune --json` prints."""
        matches = self.initial_gauntlet.matches + self.tuned_gauntlet.matches
        return {
            "ranges": self.ranges,
            "start": self._summarize_gauntlet(self.initial_gauntlet),
            "tuned": self._summarize_gauntlet(self.tuned_gauntlet),
            **flatten_interval("gain", self.gain),
            **flatten_interval("win_share_gain", self.confirmation.win_share_gain),
            "chosen": self.chosen.label if self.chosen else None,
            "confirmed": self.is_confirmed,
            "output": str(self.output_path) if self.output_path else None,
            **(self.upload.as_dict() if self.upload else {"fit": None, "findings": []}),
            "is_file": self.initial_gauntlet.players[0].sources is not None,
            "history": self.generation_margins,
            "matches": [match.as_dict() for match in matches],
        }

    def _summarize_gauntlet(self, contest: Contest) -> dict[str, Any]:
        player = contest.players[0]
        parameter_values = player.defaults | player.settings
        return {
            "player": player.label,
            "values": {name: parameter_values[name] for name in self.ranges},
            "games": sum(match.tally.game_count for match in contest.matches),
            "forfeits": contest.count_forfeits(),
            **flatten_interval("adjusted_margin", contest.adjusted_margin()),
            **flatten_interval("win_share", contest.get_win_share()),
        }


def get_search_ranges(player: Player, requested_bounds: ParameterBounds) -> dict[str, Range]:
    """Return the range to search for each parameter of `player`.

    Args:
        player: A built-in or an agent file.
        requested_bounds: (low, high) by parameter name, or None for that parameter's default range.
            If it is empty, every float parameter or top-level float constant is searched.

    Raises:
        InputError: There is nothing to search, a name is unknown, or a range is invalid.
    """
    defaults = player.defaults
    parameter_values = defaults | player.settings
    numeric_values = {
        name: value for name, value in parameter_values.items() if type(value) in (int, float)
    }
    valid_ranges = {} if player.sources else player.builtin.ranges
    # A huge or a tiny constant usually stands for infinity, or guards a division.
    requested_bounds = requested_bounds or {
        name: None
        for name, value in numeric_values.items()
        if type(defaults[name]) is float and (value == 0 or 1e-6 < abs(value) < 1e6)
    }
    if not requested_bounds:
        hint = (
            f"; name a whole number with --param: {', '.join(numeric_values)}"
            if numeric_values
            else ""
        )
        raise InputError(f"{player.name} has no parameters or top-level floats to tune{hint}")
    ranges = {}
    for name, bounds in requested_bounds.items():
        if name not in numeric_values:
            raise create_unknown_name_error(f"parameter of {player.name}", name, numeric_values)
        default_bounds = sorted((0, 2 * numeric_values[name])) if numeric_values[name] else (-1, 1)
        ranges[name] = Range(*(bounds or valid_ranges.get(name) or default_bounds))
        lower_bound, upper_bound = ranges[name]
        if not (lower_bound < upper_bound and math.isfinite(upper_bound - lower_bound)):
            raise InputError(
                f"the range of {name} must run from a lower number to a higher one, "
                f"not from {lower_bound} to {upper_bound}"
            )
        if name in valid_ranges:
            for bound in (lower_bound, upper_bound):
                require_range(f"{name} of {player.name}", bound, *valid_ranges[name])
    return ranges


def get_population_size(parameter_count: int) -> int:
    """Return the number of candidates in a generation that searches `parameter_count` values."""
    return max(4 + int(3 * math.log(parameter_count)), 8)  # CMA-ES's default, raised against noise


def _get_sort_key(contest: Contest) -> tuple[bool, float, float]:
    """Order candidates by descending win share, with those that forfeited last.

    The margin breaks ties, which arise where the win share rounds to 1.
    """
    win_share, margin = contest.get_win_share().mean, contest.adjusted_margin().mean
    return contest.count_forfeits() > 0, -(win_share or 0), -(margin or 0)


class _ParameterSearch:
    """CMA-ES over the unit cube, whose axes are the `ranges` of parameters of `initial_player`."""

    def __init__(self, initial_player: Player, ranges: dict[str, Range], seed: int) -> None:
        self.initial_player = initial_player
        self.defaults = initial_player.defaults
        self.parameter_names = list(ranges)
        self.lower_bounds, self.upper_bounds = np.array(list(ranges.values())).T
        initial_values = [(self.defaults | initial_player.settings)[name] for name in ranges]
        self.optimizer = CMA(
            np.clip(
                (initial_values - self.lower_bounds) / (self.upper_bounds - self.lower_bounds), 0, 1
            ),
            INITIAL_SIGMA,
            np.tile([0.0, 1.0], (len(ranges), 1)),
            seed=seed % 2**32,
            population_size=get_population_size(len(ranges)),
        )
        self.generation_margins: list[float | None] = []
        self.forfeited_labels: set[str] = set()
        self.fallback_player = initial_player  # the latest generation's best without a forfeit

    def create_candidate(self, point: np.ndarray) -> Player:
        """Return the player at `point` of the unit cube, of shape (parameter count,)."""
        parameter_values = self.lower_bounds + np.clip(point, 0, 1) * (
            self.upper_bounds - self.lower_bounds
        )
        settings = {
            name: round(value) if type(self.defaults[name]) is int else float(f"{value:.6g}")
            for name, value in zip(self.parameter_names, parameter_values.tolist(), strict=True)
        }
        return self.initial_player.replace_settings(**settings)

    def run_generation(
        self, pool: list[Player], game_indices: range, terms: Terms, arena: Arena
    ) -> None:
        """Sample candidates, play each in `game_indices` against `pool`, and update the search."""
        points = [self.optimizer.ask() for _ in range(self.optimizer.population_size)]
        candidates = [self.create_candidate(point) for point in points]
        pairs = [(candidate, opponent) for candidate in candidates for opponent in pool]
        matches = iter(play_matches(pairs, game_indices, terms, arena))
        candidate_gauntlets = [
            Contest.create_gauntlet(candidate, pool, [next(matches) for _ in pool])
            for candidate in candidates
        ]
        sort_keys = list(map(_get_sort_key, candidate_gauntlets))
        ranks = [sorted(sort_keys).index(key) for key in sort_keys]  # CMA-ES uses only the order
        self.optimizer.tell(list(zip(points, ranks, strict=True)))
        margins = []
        for candidate, contest in zip(candidates, candidate_gauntlets, strict=True):
            if contest.count_forfeits():
                self.forfeited_labels.add(candidate.label)
            elif (margin := contest.adjusted_margin().mean) is not None:
                margins.append(margin)
        self.generation_margins.append(float(np.mean(margins)) if margins else None)
        if margins:
            self.fallback_player = candidates[ranks.index(0)]

    def get_final_candidates(self) -> list[Player]:
        """Return the players to confirm, in order: the mean is less noisy than the best sample."""
        mean_player = self.create_candidate(self.optimizer.mean)
        if mean_player.label in self.forfeited_labels:
            return [self.fallback_player]
        if self.fallback_player is self.initial_player:
            return [mean_player]
        return [mean_player, self.fallback_player]


def tune(
    player: PlayerLike,
    opponents: Sequence[PlayerLike] = TUNING_POOL,
    parameters: ParameterBounds | None = None,
    generations: int = 10,
    games: int = 20,
    confirm_games: int = 200,
    terms: Terms | None = None,
    arena: Arena | None = None,
    output: Path | str | None = None,
    force: bool = False,
    *,
    seed: int | None = None,
    jobs: int | None = None,
    configuration: Configuration | None = None,
) -> Tuning:
    """Search a player's parameters, and compare the result with the start on held-out deals.

    Args:
        player: A built-in's name, or the path of an agent file with top-level numeric constants.
        opponents: The pool to play against. A directory stands for the agent files in it.
        parameters: (low, high), or None for a default range, by name. By default, every float.
        generations: The number of CMA-ES generations.
        games: For each candidate and opponent. A generation's candidates play the same deals.
        confirm_games: The number of held-out games against each opponent.
        output: Where to write a checked copy of the player's file, if its values are confirmed.
        force: Whether `output` may replace an existing file.
        terms, arena, seed, jobs, configuration: As for `match`.

    Returns:
        The tuning, with the `chosen` player and its `gain`.

    Raises:
        InputError: A player cannot be read, a value is invalid, or `output` cannot be written.
    """
    terms = resolve_terms(terms, seed, configuration)
    arena = arena or Arena()
    initial_player = parse_player(player)
    pool = parse_opponents(opponents)
    ranges = get_search_ranges(initial_player, parameters or {})
    output_path = None if output is None else Path(output).expanduser()
    if output_path:
        require_packable(initial_player, output_path, arena.include, force, pool)
    require_range("generations", generations, 1, 10_000)
    require_range(
        "games", games, 1, MAX_GAME_COUNT // (generations * get_population_size(len(ranges)))
    )
    require_range("confirming games", confirm_games, 2, MAX_GAME_COUNT // (2 * len(pool)))
    search = _ParameterSearch(initial_player, ranges, terms.seed)
    search_game_count = generations * games
    with arena.open_contest(jobs):
        for first_game in range(0, search_game_count, games):
            search.run_generation(pool, range(first_game, first_game + games), terms, arena)
        for tuned_player in search.get_final_candidates():
            confirmation = compare(
                tuned_player,
                initial_player,
                pool,
                confirm_games,
                terms,
                arena,
                first_game=search_game_count,
            )
            if not confirmation.new_gauntlet.count_forfeits():
                break
    tuning = Tuning(ranges, search.generation_margins, confirmation)
    if output_path and tuning.is_confirmed:
        tuning.upload = build_upload(tuned_player, output_path, arena.include, force, terms)
    return tuning
