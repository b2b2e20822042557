"""The record of each epoch, and the selection of the best epochs."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from local_arena.training.recipe import Phase

FINALIST_COUNT = 3
REAL_MARGIN_DISTRIBUTION = statistics.NormalDist(0, 29)  # between equally strong players


class EpochRecord(NamedTuple):
    """A point of the learning curve. The names of all fields but `metrics` are stored keys."""

    epoch: int
    phase: Phase
    games: int  # in the run so far
    seconds: float
    metrics: dict[str, Any]  # margins against the judges and the league, and PPO's metrics

    def to_dict(self) -> dict[str, Any]:
        """Return the fields and the metrics in one dictionary, as reports and JSON have them."""
        return dict(zip(self._fields[:-1], self, strict=False)) | self.metrics

    @classmethod
    def from_dict(cls, curve_point: dict[str, Any]) -> EpochRecord:
        """Return the record whose `to_dict` is `curve_point`."""
        metrics = {key: value for key, value in curve_point.items() if key not in cls._fields}
        return cls(
            curve_point["epoch"],
            Phase(curve_point["phase"]),
            curve_point["games"],
            curve_point["seconds"],
            metrics,
        )


def get_selection_key(metrics: dict[str, Any]) -> tuple[float, float]:
    """Return the `win_share` in `metrics`, then the margin to break ties. Higher is better.

    Both are minus infinity if every game was forfeited.
    """
    if metrics["adjusted_margin"] is None:
        return -math.inf, -math.inf
    return metrics["win_share"], metrics["adjusted_margin"]


def _estimate_win_share(metrics: dict[str, Any]) -> float | None:
    """Return the win share that the mean margin against each judge in `metrics` implies."""
    margins = [margin for margin in metrics["judges"].values() if margin is not None]
    return statistics.fmean(map(REAL_MARGIN_DISTRIBUTION.cdf, margins)) if margins else None


def rank_epochs(curve: Sequence[EpochRecord], has_exploiters: bool) -> list[int]:
    """Return the epochs of `curve` by descending win share against the judges, later ones first.

    If `has_exploiters`, only the last tenth is ranked: judges do not measure exploitability.
    Epochs stored by 0.5.0 or earlier have no win share. If one is ranked, all win shares are
    estimated from the margins, so that they are comparable.
    """
    first_index = 9 * len(curve) // 10 if has_exploiters else 0
    metrics_by_epoch = {record.epoch: record.metrics for record in curve[first_index:]}
    if any("win_share" not in metrics for metrics in metrics_by_epoch.values()):
        metrics_by_epoch = {
            epoch: metrics | {"win_share": _estimate_win_share(metrics)}
            for epoch, metrics in metrics_by_epoch.items()
        }
    return sorted(
        metrics_by_epoch,
        key=lambda epoch: (get_selection_key(metrics_by_epoch[epoch]), epoch),
        reverse=True,
    )


def select_finalists(curve: Sequence[EpochRecord], has_exploiters: bool) -> list[int]:
    """Return the top of `rank_epochs(curve, has_exploiters)` and the last epoch of each phase.

    They are in descending order, and the warm-up does not count as a phase.
    """
    last_epoch_by_phase = {record.phase: record.epoch for record in curve[1:]}
    best_epochs = rank_epochs(curve, has_exploiters)[:FINALIST_COUNT]
    return sorted({*best_epochs, *last_epoch_by_phase.values()}, reverse=True)
