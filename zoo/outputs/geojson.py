"""A GeoJSON file for each image: on the map for QGIS if the image is a map, and otherwise in pixels for QuPath."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..inference.result import Result
from ..media.georeference import Georeference, crs_name, georeference_of
from ..media.image_parts import plane_of_page
from ..media.outlines import rings_of
from ..registry.card import Card
from .journal import source_key
from .prelabels import PreLabels
from .writer import Item

Polygon = list[np.ndarray]  # its outer ring, and then its holes

DEFAULT_CRS = "urn:ogc:def:crs:EPSG::4326"  # of a file that names none
ALL_CHANNELS = -1  # in QuPath's planes


class GeoJson(PreLabels):
    """The images are not copied, since they may be huge. Each file says where its own is."""

    format = "geojson"

    def __init__(self, folder: Path, card: Card, labels: list[int]) -> None:
        super().__init__(folder, card, labels)
        self.place_of = lru_cache(1)(georeference_of)  # once for all of a file's pages

    def check_source(self, source: Path) -> None:
        georeference_of(source)

    def write(self, item: Item) -> None:
        shown = item.shown
        assert shown.path is not None
        place = self.place_of(shown.path)
        document: dict[str, Any] = {"type": "FeatureCollection", "description": self.note}
        plane = {}
        if shown.time is None:  # a video's frame is in no image file
            document["image"] = source_key(shown.path, self.target)
        if shown.time is None and shown.frame is not None:
            document["page"] = shown.frame  # which also tells a file's series apart, unlike a plane
            z, t = plane_of_page(shown.path, shown.frame)
            plane = {"plane": {"c": ALL_CHANNELS, "z": z, "t": t}}
            document |= plane  # for a page without any object
        # In the image's own CRS no change of datum can shift the outlines. GDAL reads its name from `crs`.
        if place and (crs := crs_name(place.crs)) != DEFAULT_CRS:
            document["crs"] = {"type": "name", "properties": {"name": crs}}
        document["features"] = [
            {
                "type": "Feature",
                "geometry": _geometry(polygons, place) | plane,
                "properties": _properties(name, round(score, 4), is_map=place is not None),
            }
            for polygons, name, score in zip(_polygons(shown), shown.names, shown.scores.tolist(), strict=True)
        ]
        item.write_bytes(self.target / f"{item.name}.geojson", f"{json.dumps(document)}\n".encode())


def _polygons(shown: Result) -> list[list[Polygon]]:
    """Gives each object's outlines, or its box if it has no mask or an empty one."""
    boxes = [[[box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2).astype(float).round(3)]] for box in shown.boxes]
    if shown.masks is None:
        return boxes
    return [rings_of(*mask) or box for mask, box in zip(shown._windows(), boxes, strict=True)]


def _geometry(polygons: list[Polygon], place: Georeference | None) -> dict[str, Any]:
    parts = []
    for rings in polygons:
        placed = [place.to_map(ring) for ring in rings] if place else rings
        parts.append([_closed(ring, is_hole=number > 0) for number, ring in enumerate(placed)])
    if len(parts) == 1:
        return {"type": "Polygon", "coordinates": parts[0]}
    return {"type": "MultiPolygon", "coordinates": parts}


def _closed(ring: np.ndarray, is_hole: bool) -> list[list[float]]:
    """RFC 7946 has outer rings turn left and holes right, and ends each on its first point."""
    x, y = (ring - ring[0]).T
    turns_left = x @ np.roll(y, -1) > y @ np.roll(x, -1)
    points = (ring[::-1] if turns_left == is_hole else ring).round(9).tolist()
    return [*points, points[0]]


def _properties(name: str, score: float, is_map: bool) -> dict[str, Any]:
    if is_map:
        return {"class": name, "score": score}
    # QuPath lets people edit annotations, unlike detections.
    return {"objectType": "annotation", "classification": {"name": name}, "measurements": {"score": score}}
