"""One page or one rectangle of an image file, and the page that holds each plane of a stack."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

from PIL import Image

from ..errors import ZooError
from ..files import PathLike
from ..registry.settings import RGB, TransformSettings
from .image_files import SIDEWAYS_ORIENTATIONS, ImageFile, check_size, naming_image, opened, version_of
from .intensity import Page
from .tiff_windows import Box, file_white_level, windows_of


@dataclass(frozen=True)
class ImagePart(os.PathLike[str]):
    """A page or a crop of a file. Readers treat it as a single image, scaled by the whole file's white level.

    Args:
        path: The file.
        page: The page's number, counted from 0.
        box: x1, y1, x2, y2 in the page's displayed pixels, or None for all of it.
    """

    path: Path
    page: int = 0
    box: Box | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return str(self.path)


class PartOfFile(ImageFile):
    """An open file that exposes only one `ImagePart`."""

    def __init__(self, file: IO[bytes], closing: ExitStack, bands: int, part: ImagePart) -> None:
        super().__init__(file, closing, bands)
        self.part = part
        if not 0 <= part.page < super().page_count:
            raise ZooError(f"it has no page {part.page + 1}.")
        if self.tiff:
            self.size = self.tiff.sizes[part.page]
        elif part.page:
            self.image.seek(part.page)
            self.size = self.image.height, self.image.width
        height, width = self.size
        self.box = _stored_box(part.box, self.size, self.orientation) if part.box else (0, 0, width, height)
        left, top, right, bottom = self.box
        self.size = bottom - top, right - left

    def pages(self) -> Iterator[Page | Image.Image]:
        left, top, right, bottom = self.box
        rows, columns = slice(top, bottom), slice(left, right)
        if self.is_large:
            check_size(*self.size)
            yield windows_of(self.part.path, self.bands).window(rows, columns)
            return
        page = self.page(self.part.page)
        if isinstance(page, Page):
            yield page.cropped(rows, columns)
        else:
            yield page.crop(self.box)

    @property
    def page_count(self) -> int:
        return 1

    def white(self, use_all_bands: bool = False) -> float:
        if self.is_large:
            return file_white_level(windows_of(self.part.path, self.bands), use_all_bands)
        return _white_of_file(self.part.path, self.bands, use_all_bands, version_of(self.part.path))


@lru_cache(1000)
def _white_of_file(path: Path, bands: int, use_all_bands: bool, version: object) -> float:
    """Return a whole file's white level. `version` only makes the cache miss once the file has changed."""
    with opened(path, bands) as file:
        return file.white(use_all_bands)


def opened_image(source: PathLike | bytes, transform: TransformSettings = RGB) -> AbstractContextManager[ImageFile]:
    """Open an image file or an `ImagePart`, grouping a TIFF's pages into bands if the model needs that."""
    reads_bands = transform.band_ranges or transform.in_channels not in (1, 3)
    bands = transform.input_bands if reads_bands else 0
    if isinstance(source, ImagePart):
        return opened(source, bands, partial(PartOfFile, part=source))
    return opened(source, bands)


def page_of_plane(path: PathLike, z: int, t: int) -> int:
    """Return the number of the page at a focal plane `z` and a time point `t`, both counted from 0.

    Where a file does not name its axes, Bio-Formats counts its pages as t and ImageJ as z, so either is accepted.
    """
    planes, are_named = _planes(Path(path))
    plane = (z, t) if are_named or t else (0, z)
    if plane not in planes:
        raise ZooError(f"{path}: it has no plane at z = {z} and t = {t}.")
    return planes.index(plane)


def plane_of_page(path: PathLike, page: int) -> tuple[int, int]:
    """Return a page's z and t. Pages without named axes are time points, as they are to Bio-Formats.

    Each series of a file counts its own planes, and `page_of_plane` finds those of the first.
    """
    planes, _ = _planes(Path(path))
    if not 0 <= page < len(planes):
        raise ZooError(f"{path}: it has no page {page + 1}.")
    return planes[page]


def _planes(path: Path) -> tuple[list[tuple[int, int]], bool]:
    """Return each page's z and t, and whether the file names those axes."""
    with naming_image(path):
        return _planes_of_version(path, version_of(path))


@lru_cache(16)
def _planes_of_version(path: Path, version: object) -> tuple[list[tuple[int, int]], bool]:
    with opened(path) as file:
        named = file.planes
        return named or [(0, page) for page in range(file.page_count)], named is not None


def _stored_box(box: Box, size: tuple[int, int], orientation: int) -> Box:
    """Convert a box in displayed pixels to the pixels of an image that is stored at (height, width)."""
    height, width = size
    left, top, right, bottom = box
    if orientation in SIDEWAYS_ORIENTATIONS:
        left, top, right, bottom = top, left, bottom, right
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        raise ZooError(f"the rectangle {box} does not lie inside the image.")
    if orientation in (2, 3, 7, 8):  # the stored columns are reversed
        left, right = width - right, width - left
    if orientation in (3, 4, 6, 7):  # the stored rows are reversed
        top, bottom = height - bottom, height - top
    return left, top, right, bottom
