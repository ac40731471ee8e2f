"""GeoJSON, as QGIS saves it for a map, and as QuPath exports it in pixels."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError
from ..media.georeference import LON_LAT, Georeference, georeference_of
from ..media.images import displayed_size
from ..media.outlines import joined
from ..text_files import UnreadableError, read_json
from .drawn_shapes import SIGNS_OF_DAMAGE, Page, Shape, Size, read_pages
from .file_search import ImageSearch, image_ids_from_paths, images_in, match_as_written
from .record_builder import RecordBuilder
from .records import Dataset
from .splits import split_of

CLASS_KEYS = ("classification", "class", "class_name", "classname", "label", "category", "species")
CLASS_NAME = "object"  # where no feature has one
# An authority and its code. GDAL would take any other text for a file or an address, and read that.
CRS_NAME = re.compile(r"(?:urn:ogc:def:crs:)?(EPSG|ESRI|OGC|IGNF):(?:[\d.]*:)?(\w+)", re.IGNORECASE)


class Feature(NamedTuple):
    place: str
    name: Any
    polygons: list[list[np.ndarray]]  # each as its outer ring, and then its holes


def is_geojson(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and first.get("type") in ("FeatureCollection", "Feature")


def read_files(files: list[Path], search: ImageSearch) -> Dataset:
    builder = RecordBuilder()
    pages = []
    for file, image_id in zip(files, image_ids_from_paths(files), strict=True):
        try:
            document = read_json(file)
            if not is_geojson(document) and file.suffix.lower() == ".json":
                continue
            features = _features(file, document, builder)
            images = _images_of(file, document, search, is_alone=len(files) == 1)
            own = [_page(file, image, features, document) for image in images]
        except UnreadableError as error:
            builder.add_fault(file, "", error.cause, "image skipped")
            continue
        if len(own) > 1:  # an image without any label is more likely not labelled than empty
            own = [page for page in own if page.entries]
        if lost := len(features) - len({place for page in own for place, _ in page.entries}):
            cause = f"{lost} of its {len(features)} features lie on no image"
            builder.add_fault(file, "", cause, "image skipped" if lost == len(features) else "left out")
            own = [page for page in own if page.entries]
        pages += [page if len(images) > 1 else page._replace(image_id=image_id) for page in own]
    return read_pages(pages, _read_shape, search, builder)


def _features(file: Path, document: Any, builder: RecordBuilder) -> list[Feature]:
    entries = document.get("features", [document]) if isinstance(document, dict) else document
    if not (is_geojson(document) or document == []) or not isinstance(entries, list):
        raise UnreadableError(file, "not GeoJSON, which has a list of features")
    features = []
    for number, entry in enumerate(entries, 1):
        try:
            features.append(Feature(f"feature {number}", _class_of(entry), _polygons(entry["geometry"])))
        except SIGNS_OF_DAMAGE as error:
            cause = str(error) if isinstance(error, ZooError) else "it has no usable geometry"
            builder.add_fault(file, f"feature {number}", cause, "object skipped")
    if features and all(feature.name is None for feature in features):
        cause = "some files' features have no property `class` or `label`"
        builder.add_fault(file.parent, "", cause, f"their class is {CLASS_NAME!r}")
        return [feature._replace(name=CLASS_NAME) for feature in features]
    return features


def _class_of(entry: dict[str, Any]) -> Any:
    properties = {key.lower(): value for key, value in (entry.get("properties") or {}).items()}
    name = next((properties[key] for key in CLASS_KEYS if properties.get(key) is not None), None)
    # QuPath gives a derived class as its several names.
    return name.get("name") or ": ".join(name["names"]) if isinstance(name, dict) else name


def _polygons(geometry: dict[str, Any]) -> list[list[np.ndarray]]:
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        raise ZooError(f"a {geometry['type']} has no area")
    parts = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
    polygons = [[np.array(ring, float)[:, :2] for ring in rings] for rings in parts]
    if not polygons or not all(
        rings[0].shape[1] == 2 and np.isfinite(np.concatenate(rings)).all() for rings in polygons
    ):
        raise ValueError
    return polygons


def _images_of(file: Path, document: Any, search: ImageSearch, is_alone: bool) -> list[Path]:
    """Gives the image that the file names or is named after. A lone file may also be for all that are there."""
    stated = document.get("image") if isinstance(document, dict) else None
    if isinstance(stated, str) and not search.images and (match := match_as_written(file.parent, stated)):
        return match.paths  # a search by name would first find predict's drawing of it
    names = [stated, file.stem] if isinstance(stated, str) else [file.stem]
    (image,) = search.locate([names], file.parent, split_of(file.parent.relative_to(search.root)))
    if isinstance(image, Path):
        if stated and not search.images and image.parent.resolve() == file.resolve().parent.parent:
            cause = f"its image {stated!r} has moved, and {image.name} may be a drawing of it"
            raise UnreadableError(file, f"{cause} (--images says where the images are)")
        return [image]
    present = images_in(search.images or search.root) if is_alone and not stated else []
    maps = present if len(present) == 1 else [path for path in present if georeference_of(path)]
    if not maps:
        raise UnreadableError(file, image)
    return maps


def _page(file: Path, image: Path, features: list[Feature], document: Any) -> Page:
    """Gives the features that lie on an image, in its pixels."""
    place = georeference_of(image)
    crs = _stated_crs(file, document)
    if place is None and crs:
        raise UnreadableError(file, f"it is on a map, and {image.name} does not say where it lies")
    rings = [ring for feature in features for polygon in feature.polygons for ring in polygon]
    try:
        height, width = displayed_size(image)
        if place and rings:
            points = np.concatenate(rings)
            in_pixels = place.to_pixels(points, crs or _implied_crs(points, place))
            rings = np.split(in_pixels, np.cumsum([len(ring) for ring in rings])[:-1])
    except ZooError as error:
        raise UnreadableError(file, str(error).rstrip(".")) from None

    placed = iter(rings)
    entries = []
    for feature in features:
        polygons = [[next(placed) for _ in polygon] for polygon in feature.polygons]
        points = np.concatenate([polygon[0] for polygon in polygons])
        if (points.max(0) > 0).all() and (points.min(0) < (width, height)).all():
            entries.append((feature.place, feature._replace(polygons=polygons)))
    return Page(file, "", image.stem, [], entries, image=image)


def _stated_crs(file: Path, document: Any) -> str | None:
    if not isinstance(document, dict) or not document.get("crs"):
        return None
    try:
        match = CRS_NAME.fullmatch(document["crs"]["properties"]["name"])
    except (TypeError, KeyError):
        match = None
    if match is None:
        raise UnreadableError(file, "its `crs` is no name such as EPSG:32611")
    return f"{match[1].upper()}:{match[2]}"


def _implied_crs(points: np.ndarray, place: Georeference) -> Any:
    """GeoJSON is in degrees. Some tools write a map's own metres without saying so, which degrees cannot be."""
    return LON_LAT if (np.abs(points) <= (360, 90)).all() else place.crs


def _read_shape(feature: Feature, size: Size) -> list[Shape]:
    outlines = [Shape("outline", feature.name, joined(rings), group=feature.place) for rings in feature.polygons]
    # On a map it is no fault to cross an image's edge.
    points = np.concatenate([outline.points for outline in outlines]).clip(0, size[::-1])
    return [*outlines, Shape("box", feature.name, points, group=feature.place)]
