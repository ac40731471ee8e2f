"""`results.csv`, with a row for each object, and `counts.csv`, with one for each image or frame."""

import warnings
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..errors import ZooError, installed
from ..inference.result import Result
from ..media.georeference import Georeference, georeference_of
from ..media.pixel_sizes import PixelSize, microscope_pixel_sizes
from ..registry.labels import class_display_names
from ..registry.metadata import Metadata
from .csv_file import CsvFile, csv_lines
from .writer import Item, Writer

ORIGIN = ["file", "frame", "time"]
CORNERS = ["x1", "y1", "x2", "y2"]
IN_PIXELS = ["centre_x", "centre_y", "width", "height"]
IN_UNITS = ["unit", "width_in_units", "height_in_units", "mask_area_in_units"]
ON_MAP = ["map_x", "map_y"]
OBJECT_COLUMNS = [*ORIGIN, "name", "score", *CORNERS, "mask_area", *IN_PIXELS, *IN_UNITS, *ON_MAP]
COUNT_COLUMNS = [*ORIGIN, "total"]
OPTIONAL_COLUMNS = {"frame", "time", "mask_area", *IN_UNITS, *ON_MAP}  # dropped if no row has a value


class Spreadsheets(Writer):
    def __init__(
        self, folder: Path, metadata: Metadata, labels: list[int], pixel_size: PixelSize | None = None
    ) -> None:
        """Start a writer. A `pixel_size` overrides each image's own."""
        super().__init__(folder, metadata, labels)
        self.pixel_size = pixel_size
        self.georeference_of = lru_cache(1)(_georeference_or_warn)  # once for all of a file's pages
        self.pixel_sizes_of = lru_cache(1)(microscope_pixel_sizes)
        titles = class_display_names(metadata.labels)
        class_columns = [titles[label] for label in labels]
        self.objects = CsvFile(folder / "results.csv", OBJECT_COLUMNS, OPTIONAL_COLUMNS)
        self.counts = CsvFile(folder / "counts.csv", [*COUNT_COLUMNS, *class_columns], OPTIONAL_COLUMNS)
        self.growing = [self.objects, self.counts]

    def write(self, item: Item) -> None:
        confident = item.confident
        origin = [confident._origin()["file_name"], confident.frame, confident.time]
        cells = _in_pixels(confident)
        if len(confident):
            cells |= self._in_units(confident, cells.get("mask_area"))
        empty = [None] * len(confident)
        columns = [cells.get(name, empty) for name in OBJECT_COLUMNS[len(ORIGIN) :]]
        rows = zip(*columns, strict=True)
        self.objects.add(csv_lines([*origin, *row] for row in rows))
        class_counts = [int((confident.labels == label).sum()) for label in self.labels]
        self.counts.add(csv_lines([[*origin, len(confident), *class_counts]]))

    def close(self) -> None:
        self.objects.drop_empty_columns()
        self.counts.drop_empty_columns()

    def _in_units(self, confident: Result, mask_areas: list[int] | None) -> dict[str, list]:
        """Return the columns in physical units and map coordinates, as far as they are known."""
        assert confident.path is not None
        centres, sides = _centres_and_sides(confident)
        cells: dict[str, list] = {}
        metres = None
        if georeference := self.georeference_of(confident.path):
            cells["map_x"], cells["map_y"] = georeference.to_map(centres).round(9).T.tolist()
            metres = None if self.pixel_size else _metres_at(georeference, centres, confident.path)

        if metres is not None:
            unit, (width, height, area) = "m", metres.T
        elif pixel_size := self.pixel_size or self._tagged_pixel_size(confident.path, confident.frame or 0):
            width, height, unit = pixel_size
            area = width * height
        else:
            return cells
        cells["unit"] = [unit] * len(confident)
        cells["width_in_units"] = _significant(sides[:, 0] * width)
        cells["height_in_units"] = _significant(sides[:, 1] * height)
        if mask_areas is not None:
            cells["mask_area_in_units"] = _significant(np.array(mask_areas) * area)
        return cells

    def _tagged_pixel_size(self, path: Path, page: int) -> PixelSize | None:
        sizes = self.pixel_sizes_of(path)
        return sizes[page] if sizes else None


def _centres_and_sides(confident: Result) -> tuple[np.ndarray, np.ndarray]:
    boxes = confident.boxes.astype(float)
    low, high = boxes[:, :2], boxes[:, 2:]
    return (low + high) / 2, high - low


def _in_pixels(confident: Result) -> dict[str, list]:
    cells: dict[str, list] = {"name": confident.names, "score": confident.scores.astype(float).round(4).tolist()}
    in_pixels = np.column_stack([confident.boxes, *_centres_and_sides(confident)]).round(2).T.tolist()
    cells |= dict(zip([*CORNERS, *IN_PIXELS], in_pixels, strict=True))
    if confident.masks is not None:
        cells["mask_area"] = [int(mask.sum()) for _, mask in confident._windows()]
    return cells


def _georeference_or_warn(path: Path) -> Georeference | None:
    try:
        return georeference_of(path)
    except ZooError as error:  # the columns in pixels are right all the same
        cause = str(error).removeprefix(f"{path}: ")
        subject = path if installed("rasterio") else "georeferenced images"
        warnings.warn(f"results.csv has no metres for {subject}: {cause}", stacklevel=1)
        return None


def _metres_at(georeference: Georeference, centres: np.ndarray, path: Path) -> np.ndarray | None:
    try:
        return georeference.metres_at(centres)
    except ZooError as error:
        warnings.warn(f"results.csv has no metres for {path}: {error}", stacklevel=1)
        return None


def _significant(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
