"""From layers of features to records: which images each layer is for, and which page each feature is on."""

from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ..errors import ZooError
from ..media.georeference import georeference_of, parse_crs
from ..media.image_parts import page_of_plane
from ..media.images import displayed_size
from ..media.label_images import find_label_images
from .classes import UNNAMED
from .drawn_shapes import Page, Shape, Size, read_pages
from .features import Feature, Layer
from .file_search import image_ids_from_paths
from .geometry import outlines
from .layer_rules import labelled_maps, may_be_for, on_the_same_maps, shortened_names, without_other_dates
from .pairing import ImageSearch, Wanted, path_as_written
from .placing import Canvas, Placed, in_pixels, on_maps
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


def read_layers(layers: list[Layer], search: ImageSearch, builder: RecordBuilder) -> Dataset:
    """Lay each layer on the image that it names or is named after, or else on the maps that it lies on.

    Args:
        layers: Those of all the files.
        search: Where the images are.
        builder: Collects the faults.
    """
    placer = Placer(search, builder)
    layers = [layer for layer in layers if placer.has_known_system(layer)]
    labelled: list[Labelled] = []
    unpaired = defaultdict(list)
    for layer, image in zip(layers, _namesakes(layers, search), strict=True):
        if isinstance(image, Path):
            labelled += placer.on_image(layer, image, is_namesake=True)
        elif layer.image or "could be" in image:
            builder.add_fault(layer.file, "", image, "image skipped")
        else:
            unpaired[layer.file.parent, _split(layer, search)].append((layer, image))

    taken = {each.image for each in labelled}
    by_place: dict[tuple[Path | None, str | None], list[tuple[Layer, str]]] = defaultdict(list)
    for (folder, split), own in unpaired.items():
        by_place[placer.nearest_place(folder, split), split] += own
    for (place, split), own in by_place.items():
        images = [image for image in placer.images_for(place, split) if image not in taken] if place else []
        labelled += placer.among(own, images, is_only_image=not taken)
    pages = _pages(_with_classes(_without_copies(labelled, search), builder), search, builder)
    return read_pages(pages, _read_shape, search, builder)


def _namesakes(layers: list[Layer], search: ImageSearch) -> list[Path | str]:
    """Return the image that each layer names or is named after, or the reason that there is none."""
    wanted = []
    for layer in layers:
        folder, split = layer.file.parent, split_of(layer.file.parent.relative_to(search.root))
        if layer.image:
            wanted.append(Wanted([layer.image, layer.name], folder, split))
        else:
            names = dict.fromkeys((layer.name, layer.file.stem))
            wanted.append(Wanted([f"{folder.as_posix()}/{name}" for name in names], folder, split, layer.file))
    stated = [each.image and not search.images and path_as_written(each.file.parent, each.image) for each in layers]
    pairs = iter(search.pair([each for each, image in zip(wanted, stated, strict=True) if not image]))
    return [image or next(pairs).image for image in stated]


def _split(layer: Layer, search: ImageSearch) -> str | None:
    """Return the split of a layer that is not named after an image, and so may be named after its split."""
    return split_of(layer.file.parent.relative_to(search.root) / layer.name)


class Placer:
    """Lays layers on images, and notes a fault for whatever does not fit."""

    def __init__(self, search: ImageSearch, builder: RecordBuilder) -> None:
        self.search = search
        self.builder = builder
        self.images_for = cache(self._images_for)

    def has_known_system(self, layer: Layer) -> bool:
        try:
            if layer.crs and not layer.crs.endswith("CRS84"):  # which needs no GDAL until it meets a map
                parse_crs(layer.crs)
        except ZooError as error:
            self._skip(layer, error)
            return False
        return True

    def nearest_place(self, folder: Path, split: str | None) -> Path | None:
        """Return the first folder that holds images for a layer in `folder`."""
        return next((place for place in self.search.places(folder) if self.images_for(place, split)), None)

    def _images_for(self, place: Path, split: str | None) -> list[Path]:
        """Return the images in a split's own folder or, if it has none, those outside the other splits' folders."""
        images = self.search.images_in(place)
        masks = find_label_images(images, place)
        by_split = defaultdict(list)
        for image in images:
            if image not in masks:
                by_split[split_of(image.parent.relative_to(place))].append(image)
        if split is None:
            return [image for own in by_split.values() for image in own]
        return by_split[split] or by_split[None]

    def on_image(self, layer: Layer, image: Path, is_namesake: bool) -> list[Labelled]:
        """Lay a layer on the one image that it is for."""
        try:
            canvas = _canvas(image)
            if canvas.georeference:
                (placed,) = on_maps([layer], [canvas])
                if isinstance(placed, ZooError):
                    raise placed
            else:
                placed, is_turned = in_pixels(layer, canvas)
                if is_turned:
                    cause = "some files have negative y, as QGIS draws on an image that is no map"
                    self.builder.add_fault(layer.file.parent, "", cause, "read as pixels from the top")
        except ZooError as error:
            self._skip(layer, error)
            return []
        self._note_lost(layer, len(placed))
        if layer.features and not placed:
            return []
        return [Labelled(layer, image, [each.feature for each in placed], is_namesake)]

    def among(self, unpaired: list[tuple[Layer, str]], images: list[Path], is_only_image: bool) -> list[Labelled]:
        """Lay layers that are named after no image on the maps among `images`, or on the only image there is.

        Args:
            unpaired: Each layer, with the reason that no image has its name.
            images: Those near the layers that have no layer of their own.
            is_only_image: Whether no other image has a layer of its own, so that one of `images` is alone.
        """
        maps = []
        for image in images:
            try:
                if (canvas := _canvas(image)).georeference:
                    maps.append(canvas)
            except ZooError as error:
                self.builder.add_fault(image, "", cause_in(error, image), "image skipped")
        if maps:
            return self._on_maps([layer for layer, _ in unpaired], maps)

        labelled = []
        by_stem = defaultdict(list)
        for image in images:
            by_stem[name_key(image.stem).removesuffix(".ome")].append(image)
        for layer, refusal in unpaired:
            namesakes = next(filter(None, map(by_stem.get, shortened_names(layer.name))), [])
            if len(namesakes) == 1:
                labelled += self.on_image(layer, namesakes[0], is_namesake=False)
            elif len(images) == 1 and is_only_image and may_be_for(layer, images[0]):
                labelled += self.on_image(layer, images[0], is_namesake=False)
            elif len(images) == 1:
                self._skip(layer, f"it is not named after {images[0].name} (if it is for that image, name it so)")
            else:
                self._skip(layer, refusal)
        return labelled

    def _on_maps(self, layers: list[Layer], maps: list[Canvas]) -> list[Labelled]:
        placed_on: dict[Path, list[Placed]] = {}
        for canvas, placed in zip(maps, on_maps(layers, maps), strict=True):
            if isinstance(placed, ZooError):
                self.builder.add_fault(canvas.path, "", cause_in(placed, canvas.path), "image skipped")
            else:
                placed_on[canvas.path] = placed
        placed_on = {image: placed_on[image] for image in labelled_maps(placed_on)}

        features_on: dict[int, dict[Path, list[Feature]]] = defaultdict(lambda: defaultdict(list))
        for image, placed in placed_on.items():
            for each in placed:
                features_on[each.layer][image].append(each.feature)
        for index, own in features_on.items():
            features_on[index] = without_other_dates(layers[index], own)
        ambiguous = on_the_same_maps(layers, features_on)
        labelled = []
        for index, layer in enumerate(layers):
            own = features_on[index]
            if index in ambiguous:
                first, second, *_ = ambiguous[index]
                self._skip(layer, f"it could be for {first.name} or {second.name} (name each file after its image)")
                continue
            self._note_lost(layer, len({feature.place for features in own.values() for feature in features}))
            labelled += [Labelled(layer, image, features, is_namesake=False) for image, features in own.items()]
        return labelled

    def _note_lost(self, layer: Layer, placed_count: int) -> None:
        if lost := len(layer.features) - placed_count:
            cause = f"{lost} of its {len(layer.features)} features lie on no image"
            self.builder.add_fault(layer.file, "", cause, "left out" if placed_count else "image skipped")

    def _skip(self, layer: Layer, cause: object) -> None:
        self.builder.add_fault(layer.file, "", cause_in(cause, layer.file), "image skipped")


def _canvas(image: Path) -> Canvas:
    return Canvas(image, *displayed_size(image), georeference_of(image))


def _without_copies(labelled: list[Labelled], search: ImageSearch) -> list[Labelled]:
    """Keep an object once that several layers have. Refuse layers that are versions, or splits, of one image's."""
    by_image = defaultdict(list)
    for each in labelled:
        by_image[each.image, each.layer.page].append(each)
    kept = []
    for (image, _), own in by_image.items():
        if splits := {_split(each.layer, search): each.layer for each in own if not each.is_namesake}:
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
        split = None if each.is_namesake else _split(each.layer, search)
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
