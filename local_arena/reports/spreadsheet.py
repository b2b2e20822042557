"""The table of teams as CSV."""

import csv
from typing import TextIO

from local_arena.reports.formatting import Record, escape_controls

COUNT_KEYS = ("games", "wins", "draws", "losses")
STATISTIC_KEYS = ("win_rate", "margin", "adjusted_margin", "elo")


def _escape_cell(text: str) -> str:
    """Escape controls, and prefix an apostrophe if a spreadsheet would read `text` as a formula."""
    text = escape_controls(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_teams(team_records: list[Record], file: TextIO) -> None:
    """Write a CSV header and one row for each of `team_records` to `file`.

    Each statistic has three columns: its value, and the bounds of its 95% interval.
    """
    writer = csv.writer(file, lineterminator="\n")
    headings = [key + suffix for key in STATISTIC_KEYS for suffix in ("", "_low", "_high")]
    writer.writerow(["team", *COUNT_KEYS, "forfeits", *headings])
    for team_record in team_records:
        counts = [team_record[key] for key in COUNT_KEYS]
        row = [_escape_cell(team_record["team"]), *counts, team_record["forfeits"][0]]
        for key in STATISTIC_KEYS:
            lower_bound, upper_bound = team_record[f"{key}_interval"] or (None, None)
            row += [
                "" if value is None else round(value, 4)
                for value in (team_record[key], lower_bound, upper_bound)
            ]
        writer.writerow(row)
