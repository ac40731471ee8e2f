"""GeoJSON, as QGIS saves it in map coordinates and as QuPath exports it in pixels."""

from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from ..text_files import UnreadableError, read_json
from .drawn_shapes import PARSE_ERRORS
from .features import Feature, Layer, Plane, checked_geometry, class_names
from .layers import read_layers
from .record_builder import RecordBuilder
from .records import Dataset
from .source import Source

# QuPath's kinds of object, with the ids that its version 0.2 wrote.
DETECTIONS = ("cell", "detection", "PathCellObject", "PathDetectionObject")
ANNOTATIONS = ("annotation", "PathAnnotationObject")
CONTAINERS = ("root", "tmaCore", "tma_core", "PathRootObject", "TMACoreObject")

JsonObject = dict[str, Any]


def detect(source: Source) -> list[Path]:
    """Return the files that end in .geojson."""
    return source.with_suffix(".geojson")


def detect_json(source: Source) -> list[Path]:
    """Return the GeoJSON files that end in .json, as QuPath's did before version 0.3."""
    return source.json_files(b'"Feature', _is_geojson)


def read(files: list[Path], source: Source) -> Dataset:
    """Read each file as one layer."""
    builder = RecordBuilder()
    layers = []
    for file in files:
        try:
            layers.append(_read_layer(file, builder))
        except UnreadableError as error:
            builder.add_fault(file, "", error.cause, "image skipped")
    return read_layers(layers, source.search, builder)


def _is_geojson(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and first.get("type") in ("FeatureCollection", "Feature")


def _read_layer(file: Path, builder: RecordBuilder) -> Layer:
    """Read a FeatureCollection, a single feature or a bare list of features."""
    document = read_json(file)
    members = document if isinstance(document, dict) else {}
    entries = members.get("features", [document]) if members else document
    is_geojson = _is_geojson(document) or document == []
    if not is_geojson or not isinstance(entries, list):
        raise UnreadableError(file, "not GeoJSON, which has a list of features")

    features, valid_entries = [], []
    for place, entry in _flatten_hierarchy(entries, "feature "):
        try:
            features.append(Feature(place, None, _geometry(entry), _plane(entry["geometry"])))
            valid_entries.append(entry)
        except ValueError as error:
            builder.add_fault(file, place, error, "object skipped")
    names = class_names([_properties(entry) for entry in valid_entries])
    features = [feature._replace(name=name) for feature, name in zip(features, names, strict=True)]
    features = _without_regions(features, [_kind(entry) in DETECTIONS for entry in valid_entries])

    page = members["page"] if isinstance(members.get("page"), int) else None
    image = members["image"] if isinstance(members.get("image"), str) else None
    return Layer(file, file.stem, features, _stated_crs(file, members), image, page)


def _flatten_hierarchy(entries: list[Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield the objects of QuPath's hierarchy, except those that only mark the region of their children."""
    for number, entry in enumerate(entries, 1):
        members = (entry if isinstance(entry, dict) else {}) | _properties(entry)
        children = members.get("childObjects") or members.get("children")
        children = [child for child in children if _is_geojson(child)] if isinstance(children, list) else []
        if not _is_region(entry, children):
            yield f"{prefix}{number}", entry
        yield from _flatten_hierarchy(children, f"{prefix}{number}.")


def _is_region(entry: Any, children: list[Any]) -> bool:
    """Return whether this is an annotation in which cells were detected, or one without a class that has children."""
    if not children or _kind(entry) in DETECTIONS:
        return _kind(entry) in CONTAINERS
    has_class = any(class_names([_properties(entry)]))
    return not has_class or any(_kind(child) not in ANNOTATIONS for child in children)


def _without_regions(features: list[Feature], is_detection: list[bool]) -> list[Feature]:
    """Drop the annotations without a class that contain detections, which QuPath's flat export lists beside them."""
    detections = [feature.geometry for feature in compress(features, is_detection)]
    if not detections:
        return features
    centres = shapely.STRtree(shapely.centroid(detections))

    def contains_detections(feature: Feature) -> bool:
        return len(centres.query(shapely.make_valid(feature.geometry), "contains")) > 0

    return [
        feature
        for feature, detected in zip(features, is_detection, strict=True)
        if detected or feature.name or not contains_detections(feature)
    ]


def _properties(entry: Any) -> JsonObject:
    properties = entry.get("properties") if isinstance(entry, dict) else None
    return properties if isinstance(properties, dict) else {}


def _kind(entry: Any) -> Any:
    """Return QuPath's object type, such as "cell", wherever its version stores it."""
    properties = _properties(entry)
    legacy_id = entry.get("id") if isinstance(entry, dict) else None
    return properties.get("objectType") or properties.get("object_type") or legacy_id


def _geometry(entry: Any) -> Any:
    try:
        with np.errstate(invalid="ignore"):
            geometry = shape(entry["geometry"])
    except (*PARSE_ERRORS, ShapelyError):
        geometry = None
    return checked_geometry(geometry)


def _plane(members: JsonObject) -> Plane | None:
    plane = members.get("plane")
    if plane is None:
        return None
    if not isinstance(plane, dict) or not all(isinstance(plane.get(axis, 0), int) for axis in "zt"):
        raise ValueError("its plane needs whole numbers for z and t")
    return plane.get("z", 0), plane.get("t", 0)


def _stated_crs(file: Path, members: JsonObject) -> str | None:
    if not members.get("crs"):
        return None
    name = _properties(members["crs"]).get("name")
    if not isinstance(name, str):
        raise UnreadableError(file, "its `crs` is not a name such as EPSG:32611")
    return name
