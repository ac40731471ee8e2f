"""Transforming the features of vector layers to the pixels of the images that they lie on."""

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

MAX_DEGREES = (360, 90)
DEFAULT_CRS_ENDINGS = ("CRS84", "4326")  # of the names that QGIS writes for a layer without real georeferencing
FOOTPRINT_POINTS = 8  # along each side, since a projection bends it
FOOTPRINT_MARGIN = 0.05
MIN_THICKNESS = 1.0  # pixels, of the part of an object that an image's edge leaves


class Raster(NamedTuple):
    """An image that features may lie on, georeferenced or not."""

    path: Path
    height: int
    width: int
    georeference: Georeference | None


class PlacedFeature(NamedTuple):
    """The part of a feature that lies on an image."""

    layer: int  # its index
    feature: Feature  # in the image's pixels, and clipped to it
    share: float  # of the feature's area
    cover: float  # of the image's area


def place_in_pixels(layer: Layer, raster: Raster) -> tuple[list[PlacedFeature], bool]:
    """Place a layer on an image that is not georeferenced, and return whether its y axis had to be flipped.

    QGIS puts such an image below the x axis, with one unit for a pixel.
    """
    geometries = np.array([feature.geometry for feature in layer.features], object)
    left, low, right, high = shapely.bounds(geometries).T
    is_pixel_sized = len(geometries) > 0 and np.median(np.minimum(right - left, high - low)) >= MIN_THICKNESS
    is_below_axis = bool(is_pixel_sized and (low + high < 0).all())
    if layer.crs and not (is_below_axis and layer.crs.endswith(DEFAULT_CRS_ENDINGS)):
        cause = f"it has a CRS, but {raster.path.name} is not georeferenced"
        if is_below_axis:
            cause += " (if it is in pixels with y negative, as QGIS draws, save it without a CRS)"
        raise ZooError(cause)
    if is_below_axis:
        geometries = shapely.transform(geometries, lambda points: points * (1, -1))
    features = [(0, feature) for feature in layer.features]
    return _clip_to_raster(features, geometries, raster), is_below_axis


def place_on_rasters(layers: Sequence[Layer], rasters: Sequence[Raster]) -> list[list[PlacedFeature] | ZooError]:
    """Return the features on each georeferenced raster, or its error. Only features near a raster are projected."""
    by_crs: dict[tuple[str | None, bool], list[tuple[int, Feature]]] = defaultdict(list)
    for index, layer in enumerate(layers):
        points = shapely.get_coordinates([feature.geometry for feature in layer.features])
        could_be_degrees = bool((np.abs(points) <= MAX_DEGREES).all())
        by_crs[layer.crs, could_be_degrees] += [(index, feature) for feature in layer.features]
    trees = {key: shapely.STRtree([feature.geometry for _, feature in group]) for key, group in by_crs.items()}
    parsed_crs = {stated: parse_crs(stated) for stated, _ in by_crs if stated}

    results: list[list[PlacedFeature] | ZooError] = []
    for raster in rasters:
        placed = []
        try:
            for (stated, could_be_degrees), features in by_crs.items():
                crs = parsed_crs[stated] if stated else _implied_crs(raster, could_be_degrees)
                placed += _place_on_raster(features, trees[stated, could_be_degrees], crs, raster)
        except ZooError as error:
            results.append(error)
        else:
            results.append(placed)
    return results


def _implied_crs(raster: Raster, could_be_degrees: bool) -> Any:
    """Guess the CRS of a layer that states none: degrees, as GeoJSON defines, or None for the raster's own units."""
    assert raster.georeference is not None
    return LON_LAT if could_be_degrees and raster.georeference.is_on_earth else None


def _place_on_raster(features: list[tuple[int, Feature]], tree: Any, crs: Any, raster: Raster) -> list[PlacedFeature]:
    """Project the features near a raster from `crs` to its pixels.

    Each feature comes with the index of its layer, and `tree` is shapely's STRtree of their geometries.
    """
    georeference = raster.georeference
    assert georeference is not None
    step = max(raster.height, raster.width) / FOOTPRINT_POINTS
    frame = shapely.box(0, 0, raster.width, raster.height)
    border = shapely.get_coordinates(frame.segmentize(step))
    footprint = georeference.to_map(border, crs)
    margin = FOOTPRINT_MARGIN * np.ptp(footprint, axis=0)
    search_box = shapely.box(*(footprint.min(0) - margin), *(footprint.max(0) + margin))
    near = np.sort(tree.query(search_box))
    if not len(near):
        return []
    geometries = shapely.transform(tree.geometries[near], lambda points: georeference.to_pixels(points, crs))
    return _clip_to_raster([features[index] for index in near], geometries, raster)


def _clip_to_raster(features: list[tuple[int, Feature]], geometries: np.ndarray, raster: Raster) -> list[PlacedFeature]:
    """Clip the features' `geometries`, which are in pixels, to the raster, and drop those left as slivers."""
    frame = shapely.box(0, 0, raster.width, raster.height)
    left, top, right, bottom = shapely.bounds(geometries).T
    is_inside = (left >= 0) & (top >= 0) & (right <= raster.width) & (bottom <= raster.height)
    placed = []
    for (layer, feature), geometry, is_uncut in zip(features, geometries, is_inside, strict=True):
        share = 1.0
        uncut_points = None
        if not is_uncut:
            whole = shapely.make_valid(geometry)
            geometry = shapely.MultiPolygon(as_polygons(whole.intersection(frame)))
            if geometry.is_empty:
                continue
            x1, y1, x2, y2 = geometry.bounds
            if min(x2 - x1, y2 - y1) < MIN_THICKNESS:
                continue
            share = geometry.area / whole.area
            uncut_points = shapely.get_coordinates(whole.convex_hull)
        cover = geometry.area / frame.area
        clipped = feature._replace(geometry=geometry, uncut_points=uncut_points)
        placed.append(PlacedFeature(layer, clipped, share, cover))
    return placed
