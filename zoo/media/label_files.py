"""The stored form of a label image: a TIFF of object ids, and a JSON file beside it with each id's class.

The classes are not in the TIFF's tags, since napari and Fiji drop those when they save a corrected image.
"""

import io
import json
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError
from ..files import atomic
from ..text_files import read_json
from .georeference import Georeference
from .pixel_sizes import MICRONS, PixelSize

CLASS_FILE_VERSION = 1
CLASS_FILE_SUFFIX = ".classes.json"
GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)  # the transform's three, and the CRS's three


class ObjectClasses(NamedTuple):
    """The content of a label image's class file."""

    classes: list[str]  # in the model's order, also those without an object here
    by_id: dict[int, str]


def write_label_tiff(
    path: Path,
    strips: Iterator[np.ndarray],
    size: tuple[int, int],
    pixel_size: PixelSize | None = None,
    georeference: Georeference | None = None,
) -> None:
    """Save a label image as a compressed TIFF. It has strips, since ImageJ's own reader refuses tiles.

    Args:
        path: The file to write.
        strips: The ids [rows, width] from the top, in strips of one height but for the last.
        size: The image's height and width.
        pixel_size: Stored as ImageJ stores it.
        georeference: Stored as GeoTIFF.
    """
    import tifffile

    first = next(strips)
    options: dict[str, Any] = {"shape": size, "dtype": first.dtype, "rowsperstrip": len(first), "metadata": None}
    if pixel_size:
        options |= _imagej_calibration(pixel_size)
    if georeference:
        options["extratags"] = _geotiff_tags(georeference)
    compressed = (zlib.compress(strip.tobytes()) for strip in chain([first], strips))
    with atomic(path) as draft:
        tifffile.imwrite(draft, compressed, compression="zlib", photometric="minisblack", bigtiff=False, **options)


def _imagej_calibration(pixel_size: PixelSize) -> dict[str, Any]:
    """Return tifffile's keywords for a pixel size. Its own ImageJ mode allows no 32-bit integers."""
    width, height, unit = pixel_size
    letters = (letter if letter.isascii() else f"\\u{ord(letter):04X}" for letter in unit)
    ascii_unit = "micron" if unit == MICRONS else "".join(letters)
    description = f"ImageJ=1.11a\nunit={ascii_unit}\n"
    return {"description": description, "resolution": (1 / width, 1 / height), "resolutionunit": "none"}


def _geotiff_tags(georeference: Georeference) -> list[tuple]:
    """Have GDAL encode a georeference for an image of one pixel, and return its tags for tifffile."""
    import rasterio
    import tifffile

    transform = rasterio.Affine(*georeference.matrix.ravel())
    with rasterio.MemoryFile() as memory:
        memory.open("GTiff", 1, 1, 1, georeference.crs, transform, "uint8").close()
        with tifffile.TiffFile(io.BytesIO(memory.read())) as file:
            return [tag.astuple() for tag in file.pages.first.tags if tag.code in GEOTIFF_TAGS]


def class_file_of(label_image: Path) -> Path:
    return label_image.with_suffix(CLASS_FILE_SUFFIX)


def class_file_content(classes: Sequence[str], names: Sequence[str]) -> bytes:
    """Encode all the `classes` that can occur, and the `names` of the objects with the ids 1, 2 and so on."""
    document = {"format_version": CLASS_FILE_VERSION, "classes": list(classes), "objects": dict(enumerate(names, 1))}
    return f"{json.dumps(document, indent=1, ensure_ascii=False)}\n".encode(errors="backslashreplace")


def read_class_file(path: Path) -> ObjectClasses:
    """Read a class file, which people may have edited or written.

    Raises:
        ZooError: If it is damaged, or from a newer release.
    """
    document = read_json(path)
    fields = document if isinstance(document, dict) else {}
    version = fields.get("format_version", CLASS_FILE_VERSION)
    if not isinstance(version, int):
        raise ZooError(f'{path}: "format_version" must be the number {CLASS_FILE_VERSION}, not {version!r}.')
    if version > CLASS_FILE_VERSION:
        raise ZooError(
            f"{path}: it has format version {version}, and this release reads {CLASS_FILE_VERSION}. Upgrade rcnn-zoo."
        )
    classes, objects = fields.get("classes", []), fields.get("objects")
    if not isinstance(objects, dict) or not all(key.isdecimal() and _is_name(name) for key, name in objects.items()):
        raise ZooError(f'{path}: "objects" must give a class name for each id, as in {{"1": "cell", "2": "debris"}}.')
    if not isinstance(classes, list) or not all(map(_is_name, classes)):
        raise ZooError(f'{path}: "classes" must be a list of names.')
    # Id 0 is the background, whatever a file calls it.
    return ObjectClasses(classes, {int(key): name for key, name in objects.items() if int(key) != 0})


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())
