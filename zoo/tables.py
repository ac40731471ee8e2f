"""Tables for a terminal."""

from collections.abc import Container, Sequence
from io import StringIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .text import printable


def table(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> str:
    """Lays out rows under the first as a header. The columns numbered in `left` are aligned left, the rest right."""
    header, *body = ([Text(printable(cell)) for cell in row] for row in rows)
    grid = Table(box=None, pad_edge=False)
    for number, title in enumerate(header):
        grid.add_column(title, justify="left" if number in left else "right")
    for row in body:
        grid.add_row(*row)
    text = StringIO()
    Console(file=text, width=10_000, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
