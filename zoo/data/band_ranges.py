"""The bands of a data set's images, and the range of each."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError
from ..media.bands import BandLayout, gaps_of
from ..media.channels import stored_page
from ..media.image_files import opened
from ..media.intensity import Page, brightest_patch
from ..media.large_images import large_tiff
from ..registry.settings import TransformSettings
from .records import Dataset, Record

MAX_BANDS = 16  # that a model reads
MEASURED_IMAGES = 100
WINDOWS = 16  # around objects, on which a large image is measured
WINDOW_SIDE = 1024
EXTREME_IMAGES = 0.05  # the share that may pass a range, so that one with a cloud or a speck does not darken the rest
PHOTO = BandLayout(3, "uint8")


class BandSurvey(NamedTuple):
    layout: BandLayout
    ranges: list[tuple[float, float]]
    no_data: tuple[float, ...]

    def settings(self, bands: Sequence[int], like: TransformSettings) -> dict[str, Any]:
        """Gives the settings with which a model reads these bands. `like` is what it read before.

        Fewer than three bands fill the channels in turn, so that a trained first layer sees a grey image as grey.
        """
        if max(bands) > self.layout.bands:
            raise ZooError(f"bands names band {max(bands)}, and the images have {self.layout}. They count from 1.")
        channels = np.resize(bands, max(len(bands), min(like.in_channels, 3))).tolist()
        further = max(len(channels) - like.in_channels, 0)
        is_8_bits = self.layout.pixel_type == "uint8"  # which keep the scale that trained weights know
        return {
            "in_channels": len(channels),
            "channel_bands": channels,
            "band_ranges": [(0, 255) if is_8_bits else self.ranges[band - 1] for band in channels],
            "image_bands": self.layout.bands,
            "pixel_type": self.layout.pixel_type,
            "no_data": self.no_data,
            "image_mean": np.pad(like.image_mean, (0, further), "mean")[: len(channels)].tolist(),
            "image_std": np.pad(like.image_std, (0, further), "mean")[: len(channels)].tolist(),
        }


def survey_bands(dataset: Dataset) -> BandSurvey | None:
    """Measures the training images, unless all are ordinary photos. Images of several kinds are refused."""
    examples = {layout_of(record.path): record.path for record in reversed(dataset.records)}
    if all(layout.is_photo for layout in examples):
        return None
    if len(examples) > 1:
        first, second = (
            f"{examples[each]} has {each}" for each in sorted(examples, key=lambda each: each.is_photo)[:2]
        )
        raise ZooError(
            f"{first}, and {second}. A model takes one kind: save all alike, or train with --bands rgb, which reads "
            "each as a viewer shows it."
        )
    (layout,) = examples
    records = dataset.splits.get("train", dataset.records)
    extremes, no_data = [], None
    for record in records[:: -(-len(records) // MEASURED_IMAGES)]:
        for page in _pages_to_measure(record):
            extremes.append(_extremes(page))
            no_data = page.no_data if no_data is None else no_data
    ranges = [_range(*band) for band in np.transpose(extremes, (1, 2, 0))]
    return BandSurvey(layout, ranges, _storable(no_data, layout.pixel_type))


def layout_of(path: Path) -> BandLayout:
    with opened(path) as file:
        if not (file.tiff or file.is_deep or file.image.mode.startswith(("I", "F"))):
            return PHOTO
    windows = large_tiff(path)
    layout = BandLayout.of(windows.page if windows else stored_page(path))
    return PHOTO if layout.is_photo else layout


def _pages_to_measure(record: Record) -> Iterator[Page]:
    windows = large_tiff(record.source)
    if windows is None:
        yield stored_page(record.source)
        return
    for box in record.boxes[:: max(1, len(record.boxes) // WINDOWS)]:
        left, top = ((box[:2] + box[2:] - WINDOW_SIDE) / 2).clip(0).astype(int)
        yield windows.window(slice(top, top + WINDOW_SIDE), slice(left, left + WINDOW_SIDE))
    yield windows.overview()


def _extremes(page: Page) -> list[tuple[float, float]]:
    """Gives each band's darkest and brightest value, without hot or dead pixels. It is NaN for a band without data."""
    extremes = []
    for band, gaps in zip(page.stored.transpose(2, 0, 1), gaps_of(page).transpose(2, 0, 1), strict=False):
        if gaps.all():
            extremes.append((np.nan, np.nan))
            continue
        usual = float(np.median(band[~gaps]))
        offsets = np.where(gaps, 0, band.astype(np.float32) - usual)
        extremes.append((usual - brightest_patch(-offsets), usual + brightest_patch(offsets)))
    return extremes


def _range(darkest: np.ndarray, brightest: np.ndarray) -> tuple[float, float]:
    if np.isnan(darkest).all():
        return 0, 1
    black = np.nanquantile(darkest, EXTREME_IMAGES, method="lower")
    white = np.nanquantile(brightest, 1 - EXTREME_IMAGES, method="higher")
    if white <= black:  # an even band
        white = black + max(1, abs(black) / 1000)
    return float(np.float32(black)), float(np.float32(white))


def _storable(no_data: float | None, pixel_type: str) -> tuple[float, ...]:
    """Gives the no-data value as the pixels hold it. NaN needs no mention, and 8 bits have no such value."""
    if no_data is None or pixel_type == "uint8":
        return ()
    if pixel_type != "float32":
        return (no_data,) if np.iinfo(pixel_type).min <= no_data <= np.iinfo(pixel_type).max else ()
    lowest, highest = float(np.finfo(np.float32).min), float(np.finfo(np.float32).max)
    return (float(np.float32(np.clip(no_data, lowest, highest))),) if np.isfinite(no_data) else ()
