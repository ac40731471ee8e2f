"""Bringing the features of layers into the pixels of the images that they lie on."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from ..errors import ZooError
from ..media.georeference import LON_LAT, Georeference, parse_crs
from .features import Feature, Layer
from .geometry import as_polygons

DEGREES = (360, 90)
DEFAULT_SYSTEMS = ("CRS84", "4326")  # the ends of the names that QGIS writes for a layer that is on no map
FOOTPRINT_POINTS = 8  # along each side, since a projection bends it
FOOTPRINT_MARGIN = 0.05
THINNEST = 1.0  # pixels, of the part of an object that an image's edge leaves


class Canvas(NamedTuple):
    """An image that features may lie on."""

    path: Path
    height: int
    width: int
    georeference: Georeference | None


class Placed(NamedTuple):
    """The part of a feature that lies on an image."""

    layer: int  # its index
    feature: Feature  # in the image's pixels, and clipped to it
    share: float  # of the feature's area
    cover: float  # of the image's area


def in_pixels(layer: Layer, canvas: Canvas) -> tuple[list[Placed], bool]:
    """Place a layer on an image that is no map, and tell whether its y had to be turned over.

    QGIS lays such an image below the x axis, with one unit for a pixel.
    """
    geometries = np.array([feature.geometry for feature in layer.features], object)
    left, low, right, high = shapely.bounds(geometries).T
    is_pixel_sized = len(geometries) > 0 and np.median(np.minimum(right - left, high - low)) >= THINNEST
    is_below_axis = bool(is_pixel_sized and (low + high < 0).all())
    if layer.crs and not (is_below_axis and layer.crs.endswith(DEFAULT_SYSTEMS)):
        hint = " (if it is in pixels with y negative, as QGIS draws, save it without a system)" if is_below_axis else ""
        raise ZooError(f"it is on a map, and {canvas.path.name} does not say where it lies{hint}")
    if is_below_axis:
        geometries = shapely.transform(geometries, lambda points: points * (1, -1))
    return _clipped([(0, feature) for feature in layer.features], geometries, canvas), is_below_axis


def on_maps(layers: Sequence[Layer], maps: Sequence[Canvas]) -> list[list[Placed] | ZooError]:
    """Return what lies on each map, or why that cannot be told. Only the features near a map are projected to it."""
    by_system: dict[tuple[str | None, bool], list[tuple[int, Feature]]] = defaultdict(list)
    for index, layer in enumerate(layers):
        points = shapely.get_coordinates([feature.geometry for feature in layer.features])
        could_be_degrees = bool((np.abs(points) <= DEGREES).all())
        by_system[layer.crs, could_be_degrees] += [(index, feature) for feature in layer.features]
    trees = {key: shapely.STRtree([feature.geometry for _, feature in own]) for key, own in by_system.items()}
    systems = {stated: parse_crs(stated) for stated, _ in by_system if stated}

    results: list[list[Placed] | ZooError] = []
    for canvas in maps:
        placed = []
        try:
            for (stated, could_be_degrees), features in by_system.items():
                crs = systems[stated] if stated else _implied_crs(canvas, could_be_degrees)
                placed += _on_map(features, trees[stated, could_be_degrees], crs, canvas)
        except ZooError as error:
            results.append(error)
        else:
            results.append(placed)
    return results


def _implied_crs(canvas: Canvas, could_be_degrees: bool) -> Any:
    """GeoJSON is in degrees. Some tools write a map's own units without saying so, which None stands for."""
    assert canvas.georeference is not None
    return LON_LAT if could_be_degrees and canvas.georeference.is_on_earth else None


def _on_map(features: list[tuple[int, Feature]], tree: Any, crs: Any, canvas: Canvas) -> list[Placed]:
    place = canvas.georeference
    assert place is not None
    step = max(canvas.height, canvas.width) / FOOTPRINT_POINTS
    border = shapely.get_coordinates(shapely.box(0, 0, canvas.width, canvas.height).segmentize(step))
    footprint = place.to_map(border, crs)
    margin = FOOTPRINT_MARGIN * np.ptp(footprint, axis=0)
    near = np.sort(tree.query(shapely.box(*(footprint.min(0) - margin), *(footprint.max(0) + margin))))
    if not len(near):
        return []
    geometries = shapely.transform(tree.geometries[near], lambda points: place.to_pixels(points, crs))
    return _clipped([features[index] for index in near], geometries, canvas)


def _clipped(features: list[tuple[int, Feature]], geometries: np.ndarray, canvas: Canvas) -> list[Placed]:
    frame = shapely.box(0, 0, canvas.width, canvas.height)
    left, top, right, bottom = shapely.bounds(geometries).T
    is_inside = (left >= 0) & (top >= 0) & (right <= canvas.width) & (bottom <= canvas.height)
    placed = []
    for (layer, feature), geometry, is_whole in zip(features, geometries, is_inside, strict=True):
        share = 1.0
        if not is_whole:
            whole = shapely.make_valid(geometry)
            geometry = shapely.MultiPolygon(as_polygons(whole.intersection(frame)))
            if geometry.is_empty or np.diff(np.reshape(geometry.bounds, (2, 2)), axis=0).min() < THINNEST:
                continue
            share = geometry.area / whole.area
        placed.append(Placed(layer, feature._replace(geometry=geometry), share, geometry.area / frame.area))
    return placed
