"""The band layout of a dataset's images, and the value range of each band."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError
from ..media.bands import BandLayout, no_data_mask_of
from ..media.channels import stored_page
from ..media.image_files import opened
from ..media.intensity import Page, brightest_patch
from ..media.large_images import large_tiff
from ..registry.settings import TransformSettings
from .records import Dataset, Record

MAX_BANDS = 16  # that a model reads
MEASURED_IMAGES = 100
WINDOWS = 16  # a large image is measured on this many windows around its objects
WINDOW_SIDE = 1024
EXTREME_IMAGES = 0.05  # the share that may pass a range, so that one with a cloud or a speck does not darken the rest
PHOTO = BandLayout(3, "uint8")


class BandSurvey(NamedTuple):
    """The layout that all images share, each band's black and white level, and the no-data value, if any."""

    layout: BandLayout
    ranges: list[tuple[float, float]]
    no_data: tuple[float, ...]

    def settings(self, bands: Sequence[int], previous: TransformSettings) -> dict[str, Any]:
        """Return the transform settings for reading `bands` (counted from 1), adapted from the `previous` ones.

        Fewer than three bands are repeated across the channels, so a pretrained first layer sees a grey image as grey.
        """
        if max(bands) > self.layout.bands:
            raise ZooError(f"There is no band {max(bands)}: the images have {self.layout}, and bands count from 1.")
        num_channels = max(len(bands), min(previous.in_channels, 3))
        channels = np.resize(bands, num_channels).tolist()
        num_added = max(num_channels - previous.in_channels, 0)
        mean = np.pad(previous.image_mean, (0, num_added), "mean")
        std = np.pad(previous.image_std, (0, num_added), "mean")
        is_8_bits = self.layout.pixel_type == "uint8"  # these keep the scale that pretrained weights expect
        return {
            "in_channels": num_channels,
            "channel_bands": channels,
            "band_ranges": [(0, 255) if is_8_bits else self.ranges[band - 1] for band in channels],
            "image_bands": self.layout.bands,
            "pixel_type": self.layout.pixel_type,
            "no_data": self.no_data,
            "image_mean": mean[:num_channels].tolist(),
            "image_std": std[:num_channels].tolist(),
        }


def survey_bands(dataset: Dataset) -> BandSurvey | None:
    """Measure the band ranges of the training images, or return None if all images are ordinary photos.

    Raises:
        ZooError: If the images differ in their bands or pixel type.
    """
    examples = {layout_of(record.path): record.path for record in reversed(dataset.records)}  # the first of each
    if all(layout.is_photo for layout in examples):
        return None
    if len(examples) > 1:
        first, second, *_ = sorted(examples, key=lambda layout: layout.is_photo)
        raise ZooError(
            f"{examples[first]} has {first}, and {examples[second]} has {second}. A model takes one kind of image: "
            'save all alike, or train with --bands rgb (bands="rgb" in Python), which reads each as a viewer shows it.'
        )
    (layout,) = examples
    records = dataset.splits.get("train", dataset.records)
    extremes, no_data = [], None
    stride = math.ceil(len(records) / MEASURED_IMAGES)
    for record in records[::stride]:
        for page in _pages_to_measure(record):
            extremes.append(_extremes(page))
            no_data = page.no_data if no_data is None else no_data
    extremes_by_band = np.transpose(extremes, (1, 2, 0))  # [bands, 2, pages]
    ranges = [_band_range(darkest, brightest) for darkest, brightest in extremes_by_band]
    return BandSurvey(layout, ranges, _stored_no_data(no_data, layout.pixel_type))


def layout_of(path: Path) -> BandLayout:
    """Return an image's band count and pixel type, which is `PHOTO` for any ordinary 8-bit image."""
    with opened(path) as file:
        # Pillow's modes I and F hold 16- or 32-bit integers and floats.
        may_differ_from_photo = file.tiff or file.is_deep or file.image.mode.startswith(("I", "F"))
        if not may_differ_from_photo:
            return PHOTO
    windows = large_tiff(path)
    layout = BandLayout.of(windows.page if windows else stored_page(path))
    return PHOTO if layout.is_photo else layout


def _pages_to_measure(record: Record) -> Iterator[Page]:
    """Yield the whole image or, for a large TIFF, windows centred on its objects and an overview."""
    windows = large_tiff(record.source)
    if windows is None:
        yield stored_page(record.source)
        return
    stride = max(1, len(record.boxes) // WINDOWS)
    for box in record.boxes[::stride]:
        corner = (box[:2] + box[2:] - WINDOW_SIDE) / 2
        left, top = corner.clip(0).astype(int)
        rows = slice(top, top + WINDOW_SIDE)
        columns = slice(left, left + WINDOW_SIDE)
        yield windows.window(rows, columns)
    yield windows.overview()


def _extremes(page: Page) -> list[tuple[float, float]]:
    """Return each band's darkest and brightest value, ignoring hot and dead pixels. NaN for a band without data."""
    bands = page.stored.transpose(2, 0, 1)  # [bands, height, width]
    gaps_by_band = no_data_mask_of(page).transpose(2, 0, 1)
    extremes = []
    for band, gaps in zip(bands, gaps_by_band, strict=False):
        if gaps.all():
            extremes.append((np.nan, np.nan))
            continue
        median = float(np.median(band[~gaps]))
        offsets = np.where(gaps, 0, band.astype(np.float32) - median)
        extremes.append((median - brightest_patch(-offsets), median + brightest_patch(offsets)))
    return extremes


def _band_range(darkest: np.ndarray, brightest: np.ndarray) -> tuple[float, float]:
    """Return one band's black and white levels, from its extremes [pages] on the measured pages."""
    if np.isnan(darkest).all():
        return 0, 1
    black = np.nanquantile(darkest, EXTREME_IMAGES, method="lower")
    white = np.nanquantile(brightest, 1 - EXTREME_IMAGES, method="higher")
    if white <= black:  # a constant band
        white = black + max(1, abs(black) / 1000)
    return float(np.float32(black)), float(np.float32(white))


def _stored_no_data(no_data: float | None, pixel_type: str) -> tuple[float, ...]:
    """Return the no-data value as the pixel type stores it. NaN is always no data, and 8 bits have no such value."""
    if no_data is None or pixel_type == "uint8":
        return ()
    if pixel_type != "float32":
        limits = np.iinfo(pixel_type)
        return (no_data,) if limits.min <= no_data <= limits.max else ()
    if not np.isfinite(no_data):
        return ()
    largest = float(np.finfo(np.float32).max)
    clamped = np.clip(no_data, -largest, largest)
    return (float(np.float32(clamped)),)
