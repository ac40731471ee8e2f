"""Printing a benchmark's results as Markdown."""

from collections.abc import Iterable

from zoo.tables import table


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    print(f"\n{title}\n\n{table(cells, markdown=True)}", flush=True)
