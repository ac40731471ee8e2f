"""Bringing deep and floating-point pixels to 8 bits, on one scale for all of a file's pages."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError

DEPTHS = (8, 10, 12, 14, 16, 20, 24, 28, 32)  # cameras store 10, 12 or 14 bits in 16
MAX_OUTLIERS = 64  # pixels, and at most one in a hundred
MAX_BLEMISH = 0.005  # of the image, for a cluster that is far brighter than all else
GAP = 3  # how many times brighter that is
# As shares of a depth's highest value:
FILLED = 0.75  # an image that is this bright has that depth
UNFILLED = 0.5  # one that is no brighter than this is scaled by its own brightest value
FLOAT_OVERSHOOT = (1.25, 2.0)  # resizing takes floats past 255. Beyond the second, they are a camera's counts.
MAX_FLOAT = 2.0  # of an image from 0 to 1, in which highlights and clouds overshoot
MIN_COUNTED_FLOAT = 16.0  # from here on, floats are a camera's counts
MIN_SHARE_OF_WHITE = -0.25  # noise and filters undershoot, but not by this much
STRIP_PIXELS = 1_000_000


class PixelRange(NamedTuple):
    black: float
    white: float


class Page(NamedTuple):
    """One image as its file stores it."""

    colour: np.ndarray  # [height, width, 1 to 3]
    alpha: np.ndarray | None = None  # [height, width]
    no_data: float | None = None  # the value of pixels that hold nothing
    stated_white: float | None = None  # by the file's tags
    bands: int = 3  # how many the file has, beside alpha
    is_inverted: bool = False  # its lowest value is white
    every_band: np.ndarray | None = None  # with alpha, if `colour` leaves any out
    mask: np.ndarray | None = None  # bool [height, width], true where the file's mask band says that there is data

    @property
    def stored(self) -> np.ndarray:
        return self.colour if self.every_band is None else self.every_band

    def with_values(self, stored: np.ndarray, mask: np.ndarray | None = None) -> "Page":
        """Gives the page for another part of the same image."""
        alpha = None if self.alpha is None else stored[..., -1]
        return self._replace(colour=stored[..., : self.colour.shape[2]], alpha=alpha, every_band=stored, mask=mask)

    def cropped(self, rows: slice, columns: slice) -> "Page":
        """Return a copy of one window."""
        arrays: dict[str, Any] = {
            name: value for name, value in self._asdict().items() if isinstance(value, np.ndarray)
        }
        return self._replace(**{name: value[rows, columns].copy() for name, value in arrays.items()})

    def as_bands(self) -> "Page":
        """Return the page with every band as a colour, alpha too."""
        return self._replace(colour=self.stored, alpha=None)


def white_level(pages: Iterable[Page]) -> float:
    """Gives the value that stands for white in all the pages that are deeper than 8 bits."""
    darkest = brightest = 0.0
    stated = None
    is_float = False
    for page in pages:
        if page.colour.dtype != np.uint8:
            values = _without_gaps(page.colour, page.no_data)
            for shown in (page.mask, page.alpha):
                values = values if shown is None else np.where(shown[..., None], values, 0)
            brightest = max(brightest, brightest_patch(values.max(2)))
            if values.dtype.kind != "u":
                darkest = min(darkest, -brightest_patch(-values.min(2).astype(np.float32)))
            stated = page.stated_white
            is_float = values.dtype.kind == "f"

    if stated and brightest <= stated:  # else the values were shifted up to fill their type
        white = stated
    elif is_float and brightest <= MAX_FLOAT:
        white = 1.0
    else:
        white = _white_for(brightest, is_float)
    is_between = is_float and not stated and MAX_FLOAT < brightest < MIN_COUNTED_FLOAT
    if is_between or darkest < MIN_SHARE_OF_WHITE * white:
        raise ZooError(
            f"its values go from {darkest:.3g} to {brightest:.3g}, which shows neither black nor white. "
            "Scale them to go from 0 to 1, or give predict their range with --pixel-range or pixel_range."
        )
    return white


def range_of(page: Page) -> PixelRange:
    """Return the black and white of an image that has no other pages."""
    return PixelRange(0, white_level([page]))


def _white_for(brightest: float, is_float: bool) -> float:
    """Return the white of an image that states none. It is the brightest value, or a depth's highest one near that.

    It never jumps, so images of nearly the same brightness look nearly the same.
    """
    knots = [(255.0, 255.0)]  # the brightest value, and its white
    if is_float:
        knots += [(255 * FLOAT_OVERSHOOT[0], 255), (255 * FLOAT_OVERSHOOT[1], 255 * FLOAT_OVERSHOOT[1])]
    for full in (2.0**bits - 1 for bits in DEPTHS[1:]):
        knots += [(UNFILLED * full, UNFILLED * full), (FILLED * full, full), (full, full)]
    brightnesses, whites = np.transpose(knots)
    return float(np.interp(brightest, brightnesses, whites, right=brightest))


def to_8_bits(page: Page, pixel_range: PixelRange) -> np.ndarray:
    """Return uint8 [height, width, 3]. Transparent parts are white, and pixels without data black."""
    black, white = pixel_range
    height, width, bands = page.colour.shape
    if page.colour.dtype == np.uint8:
        black, white = 0, min(page.stated_white or 255, 255)
        if (white, bands) == (255, 3) and page.alpha is None and page.mask is None and not page.is_inverted:
            return np.ascontiguousarray(page.colour)
    opaque = 1.0 if page.alpha is None else _opaque(page.alpha, white)
    span = white - black
    pixels = np.zeros((height, width, 3), np.uint8)
    step = max(1, STRIP_PIXELS // width)
    for top in range(0, height, step):
        rows = slice(top, top + step)
        values = _without_gaps(page.colour[rows], page.no_data).astype(np.float32) - black
        if black:
            values[gaps_in(page.colour[rows], page.no_data)] = 0
        # Deep whole numbers lose their low bits, so that 8-bit values which were shifted up come back exactly.
        values = np.floor(values * (256 / (span + 1))) if span > 255 else values * (255 / span)
        values = 255 - values.clip(0, 255) if page.is_inverted else values.clip(0, 255)
        if page.alpha is not None:
            opacity = page.alpha[rows, :, None] / np.float32(opaque)
            values = 255 + (values - 255) * opacity.clip(0, 1)
        pixels[rows, :, : 3 if bands == 1 else bands] = values.round()
    if page.mask is not None:
        pixels[~page.mask] = 0
    return pixels


def opaque_share(band: np.ndarray) -> float:
    """Gives the share of a band's non-zero pixels that are opaque, if it is alpha. True alpha has most of them so."""
    top = band.max()
    is_full = top in (1.0, 255.0) if band.dtype.kind == "f" else top in [2**bits - 1 for bits in DEPTHS]
    return int(np.count_nonzero(band == top)) / int(np.count_nonzero(band)) if is_full else 0.0


def _opaque(alpha: np.ndarray, white: float) -> float:
    # Alpha fills its type, or else has the colours' own depth.
    top = float(alpha.max())
    if top == white or (top >= 255 and top in [2**bits - 1 for bits in DEPTHS]):
        return top
    return 1.0 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max


def _without_gaps(values: np.ndarray, no_data: float | None) -> np.ndarray:
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
    if no_data is None or values.dtype == np.uint8:
        return values
    return np.where(gaps_in(values, no_data), 0, values)


def gaps_in(values: np.ndarray, no_data: float | None) -> np.ndarray:
    """Tells which values hold no data. In 8 bits that value is also a real brightness, and stays one."""
    if values.dtype.kind == "f":  # the tag is text, with fewer digits than a float
        return ~np.isfinite(values) | np.isclose(values, np.nan if no_data is None else no_data, rtol=1e-5, atol=0)
    return np.zeros(values.shape, bool) if no_data is None or values.dtype == np.uint8 else values == no_data


def brightest_patch(values: np.ndarray) -> float:
    """Gives the highest value that many squares of 2×2 pixels reach. Hot pixels and hot lines fill no such square."""
    outliers = min(MAX_OUTLIERS, values.size // 100)
    if outliers and min(values.shape) > 2:
        values = np.minimum(values[1:], values[:-1])
        values = np.minimum(values[:, 1:], values[:, :-1])
    places = [-1 - max(outliers, int(MAX_BLEMISH * values.size)), -1 - outliers]
    bulk, top = np.partition(values.ravel(), places)[places].tolist()
    # An object's brightness falls off at its edge. That of a blemish stands apart from all the rest.
    if top > GAP * bulk > 0:
        lower = values[values < top / 2]
        if np.count_nonzero(lower > 1.5 * bulk) <= outliers:
            return float(np.partition(lower, -1 - outliers)[-1 - outliers])
    return float(top)
