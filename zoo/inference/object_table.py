"""The table with a row for each object: the one source of `results.csv` and of `to_pandas`."""

import warnings
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ZooError, installed, require
from ..media.georeference import Georeference, georeference_of
from ..media.pixel_sizes import PixelSize, microscope_pixel_sizes, parse_pixel_size
from .result_masks import ResultMasks

if TYPE_CHECKING:
    import pandas

ORIGIN = ["file", "frame", "time"]
CORNERS = ["x1", "y1", "x2", "y2"]
IN_PIXELS = ["centre_x", "centre_y", "width", "height"]
IN_UNITS = ["unit", "width_in_units", "height_in_units", "mask_area_in_units"]
ON_MAP = ["map_x", "map_y"]
OBJECT_COLUMNS = [*ORIGIN, "name", "score", *CORNERS, "mask_area", *IN_PIXELS, *IN_UNITS, *ON_MAP]
TRACKED_COLUMNS = [*ORIGIN, "track_id", *OBJECT_COLUMNS[len(ORIGIN) :]]
ROTATED_COLUMNS = ["angle", "box_area", "box_area_in_units"]  # an oriented model's, after the others
ALL_COLUMNS = [*TRACKED_COLUMNS, *ROTATED_COLUMNS]
# Only some models and images have these.
OPTIONAL_COLUMNS = {"frame", "time", "mask_area", *IN_UNITS, *ON_MAP, "box_area_in_units"}
TEXT_COLUMNS = ("file", "name", "unit")
INTEGER_COLUMNS = ("frame", "track_id", "mask_area")

Columns = dict[str, list]  # each column's cells, by its name


class Calibration:
    """The physical size and the place of images' pixels. A file is read once for all of its pages."""

    def __init__(self, pixel_size: PixelSize | None = None) -> None:
        """Start with a `pixel_size` that overrides each image's own, if there is one."""
        self.override = pixel_size
        self._georeference_of = lru_cache(1)(_georeference_or_warn)
        self._pixel_sizes_of = lru_cache(1)(microscope_pixel_sizes)

    def georeference(self, result: ResultMasks) -> Georeference | None:
        return self._georeference_of(result.path) if result.path else None

    def pixel_size(self, result: ResultMasks) -> PixelSize | None:
        """Return the user's pixel size, or else that in the microscope's tags."""
        if self.override or result.path is None:
            return self.override
        sizes = self._pixel_sizes_of(result.path)
        return sizes[result.frame or 0] if sizes else None


def origin_cells(result: ResultMasks) -> list[Any]:
    """Return the values of the `ORIGIN` columns."""
    return [result._file_name, result.frame, result.time]


def object_columns(result: ResultMasks, calibration: Calibration) -> Columns:
    """Measure a result's objects. Return the columns that its model and its image have, even if it is empty."""
    origin = zip(ORIGIN, origin_cells(result), strict=True)
    columns = {name: [cell] * len(result) for name, cell in origin if cell is not None or name not in OPTIONAL_COLUMNS}
    columns |= result._track_columns() | _in_pixels(result)
    return columns | _in_units(result, calibration, columns.get("mask_area"))


def data_frame(results: Iterable[object], pixel_size: str | None) -> "pandas.DataFrame":
    """Measure each result in turn, and join their rows under an index of its position and their ids."""
    require("to_pandas", "pandas", "pandas")
    import pandas

    calibration = Calibration(None if pixel_size is None else parse_pixel_size(str(pixel_size)))
    cells: Columns = {name: [] for name in ALL_COLUMNS}
    used: set[str] = set()
    positions: list[int] = []
    ids: list[int] = []
    for position, result in enumerate(results):
        if not isinstance(result, ResultMasks):
            raise ZooError(f"to_pandas needs the results of a Predictor, not {type(result).__name__}.")
        columns = object_columns(result, calibration)
        used.update(columns)
        for name in ALL_COLUMNS:
            cells[name] += columns.get(name, [None] * len(result))
        positions += [position] * len(result)
        ids += range(1, len(result) + 1)

    index = pandas.MultiIndex.from_arrays(
        [np.array(positions, np.int64), np.array(ids, np.int64)], names=["image", "id"]
    )
    names = [name for name in ALL_COLUMNS if name in used] or OBJECT_COLUMNS
    table = pandas.DataFrame({name: pandas.Series(cells[name], dtype=_dtype(name, cells[name])) for name in names})
    return table.set_axis(index)


def _dtype(column: str, cells: list) -> str:
    if column in INTEGER_COLUMNS:
        return "Int64" if None in cells else "int64"  # the first allows missing values
    return "str" if column in TEXT_COLUMNS else "float64"


def _centres_and_sides(result: ResultMasks) -> tuple[np.ndarray, np.ndarray]:
    if result.rotated_boxes is not None:
        rotated = result.rotated_boxes.astype(float)
        return rotated[:, :2], rotated[:, 2:4]
    boxes = result.boxes.astype(float)
    low, high = boxes[:, :2], boxes[:, 2:]
    return (low + high) / 2, high - low


def _axes(result: ResultMasks) -> np.ndarray:
    """Return the unit vectors [N, 2, 2] along each box's width and height."""
    angles = np.zeros(len(result)) if result.rotated_boxes is None else result.rotated_boxes[:, 4].astype(float)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.column_stack([cos, sin, -sin, cos]).reshape(-1, 2, 2)


def _in_pixels(result: ResultMasks) -> Columns:
    columns: Columns = {"name": result.names, "score": result.scores.astype(float).round(4).tolist()}
    centres, sides = _centres_and_sides(result)
    in_pixels = np.column_stack([result.boxes, centres, sides]).round(2).T.tolist()
    columns |= dict(zip([*CORNERS, *IN_PIXELS], in_pixels, strict=True))
    if result.masks is not None:
        columns["mask_area"] = [int(mask.sum()) for _, mask in result._windows()]
    if result.rotated_boxes is not None:
        columns["angle"] = result.rotated_boxes[:, 4].astype(float).round(6).tolist()
        columns["box_area"] = sides.prod(1).round(2).tolist()
    return columns


def _in_units(result: ResultMasks, calibration: Calibration, mask_areas: list[int] | None) -> Columns:
    """Return the columns in physical units and map coordinates, as far as they are known."""
    centres, sides = _centres_and_sides(result)
    axes = _axes(result)
    columns: Columns = {}
    metres = None
    if georeference := calibration.georeference(result):
        columns["map_x"], columns["map_y"] = georeference.to_map(centres).round(9).T.tolist()
        metres = None if calibration.override else _metres_at(georeference, centres, axes, result.path)

    if metres is not None:
        unit, (width, height, area) = "m", metres.T
    elif pixel_size := calibration.pixel_size(result):
        unit, area = pixel_size.unit, pixel_size.width * pixel_size.height
        width, height = np.linalg.norm(axes * pixel_size[:2], axis=2).T  # of one pixel along each side
    else:
        return columns
    columns["unit"] = [unit] * len(result)
    columns["width_in_units"] = _significant(sides[:, 0] * width)
    columns["height_in_units"] = _significant(sides[:, 1] * height)
    if mask_areas is not None:
        columns["mask_area_in_units"] = _significant(np.array(mask_areas) * area)
    if result.rotated_boxes is not None:
        columns["box_area_in_units"] = _significant(sides.prod(1) * area)
    return columns


def _georeference_or_warn(path: Path) -> Georeference | None:
    try:
        return georeference_of(path)
    except ZooError as error:  # what is in pixels is right all the same
        cause = str(error).removeprefix(f"{path}: ")
        subject = path if installed("rasterio") else "georeferenced images"
        warnings.warn(f"The results have no metres or map coordinates for {subject}: {cause}", stacklevel=1)
        return None


def _metres_at(
    georeference: Georeference, centres: np.ndarray, axes: np.ndarray, path: Path | None
) -> np.ndarray | None:
    try:
        return georeference.metres_at(centres, axes)
    except ZooError as error:
        warnings.warn(f"The results have no metres for {path}: {error}", stacklevel=1)
        return None


def _significant(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
