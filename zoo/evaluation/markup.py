"""Pieces of HTML. Text is escaped unless it is `Html`."""

from collections.abc import Container, Iterable, Sequence
from html import escape

from ..text import printable

SHOWN_ROWS = 10  # of a long table, until it is unfolded
MAX_UNFOLDED_ROWS = 20


class Html(str):
    """Text that is already markup."""


def joined(*parts: object) -> Html:
    """Join markup and text."""
    return Html("".join(part if isinstance(part, Html) else escape(printable(part)) for part in parts))


def tag(name: str, /, *content: object, **attributes: object) -> Html:
    """Return an element. In an attribute's name, a trailing underscore is dropped and the others become hyphens."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{joined(value)}"' for key, value in attributes.items() if value != ""
    )
    return Html(f"<{name}{listed}>{joined(*content)}</{name}>")


def section(key: str, heading: str, *content: object) -> Html:
    return tag("section", tag("h2", heading), *content, id=key)


def table(key: str, header: Sequence[object], rows: Iterable[Sequence[object]], left: Container[int] = (0,)) -> Html:
    """Return a table that scrolls sideways where it does not fit, and is folded if it is long.

    Columns numbered in `left` align left, the rest right.
    """

    def line(name: str, cells: Sequence[object], style: str = "") -> Html:
        texts = [f"{cell:,}" if isinstance(cell, int) else cell for cell in cells]
        tags = (tag(name, text, class_="left" if column in left else "") for column, text in enumerate(texts))
        return tag("tr", *tags, class_=style)

    body = list(rows)
    shown = SHOWN_ROWS if len(body) > MAX_UNFOLDED_ROWS else len(body)
    lines = [line("td", cells, "" if number < shown else "more") for number, cells in enumerate(body)]
    grid = tag("table", tag("thead", line("th", header)), tag("tbody", *lines), id=key)
    fold = tag("details", tag("summary", f"All {len(body):,} rows")) if shown < len(body) else ""
    return tag("div", tag("div", grid, class_="scroll"), fold, class_="table")


def key_to(entries: dict[str, str]) -> Html:
    """Return a key, given the meaning of each CSS class of line."""
    items = (tag("span", tag("i", class_=style), meaning) for style, meaning in entries.items())
    return tag("span", *items, class_="key")
