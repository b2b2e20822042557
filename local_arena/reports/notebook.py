"""Displays a result as its terminal report, at a Python prompt and in a notebook."""

import html
import io
from collections.abc import Iterable

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

CONSOLE_WIDTH = 120


class ReportMixin:
    """Gives a class that implements `render_report` a text and an HTML representation."""

    def render_report(self) -> RenderableType:
        """Return this result's report, made of rich `Group`, `Table` and `Text` objects."""
        raise NotImplementedError

    def __repr__(self) -> str:
        buffer = io.StringIO()
        console = Console(file=buffer, width=CONSOLE_WIDTH, force_jupyter=False, color_system=None)
        console.print(self.render_report())
        return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())

    def _repr_html_(self) -> str:
        # The classes stop a notebook from typesetting a name with dollar signs as a formula.
        content = _convert_to_html(self.render_report())
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _format_html_row(tag: str, cells: Iterable[object]) -> str:
    content = "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells)
    return f"<tr>{content}</tr>"


def _convert_to_html(renderable: RenderableType) -> str:
    if isinstance(renderable, Group):
        return "".join(map(_convert_to_html, renderable.renderables))
    if isinstance(renderable, Table):
        header = _format_html_row("th", (column.header for column in renderable.columns))
        rows = zip(*(column.cells for column in renderable.columns), strict=True)
        body = "".join(_format_html_row("td", row) for row in rows)
        return f"<table>{header}{body}</table>"
    if not isinstance(renderable, Text):
        raise TypeError(f"renderable must be a Group, Table or Text, not {renderable!r}")
    if not renderable.plain:
        return ""
    style = "white-space: pre-wrap"
    if renderable.style == "bold":
        style += "; font-weight: bold"
    return f'<p style="{style}">{html.escape(renderable.plain.strip())}</p>'
