"""The rules that decide which images a layer is for, if it is named after none. docs/data.md states them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from .features import Feature, Layer
from .placing import PlacedFeature
from .splits import SPLIT_WORDS, words_in
from .values import name_key

# A name of only these words says what a file holds, and cannot be meant for another image.
GENERAL_WORDS = {"label", "labels", "annotation", "annotations", "objects", "detections", "export", "features"}
GENERAL_WORDS |= {"polygons", "shapes", "regions", "rois", "cells", "nuclei", "qupath", "all", *SPLIT_WORDS}
MIN_OVERLAP = 0.5  # the share of a feature, or of a raster, from which that raster counts as labelled


def shortened_names(name: str) -> Iterator[str]:
    """Yield ever shorter prefixes of a name: `well1` for `well1_annotations`, but not `well` for `well_2`."""
    key = name_key(name)
    for separator in reversed(list(re.finditer(r"[-_. ]+", key))):
        if re.match(r"[^\W\d]", key[separator.end() :]):
            yield key[: separator.start()]


def may_be_for(layer: Layer, image: Path) -> bool:
    """Return whether a layer's name describes its content, and so cannot be the name of another image."""
    name = re.sub(r"\(\d+\)", "", layer.name)  # a browser numbers its downloads
    if re.search(r"\d", name):
        return False
    classes = {word for feature in layer.features for word in words_in(feature.name or "")}
    words = set(words_in(name))
    is_general = all(word in GENERAL_WORDS or {word, word.removesuffix("s")} & classes for word in words)
    image_is_numbered = bool(re.search(r"\d", image.stem))
    is_of_another_pattern = image_is_numbered and words.isdisjoint(words_in(image.stem))
    return (is_general and bool(words)) or is_of_another_pattern


def without_other_dates(layer: Layer, features_on: dict[Path, list[Feature]]) -> dict[Path, list[Feature]]:
    """Drop `site_2023.tif` for `trees_2019`, where `site_2019.tif` shows the same features."""
    shared = {image: _tokens(image.stem) & _tokens(layer.name) for image in features_on}
    most = max(map(len, shared.values()), default=0)
    best = {image for image in features_on if len(shared[image]) == most}
    shown = {feature.place for image in best for feature in features_on[image]}
    return {
        image: features
        for image, features in features_on.items()
        if image in best or any(feature.place not in shown for feature in features)
    }


def _tokens(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+", name_key(name)))


def labelled_rasters(placed_on: dict[Path, list[PlacedFeature]]) -> list[Path]:
    """Return the rasters that have been labelled, leaving out those that only the edge of an object reaches."""
    total_share: dict[tuple[int, str], float] = defaultdict(float)
    largest_share: dict[tuple[int, str], float] = defaultdict(float)
    for parts in placed_on.values():
        for part in parts:
            key = part.layer, part.feature.place
            total_share[key] += part.share
            largest_share[key] = max(largest_share[key], part.share)

    def is_main_part(part: PlacedFeature) -> bool:
        if max(part.share, part.cover) >= MIN_OVERLAP:
            return True
        key = part.layer, part.feature.place
        return part.share == largest_share[key] and total_share[key] >= MIN_OVERLAP

    return [image for image, parts in placed_on.items() if any(map(is_main_part, parts))]


def ambiguous_layers(
    layers: list[Layer], features_on: dict[int, dict[Path, list[Feature]]]
) -> dict[int, Sequence[Path]]:
    """Find layers that share a class and each lie wholly on the same several rasters, as those of two years do.

    Args:
        layers: All the layers.
        features_on: The features that lie on each raster, by the index of their layer.

    Returns:
        Those rasters, by the index of each such layer.
    """
    covering = {}
    for index, by_image in features_on.items():
        num_features = len(layers[index].features)
        covering[index] = tuple(image for image, features in by_image.items() if len(features) == num_features)
    classes = {index: {feature.name for feature in layers[index].features} for index in covering}
    uses = Counter((covering[index], name) for index in covering for name in classes[index])
    return {
        index: images
        for index, images in covering.items()
        if len(images) > 1 and any(uses[images, name] > 1 for name in classes[index])
    }
