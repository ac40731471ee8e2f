"""The rules that decide which images a layer is for, where it is named after none. docs/data.md states them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from .features import Feature, Layer
from .placing import Placed
from .splits import SPLIT_WORDS, words_in
from .values import name_key

# A name of only these words says what a file holds, and cannot be meant for another image.
GENERAL_WORDS = {"label", "labels", "annotation", "annotations", "objects", "detections", "export", "features"}
GENERAL_WORDS |= {"polygons", "shapes", "regions", "rois", "cells", "nuclei", "qupath", "all", *SPLIT_WORDS}
MOST = 0.5  # of a feature or of a map, from which that map counts as labelled


def shortened_names(name: str) -> Iterator[str]:
    """Yield a name without ever more of its words: `well1` for `well1_annotations`, but not `well` for `well_2`."""
    key = name_key(name)
    for separator in reversed(list(re.finditer(r"[-_. ]+", key))):
        if re.match(r"[^\W\d]", key[separator.end() :]):
            yield key[: separator.start()]


def may_be_for(layer: Layer, image: Path) -> bool:
    """Tell whether a layer's name says what it holds, and so cannot be that of another image than this."""
    name = re.sub(r"\(\d+\)", "", layer.name)  # a browser numbers its downloads
    if re.search(r"\d", name):
        return False
    classes = {word for feature in layer.features for word in words_in(feature.name or "")}
    is_general = all(word in GENERAL_WORDS or {word, word.removesuffix("s")} & classes for word in words_in(name))
    is_of_another_pattern = bool(re.search(r"\d", image.stem)) and not set(words_in(name)) & set(words_in(image.stem))
    return (is_general and bool(words_in(name))) or is_of_another_pattern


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


def labelled_maps(placed_on: dict[Path, list[Placed]]) -> list[Path]:
    """Return the maps that somebody has labelled. The edge of a neighbour's object does not show that."""
    total: dict[tuple[int, str], float] = defaultdict(float)
    largest: dict[tuple[int, str], float] = defaultdict(float)
    for placed in placed_on.values():
        for each in placed:
            key = each.layer, each.feature.place
            total[key] += each.share
            largest[key] = max(largest[key], each.share)

    def is_at_home(each: Placed) -> bool:
        key = each.layer, each.feature.place
        return max(each.share, each.cover) >= MOST or (each.share == largest[key] and total[key] >= MOST)

    return [image for image, placed in placed_on.items() if any(map(is_at_home, placed))]


def on_the_same_maps(
    layers: list[Layer], features_on: dict[int, dict[Path, list[Feature]]]
) -> dict[int, Sequence[Path]]:
    """Find layers that share a class and each lie wholly on the same several maps, as those of two years do."""
    covering = {
        index: tuple(image for image, features in own.items() if len(features) == len(layers[index].features))
        for index, own in features_on.items()
    }
    classes = {index: {feature.name for feature in layers[index].features} for index in covering}
    uses = Counter((covering[index], name) for index in covering for name in classes[index])
    return {
        index: images
        for index, images in covering.items()
        if len(images) > 1 and any(uses[images, name] > 1 for name in classes[index])
    }
