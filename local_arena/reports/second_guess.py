"""Terminal reports that compare a player's actions with the actions in logged games."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from local_arena.reports.formatting import (
    Record,
    create_table,
    create_text,
    format_count,
    format_mean,
    format_round,
)

GAIN_CAPTION = (
    "The gain is the true chance of its choices less that of the logged pulls. A machine that it "
    "keeps naming is counted once, until someone pulls it. "
)
MAX_LISTED_DIFFERENCE_COUNT = 5


def _render_agreement(comparison: Record) -> list[RenderableType]:
    summary = (
        f"{comparison['player']} in seat {comparison['seat']} agrees on "
        f"{comparison['agreement']:.0%} of {format_count(comparison['moves'], 'move')}, and its "
        f"other choices gain {comparison['counted_gain']:+z.1f} in true chance."
    )
    rows = [
        (
            phase,
            f"{phase_totals['moves']:,}",
            f"{phase_totals['agreement']:.0%}",
            f"{phase_totals['counted']:,}",
            f"{phase_totals['counted_gain']:+z.1f}",
        )
        for phase, phase_totals in comparison["phases"].items()
        if phase_totals["moves"]
    ]
    return [
        create_text(summary, "bold"),
        create_table(("phase", "moves", "agreement", "choices counted", "gain"), rows),
        create_text(GAIN_CAPTION + comparison["caveat"]),
    ]


def _render_largest_differences(differences: list[Record]) -> Table:
    differences = sorted(differences, key=lambda difference: -abs(difference["gain"]))
    rows = [
        (
            f"{difference['step'] + 1:,}",
            difference["logged"],
            difference["choice"],
            f"{difference['gain']:+z.2f}",
        )
        for difference in differences[:MAX_LISTED_DIFFERENCE_COUNT]
    ]
    return create_table(("largest, in round", "logged", "its choice", "gain"), rows)


def _render_estimate_errors(errors_by_estimate: dict[str, Record]) -> Table:
    rows = [
        (name, *(f"{errors[key]:z.4f}" for key in ("rmse", "bias", "calibration_error")))
        for name, errors in errors_by_estimate.items()
    ]
    return create_table(("estimate", "RMS error", "bias", "calibration error"), rows)


def render_second_guess_report(comparison: Record) -> RenderableType:
    """Return the report of `comparison`, the "second_guess" record of one game."""
    player, forfeit = comparison["player"], comparison["forfeit"]
    sections: list[RenderableType] = []
    if comparison["moves"]:
        sections += [Text(), *_render_agreement(comparison)]
    elif not forfeit:
        line = f"\nSeat {comparison['seat']} made no move to ask {player} about."
        sections.append(create_text(line))
    differences = [difference for difference in comparison["differences"] if difference["counted"]]
    if differences:
        sections += [Text(), _render_largest_differences(differences)]
    if forfeit:
        line = f"\n{player} forfeited {format_round(forfeit['step'])}: {forfeit['cause']}"
        sections.append(create_text(f"{line}\n{forfeit['traceback']}"))
    if "estimates" in comparison:
        sections += [Text(), _render_estimate_errors(comparison["estimates"])]
    return Group(*sections)


def render_second_guess_summary(summary: Record) -> RenderableType:
    """Return agreement and gain by phase, from the "second_guess" `summary` of many games."""
    rows = (
        (
            phase,
            format_mean(phase_means, "agreement", ".0%"),
            format_mean(phase_means, "counted_gain"),
        )
        for phase, phase_means in {**summary["phases"], "whole game": summary}.items()
    )
    title = f"{summary['player']}'s second opinion, over {format_count(summary['games'], 'game')}"
    if summary["forfeits"]:
        title += f", leaving out {summary['forfeits']:,} in which it forfeited"
    return Group(
        create_text(title, "bold"),
        create_table(("phase", "agreement", "gain a game"), rows),
        create_text(GAIN_CAPTION + summary["caveat"]),
    )
