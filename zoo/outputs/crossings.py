"""`crossings.csv`, with a row for each time that an object crosses the line."""

from pathlib import Path

from ..inference.line_counter import Crossing
from ..inference.object_table import OPTIONAL_COLUMNS, ORIGIN, origin_cells
from ..registry.metadata import Metadata
from .csv_file import CsvFile, csv_lines
from .writer import Item, Writer


class Crossings(Writer):
    def __init__(self, folder: Path, metadata: Metadata, labels: list[int]) -> None:
        super().__init__(folder, metadata, labels)
        self.file = CsvFile(folder / "crossings.csv", [*ORIGIN, *Crossing._fields], OPTIONAL_COLUMNS)
        self.growing = [self.file]

    def write(self, item: Item) -> None:
        self.file.add(csv_lines([*origin_cells(item.result), *crossing] for crossing in item.crossings))

    def close(self) -> None:
        self.file.drop_empty_columns()
