"""Printing a benchmark's results as Markdown."""

from collections.abc import Iterable


def markdown_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    titles = list(header)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (titles, ["---"] * len(titles), *rows))


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\n{title}\n\n{markdown_table(header, rows)}", flush=True)
