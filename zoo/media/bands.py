"""Pixels as they are stored, for a model that scales them itself by its band ranges."""

from typing import NamedTuple

import numpy as np

from ..errors import ZooError
from ..registry.settings import SCALED_LIMITS, TransformSettings
from .intensity import Page, gaps_in

# For the channels after the third, in turn. Near-infrared is often the fourth, and shows plants.
TINTS = np.array([(0.7, 1, 0.2), (1, 0.3, 1), (0.2, 1, 1), (1, 0.6, 0.1), (1, 1, 1)], np.float32)
TINT_OPACITY = 0.8
STRIP_PIXELS = 1_000_000


class BandLayout(NamedTuple):
    bands: int  # beside alpha
    pixel_type: str

    def __str__(self) -> str:
        return f"{self.bands} {'band' if self.bands == 1 else 'bands'} of {self.pixel_type}"

    @classmethod
    def of(cls, page: Page) -> "BandLayout":
        dtype = page.stored.dtype.name
        bands = page.stored.shape[2] - (page.alpha is not None)
        return cls(bands, dtype if dtype in ("uint8", "uint16", "int16") else "float32")

    @property
    def is_photo(self) -> bool:
        return self.pixel_type == "uint8" and self.bands in (1, 3)


def as_stored(page: Page, transform: TransformSettings) -> np.ndarray:
    """Gives [height, width, bands] in the model's type. What is transparent or without data is at its band's black."""
    wanted = BandLayout(transform.image_bands, transform.pixel_type)
    if page.stored.shape[2] == wanted.bands:  # a bright band may look like alpha
        page = page._replace(colour=page.stored, alpha=None)
    if (found := BandLayout.of(page)) != wanted:
        hint = " Bands come last." if page.stored.shape[0] == wanted.bands else ""
        raise ZooError(f"the image has {found}, and the model was trained on {wanted}, which it takes unscaled.{hint}")
    values = page.stored[..., : wanted.bands]
    gaps = gaps_of(page)
    for no_data in transform.no_data:
        gaps |= values == no_data
    if gaps.any():
        values = np.where(gaps, from_8_bits(np.zeros(3), transform), values)
    return np.ascontiguousarray(values, wanted.pixel_type)


def gaps_of(page: Page) -> np.ndarray:
    """Tells for each value, beside alpha, whether it holds no data."""
    gaps = gaps_in(page.stored[..., : BandLayout.of(page).bands], page.no_data)
    if page.mask is not None:
        gaps |= ~page.mask[..., None]
    return gaps if page.alpha is None else gaps | (page.alpha == 0)[..., None]


def stored_ranges(transform: TransformSettings) -> np.ndarray:
    """Gives the blacks and the whites of the input's bands, as [2, bands]."""
    ranges = np.tile(np.array([0.0, 255.0]), (transform.input_bands, 1))
    for band, own in zip(transform.channel_bands, transform.band_ranges, strict=True):
        ranges[band - 1] = own
    return ranges.T


def from_8_bits(rgb: np.ndarray, transform: TransformSettings) -> np.ndarray:
    """Gives an input of the model's kind that shows a photo or a colour. Red, green and blue take turns to fill it."""
    black, white = stored_ranges(transform)
    values = black + rgb.take(range(transform.input_bands), axis=-1, mode="wrap") / 255 * (white - black)
    return (values if transform.input_type == "float32" else values.round()).astype(transform.input_type)


def scaled(values: np.ndarray, transform: TransformSettings) -> np.ndarray:
    """Gives the model's channels as floats, in which black is 0 and white is 1."""
    black, white = np.array(transform.band_ranges, np.float32).T
    channels = values[..., np.array(transform.channel_bands) - 1].astype(np.float32)
    return ((channels - black) / (white - black)).clip(*SCALED_LIMITS)


def composite(values: np.ndarray, transform: TransformSettings) -> np.ndarray:
    """Gives 8-bit RGB to look at. The first three channels are its colours, and further ones tint what is brighter."""
    sample = values[:: max(1, values.shape[0] // 256), :: max(1, values.shape[1] // 256)]
    usual = np.median(scaled(sample, transform).clip(0, 0.9), (0, 1))
    rows = max(1, STRIP_PIXELS // values.shape[1])
    strips = (scaled(values[top : top + rows], transform) for top in range(0, len(values), rows))
    return np.concatenate([false_colours(strip, usual) for strip in strips])


def false_colours(channels: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Takes scaled channels, and the usual value of each, below 1."""
    channels = channels.clip(0, 1)
    rgb = channels.take(range(3), axis=2, mode="wrap")
    brightness = rgb.max(2, keepdims=True)
    for index in range(3, channels.shape[2]):
        excess = ((channels[..., index, None] - np.maximum(brightness, usual[index])) / (1 - usual[index])).clip(0, 1)
        rgb += TINT_OPACITY * excess * (TINTS[(index - 3) % len(TINTS)] - rgb)
    return (255 * rgb).round().astype(np.uint8)
