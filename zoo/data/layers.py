"""Laying layers of features on the images that they are for."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from ..errors import ZooError
from ..media.georeference import georeference_of, parse_crs
from ..media.images import displayed_size
from .features import Feature, Layer
from .layer_records import Labelled, layer_split, read_labelled
from .layer_rules import labelled_maps, may_be_for, on_the_same_maps, shortened_names, without_other_dates
from .pairing import ImageSearch, Pair, Wanted, path_as_written
from .placing import Canvas, Placed, in_pixels, on_maps
from .record_builder import RecordBuilder, cause_in
from .records import Dataset
from .splits import split_of
from .values import name_key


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
    for layer, pair in zip(layers, _namesakes(layers, search), strict=True):
        image = pair.image
        if isinstance(image, Path):
            labelled += placer.on_image(layer, image, is_namesake=True)
        elif layer.image or pair.candidates:
            builder.add_fault(layer.file, "", image, "image skipped")
        else:
            unpaired[layer.file.parent, layer_split(layer, search)].append((layer, image))

    taken = {each.image for each in labelled}
    by_place: dict[tuple[Path | None, str | None], list[tuple[Layer, str]]] = defaultdict(list)
    for (folder, split), own in unpaired.items():
        by_place[placer.nearest_place(folder, split), split] += own
    for (place, split), own in by_place.items():
        images = [image for image in placer.images_for(place, split) if image not in taken] if place else []
        labelled += placer.among(own, images, is_only_image=not taken)
    return read_labelled(labelled, search, builder)


def _namesakes(layers: list[Layer], search: ImageSearch) -> list[Pair]:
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
    return [Pair([image]) if image else next(pairs) for image in stated]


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
        masks = self.search.label_images(images, place)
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
