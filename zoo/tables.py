"""Tables for a terminal."""

from collections.abc import Container, Sequence
from io import StringIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .text import printable


def table(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> str:
    """Format rows as text, with the first as the header. Columns numbered in `left` align left, the rest right."""
    header, *body = rows
    grid = Table(box=None, pad_edge=False)
    for column, title in enumerate(header):
        grid.add_column(Text(printable(title)), justify="left" if column in left else "right")
    for row in body:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    text = StringIO()
    Console(file=text, width=10_000, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
