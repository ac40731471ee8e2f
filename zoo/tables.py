"""Tables for a terminal or a notebook."""

from collections.abc import Container, Sequence
from html import escape
from io import StringIO
from typing import NamedTuple

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from .text import printable


class Table(NamedTuple):
    """Rows of text, with the first as the header. Columns numbered in `left` align left, the rest right."""

    rows: Sequence[Sequence[str]]
    left: Container[int] = (0,)

    def __str__(self) -> str:
        return table(self.rows, self.left)

    def html(self) -> str:
        header, *body = self.rows
        body_html = "".join(self._html_row(row, "td") for row in body)
        return f"<table><thead>{self._html_row(header, 'th')}</thead><tbody>{body_html}</tbody></table>"

    def _html_row(self, row: Sequence[str], tag: str) -> str:
        cells = []
        for column, text in enumerate(row):
            side = "left" if column in self.left else "right"
            cells.append(f'<{tag} style="text-align: {side}; white-space: pre">{escape(printable(text))}</{tag}>')
        return f"<tr>{''.join(cells)}</tr>"


def table(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> str:
    """Format rows as text, with the first as the header. Columns numbered in `left` align left, the rest right."""
    header, *body = rows
    grid = Grid(box=None, pad_edge=False)
    for column, title in enumerate(header):
        grid.add_column(Text(printable(title)), justify="left" if column in left else "right")
    for row in body:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    text = StringIO()
    Console(file=text, width=10_000, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
