"""Tables, for a terminal or for Markdown."""

from collections.abc import Container, Sequence

from rich.cells import cell_len

from .text import printable


def table(rows: Sequence[Sequence[str]], left: Container[int] = (0,), markdown: bool = False) -> str:
    """The first row is the header. The columns numbered in `left` are aligned left, and the rest right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    if markdown:
        header, *body = rows
        rule = ["---"] * len(header)
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for column, cell in enumerate(row):
            padding = " " * (widths[column] - cell_len(cell))  # some letters are two cells wide
            cells.append(cell + padding if column in left else padding + cell)
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)
