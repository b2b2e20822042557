"""The terminal report of one team's games. The summary comes last, so it stays on screen."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from local_arena.episodes.analysis import PHASES
from local_arena.episodes.habits import HABIT_LABELS
from local_arena.reports.account import render_account_table, summarize_account
from local_arena.reports.formatting import (
    Record,
    create_summary_text,
    create_table,
    drop_unreliable_intervals,
    format_count,
    format_mean,
    format_results,
)
from local_arena.reports.replay import MAX_LISTED_GAME_COUNT
from local_arena.reports.second_guess import render_second_guess_summary


def render_team_report(team_record: Record, should_list_all: bool = False) -> RenderableType:
    """Return the report of `santa replay --team`.

    Args:
        team_record: The command's JSON record.
        should_list_all: List every game and opponent, not only the worst MAX_LISTED_GAME_COUNT.
    """
    team_record = drop_unreliable_intervals(team_record)
    max_row_count = None if should_list_all else MAX_LISTED_GAME_COUNT
    sections: list[RenderableType] = [
        _render_games_table(team_record["episodes"][:max_row_count]),
        _render_results_table(
            team_record["opponents"][:max_row_count], "opponent", "opponent, worst first"
        ),
        _render_habits_table(team_record),
        _render_phases_table(team_record["phases"]),
    ]
    if second_guess := team_record.get("second_guess"):
        sections.append(render_second_guess_summary(second_guess))
    if team_record["adjusted_margin"] is not None:
        sections.append(render_account_table(team_record))
    lines = _summarize_team(team_record)
    if len(team_record["versions"]) > 1:
        sections.append(
            _render_results_table(team_record["versions"], "team", "version, newest last")
        )
        lines.append(
            f"These games have {len(team_record['versions']):,} versions of the team. "
            "This report is on the newest; for another, give its name, "
            f"as in --team {team_record['versions'][-2]['team']}"
        )
    if max_row_count and len(team_record["episodes"]) > max_row_count:
        lines.append(
            f"Only the worst {max_row_count} games and opponents are listed: --all lists them all."
        )
    spaced_sections = (renderable for section in sections for renderable in (section, Text()))
    return Group(*spaced_sections, create_summary_text(lines))


def _render_games_table(game_rows: list[Record]) -> Table:
    headings = ["game, worst first", "opponent", "result", "seat", "score", "luck-adjusted", "luck"]
    has_second_guess = "second_guess" in game_rows[0]
    if has_second_guess:
        headings.append("second opinion's gain")
    rows = []
    for game_row in game_rows:
        seat, scores = game_row["seat"], game_row["scores"]
        row = [
            game_row["name"],
            game_row["opponent"],
            game_row["result"] + (" by forfeit" if game_row["forfeits"] else ""),
            seat,
            f"{scores[seat]}-{scores[1 - seat]}",
            f"{game_row['adjusted_margin']:+z.1f}",
            f"{game_row['luck']:+z.1f}",
        ]
        if has_second_guess:
            comparison = game_row["second_guess"]
            row.append(
                "forfeit" if comparison["forfeit"] else f"{comparison['counted_gain']:+z.1f}"
            )
        rows.append(row)
    return create_table(headings, rows, text_column_count=3)


def _render_results_table(records: list[Record], name_key: str, name_heading: str) -> Table:
    rows = (
        (
            record[name_key],
            record["games"],
            format_results(record),
            format_mean(record, "adjusted_margin"),
        )
        for record in map(drop_unreliable_intervals, records)
    )
    return create_table((name_heading, "games", "won-drawn-lost", "luck-adjusted margin"), rows)


def _render_habits_table(team_record: Record) -> Table:
    rows = []
    for key, habit_record in team_record["habits"].items():
        format_spec = ",.1f" if key.startswith("rounds") else ".1%"
        mean_texts = (format_mean(habit_record, group, format_spec) for group in ("team", "field"))
        rows.append((HABIT_LABELS[key], *mean_texts))
    return create_table(("habit", team_record["team"], "the other teams"), rows)


def _render_phases_table(phase_records: dict[str, Record]) -> Table:
    rows = []
    for phase, phase_record in phase_records.items():
        start_share, end_share = PHASES[phase]
        label = f"{phase}, {start_share:.0%} to {end_share:.0%} of the game"
        rows.append((label, format_mean(phase_record, "adjusted_margin")))
    return create_table(("phase", "luck-adjusted margin"), rows)


def _summarize_team(team_record: Record) -> list[str]:
    results_line = "{team} won {wins:,}, drew {draws:,} and lost {losses:,}".format(**team_record)
    results_line += f" of {format_count(team_record['games'], 'game')}"
    if any(team_record["forfeits"]):
        results_line += "; it forfeited {:,}, its opponents {:,}".format(*team_record["forfeits"])
    opponents = [opponent["opponent"] for opponent in team_record["opponents"]]
    reference_name = opponents[0] if len(opponents) == 1 else None
    lines = [
        *summarize_account(team_record["account"], team_record["team"], reference_name),
        f"{results_line}.",
    ]
    if team_record["adjusted_margin"] is not None:
        lines.append(
            "Its luck-adjusted margin (the true chances of its pulls, less the other's) "
            f"is {format_mean(team_record, 'adjusted_margin')} a game."
        )
    if team_record["left_out"]:
        lines.append(f"Left out, as unfinished or against itself: {team_record['left_out']:,}.")
    return [*lines, "95% intervals. Margins and habits come from games without a forfeit."]
