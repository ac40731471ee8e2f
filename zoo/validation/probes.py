"""The images that a file is validated and calibrated on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError
from ..media.bands import from_8_bits
from ..media.channels import resized
from ..media.images import read_image
from ..media.large_images import LargeImage, open_image, window_around
from ..media.sources import each_source
from ..registry.presets import Preset
from ..registry.settings import RGB, TransformSettings

PHOTOS = Path(__file__).with_name("photos")
MAX_SIDE = 1600  # pixels; the models see no more, and pasted masks grow with the image
PHOTOS_IN_BATCHES = 5
GAP_SIDE = 12  # pixels


@dataclass(frozen=True, eq=False)
class Probe:
    name: str
    image: np.ndarray
    is_photo: bool = True

    def __str__(self) -> str:
        return f"{self.name} at {self.image.shape[0]}x{self.image.shape[1]}"

    def at(self, height: int, width: int) -> "Probe":
        return Probe(self.name, resized(self.image, height, width), self.is_photo)


def photos(samples: Any, max_count: int, transform: TransformSettings = RGB) -> list[Probe]:
    """Gives up to `max_count` of the user's images, or else ours. Their names stay out, as the report is shared."""
    if samples is None:
        return [Probe(path.stem, from_8_bits(read_image(path), transform)) for path in sorted(PHOTOS.glob("*.jpg"))]
    images: list[Any] = list(each_source(samples))
    if not images:
        raise ZooError("samples holds no images.")
    probes = []
    for index in np.linspace(0, len(images) - 1, min(max_count, len(images))).round().astype(int):
        image = open_image(images[index], transform)
        if isinstance(image, LargeImage):
            image = window_around(image, image.shape[1] / 2, image.shape[0] / 2, MAX_SIDE)
        scale = min(1, MAX_SIDE / max(image.shape[:2]))
        height, width = (max(1, round(side * scale)) for side in image.shape[:2])
        probes.append(Probe(f"sample {index + 1}", image).at(height, width))
    return probes


def crops(images: list[Probe], count: int) -> Iterator[Probe]:
    """Yields further views of the images in turn, each with 1% more cut from every edge."""
    for percent, probe in enumerate(islice(cycle(images), count), 1):
        height, width = probe.image.shape[:2]
        top = height * percent // 100
        left = width * percent // 100
        yield Probe(f"{probe.name}, cropped by {percent}%,", probe.image[top : height - top, left : width - left])


def batches(images: list[Probe], preset: Preset, transform: TransformSettings = RGB) -> list[list[Probe]]:
    """Gives photos at several sizes and batch sizes, a blank image and tiny ones, as far as the preset allows."""
    mirrored = [Probe(f"{each.name}, mirrored,", each.image[:, ::-1]) for each in images]
    first, second, third, fourth, fifth = islice(cycle(images + mirrored), PHOTOS_IN_BATCHES)
    blank = Probe("a blank image", from_8_bits(np.zeros((1, 1, 3)), transform), is_photo=False)
    groups = [
        (first.image.shape[:2], [first]),
        ((333, 501), [second, third]),
        ((427, 300), [fourth, blank, fifth]),
    ]
    if preset.size is None:
        groups.append(((9, 13), [Probe("a tiny image", first.image, is_photo=False)]))
        # The strip gives the smallest feature maps that there can be, and so the shortest input to each top-k.
        groups.append(((1, 2000), [Probe("a strip", first.image, is_photo=False)]))
    sized = []
    for size, probes in groups:
        height, width = preset.size or size
        sized.append([probe.at(height, width) for probe in probes])
    if transform.band_ranges:
        sized[0] = [_with_gaps(sized[0][0], transform)]
    return list(_in_presets_batch(sized, preset))


def _with_gaps(probe: Probe, transform: TransformSettings) -> Probe:
    """Puts each of the values that stand for no data into a patch in the middle of the image."""
    image = probe.image.copy()
    middle = image[len(image) // 2 :, image.shape[1] // 2 :]
    for number, value in enumerate(transform.no_data + ((np.nan,) if transform.pixel_type == "float32" else ())):
        middle[:GAP_SIDE, number * GAP_SIDE : (number + 1) * GAP_SIDE] = value
    return Probe(probe.name, image)


def one_by_one(images: Iterable[Probe], preset: Preset) -> Iterator[list[Probe]]:
    groups = ([probe.at(*preset.size) if preset.size else probe] for probe in images)
    return _in_presets_batch(groups, preset)


def _in_presets_batch(groups: Iterable[list[Probe]], preset: Preset) -> Iterator[list[Probe]]:
    """Yields groups of one size each, cut or filled up to a fixed batch."""
    random = np.random.default_rng(0)
    for probes in groups:
        count = preset.batch or len(probes)
        for start in range(0, len(probes), count):
            batch = probes[start : start + count]
            # At random, since a repeating order would hide a leak between rows that hold the same image.
            fill = random.integers(len(probes), size=count - len(batch))
            yield batch + [probes[index] for index in fill]
