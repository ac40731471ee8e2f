"""Placing vector layers on the images that they are for."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from ..errors import ZooError
from ..media.georeference import georeference_of, parse_crs
from ..media.images import displayed_size
from ..text import plural
from .features import Feature, Layer
from .layer_records import PlacedLayer, dataset_from_layers, layer_split
from .layer_rules import ambiguous_layers, labelled_rasters, may_be_for, shortened_names, without_other_dates
from .pairing import ImageQuery, ImageSearch, Pair, path_as_written
from .placing import PlacedFeature, Raster, place_in_pixels, place_on_rasters
from .record_builder import RecordBuilder, cause_in
from .records import Dataset
from .splits import split_of
from .values import name_key


def read_layers(layers: list[Layer], search: ImageSearch, builder: RecordBuilder) -> Dataset:
    """Place each layer on the image that it names or is named after, or else on the georeferenced images under it.

    Args:
        layers: Those of all the files.
        search: Where the images are.
        builder: Collects the faults.
    """
    placer = LayerPlacer(search, builder)
    layers = [layer for layer in layers if placer.has_valid_crs(layer)]
    placed_layers: list[PlacedLayer] = []
    unpaired = defaultdict(list)
    for layer, pair in zip(layers, _match_by_name(layers, search), strict=True):
        image = pair.image  # or the reason that there is none
        if isinstance(image, Path):
            placed_layers += placer.place_on_image(layer, image, matched_by_name=True)
        elif layer.image or pair.candidates:
            builder.add_fault(layer.file, "", image, "image skipped")
        else:
            unpaired[layer.file.parent, layer_split(layer, search)].append((layer, image))

    taken = {placed.image for placed in placed_layers}
    by_image_folder: dict[tuple[Path | None, str | None], list[tuple[Layer, str]]] = defaultdict(list)
    for (folder, split), group in unpaired.items():
        by_image_folder[placer.nearest_image_folder(folder, split), split] += group
    for (image_folder, split), group in by_image_folder.items():
        nearby = placer.images_for(image_folder, split) if image_folder else []
        images = [image for image in nearby if image not in taken]
        placed_layers += placer.place_unpaired(group, images, is_only_image=not taken)
    return dataset_from_layers(placed_layers, search, builder)


def _match_by_name(layers: list[Layer], search: ImageSearch) -> list[Pair]:
    """Return the image that each layer names or is named after, or the reason that there is none."""
    queries = []
    stated_images = []  # for each layer, the image at exactly the path that it states
    for layer in layers:
        folder = layer.file.parent
        split = split_of(folder.relative_to(search.root))
        stated = path_as_written(folder, layer.image) if layer.image and not search.images else None
        stated_images.append(stated)
        if not layer.image:
            stems = dict.fromkeys((layer.name, layer.file.stem))
            names = [f"{folder.as_posix()}/{stem}" for stem in stems]
            queries.append(ImageQuery(names, folder, split, layer.file))
        elif not stated:
            queries.append(ImageQuery([layer.image, layer.name], folder, split))
    pairs = iter(search.pair(queries))
    return [Pair([image]) if image else next(pairs) for image in stated_images]


class LayerPlacer:
    """Place layers on images, and record a fault for whatever does not fit."""

    def __init__(self, search: ImageSearch, builder: RecordBuilder) -> None:
        self.search = search
        self.builder = builder
        self.images_for = cache(self._images_for)  # per instance, as a decorator would keep `self` alive

    def has_valid_crs(self, layer: Layer) -> bool:
        """Return whether the layer's CRS, if it states one, can be parsed. Record a fault if not."""
        try:
            if layer.crs and not layer.crs.endswith("CRS84"):  # which needs no GDAL until it meets a raster
                parse_crs(layer.crs)
        except ZooError as error:
            self._skip(layer, error)
            return False
        return True

    def nearest_image_folder(self, folder: Path, split: str | None) -> Path | None:
        """Return the first folder that holds images for a layer in `folder`."""
        return next((root for root in self.search.search_folders(folder) if self.images_for(root, split)), None)

    def _images_for(self, folder: Path, split: str | None) -> list[Path]:
        """Return the images in a split's own folder or, if it has none, those outside the other splits' folders."""
        images = self.search.images_in(folder)
        masks = self.search.label_images(images, folder)
        by_split = defaultdict(list)
        for image in images:
            if image not in masks:
                by_split[split_of(image.parent.relative_to(folder))].append(image)
        if split is None:
            return [image for split_images in by_split.values() for image in split_images]
        return by_split[split] or by_split[None]

    def place_on_image(self, layer: Layer, image: Path, matched_by_name: bool) -> list[PlacedLayer]:
        """Place a layer on the one image that it is for. The list is empty if it does not fit."""
        try:
            raster = _read_raster(image)
            if raster.georeference:
                (placed,) = place_on_rasters([layer], [raster])
                if isinstance(placed, ZooError):
                    raise placed
            else:
                placed, is_flipped = place_in_pixels(layer, raster)
                if is_flipped:
                    cause = "some files have negative y, as QGIS draws on an image that is not georeferenced"
                    self.builder.add_fault(layer.file.parent, "", cause, "read as pixels from the top")
        except ZooError as error:
            self._skip(layer, error)
            return []
        self._report_unplaced(layer, len(placed))
        if layer.features and not placed:
            return []
        return [PlacedLayer(layer, image, [part.feature for part in placed], matched_by_name)]

    def place_unpaired(
        self, unpaired: list[tuple[Layer, str]], images: list[Path], is_only_image: bool
    ) -> list[PlacedLayer]:
        """Place layers that are named after no image on the georeferenced `images`, or on the only image there is.

        Args:
            unpaired: Each layer, with the reason that no image has its name.
            images: Those near the layers that have no layer of their own.
            is_only_image: Whether no other image has a layer of its own, so that one of `images` is alone.
        """
        rasters = []
        for image in images:
            try:
                raster = _read_raster(image)
                if raster.georeference:
                    rasters.append(raster)
            except ZooError as error:
                self.builder.add_fault(image, "", cause_in(error, image), "image skipped")
        if rasters:
            return self._place_on_rasters([layer for layer, _ in unpaired], rasters)

        placed_layers = []
        by_stem = defaultdict(list)
        for image in images:
            by_stem[name_key(image.stem).removesuffix(".ome")].append(image)
        for layer, reason in unpaired:
            matches_by_prefix = (by_stem[name] for name in shortened_names(layer.name) if name in by_stem)
            name_matches = next(matches_by_prefix, [])
            if len(name_matches) == 1:
                placed_layers += self.place_on_image(layer, name_matches[0], matched_by_name=False)
            elif len(images) == 1 and is_only_image and may_be_for(layer, images[0]):
                placed_layers += self.place_on_image(layer, images[0], matched_by_name=False)
            elif len(images) == 1:
                self._skip(layer, f"it is not named after {images[0].name} (if it is for that image, name it so)")
            else:
                self._skip(layer, reason)
        return placed_layers

    def _place_on_rasters(self, layers: list[Layer], rasters: list[Raster]) -> list[PlacedLayer]:
        """Place layers by their coordinates, and skip any layer that could be for either of two rasters."""
        placed_on: dict[Path, list[PlacedFeature]] = {}
        for raster, placed in zip(rasters, place_on_rasters(layers, rasters), strict=True):
            if isinstance(placed, ZooError):
                self.builder.add_fault(raster.path, "", cause_in(placed, raster.path), "image skipped")
            else:
                placed_on[raster.path] = placed
        placed_on = {image: placed_on[image] for image in labelled_rasters(placed_on)}

        features_on: dict[int, dict[Path, list[Feature]]] = defaultdict(lambda: defaultdict(list))
        for image, placed in placed_on.items():
            for part in placed:
                features_on[part.layer][image].append(part.feature)
        for index, by_image in features_on.items():
            features_on[index] = without_other_dates(layers[index], by_image)
        ambiguous = ambiguous_layers(layers, features_on)
        placed_layers = []
        for index, layer in enumerate(layers):
            by_image = features_on[index]
            if index in ambiguous:
                first, second, *_ = ambiguous[index]
                self._skip(layer, f"it could be for {first.name} or {second.name} (name each file after its image)")
                continue
            placed_features = {feature.place for features in by_image.values() for feature in features}
            self._report_unplaced(layer, len(placed_features))
            placed_layers += [
                PlacedLayer(layer, image, features, matched_by_name=False) for image, features in by_image.items()
            ]
        return placed_layers

    def _report_unplaced(self, layer: Layer, placed_count: int) -> None:
        total = len(layer.features)
        if unplaced := total - placed_count:
            cause = f"no image lies under {unplaced:,} of its {plural(total, 'feature')}"
            self.builder.add_fault(layer.file, "", cause, "left out" if placed_count else "image skipped")

    def _skip(self, layer: Layer, cause: object) -> None:
        self.builder.add_fault(layer.file, "", cause_in(cause, layer.file), "image skipped")


def _read_raster(image: Path) -> Raster:
    return Raster(image, *displayed_size(image), georeference_of(image))
