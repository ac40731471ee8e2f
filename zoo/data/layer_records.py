"""Building records from the layers placed on each image: merging them, naming classes, and grouping by page."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ..errors import ZooError
from ..media.image_parts import page_of_plane
from .classes import UNNAMED
from .drawn_shapes import RawSample, Shape, Size, build_dataset
from .features import Feature, Layer
from .file_search import image_ids_from_paths
from .geometry import outlines
from .pairing import ImageSearch
from .record_builder import RecordBuilder, cause_in
from .records import Dataset
from .splits import split_of
from .values import name_key

DUPLICATE_IOU = 0.5


class PlacedLayer(NamedTuple):
    """One layer's features on one image, in its pixels."""

    layer: Layer
    image: Path
    features: list[Feature]
    matched_by_name: bool  # whether the layer names the image, or is named after it


def dataset_from_layers(placed_layers: list[PlacedLayer], search: ImageSearch, builder: RecordBuilder) -> Dataset:
    """Make a record for each labelled page of each image."""
    placed_layers = _without_duplicates(placed_layers, search)
    placed_layers = _with_classes(placed_layers, builder)
    samples = _make_samples(placed_layers, search, builder)
    return build_dataset(samples, _read_shape, search, builder)


def layer_split(layer: Layer, search: ImageSearch) -> str | None:
    """Return the split of a layer that is not named after an image, and so may be named after its split."""
    return split_of(layer.file.parent.relative_to(search.root) / layer.name)


def _without_duplicates(placed_layers: list[PlacedLayer], search: ImageSearch) -> list[PlacedLayer]:
    """Drop objects that several layers repeat. Refuse layers that are versions, or splits, of one image's labels."""
    by_image = defaultdict(list)
    for placed in placed_layers:
        by_image[placed.image, placed.layer.page].append(placed)
    kept = []
    for (image, _), group in by_image.items():
        layer_of_split = {
            layer_split(placed.layer, search): placed.layer for placed in group if not placed.matched_by_name
        }
        if len(layer_of_split) > 1 and None not in layer_of_split:
            first, second, *_ = layer_of_split.values()
            raise ZooError(
                f"{_title(first)} and {_title(second)} are for different splits, and both lie on {image.name}. "
                "Cut the image into one for each split, or join the layers, so that a strip is held out."
            )
        kept += _without_repeated_objects(group) if len(group) > 1 else group
    return kept


def _without_repeated_objects(layers: list[PlacedLayer]) -> list[PlacedLayer]:
    """Drop the objects that an earlier layer on the same image has. Refuse two layers that are mostly the same."""
    features = [feature for placed in layers for feature in placed.features]
    layer_of = [index for index, placed in enumerate(layers) for _ in placed.features]
    geometries = shapely.make_valid(np.array([feature.geometry for feature in features], object))
    overlapping = shapely.STRtree(geometries).query(geometries, "intersects")  # [2, pairs]
    original_of: dict[int, int] = {}  # for each repeated row of `features`, the layer that has it already
    for row, other in overlapping.T.tolist():
        is_same_class = features[row].name == features[other].name
        is_same_plane = features[row].plane == features[other].plane
        if layer_of[other] < layer_of[row] and is_same_class and is_same_plane:
            intersection = geometries[row].intersection(geometries[other]).area
            union = geometries[row].union(geometries[other]).area
            if intersection > DUPLICATE_IOU * union:
                original_of[row] = layer_of[other]

    repeats = Counter((original, layer_of[row]) for row, original in original_of.items())
    for (first_index, second_index), count in repeats.items():
        first, second = layers[first_index], layers[second_index]
        if 2 * count > min(len(first.features), len(second.features)):
            titles = f"{_title(first.layer)} and {_title(second.layer)}"
            raise ZooError(f"{titles} could each be the annotations. Name the one that you mean.")

    dropped = {(layer_of[row], features[row].place) for row in original_of}
    result = []
    for index, placed in enumerate(layers):
        kept = [feature for feature in placed.features if (index, feature.place) not in dropped]
        result.append(placed._replace(features=kept))
    return result


def _title(layer: Layer) -> str:
    return str(layer.file) if layer.name == layer.file.stem else f"the layer {layer.name} of {layer.file}"


def _with_classes(placed_layers: list[PlacedLayer], builder: RecordBuilder) -> list[PlacedLayer]:
    """Assign a class in layers that state none: the layer's name if several are for one image, or else `UNNAMED`."""
    names_on = defaultdict(set)  # for each image, the names of its layers that may be class names
    for placed in placed_layers:
        if name_key(placed.layer.name) not in name_key(placed.image.name) and not placed.layer.image:
            names_on[placed.image].add(placed.layer.name)
    class_layers = {name for names in names_on.values() if len(names) > 1 for name in names}

    result = []
    for placed in placed_layers:
        if placed.features and not any(feature.name for feature in placed.layer.features):
            layer_name = placed.layer.name.removeprefix(placed.image.stem).lstrip("-_. ")
            name = layer_name if placed.layer.name in class_layers else UNNAMED
            cause = "some files' features have no property `class` or `label`"
            builder.add_fault(placed.layer.file.parent, "", cause, f"their class is {name!r}")
            placed = placed._replace(features=[feature._replace(name=name) for feature in placed.features])
        result.append(placed)
    return result


def _make_samples(placed_layers: list[PlacedLayer], search: ImageSearch, builder: RecordBuilder) -> list[RawSample]:
    """Return the labels of each page of each image, from all the layers that are for it."""
    files = list(dict.fromkeys(placed.layer.file for placed in placed_layers))
    images = list(dict.fromkeys(placed.image for placed in placed_layers))
    ids = dict(zip(files, image_ids_from_paths(files), strict=True))
    ids.update(zip(images, image_ids_from_paths(images), strict=True))
    samples: dict[tuple[Path, int], RawSample] = {}
    for placed in placed_layers:
        file = placed.layer.file
        has_own_file = placed.matched_by_name and placed.layer.name == file.stem and placed.layer.page is None
        image_id = ids[file if has_own_file else placed.image]
        split = None if placed.matched_by_name else layer_split(placed.layer, search)
        for page, features in _features_by_page(placed, builder).items():
            empty = RawSample(file, "", image_id, [], [], split=split, image=placed.image, page=page)
            sample = samples.setdefault((placed.image, page or 0), empty)
            origin = "" if sample.file == file else f" of {file}"
            for feature in features:
                place = feature.place + origin
                sample.entries.append((place, feature._replace(place=place)))
    return list(samples.values())


def _features_by_page(placed: PlacedLayer, builder: RecordBuilder) -> dict[int | None, list[Feature]]:
    """Group a layer's features by their page of the image, which is None if the layer does not say."""
    layer, image, features, _ = placed
    if layer.page is not None or not any(feature.plane for feature in features):
        return {layer.page: features}
    by_plane = defaultdict(list)
    for feature in features:
        by_plane[feature.plane or (0, 0)].append(feature)  # QuPath states no plane for the first
    by_page: dict[int | None, list[Feature]] = defaultdict(list)
    for plane, plane_features in sorted(by_plane.items()):
        try:
            page = page_of_plane(image, *plane)
        except ZooError as error:
            for feature in plane_features:
                builder.add_fault(layer.file, feature.place, cause_in(error, layer.file), "object skipped")
        else:
            by_page[page] += plane_features
    return by_page


def _read_shape(feature: Feature, size: Size) -> list[Shape]:
    shape = Shape("outline", feature.name or "", group=feature.place, uncut_points=feature.uncut_points)
    return [shape._replace(points=points) for points in outlines(feature.geometry)]
