"""A GeoJSON file for each image: in its CRS for QGIS if it is georeferenced, and otherwise in pixels for QuPath."""

import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..inference.result import Result
from ..media.georeference import Georeference, crs_name, georeference_of
from ..media.image_parts import plane_of_page
from ..media.outlines import rings_of
from ..registry.metadata import Metadata
from .journal import source_key
from .prelabels import PreLabels
from .writer import Item

Polygon = list[np.ndarray]  # its outer ring, and then its holes

DEFAULT_CRS = "urn:ogc:def:crs:EPSG::4326"  # of a file that names none
ALL_CHANNELS = -1  # in QuPath's planes


class GeoJson(PreLabels):
    """A writer that does not copy the images, since they may be huge. Each file holds the path of its image."""

    format = "geojson"

    def __init__(self, folder: Path, metadata: Metadata, labels: list[int]) -> None:
        super().__init__(folder, metadata, labels)
        self.georeference_of = lru_cache(1)(georeference_of)  # once for all of a file's pages

    def check_source(self, source: Path) -> None:
        georeference_of(source)

    def write(self, item: Item) -> None:
        confident = item.confident
        path = confident.path  # an address has none
        georeference = self.georeference_of(path) if path else None
        document: dict[str, Any] = {"type": "FeatureCollection", "description": self.disclaimer}
        plane = {}
        if confident.time is None:  # a video's frame is in no image file
            document["image"] = source_key(path, self.target) if path else confident.address
        if confident.time is None and confident.frame is not None:
            document["page"] = confident.frame  # which also tells a file's series apart, unlike a plane
            z, t = plane_of_page(path, confident.frame) if path else (0, confident.frame)
            plane = {"plane": {"c": ALL_CHANNELS, "z": z, "t": t}}
            document |= plane  # for a page without any object
        # In the image's own CRS no change of datum can shift the outlines. GDAL reads its name from `crs`.
        crs = crs_name(georeference.crs) if georeference else DEFAULT_CRS
        if crs != DEFAULT_CRS:
            document["crs"] = {"type": "name", "properties": {"name": crs}}
        document["features"] = [
            {
                "type": "Feature",
                "geometry": _geometry(polygons, georeference) | plane,
                "properties": _properties(name, round(score, 4), is_georeferenced=georeference is not None),
            }
            for polygons, name, score in zip(
                _polygons(confident), confident.names, confident.scores.tolist(), strict=True
            )
        ]
        item.write_bytes(self.target / f"{item.name}.geojson", f"{json.dumps(document)}\n".encode())


def _polygons(confident: Result) -> list[list[Polygon]]:
    """Return each object's outlines, or its box, rotated or not, if it has no mask or an empty one."""
    boxes = [[[ring]] for ring in replace(confident, masks=None).corners().astype(float).round(3)]
    if confident.masks is None:
        return boxes
    return [rings_of(*mask) or box for mask, box in zip(confident._windows(), boxes, strict=True)]


def _geometry(polygons: list[Polygon], georeference: Georeference | None) -> dict[str, Any]:
    parts = []
    for rings in polygons:
        in_crs = [georeference.to_map(ring) for ring in rings] if georeference else rings
        parts.append([_closed(ring, is_hole=number > 0) for number, ring in enumerate(in_crs)])
    if len(parts) == 1:
        return {"type": "Polygon", "coordinates": parts[0]}
    return {"type": "MultiPolygon", "coordinates": parts}


def _closed(ring: np.ndarray, is_hole: bool) -> list[list[float]]:
    """Close and orient a ring as RFC 7946 asks: outer rings anticlockwise, and holes clockwise."""
    x, y = (ring - ring[0]).T
    is_anticlockwise = x @ np.roll(y, -1) > y @ np.roll(x, -1)  # the shoelace formula's sign
    points = (ring[::-1] if is_anticlockwise == is_hole else ring).round(9).tolist()
    return [*points, points[0]]


def _properties(name: str, score: float, is_georeferenced: bool) -> dict[str, Any]:
    if is_georeferenced:
        return {"class": name, "score": score}
    # QuPath lets people edit annotations, unlike detections.
    return {"objectType": "annotation", "classification": {"name": name}, "measurements": {"score": score}}
