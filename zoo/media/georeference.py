"""Where an image lies on the map, through rasterio."""

import math
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError, first_line, installed, require
from .image_files import opened

LON_LAT = "OGC:CRS84"  # GeoJSON's own system
MAX_DISTORTION = 0.01  # up to which a map's own metres are taken. UTM's is 0.1%, and Web Mercator's far more.


class Georeference(NamedTuple):
    matrix: np.ndarray  # [2, 3], from a pixel's x, y and 1 to the map
    crs: Any  # rasterio's, or None where a world file names none

    def to_map(self, points: np.ndarray, crs: Any = None) -> np.ndarray:
        """Takes x and y [P, 2] in pixels. By default the result is in the image's own system."""
        return _projected(points @ self.matrix[:, :2].T + self.matrix[:, 2], self.crs, crs)

    def to_pixels(self, points: np.ndarray, crs: Any = None) -> np.ndarray:
        return (_projected(points, crs, self.crs) - self.matrix[:, 2]) @ np.linalg.inv(self.matrix[:, :2]).T

    def metres_at(self, x: float, y: float) -> tuple[float, float] | None:
        """Gives a pixel's width and height on the ground."""
        if self.crs is None or not (self.crs.is_projected or self.crs.is_geographic):
            return None
        pixels = np.array([[x, y], [x + 1, y], [x, y + 1]], float)
        longitude, latitude = self.to_map(pixels, LON_LAT)[0]
        true_to_scale = self.to_map(pixels, f"+proj=aeqd +lat_0={latitude} +lon_0={longitude} +datum=WGS84")
        width, height = (math.dist(true_to_scale[0], end) for end in true_to_scale[1:])
        if self.crs.is_projected:
            stated = np.linalg.norm(self.matrix[:, :2], axis=0) * self.crs.linear_units_factor[1]
            if np.allclose(stated, (width, height), rtol=MAX_DISTORTION, atol=0):
                return float(stated[0]), float(stated[1])
        return width, height


def georeference_of(path: Path) -> Georeference | None:
    """Gives None for an image that is no map. A map needs the `geo` extra."""
    if not _may_be_a_map(path):
        return None
    require(f"{path}: reading its place on the map", "geo", "rasterio")
    import rasterio

    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path.absolute()) as file:
            transform, crs, has_control_points = file.transform, file.crs, bool(file.gcps[0] or file.rpcs)
    except rasterio.errors.RasterioError as error:
        raise ZooError(f"{path}: its place on the map cannot be read: {first_line(error)}") from None
    if transform.is_identity or transform.is_degenerate:
        if has_control_points:
            warnings.warn(f"{path}: is placed by control points, and taken as no map. Warp it first.", stacklevel=2)
        return None
    return Georeference(np.reshape(transform[:6], (2, 3)), crs or None)


def _may_be_a_map(path: Path) -> bool:
    suffix = path.suffix.lower()
    world_files = (".wld", f"{suffix}w", f"{suffix[:2]}{suffix[-1:]}w", f"{path.suffix}.aux.xml")
    if any(path.with_name(path.stem + each).is_file() for each in world_files):
        return True
    with suppress(ZooError), opened(path) as file:  # a video is none
        return file.tiff.is_map if file.tiff else file.image.format == "JPEG2000" and installed("rasterio")
    return False


def _projected(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    if source is None or target is None or source == target:
        return points
    from rasterio.warp import transform

    try:
        return np.column_stack(transform(source, target, points[:, 0], points[:, 1]))
    except Exception as error:  # GDAL's errors share no other public base
        raise ZooError(f"the points cannot be projected from {source} to {target}: {first_line(error)}") from None
