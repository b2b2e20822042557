"""Reports of a training run and an attack. A `curve` is a list with one record for each epoch."""

import itertools
from collections.abc import Sequence

from rich.console import Group, RenderableType

from local_arena.reports.contests import render_forfeits
from local_arena.reports.formatting import (
    Record,
    create_summary_text,
    create_table,
    create_text,
    format_count,
    format_mean,
    join_words,
)
from local_arena.statistics.intervals import NORMAL_QUANTILE, Interval, estimate_difference
from local_arena.statistics.tally import flatten_interval

TREND_LABELS = {1: "Still improving", 0: "No clear change lately", -1: "Getting worse"}  # by sign


def _get_margin(epoch_record: Record, judge: str | None = None) -> Interval:
    """Return an epoch's luck-adjusted margin against `judge`, or against all judges if None."""
    if judge is None:
        mean, bounds = epoch_record["adjusted_margin"], epoch_record["adjusted_margin_interval"]
    else:
        mean, bounds = (
            epoch_record["judges"].get(judge),
            epoch_record.get("judge_intervals", {}).get(judge),
        )
    if not bounds:
        return Interval(mean)
    lower_bound, upper_bound = bounds
    standard_error = (upper_bound - lower_bound) / 2 / NORMAL_QUANTILE
    return Interval(mean, lower_bound, upper_bound, standard_error)


def _get_measured_judges(epoch_record: Record) -> set[str]:
    return {judge for judge, margin in epoch_record["judges"].items() if margin is not None}


def _get_last_quarters(curve: Sequence[Record]) -> tuple[list[Record], list[Record]]:
    """Return the last two quarters of the epochs that have the same judges as the latest."""
    judges = _get_measured_judges(curve[-1])
    epoch_records = [
        epoch_record
        for epoch_record in curve
        if judges and _get_measured_judges(epoch_record) == judges
    ]
    quarter_size = max(len(epoch_records) // 4, 1)
    return epoch_records[-2 * quarter_size : -quarter_size], epoch_records[-quarter_size:]


def compute_trend(curve: Sequence[Record], judge: str | None = None) -> Interval:
    """Return the change in margin from the third quarter of `curve` to the fourth.

    The margin is against `judge`, or against all judges if it is None. The interval is empty if
    there are not two epochs to compare.
    """
    third_quarter, fourth_quarter = _get_last_quarters(curve)
    earlier_margins = [_get_margin(point, judge) for point in third_quarter]
    later_margins = [_get_margin(point, judge) for point in fourth_quarter]
    if not earlier_margins or later_margins[-1].mean is None:
        return Interval()
    return estimate_difference(earlier_margins, later_margins)


def get_judge_rows(curve: Sequence[Record], best_point: Record | None) -> list[Record]:
    """Return each judge's "adjusted_margin" and its "change" along `curve`, hardest judge first.

    The margins are those of `best_point`, or of the latest epoch if it is None.
    """
    epoch_record = best_point or curve[-1]
    rows = [
        {"judge": judge}
        | flatten_interval("adjusted_margin", _get_margin(epoch_record, judge))
        | flatten_interval("change", compute_trend(curve, judge))
        for judge in epoch_record["judges"]
    ]
    return sorted(rows, key=lambda row: (row["adjusted_margin"] is None, row["adjusted_margin"]))


def count_forfeits(curve: Sequence[Record]) -> dict[str, tuple[int, int]]:
    """Map each player that forfeited in `curve` to its forfeit count and the last such epoch."""
    forfeit_totals: dict[str, tuple[int, int]] = {}
    for epoch_record in curve:
        for player, forfeit_count in epoch_record.get("forfeits", {}).items():
            if forfeit_count:
                previous_count, _ = forfeit_totals.get(player, (0, 0))
                forfeit_totals[player] = (previous_count + forfeit_count, epoch_record["epoch"])
    return forfeit_totals


def _format_epoch_range(epoch_records: Sequence[Record]) -> str:
    first_epoch, last_epoch = epoch_records[0]["epoch"], epoch_records[-1]["epoch"]
    return (
        f"epoch {first_epoch}"
        if first_epoch == last_epoch
        else f"epochs {first_epoch}-{last_epoch}"
    )


def find_es_epoch_ranges(curve: Sequence[Record]) -> list[str]:
    """Return each range of `curve` that evolution strategies trained, as in "epochs 10-11"."""

    def is_es_epoch(epoch_record: Record) -> bool:
        return bool(epoch_record.get("opponents")) and "policy_loss" not in epoch_record

    epoch_groups = itertools.groupby(curve, is_es_epoch)
    return [
        _format_epoch_range(list(epoch_records)) for is_es, epoch_records in epoch_groups if is_es
    ]


def _describe_trend(curve: Sequence[Record], judges: Sequence[str]) -> list[str]:
    third_quarter, fourth_quarter = _get_last_quarters(curve)
    if not third_quarter:
        return []
    overall_trend = compute_trend(curve)
    line = (
        f"{TREND_LABELS[overall_trend.sign]}: from {_format_epoch_range(third_quarter)} to "
        f"{_format_epoch_range(fourth_quarter)} the margin changed "
        f"by {format_mean(flatten_interval('change', overall_trend), 'change')} a game."
    )
    for sign, verb in ((1, "rose"), (-1, "fell")):
        if names := [judge for judge in judges if compute_trend(curve, judge).sign == sign]:
            line += f" It {verb} against {join_words(names)}."
    return [line]


def summarize_training(curve: Sequence[Record], best_point: Record | None) -> list[str]:
    """Return the conclusions of a run, for the terminal and the page.

    Args:
        curve: One record for each epoch, in order.
        best_point: The kept epoch's record from the play-off, or None if the run is unfinished.
    """
    epoch_record = best_point or curve[-1]
    mean_text = format_mean(epoch_record, "adjusted_margin")
    margin_text = f"a luck-adjusted margin of {mean_text} against the judges"
    if epoch_record["adjusted_margin"] is None:
        margin_text = "no completed game against the judges"
    elif "win_share" in epoch_record:  # not in epochs stored by 0.5.0 or earlier
        margin_text = (
            f"a win share of {format_mean(epoch_record, 'win_share', '.1%')} and {margin_text}"
        )
    if best_point:
        game_count_text = format_count(epoch_record["games_a_judge"], "game")
        lines = [
            f"Epoch {epoch_record['epoch']} was kept, with {margin_text} "
            f"in the play-off ({game_count_text} each)."
        ]
    else:
        lines = [
            f"Unfinished, so no epoch is kept yet. Epoch {epoch_record['epoch']} has {margin_text}."
        ]
    lines += _describe_trend(curve, list(epoch_record["judges"]))
    rows = get_judge_rows(curve, best_point)
    if len(rows) > 1 and rows[0]["adjusted_margin"] is not None:
        lines.append(
            f"It does worst against {rows[0]['judge']}: {format_mean(rows[0], 'adjusted_margin')}."
        )
    if unmeasured_judges := [row["judge"] for row in rows if row["adjusted_margin"] is None]:
        lines.append(f"Every game against {join_words(unmeasured_judges)} ended in a forfeit.")
    return lines


def render_training_report(run_record: Record) -> RenderableType:
    """Return the report of `santa train`, from its JSON record `run_record`."""
    curve, best_point, weights_path = run_record["curve"], run_record["best"], run_record["weights"]
    rows = [
        (row["judge"], format_mean(row, "adjusted_margin"), format_mean(row, "change"))
        for row in get_judge_rows(curve, best_point)
    ]
    return Group(
        create_table(("judge", "luck-adjusted margin (95% interval)", "change lately"), rows),
        create_summary_text(summarize_training(curve, best_point)),
        create_text(
            f"Play it as agent:weights={weights_path}, or `santa build --weights {weights_path}`."
        ),
        create_text("The learning curve is in curve.html beside it."),
    )


def render_attack_report(attack_record: Record) -> RenderableType:
    """Return the report of `santa attack`, from its JSON record `attack_record`."""
    rows = [
        (
            f"{search['number']}{' (best)' if search['number'] == attack_record['best'] else ''}",
            search["method"],
            search["start"] if isinstance(search["start"], str) else f"search {search['start']}",
            f"{search['games']:,}",
            format_mean(search, "adjusted_margin"),
        )
        for search in attack_record["searches"]
    ]
    headings = ("search", "method", "from", "games", "the player's margin (95% interval)")
    summary = (
        f"{attack_record['player']} has a luck-adjusted margin of "
        f"{format_mean(attack_record, 'adjusted_margin')} against the best rival found, "
        f"over {format_count(attack_record['games'], 'fresh game')}."
    )
    return Group(
        create_table(headings, rows, text_column_count=3),
        *render_forfeits([attack_record]),
        create_summary_text(
            [summary, f"Play that rival as agent:weights={attack_record['weights']}."]
        ),
    )
