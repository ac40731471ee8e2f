"""How large a pixel is in the world: by the user's word, a map's projection or a microscope's tags."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ZooError
from .image_files import opened

MICRONS = "µm"
# In µm. ImageJ writes the sign for micro as an escape.
UNITS = {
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
    sides = [float(side) for side in (match[1], match[2] or match[1])] if match else [0.0]
    if not match or not all(0 < side < math.inf for side in sides):
        raise ZooError(f"--pixel-size needs a number and a unit, as in 0.325um, 0.6m or 0.5x0.7mm, unlike {text!r}.")
    return PixelSize(sides[0], sides[1], MICRONS if UNITS.get(match[3]) == 1 else match[3])


def microscope_pixel_size(path: Path) -> PixelSize | None:
    """Reads OME's, ImageJ's or Aperio's tags. A plain resolution in dpi is for printing, and says nothing."""
    with suppress(ZooError), opened(path) as file:  # a video has none, and neither has a file whose tags are odd
        if file.tiff and (sides := _microns(file.tiff.file)) and all(0 < side < math.inf for side in sides):
            width, height = sides[::-1] if file.orientation > 4 else sides
            return PixelSize(width, height, MICRONS)
    return None


def _microns(file: Any) -> list[float] | None:
    page = file.pages.first
    if file.is_ome:
        stated = dict(reversed(re.findall(r"""PhysicalSize(\w+)=["']([^"']*)""", file.ome_metadata)))
        return [float(stated[axis]) * UNITS[stated.get(f"{axis}Unit", MICRONS).replace("&#181;", "µ")] for axis in "XY"]
    if file.is_imagej:
        return [UNITS[file.imagej_metadata["unit"]] / per_unit for per_unit in page.resolution if per_unit]
    aperio = re.search(rf"\|\s*MPP = ({NUMBER})", page.description)
    return [float(aperio[1])] * 2 if aperio else None
