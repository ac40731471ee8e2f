"""`results.csv`, with a row for each object, and `counts.csv`, with one for each image or frame."""

from pathlib import Path
from typing import ClassVar

from ..inference.object_table import (
    OBJECT_COLUMNS,
    OPTIONAL_COLUMNS,
    ORIGIN,
    ROTATED_COLUMNS,
    TRACKED_COLUMNS,
    object_columns,
    origin_cells,
)
from ..registry.labels import class_display_names
from ..registry.metadata import Metadata
from .csv_file import CsvFile, csv_lines
from .writer import Item, Writer

COUNT_COLUMNS = [*ORIGIN, "total"]


class Spreadsheets(Writer):
    common_columns: ClassVar[list[str]] = OBJECT_COLUMNS

    def __init__(self, folder: Path, metadata: Metadata, labels: list[int]) -> None:
        super().__init__(folder, metadata, labels)
        self.columns = [*self.common_columns, *(ROTATED_COLUMNS if metadata.spec.geometry.is_rotated else ())]
        titles = class_display_names(metadata.labels)
        class_columns = [titles[label] for label in labels]
        self.objects = CsvFile(folder / "results.csv", self.columns, OPTIONAL_COLUMNS)
        self.counts = CsvFile(folder / "counts.csv", [*COUNT_COLUMNS, *class_columns], OPTIONAL_COLUMNS)
        self.growing = [self.objects, self.counts]

    def write(self, item: Item) -> None:
        confident = item.confident
        if len(confident):
            columns = object_columns(confident, item.calibration)
            empty = [None] * len(confident)
            rows = zip(*(columns.get(name, empty) for name in self.columns), strict=True)
            self.objects.add(csv_lines(rows))
        class_counts = [int((confident.labels == label).sum()) for label in self.labels]
        self.counts.add(csv_lines([[*origin_cells(confident), len(confident), *class_counts]]))

    def close(self) -> None:
        self.objects.drop_empty_columns()
        self.counts.drop_empty_columns()


class TrackedSpreadsheets(Spreadsheets):
    common_columns = TRACKED_COLUMNS
