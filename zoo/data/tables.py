"""Plain-text tables about classes."""

from collections import Counter
from collections.abc import Sequence

from rich.cells import cell_len

from ..catalogue.labels import Labels


def class_titles(labels: Labels) -> list[str]:
    """The names, with the id added to any that is used twice."""
    uses = Counter(labels.names)
    return [
        f"{name} (id {key})" if uses[name] > 1 else name for name, key in zip(labels.names, labels.ids, strict=True)
    ]


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left and the rest right, by the width that a terminal gives each letter."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for title, *cells in rows:
        figures = "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths[1:], strict=True))
        lines.append((title + " " * (widths[0] - cell_len(title)) + figures).rstrip())
    return "\n".join(lines)
