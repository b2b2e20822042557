"""Terminal reports for scouting, fitting and exporting."""

from rich.console import Group, RenderableType

from local_arena.reports.contests import render_forfeits
from local_arena.reports.formatting import (
    Record,
    create_table,
    create_text,
    format_count,
    format_mean,
)


def render_scout_report(scout_record: Record) -> RenderableType:
    """Return the player's margin after each refit of a scout, from the JSON `scout_record`."""
    iterations = scout_record["rounds"]
    rows = [
        (
            iteration["fits"],
            ", ".join(f"{key} {value:g}" for key, value in iteration["settings"].items()),
            f"{iteration['games']:,}",
            format_mean(iteration, "adjusted_margin"),
        )
        for iteration in iterations
    ]
    headings = ("fits", "the scout's settings", "games", "luck-adjusted margin (95% interval)")
    summary = (
        f"After {format_count(len(iterations) - 1, 'fit')} of a {scout_record['model']} scout, "
        f"the margin of {scout_record['player']} went "
        f"from {format_mean(iterations[0], 'adjusted_margin')} "
        f"to {format_mean(iterations[-1], 'adjusted_margin')}."
    )
    return Group(
        create_table(headings, rows, text_column_count=2),
        *render_forfeits(iterations),
        create_text(summary, "bold"),
    )


def render_fit_report(fit_record: Record) -> RenderableType:
    """Return the report of `santa fit`, from its JSON record `fit_record`."""
    rows = [
        ("the plain posterior", format_mean(fit_record, "posterior_rmse", ".4f")),
        ("the fitted model", format_mean(fit_record, "rmse", ".4f")),
        ("gain", format_mean(fit_record, "gain", "+z.4f")),
    ]
    title = (
        f"RMS error of a chance, on {format_count(fit_record['held_out_games'], 'held-out game')}"
    )
    summary = f"Wrote {fit_record['path']}, fitted on {format_count(fit_record['games'], 'game')}."
    if fit_record["gain_interval"][0] <= 0:
        summary += " It is not shown to beat the plain posterior: fit it on more games."
    return Group(create_table((title, "mean (95% interval)"), rows), create_text(summary, "bold"))


def render_export_report(export_record: Record) -> RenderableType:
    """Return the report of `santa export`, from its JSON record `export_record`."""
    if export_record["path"] is None:
        return create_text(f"Wrote {export_record['features']}.")
    summary = (
        f"Wrote {format_count(export_record['rows'], 'row')} "
        f"from {format_count(export_record['games'], 'game')} to {export_record['path']}"
    )
    if export_record["features"]:
        summary += f", and {export_record['features']}"
    return create_text(f"{summary}.")
