"""The range of an image's values: as the user states it, and as it compares with a model's stored ranges."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import ZooError
from ..registry.settings import PixelValue, TransformSettings
from .intensity import PixelRange, brightest_patch

SAMPLE_SIDE = 1024
# In units of a band's stored range, in which black is 0 and white is 1:
FAR_OUTSIDE = 2.0  # beyond either end
NARROW = 0.2  # between an image's darkest and brightest values
BLANK = 0.03  # an image with less shows only its background


@dataclass(frozen=True)
class _WithPixelRange(TransformSettings):
    """A model's settings for one run. The range belongs to the images, so no model's file stores it."""

    pixel_range: tuple[PixelValue, ...] = ()


def with_pixel_range(transform: TransformSettings, pixel_range: Sequence[float] | None) -> TransformSettings:
    """Return settings with which the readers scale images of more than 8 bits by the user's black and white."""
    if pixel_range is None:
        return transform
    if transform.band_ranges:
        raise ZooError(
            "A pixel range is for models of 8-bit photos. This one scales its input by the ranges that it was trained "
            "on, so leave out --pixel-range, or pixel_range in Python."
        )
    try:
        black, white = np.array(pixel_range, float).tolist()
        is_valid = -math.inf < black < white < math.inf
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise ZooError(
            f"A pixel range is a black level and a higher white level, such as 0 and 4095, not {pixel_range!r}."
        )
    return _WithPixelRange(**vars(transform), pixel_range=(black, white))


def pixel_range_of(transform: TransformSettings) -> PixelRange | None:
    """Return the range that `with_pixel_range` has set, if any."""
    return PixelRange(*transform.pixel_range) if isinstance(transform, _WithPixelRange) else None


def value_range_warning(values: np.ndarray, transform: TransformSettings) -> str | None:
    """Return a warning if a model's input [height, width, bands] is on another scale than its training images were."""
    if not transform.band_ranges or transform.pixel_type == "uint8":  # whose ranges were not measured
        return None
    step = math.ceil(max(values.shape[:2]) / SAMPLE_SIDE)
    messages, spans = [], []
    ranges = dict(zip(transform.channel_bands, transform.band_ranges, strict=True))
    for band, (black, white) in ranges.items():
        darkest, brightest = _extremes(values[::step, ::step, band - 1], black)
        low = (darkest - black) / (white - black)
        high = (brightest - black) / (white - black)
        messages.append(
            f"band {band} goes from {darkest:.6g} to {brightest:.6g}, and the model was trained on {black:.6g} to "
            f"{white:.6g}. Objects may be missed: bring the image to that scale, or train on such images."
        )
        is_far_outside = low < -FAR_OUTSIDE or high > 1 + FAR_OUTSIDE
        if is_far_outside or high < -BLANK:  # the latter is a band that lies wholly below black
            return messages[-1]
        spans.append(high - low)
    return messages[np.argmax(spans)] if BLANK < max(spans) < NARROW else None


def _extremes(band: np.ndarray, black: float) -> tuple[float, float]:
    """Return the darkest and brightest values, ignoring hot pixels and no-data pixels, which have been made black."""
    rounding = 0 if band.dtype.kind == "f" else 0.5
    has_data = ~np.isclose(band, black, rtol=1e-6, atol=rounding)
    if not has_data.any():
        return black, black
    median = float(np.median(band[has_data]))
    offsets = np.where(has_data, band.astype(np.float32) - median, 0)
    return median - brightest_patch(-offsets), median + brightest_patch(offsets)
