"""Scaling high-bit-depth and floating-point pixels to 8 bits, by one range for all of a file's pages."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError

DEPTHS = (8, 10, 12, 14, 16, 20, 24, 28, 32)  # cameras store 10, 12 or 14 bits in 16
DEPTH_MAXIMA = tuple(2**bits - 1 for bits in DEPTHS)
MAX_OUTLIERS = 64  # pixels, and at most one in a hundred
MAX_ARTEFACT_AREA = 0.005  # of the image, for a cluster that is far brighter than all else
ARTEFACT_CONTRAST = 3  # how many times brighter that is
# As shares of a bit depth's maximum:
FULL_RANGE = 0.75  # an image that is this bright has that depth
PARTIAL_RANGE = 0.5  # one that is no brighter than this is scaled by its own brightest value
FLOAT_OVERSHOOT = (1.25, 2.0)  # resizing takes floats past 255. Beyond the second, they are raw sensor counts.
MAX_FLOAT = 2.0  # of an image from 0 to 1, in which highlights and clouds overshoot
MIN_RAW_FLOAT = 16.0  # from here on, floats are raw sensor counts
MIN_SHARE_OF_WHITE = -0.25  # noise and filters undershoot, but not by this much
STRIP_PIXELS = 1_000_000


class PixelRange(NamedTuple):
    black: float
    white: float


class Page(NamedTuple):
    """One image as its file stores it."""

    colour: np.ndarray  # [height, width, 1 to 3]
    alpha: np.ndarray | None = None  # [height, width]
    no_data: float | None = None  # the value that marks missing pixels
    tagged_white: float | None = None  # the white level in the file's tags
    bands: int = 3  # how many the file has, without alpha
    is_inverted: bool = False  # its lowest value is white
    all_bands: np.ndarray | None = None  # with alpha, if `colour` leaves any out
    mask: np.ndarray | None = None  # bool [height, width], true where the file's mask band says that there is data

    @property
    def stored(self) -> np.ndarray:
        return self.colour if self.all_bands is None else self.all_bands

    def with_values(self, stored: np.ndarray, mask: np.ndarray | None = None) -> "Page":
        """Return a page with this one's properties, for another window of the same image."""
        alpha = None if self.alpha is None else stored[..., -1]
        colour = stored[..., : self.colour.shape[2]]
        return self._replace(colour=colour, alpha=alpha, all_bands=stored, mask=mask)

    def cropped(self, rows: slice, columns: slice) -> "Page":
        """Return a copy of one window."""
        crops: dict[str, Any] = {}
        for name, value in self._asdict().items():
            if isinstance(value, np.ndarray):
                crops[name] = value[rows, columns].copy()
        return self._replace(**crops)

    def as_bands(self) -> "Page":
        """Return the page with every band as a colour, alpha too."""
        return self._replace(colour=self.stored, alpha=None)


def white_level(pages: Iterable[Page]) -> float:
    """Estimate one white level for all the pages that have more than 8 bits."""
    darkest = brightest = 0.0
    tagged = None
    is_float = False
    for page in pages:
        if page.colour.dtype != np.uint8:
            values = _no_data_as_zero(page.colour, page.no_data)
            for is_visible in (page.mask, page.alpha):
                if is_visible is not None:
                    values = np.where(is_visible[..., None], values, 0)
            brightest = max(brightest, brightest_patch(values.max(2)))
            if values.dtype.kind != "u":
                darkest = min(darkest, -brightest_patch(-values.min(2).astype(np.float32)))
            tagged = page.tagged_white
            is_float = values.dtype.kind == "f"

    if tagged and brightest <= tagged:  # else the values were shifted up to fill their type
        white = tagged
    elif is_float and brightest <= MAX_FLOAT:
        white = 1.0
    else:
        white = _white_for(brightest, is_float)
    is_ambiguous = is_float and not tagged and MAX_FLOAT < brightest < MIN_RAW_FLOAT
    if is_ambiguous or darkest < MIN_SHARE_OF_WHITE * white:
        raise ZooError(
            f"its values go from {darkest:.3g} to {brightest:.3g}, which shows neither black nor white. "
            "Scale them to go from 0 to 1, or state their range with --pixel-range, or pixel_range in Python."
        )
    return white


def range_of(page: Page) -> PixelRange:
    """Return the black and white levels of an image that has no other pages."""
    return PixelRange(0, white_level([page]))


def _white_for(brightest: float, is_float: bool) -> float:
    """Return the white level of an untagged image: its brightest value, or a bit depth's maximum near that.

    The function is continuous, so images of nearly the same brightness look nearly the same.
    """
    knots = [(255.0, 255.0)]  # the brightest value, and its white
    if is_float:
        overshoot, raw_counts = (255 * factor for factor in FLOAT_OVERSHOOT)
        knots += [(overshoot, 255), (raw_counts, raw_counts)]
    for maximum in DEPTH_MAXIMA[1:]:
        partial = PARTIAL_RANGE * maximum
        knots += [(partial, partial), (FULL_RANGE * maximum, maximum), (maximum, maximum)]
    brightnesses, whites = np.transpose(knots)
    return float(np.interp(brightest, brightnesses, whites, right=brightest))


def to_8_bits(page: Page, pixel_range: PixelRange) -> np.ndarray:
    """Convert a page to uint8 [height, width, 3]. Transparent pixels become white, and no-data pixels black."""
    black, white = pixel_range
    height, width, bands = page.colour.shape
    if page.colour.dtype == np.uint8:
        black, white = 0, min(page.tagged_white or 255, 255)
        is_opaque = page.alpha is None and page.mask is None
        if (white, bands) == (255, 3) and is_opaque and not page.is_inverted:
            return np.ascontiguousarray(page.colour)
    opaque = 1.0 if page.alpha is None else _opaque_level(page.alpha, white)
    span = white - black
    pixels = np.zeros((height, width, 3), np.uint8)
    step = max(1, STRIP_PIXELS // width)
    for top in range(0, height, step):
        rows = slice(top, top + step)
        values = _no_data_as_zero(page.colour[rows], page.no_data).astype(np.float32) - black
        if black:
            values[is_no_data(page.colour[rows], page.no_data)] = 0
        # Wider integers lose their low bits, so that 8-bit values which were shifted up come back exactly.
        values = np.floor(values * (256 / (span + 1))) if span > 255 else values * (255 / span)
        values = values.clip(0, 255)
        if page.is_inverted:
            values = 255 - values
        if page.alpha is not None:
            opacity = page.alpha[rows, :, None] / np.float32(opaque)
            values = 255 + (values - 255) * opacity.clip(0, 1)
        filled_channels = 3 if bands == 1 else bands  # grey fills all three, and two bands leave blue at 0
        pixels[rows, :, :filled_channels] = values.round()
    if page.mask is not None:
        pixels[~page.mask] = 0
    return pixels


def opaque_share(band: np.ndarray) -> float:
    """Return the share of a band's non-zero pixels that would be opaque if it were alpha. In true alpha most are."""
    peak = band.max()
    is_full = peak in (1.0, 255.0) if band.dtype.kind == "f" else peak in DEPTH_MAXIMA
    if not is_full:
        return 0.0
    return int(np.count_nonzero(band == peak)) / int(np.count_nonzero(band))


def _opaque_level(alpha: np.ndarray, white: float) -> float:
    """Return the alpha value that means opaque. Alpha fills its type, or else has the colours' own depth."""
    peak = float(alpha.max())
    if peak == white or (peak >= 255 and peak in DEPTH_MAXIMA):
        return peak
    return 1.0 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max


def _no_data_as_zero(values: np.ndarray, no_data: float | None) -> np.ndarray:
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
    if no_data is None or values.dtype == np.uint8:
        return values
    return np.where(is_no_data(values, no_data), 0, values)


def is_no_data(values: np.ndarray, no_data: float | None) -> np.ndarray:
    """Return which values are no-data. In uint8 the no-data value is also a real intensity, and is kept as one."""
    if values.dtype.kind == "f":
        # The tag is text, with fewer digits than a float.
        is_tagged = np.isclose(values, np.nan if no_data is None else no_data, rtol=1e-5, atol=0)
        return ~np.isfinite(values) | is_tagged
    if no_data is None or values.dtype == np.uint8:
        return np.zeros(values.shape, bool)
    return values == no_data


def brightest_patch(values: np.ndarray) -> float:
    """Return a robust maximum of [height, width]: the highest value that many 2×2 squares reach.

    Hot pixels and hot lines fill no such square.
    """
    outliers = min(MAX_OUTLIERS, values.size // 100)
    if outliers and min(values.shape) > 2:
        values = np.minimum(values[1:], values[:-1])
        values = np.minimum(values[:, 1:], values[:, :-1])
    artefact_pixels = max(outliers, int(MAX_ARTEFACT_AREA * values.size))
    ranks = [-1 - artefact_pixels, -1 - outliers]
    bulk, top = np.partition(values.ravel(), ranks)[ranks].tolist()
    # An object's brightness falls off at its edge. That of an artefact stands apart from all the rest.
    if top > ARTEFACT_CONTRAST * bulk > 0:
        lower = values[values < top / 2]
        if np.count_nonzero(lower > 1.5 * bulk) <= outliers:
            return float(np.partition(lower, -1 - outliers)[-1 - outliers])
    return float(top)
