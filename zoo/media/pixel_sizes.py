"""The physical size of a pixel, from the user or from a microscope's tags."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ZooError
from .image_files import SIDEWAYS_ORIENTATIONS, opened

MICRONS = "µm"
# In µm. ImageJ writes the sign for micro as an escape.
UNITS = {
    "pm": 1e-6,
    "Å": 1e-4,
    "\\u00C5": 1e-4,
    "nm": 1e-3,
    "um": 1,
    "µm": 1,
    "μm": 1,
    "\\u00B5m": 1,
    "micron": 1,
    "microns": 1,
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
}
NUMBER = r"\d*\.?\d+(?:[eE][-+]?\d+)?"


class PixelSize(NamedTuple):
    width: float
    height: float
    unit: str


def parse_pixel_size(text: str) -> PixelSize:
    match = re.fullmatch(rf"\s*({NUMBER})\s*(?:[x×]\s*({NUMBER})\s*)?([^\W\d_]+)\s*", text)
    if match:
        width = float(match[1])
        height = float(match[2] or match[1])
        unit = MICRONS if UNITS.get(match[3]) == 1 else match[3]
        if 0 < width < math.inf and 0 < height < math.inf:
            return PixelSize(width, height, unit)
    raise ZooError(
        f"--pixel-size (pixel_size= in Python) needs a number and a unit, as in 0.325um, 0.6m or 0.5x0.7mm, "
        f"not {text!r}."
    )


def microscope_pixel_sizes(path: Path) -> list[PixelSize | None]:
    """Read each page's pixel size from a microscope's or a scanner's tags. Any other format has an empty list."""
    with suppress(ZooError), opened(path) as file:
        if file.tiff:
            return [_pixel_size(file.tiff, number) for number in range(file.page_count)]
    return []


def _pixel_size(tiff: Any, number: int) -> PixelSize | None:
    with suppress(LookupError, ValueError, ZeroDivisionError):  # a tag is missing or odd
        width, height = _microns(tiff, number)
        if 0 < width < math.inf and 0 < height < math.inf:
            sides = (height, width) if tiff.orientation in SIDEWAYS_ORIENTATIONS else (width, height)
            return PixelSize(*sides, MICRONS)
    return None


def _microns(tiff: Any, number: int) -> list[float]:
    """Return a stored pixel's width and height in µm. A plain TIFF's resolution is for printing, and is ignored."""
    file = tiff.file
    page = tiff.images[number].stack.keyframe
    ome = tiff.ome_pixels(number)
    if "PhysicalSizeX" in ome:
        keys = ("PhysicalSizeX", "PhysicalSizeY")
        return [float(ome[key]) * UNITS[ome.get(f"{key}Unit", MICRONS)] for key in keys]
    if file.is_imagej:
        imagej = file.imagej_metadata
        units = imagej["unit"], imagej.get("yunit", imagej["unit"])
        return [UNITS[unit] / per_unit for unit, per_unit in zip(units, page.resolution, strict=True)]
    if file.is_ndpi or file.is_qpi:
        return [1 / per_micron for per_micron in page.get_resolution("micrometer")]
    aperio = re.search(rf"\|\s*MPP = ({NUMBER})", file.pages.first.description)
    return [float(aperio[1])] * 2 if aperio else []
