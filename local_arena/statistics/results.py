"""Reads the input of a sign test from text: a row, a column or a table of results."""

import csv
import re
from collections.abc import Iterable
from typing import NamedTuple

from local_arena.common.errors import InputError, create_unknown_name_error

BOOLEAN_VALUES = frozendict({"true": 1.0, "false": 0.0})
FLAT_LIST_PATTERN = re.compile(r"\[([^\[\]]*)\]")  # as Python, JSON or NumPy prints one
MAX_QUOTED_LENGTH = 40  # characters of a value in an error message
FORMAT_HINT = "give 1 for a point to the first side and 0 to the second, in one row or one column"


class ResultTable(NamedTuple):
    """The cells of a text, without its blank lines."""

    headings: list[str]  # empty if the text has no header
    rows: list[list[str]]


def parse_number(value: object) -> float | None:
    """Return `value` as a number, with true as 1 and false as 0, or None if it is not one."""
    text = str(value).strip(" '\"").lower()
    try:
        return BOOLEAN_VALUES[text] if text in BOOLEAN_VALUES else float(text)
    except ValueError:
        return None


def convert_results(raw_results: Iterable[object]) -> list[int]:
    """Return `raw_results` as 1s and 0s. Raises InputError if it is empty or has other values."""
    results = []
    for result_number, value in enumerate(raw_results, 1):
        number = parse_number(value)
        if number not in (0, 1):
            quoted_value = repr(str(value)[:MAX_QUOTED_LENGTH])
            raise InputError(f"result {result_number:,} is {quoted_value}: {FORMAT_HINT}")
        results.append(int(number == 1))
    if not results:
        raise InputError(f"there are no results: {FORMAT_HINT}")
    return results


def parse_table(text: str, column: str | None = None) -> ResultTable:
    """Split `text` into cells at its tabs, or else its semicolons, or else its commas.

    If `column` is set, the header is the line that has it, below any title. Otherwise the first of
    several lines is a header unless it starts with a number or a boolean.

    Raises:
        InputError: `text` is not valid CSV.
    """
    if flat_list := FLAT_LIST_PATTERN.fullmatch(text.strip()):
        return ResultTable([], [flat_list[1].replace(",", " ").split()])
    if text.lstrip().startswith("["):  # nested lists, with a row on each line
        text = re.sub(r"[\[\]]", "", text)
    lines = [line for line in text.splitlines() if line.strip(" \t,;")]
    header_index = 0 if column is None else _find_header(lines, column)
    lines = lines[header_index:]
    delimiter = next((character for character in "\t;" if lines and character in lines[0]), ",")
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = [[cell.strip() for cell in row] for row in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num:,} is not valid CSV: {error}") from None
    first_words = " ".join(rows[0]).split() if len(rows) > 1 else []
    if rows and (column is not None or (first_words and parse_number(first_words[0]) is None)):
        return ResultTable(rows[0], rows[1:])
    return ResultTable([], rows)


def _find_header(lines: list[str], column: str) -> int:
    """Return the index of the line that has `column`, or 0 if a line of values precedes it."""
    for index, line in enumerate(lines):
        cells = [cell.strip(' "').casefold() for cell in re.split(r"[\t;,]", line)]
        if column.casefold() in cells:
            return index
        if any(parse_number(word) is not None for word in cells[0].split()[:1]):
            break
    return 0


def get_records(table: ResultTable) -> list[dict[str, str]]:
    """Return each row of `table` by heading. Raises InputError if a row has a cell too many."""
    for row_number, row in enumerate(table.rows, 1):
        if any(row[len(table.headings) :]):
            raise InputError(
                f"row {row_number:,} has {len(row):,} cells, but the header has "
                f"{len(table.headings):,}: {FORMAT_HINT}"
            )
    padding = [""] * len(table.headings)
    return [dict(zip(table.headings, row + padding, strict=False)) for row in table.rows]


def select_results(table: ResultTable, column: str | None = None) -> tuple[list[int], str | None]:
    """Return the results in `table`, and the heading that they are under, if there is one.

    Args:
        table: From `parse_table`.
        column: The heading of the results, which is needed if `table` has several.

    Raises:
        InputError: There is no result, a value is not a result, or the column is not determined.
    """
    headings = list(filter(None, table.headings))
    if not headings:
        return convert_results(_flatten_rows(table.rows)), None
    if column is None and len(headings) > 1:
        raise InputError(
            "the results must be in one row or one column: "
            f"choose with --column from {', '.join(map(repr, headings))}"
        )
    column = headings[0] if column is None else column
    if column not in headings:
        matching_headings = [
            heading for heading in headings if heading.casefold() == column.casefold()
        ]
        if len(matching_headings) != 1:
            raise create_unknown_name_error("column", column, headings)
        [column] = matching_headings
    if headings.count(column) > 1:
        raise InputError(f"{headings.count(column)} columns are named {column!r}: rename one")
    return convert_results(record[column] for record in get_records(table)), column


def _flatten_rows(rows: list[list[str]]) -> list[str]:
    """Return the values of one row or one column. An empty cell is kept unless it ends a row."""
    value_rows = []
    for row in rows:
        row_values = [value for cell in row for value in cell.split() or [""]]
        while len(row_values) > 1 and not row_values[-1]:
            row_values.pop()
        value_rows.append(row_values)
    if len(value_rows) > 1 and max(map(len, value_rows)) > 1:
        raise InputError(
            f"the results must be in one row or one column, not a table of {len(rows):,} rows: "
            "if its first line is a header, choose with --column"
        )
    return [value for row_values in value_rows for value in row_values]
