"""Raw pixel values, for a model that normalises them itself by its band ranges."""

from typing import NamedTuple

import numpy as np

from ..errors import ZooError
from ..registry.settings import SCALED_LIMITS, TransformSettings
from ..text import plural
from .intensity import Page, is_no_data

# For the channels after the third, in turn. Near-infrared is often the fourth, and shows plants.
TINTS = np.array([(0.7, 1, 0.2), (1, 0.3, 1), (0.2, 1, 1), (1, 0.6, 0.1), (1, 1, 1)], np.float32)
TINT_OPACITY = 0.8
STRIP_PIXELS = 1_000_000
SAMPLE_SIDE = 256  # of the grid on which a channel's background level is measured


class BandLayout(NamedTuple):
    bands: int  # without alpha
    pixel_type: str

    def __str__(self) -> str:
        return f"{plural(self.bands, 'band')} of {self.pixel_type}"

    @classmethod
    def of(cls, page: Page) -> "BandLayout":
        dtype = page.stored.dtype.name
        bands = page.stored.shape[2] - (page.alpha is not None)
        return cls(bands, dtype if dtype in ("uint8", "uint16", "int16") else "float32")

    @property
    def is_photo(self) -> bool:
        return self.pixel_type == "uint8" and self.bands in (1, 3)


def as_stored(page: Page, transform: TransformSettings) -> np.ndarray:
    """Return unscaled [height, width, bands] in the model's dtype, with no-data and transparent pixels black."""
    expected = BandLayout(transform.image_bands, transform.pixel_type)
    if page.stored.shape[2] == expected.bands:  # a bright band may look like alpha
        page = page._replace(colour=page.stored, alpha=None)
    actual = BandLayout.of(page)
    if actual != expected:
        hint = " Put the bands last, as [height, width, bands]." if page.stored.shape[0] == expected.bands else ""
        raise ZooError(
            f"the image has {actual}, but the model was trained on {expected}, which it takes unscaled.{hint}"
        )
    values = page.stored[..., : expected.bands]
    is_missing = no_data_mask_of(page)
    for no_data in transform.no_data:
        is_missing |= values == no_data
    if is_missing.any():
        values = np.where(is_missing, rgb_to_input_bands(np.zeros(3), transform), values)
    return np.ascontiguousarray(values, expected.pixel_type)


def no_data_mask_of(page: Page) -> np.ndarray:
    """Return bool [height, width, bands], true where a value is no-data, masked or transparent. Alpha is left out."""
    is_missing = is_no_data(page.stored[..., : BandLayout.of(page).bands], page.no_data)
    if page.mask is not None:
        is_missing |= ~page.mask[..., None]
    return is_missing if page.alpha is None else is_missing | (page.alpha == 0)[..., None]


def stored_ranges(transform: TransformSettings) -> np.ndarray:
    """Return the black and white level of each input band, as [2, bands]."""
    ranges = np.tile(np.array([0.0, 255.0]), (transform.input_bands, 1))
    for band, band_range in zip(transform.channel_bands, transform.band_ranges, strict=True):
        ranges[band - 1] = band_range
    return ranges.T


def rgb_to_input_bands(rgb: np.ndarray, transform: TransformSettings) -> np.ndarray:
    """Convert an RGB image or colour [..., 3] to the model's bands, repeating R, G and B across them."""
    black, white = stored_ranges(transform)
    repeated = rgb.take(range(transform.input_bands), axis=-1, mode="wrap")
    values = black + repeated / 255 * (white - black)
    if transform.input_type != "float32":
        values = values.round()
    return values.astype(transform.input_type)


def scaled(values: np.ndarray, transform: TransformSettings) -> np.ndarray:
    """Select the model's channels from [..., bands], and scale them so that black is 0 and white is 1."""
    black, white = np.array(transform.band_ranges, np.float32).T
    channels = values[..., np.array(transform.channel_bands) - 1].astype(np.float32)
    return ((channels - black) / (white - black)).clip(*SCALED_LIMITS)


def composite(values: np.ndarray, transform: TransformSettings) -> np.ndarray:
    """Render bands as uint8 RGB. The first three channels are the colours, and further ones tint bright areas."""
    height, width = values.shape[:2]
    row_step = max(1, height // SAMPLE_SIDE)
    column_step = max(1, width // SAMPLE_SIDE)
    sample = scaled(values[::row_step, ::column_step], transform)
    background = np.median(sample.clip(0, 0.9), (0, 1))
    rows = max(1, STRIP_PIXELS // width)
    strips = (values[top : top + rows] for top in range(0, height, rows))
    return np.concatenate([false_colours(scaled(strip, transform), background) for strip in strips])


def false_colours(channels: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Convert scaled channels [height, width, C] to uint8 RGB, given each one's background level [C], below 1."""
    channels = channels.clip(0, 1)
    rgb = channels.take(range(3), axis=2, mode="wrap")  # fewer than three channels are repeated
    brightness = rgb.max(2, keepdims=True)
    for index in range(3, channels.shape[2]):
        floor = np.maximum(brightness, background[index])
        excess = (channels[..., index, None] - floor) / (1 - background[index])
        tint = TINTS[(index - 3) % len(TINTS)]
        rgb += TINT_OPACITY * excess.clip(0, 1) * (tint - rgb)
    return (255 * rgb).round().astype(np.uint8)
