"""Figures that show themselves: as text in a terminal, and with tables and images in a notebook."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from .tables import Table
from .text import printable

Paragraph = Sequence[str | Table]  # its lines and tables
# With these classes, Jupyter does not read the text between two dollar signs as a formula.
NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


class Figures(dict[str, Any]):
    """A dict of figures that displays as `paragraphs`. `dict(figures)` and a pickled copy are plain dicts."""

    def __init__(self, figures: Mapping[str, Any], paragraphs: Iterable[Paragraph]) -> None:
        super().__init__(figures)
        self._paragraphs = list(paragraphs)

    def __repr__(self) -> str:
        return as_text(self._paragraphs)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str:
        parts = [_as_html(part) for paragraph in self._paragraphs for part in paragraph]
        return f'<div class="{NO_FORMULAS}">{"".join(parts)}{self._image_html()}</div>'

    def _image_html(self) -> str:
        """Return what a notebook shows below the paragraphs."""
        return ""


def as_text(paragraphs: Iterable[Paragraph]) -> str:
    """Join paragraphs with blank lines between them. Empty ones are left out."""
    texts = ["\n".join(map(str, paragraph)) for paragraph in paragraphs]
    return printable("\n\n".join(text for text in texts if text))


def data_url(content: bytes, media_type: str) -> str:
    """Return a URL that holds a file's content."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def image_html(content: bytes, media_type: str, description: str) -> str:
    """Embed an image file in HTML."""
    return f'<img src="{data_url(content, media_type)}" alt="{escape(description)}" style="max-width: 100%">'


def _as_html(part: str | Table) -> str:
    if isinstance(part, Table):
        return part.html()
    return f'<div style="white-space: pre-wrap; margin: 0.3em 0">{escape(printable(part))}</div>'
