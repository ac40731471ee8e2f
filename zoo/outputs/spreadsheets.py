"""`results.csv`, with a row for each object, and `counts.csv`, with one for each image or frame."""

import codecs
import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..registry.card import Card
from ..registry.labels import class_titles
from .writer import GrowingFile, Item, Writer

ORIGIN = ["file", "frame", "time"]
OBJECT_COLUMNS = [*ORIGIN, "name", "score", "x1", "y1", "x2", "y2", "mask_area"]
COUNT_COLUMNS = [*ORIGIN, "total"]
FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


class Spreadsheets(Writer):
    def __init__(self, folder: Path, card: Card, labels: list[int]) -> None:
        super().__init__(folder, card, labels)
        titles = class_titles(card.labels)
        self.growing = [
            GrowingFile(folder / "results.csv", _header(OBJECT_COLUMNS)),
            GrowingFile(folder / "counts.csv", _header([*COUNT_COLUMNS, *(titles[label] for label in labels)])),
        ]

    @staticmethod
    def wrote(path: Path) -> bool:
        start = _header(OBJECT_COLUMNS) if path.name == "results.csv" else _header(COUNT_COLUMNS).rstrip()
        with path.open("rb") as file:
            return file.read(len(start)) in (start, b"")

    def write(self, item: Item) -> None:
        shown = item.shown
        origin = [shown._origin()["file_name"], shown.frame, shown.time]
        areas: list[int | None] = [None for _ in shown.scores]
        if shown.masks is not None:
            areas = [int(inside.sum()) for _, inside in shown._windows()]
        rows = []
        for name, score, box, area in zip(shown.names, shown.scores.tolist(), shown.boxes.tolist(), areas, strict=True):
            rows.append([*origin, name, round(score, 4), *(round(value, 2) for value in box), area])
        objects, counts = self.growing
        objects.add(_lines(rows))
        counts.add(_lines([[*origin, len(shown), *(int((shown.labels == label).sum()) for label in self.labels)]]))


def _header(columns: list[str]) -> bytes:
    return codecs.BOM_UTF8 + _lines([columns])  # without the mark, Excel takes another encoding


def _lines(rows: Iterable[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_as_text(cell) for cell in row] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _as_text(cell: Any) -> Any:
    # A spreadsheet would run a name that begins like a formula.
    is_risky = isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS)
    return f"'{cell}" if is_risky else cell
