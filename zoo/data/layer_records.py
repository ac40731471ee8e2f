"""From the layers that lie on each image to records: joining them, naming their classes, and sorting them by page."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ..errors import ZooError
from ..media.image_parts import page_of_plane
from .classes import UNNAMED
from .drawn_shapes import Page, Shape, Size, read_pages
from .features import Feature, Layer
from .file_search import image_ids_from_paths
from .geometry import outlines
from .pairing import ImageSearch
from .record_builder import RecordBuilder, cause_in
from .records import Dataset
from .splits import split_of
from .values import name_key

SAME_OBJECT = 0.5  # IoU


class Labelled(NamedTuple):
    """One layer's features on one image, in its pixels."""

    layer: Layer
    image: Path
    features: list[Feature]
    is_namesake: bool  # whether the layer names the image, or is named after it


def read_labelled(labelled: list[Labelled], search: ImageSearch, builder: RecordBuilder) -> Dataset:
    """Make a record for each labelled page of each image."""
    pages = _pages(_with_classes(_without_copies(labelled, search), builder), search, builder)
    return read_pages(pages, _read_shape, search, builder)


def layer_split(layer: Layer, search: ImageSearch) -> str | None:
    """Return the split of a layer that is not named after an image, and so may be named after its split."""
    return split_of(layer.file.parent.relative_to(search.root) / layer.name)


def _without_copies(labelled: list[Labelled], search: ImageSearch) -> list[Labelled]:
    """Keep an object once that several layers have. Refuse layers that are versions, or splits, of one image's."""
    by_image = defaultdict(list)
    for each in labelled:
        by_image[each.image, each.layer.page].append(each)
    kept = []
    for (image, _), own in by_image.items():
        if splits := {layer_split(each.layer, search): each.layer for each in own if not each.is_namesake}:
            first, *others = splits.values()
            if others and None not in splits:
                raise ZooError(
                    f"{_title(first)} and {_title(others[0])} are for different splits, and both lie on {image.name}. "
                    "Cut the image into one for each split, or join the layers, so that a strip is held out."
                )
        kept += _without_repeated_objects(own) if own[1:] else own
    return kept


def _without_repeated_objects(layers: list[Labelled]) -> list[Labelled]:
    features = [(index, feature) for index, each in enumerate(layers) for feature in each.features]
    geometries = shapely.make_valid(np.array([feature.geometry for _, feature in features], object))
    original_of: dict[int, int] = {}  # the layer that has it already, for each row of `features`
    for row, other in shapely.STRtree(geometries).query(geometries, "intersects").T.tolist():
        (index, feature), (other_index, other_feature) = features[row], features[other]
        if other_index < index and (feature.name, feature.plane) == (other_feature.name, other_feature.plane):
            shared = geometries[row].intersection(geometries[other]).area
            if shared > SAME_OBJECT * geometries[row].union(geometries[other]).area:
                original_of[row] = other_index

    repeats = Counter((original, features[row][0]) for row, original in original_of.items())
    for (first, second), count in repeats.items():
        if 2 * count > min(len(layers[first].features), len(layers[second].features)):
            titles = _title(layers[first].layer), _title(layers[second].layer)
            raise ZooError("{} and {} could each be the annotations. Name the one that you mean.".format(*titles))
    dropped = {(features[row][0], features[row][1].place) for row in original_of}
    return [
        each._replace(features=[feature for feature in each.features if (index, feature.place) not in dropped])
        for index, each in enumerate(layers)
    ]


def _title(layer: Layer) -> str:
    return str(layer.file) if layer.name == layer.file.stem else f"the layer {layer.name} of {layer.file}"


def _with_classes(labelled: list[Labelled], builder: RecordBuilder) -> list[Labelled]:
    """Name the features of layers that state no class: after the layer, where several are for one image."""
    names_on = defaultdict(set)
    for each in labelled:
        if name_key(each.layer.name) not in name_key(each.image.name) and not each.layer.image:
            names_on[each.image].add(each.layer.name)
    class_layers = {name for names in names_on.values() if len(names) > 1 for name in names}

    result = []
    for each in labelled:
        if each.features and not any(feature.name for feature in each.layer.features):
            own_name = each.layer.name.removeprefix(each.image.stem).lstrip("-_. ")
            name = own_name if each.layer.name in class_layers else UNNAMED
            cause = "some files' features have no property `class` or `label`"
            builder.add_fault(each.layer.file.parent, "", cause, f"their class is {name!r}")
            each = each._replace(features=[feature._replace(name=name) for feature in each.features])
        result.append(each)
    return result


def _pages(labelled: list[Labelled], search: ImageSearch, builder: RecordBuilder) -> list[Page]:
    """Return the labels of each page of each image, from all the layers that are for it."""
    files = list(dict.fromkeys(each.layer.file for each in labelled))
    images = list(dict.fromkeys(each.image for each in labelled))
    ids = dict(zip([*files, *images], [*image_ids_from_paths(files), *image_ids_from_paths(images)], strict=True))
    pages: dict[tuple[Path, int], Page] = {}
    for each in labelled:
        file = each.layer.file
        has_own_file = each.is_namesake and each.layer.name == file.stem and each.layer.page is None
        image_id = ids[file if has_own_file else each.image]
        split = None if each.is_namesake else layer_split(each.layer, search)
        for number, features in _by_page(each, builder).items():
            empty = Page(file, "", image_id, [], [], split=split, image=each.image, page=number)
            page = pages.setdefault((each.image, number or 0), empty)
            origin = "" if page.file == file else f" of {file}"
            page.entries.extend((each.place + origin, each._replace(place=each.place + origin)) for each in features)
    return list(pages.values())


def _by_page(labelled: Labelled, builder: RecordBuilder) -> dict[int | None, list[Feature]]:
    """Sort a layer's features by the page that they are on, which is None if the layer does not say."""
    layer, image, features, _ = labelled
    if layer.page is not None or not any(feature.plane for feature in features):
        return {layer.page: features}
    by_plane = defaultdict(list)
    for feature in features:
        by_plane[feature.plane or (0, 0)].append(feature)  # QuPath states no plane for the first
    by_page: dict[int | None, list[Feature]] = defaultdict(list)
    for plane, own in sorted(by_plane.items()):
        try:
            number = page_of_plane(image, *plane)
        except ZooError as error:
            for feature in own:
                builder.add_fault(layer.file, feature.place, cause_in(error, layer.file), "object skipped")
        else:
            by_page[number] += own
    return by_page


def _read_shape(feature: Feature, size: Size) -> list[Shape]:
    return [Shape("outline", feature.name or "", points, group=feature.place) for points in outlines(feature.geometry)]
