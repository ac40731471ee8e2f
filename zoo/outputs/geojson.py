"""A GeoJSON file for each image: on the map for QGIS if the image is a map, and otherwise in pixels for QuPath."""

from typing import Any

import numpy as np

from ..files import write_json
from ..inference.result import Result
from ..media.georeference import LON_LAT, Georeference, georeference_of
from ..media.outlines import rings_of
from .journal import source_key
from .prelabels import PreLabels
from .writer import Item

Polygon = list[np.ndarray]  # its outer ring, and then its holes


class GeoJson(PreLabels):
    """The images are not copied, since they may be huge. Each file says where its own is."""

    format = "geojson"

    def write_labels(self, item: Item) -> None:
        shown = item.shown
        assert shown.path is not None
        place = georeference_of(shown.path)
        document: dict[str, Any] = {"type": "FeatureCollection", "description": self.note}
        if shown.frame is None:
            document["image"] = source_key(shown.path, self.target)
        # In the image's own system no change of datum can shift the outlines. GDAL reads its name from `crs`.
        authority = place and place.crs and place.crs.to_authority()
        if authority and authority != ("EPSG", "4326"):
            document["crs"] = {"type": "name", "properties": {"name": "urn:ogc:def:crs:{}::{}".format(*authority)}}
        document["features"] = [
            {
                "type": "Feature",
                "geometry": _geometry(polygons, place, None if authority else LON_LAT),
                "properties": _properties(name, round(score, 4), is_map=place is not None),
            }
            for polygons, name, score in zip(_polygons(shown), shown.names, shown.scores.tolist(), strict=True)
        ]
        item.files.append(self.target / f"{item.name}.geojson")
        write_json(item.files[-1], document, indent=None)


def _polygons(shown: Result) -> list[list[Polygon]]:
    """Gives each object's outlines, or its box if it has no mask or an empty one."""
    boxes = [[[box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2).astype(float).round(3)]] for box in shown.boxes]
    if shown.masks is None:
        return boxes
    return [rings_of(*mask) or box for mask, box in zip(shown._windows(), boxes, strict=True)]


def _geometry(polygons: list[Polygon], place: Georeference | None, crs: Any) -> dict[str, Any]:
    parts = []
    for rings in polygons:
        placed = [place.to_map(ring, crs) for ring in rings] if place else rings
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
