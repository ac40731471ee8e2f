"""The images that a file is validated and calibrated on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError
from ..media.bands import rgb_to_input_bands
from ..media.channels import resized
from ..media.images import read_image
from ..media.large_images import LargeImage, open_image, window_around
from ..media.sources import iter_sources
from ..registry.presets import Preset
from ..registry.settings import RGB, TransformSettings

PHOTOS = Path(__file__).with_name("photos")
MAX_SIDE = 1600  # pixels; the models see no more, and pasted masks grow with the image
PHOTOS_IN_BATCHES = 5
NO_DATA_PATCH_SIDE = 12  # pixels


@dataclass(frozen=True, eq=False)
class Probe:
    """A test image [H, W, C], with the name that reports call it by."""

    name: str
    image: np.ndarray
    is_photo: bool = True

    def __str__(self) -> str:
        return f"{self.name} at {self.image.shape[0]}x{self.image.shape[1]}"

    def at(self, height: int, width: int) -> "Probe":
        """Return a copy at another size."""
        return Probe(self.name, resized(self.image, height, width), self.is_photo)


def photos(samples: Any, max_count: int, transform: TransformSettings = RGB) -> list[Probe]:
    """Load up to `max_count` evenly spaced samples, or else the bundled photos.

    Samples are numbered and not named, since the report is stored in the file and shared with it.
    """
    if samples is None:
        bundled = sorted(PHOTOS.glob("*.jpg"))
        return [Probe(path.stem, rgb_to_input_bands(read_image(path), transform)) for path in bundled]
    images: list[Any] = list(iter_sources(samples))
    if not images:
        raise ZooError("samples holds no images.")
    probes = []
    count = min(max_count, len(images))
    indices = np.linspace(0, len(images) - 1, count).round().astype(int)
    for index in indices:
        image = open_image(images[index], transform)
        if isinstance(image, LargeImage):
            centre_x, centre_y = image.shape[1] / 2, image.shape[0] / 2
            image = window_around(image, centre_x, centre_y, MAX_SIDE)
        scale = min(1, MAX_SIDE / max(image.shape[:2]))
        height, width = (max(1, round(side * scale)) for side in image.shape[:2])
        probes.append(Probe(f"sample {index + 1}", image).at(height, width))
    return probes


def crops(images: list[Probe], count: int) -> Iterator[Probe]:
    """Yield `count` centre crops of the images in turn, each with 1% more cut from every edge."""
    for percent, probe in enumerate(islice(cycle(images), count), 1):
        height, width = probe.image.shape[:2]
        top = height * percent // 100
        left = width * percent // 100
        crop = probe.image[top : height - top, left : width - left]
        yield Probe(f"{probe.name}, cropped by {percent}%,", crop)


def batches(images: list[Probe], preset: Preset, transform: TransformSettings = RGB) -> list[list[Probe]]:
    """Return the test batches: photos at several sizes, a blank image and tiny ones, as far as the preset allows."""
    mirrored = [Probe(f"{probe.name}, mirrored,", probe.image[:, ::-1]) for probe in images]
    first, second, third, fourth, fifth = islice(cycle(images + mirrored), PHOTOS_IN_BATCHES)
    blank = Probe("a blank image", rgb_to_input_bands(np.zeros((1, 1, 3)), transform), is_photo=False)
    groups = [  # each batch's height and width, and its images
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
        sized[0] = [_with_no_data_patches(sized[0][0], transform)]
    return list(_fit_to_batch_size(sized, preset))


def _with_no_data_patches(probe: Probe, transform: TransformSettings) -> Probe:
    """Paint a patch of each no-data value into the middle of the image."""
    no_data_values = transform.no_data
    if transform.pixel_type == "float32":
        no_data_values += (np.nan,)
    image = probe.image.copy()
    height, width = image.shape[:2]
    bottom_right = image[height // 2 :, width // 2 :]
    for index, value in enumerate(no_data_values):
        left = index * NO_DATA_PATCH_SIDE
        bottom_right[:NO_DATA_PATCH_SIDE, left : left + NO_DATA_PATCH_SIDE] = value
    return Probe(probe.name, image)


def single_image_batches(images: Iterable[Probe], preset: Preset) -> Iterator[list[Probe]]:
    """Yield a batch for each image, resized and repeated as far as the preset's fixed size and batch require."""
    groups = ([probe.at(*preset.size) if preset.size else probe] for probe in images)
    return _fit_to_batch_size(groups, preset)


def _fit_to_batch_size(groups: Iterable[list[Probe]], preset: Preset) -> Iterator[list[Probe]]:
    """Yield groups of same-sized images, split or padded with repeats if the preset fixes the batch size."""
    rng = np.random.default_rng(0)
    for probes in groups:
        count = preset.batch or len(probes)
        for start in range(0, len(probes), count):
            batch = probes[start : start + count]
            # At random, since a repeating order would hide a leak between rows that hold the same image.
            repeats = rng.integers(len(probes), size=count - len(batch))
            yield batch + [probes[index] for index in repeats]
