"""Formatting helpers for reports. User text is shown literally, never as markup or controls."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

Record = dict[str, Any]  # a result in the form that `--json` prints
# Control characters other than newline, bidirectional controls, and lone surrogates.
CONTROL_PATTERN = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
MIN_INTERVAL_GAME_COUNT = 3
SHARE_GAIN_FORMAT = "+z.1%"


def escape_controls(text: str) -> str:
    """Return `text` with each control character, except newline, as a backslash escape."""
    return CONTROL_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)


def create_text(value: object, style: str = "") -> Text:
    """Return `str(value)` as literal text in the rich `style`, with its controls escaped."""
    return Text(escape_controls(str(value)), style)


def create_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], text_column_count: int = 1
) -> Table:
    """Return a table in the style of all reports.

    Args:
        headings: One heading for each column.
        rows: The cells. A `Text` is used unchanged, and any other value is shown literally.
        text_column_count: How many leading columns are left-aligned. The rest are right-aligned.
    """
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column_index, heading in enumerate(headings):
        table.add_column(
            create_text(heading),
            justify="left" if column_index < text_column_count else "right",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else create_text(cell) for cell in row))
    return table


def create_summary_text(lines: Sequence[str]) -> Text:
    """Join a report's summary `lines` as literal text, with the first line in bold."""
    return Text("\n").join([create_text(lines[0], "bold"), *map(create_text, lines[1:])])


def format_mean(record: Record, key: str, format_spec: str = "+z.1f") -> str:
    """Format a mean with its 95% interval, as in "+1.0 (-0.5, +2.5)".

    Args:
        record: Holds the mean under `key`, and its bounds, or None, under `key + "_interval"`.
        key: The name of the statistic.
        format_spec: The format of all three numbers.

    Returns:
        The text, which is "-" if the mean is None.
    """
    mean, bounds = record[key], record[f"{key}_interval"]
    if mean is None:
        return "-"
    if not bounds:
        return f"{mean:{format_spec}}"
    return f"{mean:{format_spec}} ({bounds[0]:{format_spec}}, {bounds[1]:{format_spec}})"


def get_interval_sign(record: Record, key: str) -> int:
    """Return 1 or -1 if the interval of `record[key]` is wholly above or below zero, else 0."""
    lower_bound, upper_bound = record[f"{key}_interval"] or (0, 0)
    return (lower_bound > 0) - (upper_bound < 0)


def format_results(record: Record) -> str:
    """Format the wins, draws and losses in `record`, as in "5-0-3"."""
    return "{wins}-{draws}-{losses}".format(**record)


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular `noun` or its regular plural, as in "1,200 games"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_round(step: int) -> str:
    """Format an agent's 0-based `step` with its 1-based round, as in "in round 8 (step 7)"."""
    return f"in round {step + 1:,} (step {step})"


def drop_unreliable_intervals(record: Record) -> Record:
    """Return a copy of `record` whose intervals are None if it has too few games for them."""
    if record["games"] >= MIN_INTERVAL_GAME_COUNT:
        return dict(record)
    return record | {key: None for key in record if key.endswith("_interval")}


def join_words(words: Iterable[str]) -> str:
    """Join `words`, as in "a, b and c". Raises ValueError if `words` is empty."""
    *leading_words, last_word = words
    return f"{', '.join(leading_words)} and {last_word}" if leading_words else last_word
