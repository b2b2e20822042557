"""Whether a new version is better than an old one: both play the same deals against a pool."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from local_arena.agent_files.jobs import STAGE_COUNT, Terms
from local_arena.agent_files.player import PlayerLike, parse_player
from local_arena.common.errors import require_range
from local_arena.contests.arena import MAX_GAME_COUNT, Arena
from local_arena.contests.match import Match, accumulate_stages, sum_phases
from local_arena.contests.pools import DEFAULT_POOL, Contest, parse_opponents
from local_arena.contests.terms import Configuration, resolve_terms
from local_arena.episodes.analysis import PHASES
from local_arena.episodes.margin_breakdown import MarginBreakdown, subtract_breakdowns
from local_arena.episodes.pull_accounting import BREAKDOWN_SHAPE
from local_arena.reports.gauntlet import render_gauntlet_report
from local_arena.reports.notebook import ReportMixin
from local_arena.statistics.gains import WinShareGains
from local_arena.statistics.intervals import Interval, Moments
from local_arena.statistics.stopping import MIN_GAME_COUNT, StoppingRule, exclude_forfeiters
from local_arena.statistics.tally import flatten_interval

MAX_BLOCK_SIZE = 4096  # deals whose results are in memory at once


class Gains:
    """The new version's results minus the baseline's on the same deals, one value per deal.

    Attributes:
        win_share: In every deal. A forfeit counts as it does in the results.
        completed_win_share: In games that both versions completed, like the fields below.
        margin: The gain in luck-adjusted margin.
        phase_margins: Its parts, by key of PHASES.
        stage_margin_sums: Shape (STAGE_COUNT,), its parts summed over the deals.
        breakdown: Its parts by kind of pull and class of machine.
    """

    def __init__(self, opponent_count: int = 1) -> None:
        """Start empty samples whose values are means over `opponent_count` opponents."""
        self.win_share = WinShareGains(opponent_count)
        self.completed_win_share = WinShareGains(opponent_count)
        self.margin = Moments()
        self.phase_margins = {phase: Moments() for phase in PHASES}
        self.stage_margin_sums = np.zeros(STAGE_COUNT)
        self.breakdown = MarginBreakdown()

    def add_deals(
        self,
        share_gains: np.ndarray,
        margin_gains: np.ndarray,
        stage_margin_gains: np.ndarray,
        gain_breakdowns: np.ndarray,
    ) -> None:
        """Add each deal's mean gains over the opponents.

        Args:
            share_gains: Shape (deal_count, opponent_count), the gains in win share.
            margin_gains: The same shape, the gains in margin; NaN if either game had a forfeit.
            stage_margin_gains: Shape (deal_count, opponent_count, STAGE_COUNT), the parts of
                `margin_gains`.
            gain_breakdowns: Shape (deal_count, opponent_count, *BREAKDOWN_SHAPE), the breakdowns
                of `margin_gains`.
        """
        for share_gain in share_gains.mean(axis=1).tolist():
            self.win_share.add(share_gain)
        for deal_index, is_completed in enumerate(~np.isnan(margin_gains)):
            if not is_completed.any():
                continue
            self.completed_win_share.add(float(share_gains[deal_index, is_completed].mean()))
            self.margin.add(float(margin_gains[deal_index, is_completed].mean()))
            breakdown = gain_breakdowns[deal_index, is_completed].mean(axis=0, dtype=float)
            self.breakdown.add(breakdown, self.margin.count)
            stage_gains = stage_margin_gains[deal_index, is_completed].mean(axis=0, dtype=float)
            self.stage_margin_sums += stage_gains
            for phase, phase_gain in sum_phases(stage_gains).items():
                self.phase_margins[phase].add(float(phase_gain))

    def as_dict(self) -> dict[str, Any]:
        """Return the JSON keys `win_share_gain` and `gain`, and those of the parts of `gain`."""
        phases: dict[str, Any] = {}
        for phase, moments in self.phase_margins.items():
            phases |= flatten_interval(phase, moments.interval())
        stage_means = self.stage_margin_sums / max(self.margin.count, 1)
        return {
            **flatten_interval("win_share_gain", self.win_share.interval),
            **flatten_interval("gain", self.margin.interval()),
            "gain_account": self.breakdown.as_dict(),
            "gain_phases": phases,
            "gain_lead": accumulate_stages(stage_means, self.margin.mean),
        }


@dataclass(repr=False)
class Comparison(ReportMixin):
    """Two versions' gauntlets on the same deals. The verdict is on the gain in win share.

    Attributes:
        new_gauntlet: The new version's matches.
        old_gauntlet: The baseline's matches.
        stopping_rule: The rule that may have ended the comparison early.
        opponent_gains: The gains against each opponent.
        overall_gains: Each deal's mean gains over the opponents.
    """

    new_gauntlet: Contest
    old_gauntlet: Contest
    stopping_rule: StoppingRule | None = None
    opponent_gains: list[Gains] = field(init=False)
    overall_gains: Gains = field(init=False)

    def __post_init__(self) -> None:
        self.opponent_gains = [Gains() for _ in self.new_gauntlet.matches]
        self.overall_gains = Gains(len(self.opponent_gains))

    def play_block(self, game_indices: range, terms: Terms, arena: Arena) -> None:
        """Play the games `game_indices` of every match under `terms` in `arena`, and add them."""
        matches = [*self.new_gauntlet.matches, *self.old_gauntlet.matches]
        shape = (len(game_indices), len(matches))
        win_shares = np.zeros(shape)
        margins = np.full(shape, np.nan)  # NaN after a forfeit
        stage_margins = np.zeros((*shape, STAGE_COUNT), np.float32)
        breakdowns = np.zeros((*shape, *BREAKDOWN_SHAPE), np.float32)
        pairs = [match.players for match in matches]
        with contextlib.closing(arena.play_pairs(pairs, game_indices, terms)) as outcomes:
            for match_index, outcome in outcomes:
                cell_index = outcome.game_index - game_indices.start, match_index
                win_shares[cell_index] = matches[match_index].add_outcome(outcome)
                if not outcome.forfeits:
                    margins[cell_index] = outcome.adjusted_margin
                    stage_margins[cell_index] = np.frombuffer(outcome.stage_margins, "<f4")
                    breakdowns[cell_index].flat = np.frombuffer(outcome.margin_breakdown, "<f4")
        gain_arrays = [
            np.subtract(*np.hsplit(game_values, 2))
            for game_values in (win_shares, margins, stage_margins)
        ]
        gain_arrays.append(subtract_breakdowns(*np.hsplit(breakdowns, 2)))
        self.overall_gains.add_deals(*gain_arrays)
        for opponent_index, gains in enumerate(self.opponent_gains):
            gains.add_deals(*(values[:, [opponent_index]] for values in gain_arrays))

    @property
    def gain(self) -> Interval:
        """The mean gain in luck-adjusted margin over all opponents."""
        return self.overall_gains.margin.interval()

    @property
    def win_share_gain(self) -> Interval:
        """The mean gain in luck-adjusted win share over all opponents, from -1 to 1."""
        return self.overall_gains.win_share.interval

    @property
    def verdict(self) -> str:
        """`first` if the new version is better; else `second`, `equal` or `undecided`."""
        verdict = self.overall_gains.win_share.compute_verdict(self.stopping_rule)
        forfeit_counts = [self.new_gauntlet.count_forfeits(), self.old_gauntlet.count_forfeits()]
        return exclude_forfeiters(verdict, forfeit_counts)

    def is_worse_against(self, opponent_index: int) -> bool:
        """Return whether the gain in win share against `opponent_index` is significantly negative.

        The test is corrected for the number of opponents and for early stopping.
        """
        gains = self.opponent_gains[opponent_index].win_share
        return gains.is_negative(self.stopping_rule, len(self.opponent_gains))

    def render_report(self) -> Any:
        """Return the report that `santa gauntlet --baseline` prints, as a rich renderable."""
        return render_gauntlet_report(self.as_dict())

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each game, the new version's first, for `pandas.DataFrame`."""
        return self.new_gauntlet.rows() + self.old_gauntlet.rows()

    def as_dict(self) -> dict[str, Any]:
        """Return the record that `santa gauntlet --baseline --json` prints."""
        summary = self.new_gauntlet.as_gauntlet() | self.overall_gains.as_dict()
        for opponent_index, match_record in enumerate(summary["matches"]):
            match_record |= self.opponent_gains[opponent_index].as_dict()
            match_record["real_loss"] = self.is_worse_against(opponent_index)
        summary["verdict"] = self.verdict
        summary["baseline"] = self.old_gauntlet.as_gauntlet()
        if rule := self.stopping_rule:
            bounds = rule.compute_bounds(self.overall_gains.win_share.moments)
            summary["stopping"] = rule.as_dict(self.overall_gains.margin)
            summary["stopping"]["win_share_sequence_interval"] = (
                bounds and np.clip(bounds, -1, 1).tolist()
            )
        return summary


def split_into_blocks(game_indices: range, can_stop_early: bool) -> Iterator[range]:
    """Yield `game_indices` in blocks. If `can_stop_early`, each adds a third to the games."""
    start_offset = 0
    while start_offset < len(game_indices):
        block_size = (
            max(MIN_GAME_COUNT - start_offset, start_offset // 3)
            if can_stop_early
            else MAX_BLOCK_SIZE
        )
        block = game_indices[start_offset : start_offset + min(block_size, MAX_BLOCK_SIZE)]
        yield block
        start_offset += len(block)


def compare(
    player: PlayerLike,
    baseline: PlayerLike,
    opponents: Sequence[PlayerLike] = DEFAULT_POOL,
    games: int = 100,
    terms: Terms | None = None,
    arena: Arena | None = None,
    until: StoppingRule | None = None,
    first_game: int = 0,
    *,
    seed: int | None = None,
    jobs: int | None = None,
    configuration: Configuration | None = None,
) -> Comparison:
    """Play a new version and an old one against the same pool, on the same deals.

    Args:
        player: The new version: a built-in's name, an agent file's path or a function.
        baseline: The old version, in the same forms.
        opponents: Players in the same forms. A directory stands for the agent files in it.
        games: The number of games for each version against each opponent.
        until: A rule that ends the comparison as soon as the verdict is known.
        first_game: The index of the first game.
        terms, arena, seed, jobs, configuration: As for `match`.

    Returns:
        The comparison, with the new version's `win_share_gain`, its `gain` in margin, and the
        `verdict`.

    Raises:
        InputError: A player cannot be read, a value is out of range, or the store or cluster fails.
    """
    terms = resolve_terms(terms, seed, configuration)
    arena = arena or Arena()
    pool = parse_opponents(opponents)
    require_range("the number of games", games, 1, MAX_GAME_COUNT // (2 * len(pool)))
    new_gauntlet, old_gauntlet = (
        Contest.create_gauntlet(
            version, pool, [Match((version, opponent), terms) for opponent in pool]
        )
        for version in map(parse_player, (player, baseline))
    )
    comparison = Comparison(new_gauntlet, old_gauntlet, until)
    game_indices = range(first_game, first_game + games)
    with arena.open_contest(jobs):
        for block in split_into_blocks(game_indices, can_stop_early=until is not None):
            comparison.play_block(block, terms, arena)
            if until is None:
                continue
            # If every deal so far had a forfeit, more deals will not give a gain to measure.
            gains = comparison.overall_gains
            if gains.win_share.compute_verdict(until) != "undecided" or not gains.margin.count:
                break
    return comparison
