"""Layers of polygons with properties, as GeoJSON, shapefiles and GeoPackages hold them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from .geometry import as_polygons
from .values import class_name

# The properties that may hold the class, the likeliest first. A shapefile cuts names to ten letters.
CLASS_KEYS = ("class", "classification", "classifica", "class_name", "classname", "label", "category", "species")

Plane = tuple[int, int]  # z and t


class Feature(NamedTuple):
    """One object of a vector layer."""

    place: str  # in the file
    name: str | None  # of its class
    geometry: Any  # shapely's Polygon or MultiPolygon
    plane: Plane | None = None  # None unless the file states it
    uncut_points: np.ndarray | None = None  # [P, 2] of the whole geometry, if it has been clipped to an image


class Layer(NamedTuple):
    """The features of a vector file, or of one of its layers."""

    file: Path
    name: str  # the file's stem, or the layer's own name in a file that has several
    features: list[Feature]
    crs: str | None = None  # as the file states it
    image: str | None = None  # the path of its image, if the file states it
    page: int | None = None  # of its image, if the file says that the whole layer is for one


def class_names(rows: Sequence[Mapping[str, Any]]) -> list[str | None]:
    """Return the class of each feature, from its properties.

    The first of `CLASS_KEYS` that a feature has a value for decides. QuPath's `classification`, which is an object,
    comes before all. Any other column of that name is ignored if the layer has a `class`.
    """
    properties = [{key.lower(): _as_name(value) for key, value in row.items()} for row in rows]
    keys = [key for key in CLASS_KEYS if any(values.get(key) for values in properties)]
    if any(isinstance(row.get("classification"), dict) for row in rows):
        keys.insert(0, "classification")
    elif "class" in keys:
        keys = [key for key in keys if not key.startswith("classifica")]
    names = []
    for values in properties:
        candidates = (values[key] for key in keys if values.get(key))
        names.append(next(candidates, None))
    return names


def _as_name(value: Any) -> str | None:
    if isinstance(value, dict):  # QuPath stores a derived class as a list of names
        names = value.get("names")
        joined_names = ": ".join(map(str, names)) if isinstance(names, list) else None
        value = value.get("name") or joined_names
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    if value is None or is_nan:
        return None
    return class_name(value) or None


def checked_geometry(geometry: Any) -> Any:
    """Return a geometry as a 2D Polygon or MultiPolygon, or raise a ValueError that says why it is neither."""
    if geometry is None or geometry.is_empty or not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise ValueError("it has no usable geometry")
    polygons = as_polygons(geometry)
    if not polygons:
        raise ValueError(f"a {geometry.geom_type} has no area")
    return shapely.force_2d(polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons))
