"""The mean breakdown of a luck-adjusted margin over many games, and the faults that it shows."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from local_arena.episodes.faults import find_fault
from local_arena.episodes.pull_accounting import (
    BREAKDOWN_SHAPE,
    CELL_COUNT_ROWS,
    CELL_MARGIN_ROWS,
    FIRST_PULLERS,
    KIND_MARGIN_ROW,
    OPPONENT_METRIC_ROW,
    PLAYER_METRIC_ROW,
    PULL_KINDS,
    QUALITIES,
    SEARCH_METRICS,
)
from local_arena.statistics.intervals import GROUP_COUNT, Interval, compute_grouped_mean
from local_arena.statistics.tally import flatten_interval


def subtract_breakdowns(new_breakdown: np.ndarray, old_breakdown: np.ndarray) -> np.ndarray:
    """Return the breakdown of the gain of `new_breakdown` over `old_breakdown`.

    All have shape (..., *BREAKDOWN_SHAPE). The machine counts are those of `new_breakdown`. The old
    player's metrics replace the opponent's.
    """
    gain_breakdown = new_breakdown.copy()
    gain_breakdown[..., CELL_MARGIN_ROWS, :] -= old_breakdown[..., CELL_MARGIN_ROWS, :]
    gain_breakdown[..., KIND_MARGIN_ROW, :] -= old_breakdown[..., KIND_MARGIN_ROW, :]
    gain_breakdown[..., OPPONENT_METRIC_ROW, :] = old_breakdown[..., PLAYER_METRIC_ROW, :]
    return gain_breakdown


@dataclass
class MarginBreakdown:
    """Sums of `compute_margin_breakdown`, and their game counts, by group of deals."""

    sums: np.ndarray = field(default_factory=lambda: np.zeros((GROUP_COUNT, *BREAKDOWN_SHAPE)))
    game_counts: np.ndarray = field(default_factory=lambda: np.zeros(GROUP_COUNT))

    def add(self, game_breakdown: np.ndarray, game_index: int) -> None:
        """Add `game_breakdown`, one game's breakdown in any shape, to the group of `game_index`."""
        self.sums[game_index % GROUP_COUNT] += game_breakdown.reshape(BREAKDOWN_SHAPE)
        self.game_counts[game_index % GROUP_COUNT] += 1

    def __add__(self, other: MarginBreakdown) -> MarginBreakdown:
        return MarginBreakdown(self.sums + other.sums, self.game_counts + other.game_counts)

    def swap_sides(self) -> MarginBreakdown:
        """Return the same games from the opponent's side."""
        swapped_sums = self.sums.copy()
        swapped_sums[:, CELL_MARGIN_ROWS] = -self.sums[:, CELL_MARGIN_ROWS, [1, 0, 2]]
        swapped_sums[:, CELL_COUNT_ROWS] = self.sums[:, CELL_COUNT_ROWS, [1, 0, 2]]
        swapped_sums[:, KIND_MARGIN_ROW] *= -1
        swapped_sums[:, PLAYER_METRIC_ROW] = self.sums[:, OPPONENT_METRIC_ROW]
        swapped_sums[:, OPPONENT_METRIC_ROW] = self.sums[:, PLAYER_METRIC_ROW]
        return MarginBreakdown(swapped_sums, self.game_counts)

    @property
    def means(self) -> np.ndarray:
        """The mean breakdown, of shape BREAKDOWN_SHAPE. It is all zeros if there are no games."""
        return self.sums.sum(axis=0) / max(self.game_counts.sum(), 1)

    @property
    def kind_margins(self) -> list[Interval]:
        """The mean margin on each of PULL_KINDS."""
        kind_sums = self.sums[:, KIND_MARGIN_ROW].T
        return [compute_grouped_mean(sums, self.game_counts) for sums in kind_sums]

    @property
    def fault(self) -> str | None:
        """The player's costliest fault, as `find_fault` returns it."""
        metrics = self.means[PLAYER_METRIC_ROW], self.means[OPPONENT_METRIC_ROW]
        return find_fault(self.kind_margins, *metrics, int(np.count_nonzero(self.game_counts)))

    def as_dict(self) -> dict[str, Any]:
        """Return the faults, and means per game in four lists that each add up to the margin."""
        mean_breakdown = self.means

        def summarize_cells(
            rows: int | slice, columns: int | slice, **labels: str
        ) -> dict[str, Any]:
            cell_sums = self.sums[:, CELL_MARGIN_ROWS][:, rows, columns]
            margin_sums = cell_sums.reshape(GROUP_COUNT, -1).sum(axis=1)
            margin = flatten_interval("margin", compute_grouped_mean(margin_sums, self.game_counts))
            machine_count = float(mean_breakdown[CELL_COUNT_ROWS][rows, columns].sum())
            return labels | {"machines": machine_count} | margin

        cells = itertools.product(enumerate(QUALITIES), enumerate(FIRST_PULLERS))
        metric_pairs = mean_breakdown[[PLAYER_METRIC_ROW, OPPONENT_METRIC_ROW]].T.tolist()
        return {
            "fault": self.fault,
            "opponent_fault": self.swap_sides().fault,
            "by_kind": [
                {"kind": kind} | flatten_interval("margin", margin)
                for kind, margin in zip(PULL_KINDS, self.kind_margins, strict=True)
            ],
            "search": dict(zip(SEARCH_METRICS, metric_pairs, strict=True)),
            "parts": [
                summarize_cells(row, column, quality=quality, first=first_puller)
                for (row, quality), (column, first_puller) in cells
            ],
            "by_quality": [
                summarize_cells(row, slice(None), quality=quality)
                for row, quality in enumerate(QUALITIES)
            ],
            "by_first": [
                summarize_cells(slice(None), column, first=first_puller)
                for column, first_puller in enumerate(FIRST_PULLERS)
            ],
        }
