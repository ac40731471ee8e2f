"""Reading a large TIFF part by part, with tifffile's decoder for single tiles and strips."""

import copy
import math
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .image_files import naming_image, opened, version_of
from .intensity import Page, white_level
from .mask_bands import read_mask

Box = tuple[int, int, int, int]  # x1, y1, x2, y2

OVERVIEW_SIDE = 4096
OVERVIEW_BYTES = 100_000_000
BLOCK_PIXELS = 4_000_000  # that are read at a time for the overview


class BandPage(NamedTuple):
    """Where the tiles or strips of one TIFF page are. An OME-TIFF may have a file for each."""

    path: Path
    offsets: tuple[int, ...]
    lengths: tuple[int, ...]
    jpeg_tables: bytes | None
    jpeg_header: bytes | None


class TiffWindows:
    """A reader of windows of one large TIFF image. It keeps no file open, so that it can be used after a fork."""

    def __init__(self, path: Path, bands: int) -> None:
        self.path = path
        with opened(path, bands) as file:
            pages = file.tiff.band_pages
            self.layout = pages[0].keyframe  # the tifffile page whose tags describe them all
            self.decode = self.layout.decode
            self.band_pages = [_band_page(page) for page in pages]
            self.stored_type = self.layout.dtype.newbyteorder(self.layout.parent.byteorder)
            self.is_memmappable = all(page.is_final for page in pages)
            self.shape = (*file.size, len(self.band_pages) * self.layout.samplesperpixel)
            self.mask_source = file.mask_source
            self.whole = self  # the uncropped reader
            self.corner = 0, 0  # this one's top and left in `whole`
            # Whether a band is alpha, and which value is white, hold for the whole image.
            overview = file.tiff.page_of(_overview(self), 0)
        self.page = overview.with_values(overview.stored[:0].copy())  # its properties, without any pixels

    def cropped(self, box: Box) -> "TiffWindows":
        """Return a reader of one rectangle, whose windows are relative to its corner."""
        left, top, right, bottom = box
        part = copy.copy(self)
        part.corner, part.shape = (top, left), (bottom - top, right - left, self.shape[2])
        return part

    def window(self, rows: slice, columns: slice) -> Page:
        top, bottom, _ = rows.indices(self.shape[0])
        left, right, _ = columns.indices(self.shape[1])
        with naming_image(self.path):
            if self.layout.is_tiled or self.is_memmappable:
                values = self.read(top, bottom, left, right)
            else:
                values = _whole_rows(self, top, bottom)[:, left:right].copy()
            return self.page.with_values(values, self._mask(top, bottom, left, right))

    def overview(self) -> Page:
        """Return every n-th pixel of every n-th row."""
        with naming_image(self.path):
            height, width = self.shape[:2]
            return self.page.with_values(_overview(self), self._mask(0, height, 0, width, self.step))

    @property
    def step(self) -> int:
        """Return the overview's stride in pixels."""
        image_bytes = math.prod(self.shape) * self.stored_type.itemsize
        step_for_side = max(self.shape[:2]) / OVERVIEW_SIDE
        step_for_memory = math.sqrt(image_bytes / OVERVIEW_BYTES)
        return math.ceil(max(step_for_side, step_for_memory))

    def _mask(self, top: int, bottom: int, left: int, right: int, step: int = 1) -> np.ndarray | None:
        if self.mask_source is None or bottom <= top or right <= left:
            return None
        y, x = self.corner
        return read_mask(self.mask_source, slice(y + top, y + bottom), slice(x + left, x + right), step)

    @property
    def segment_size(self) -> tuple[int, int]:
        """Return the height and width of a tile or a strip, the least that can be read at a time."""
        if self.layout.is_tiled:
            return self.layout.tilelength, self.layout.tilewidth
        rows = 1 if self.is_memmappable else self.layout.rowsperstrip
        return rows, self.layout.imagewidth

    def read(self, top: int, bottom: int, left: int, right: int) -> np.ndarray:
        """Return a window's stored values [height, width, bands]."""
        top, bottom = top + self.corner[0], bottom + self.corner[0]
        left, right = left + self.corner[1], right + self.corner[1]
        planes, _, _, _, samples = self.layout.shaped  # [planar bands, depth, height, width, interleaved bands]
        # A sparse file leaves out the tiles that hold no data.
        shape = bottom - top, right - left, len(self.band_pages), planes, samples
        values = np.full(shape, self.layout.nodata, self.layout.dtype)
        for number, page in enumerate(self.band_pages):
            with page.path.open("rb") as file:
                if self.is_memmappable:
                    mapped = np.memmap(file, self.stored_type, "r", page.offsets[0], self.layout.shaped)
                    values[:, :, number] = mapped[:, 0, top:bottom, left:right].transpose(1, 2, 0, 3)
                    continue
                for index in self._segments_in(top, bottom, left, right):
                    if page.lengths[index]:
                        file.seek(page.offsets[index])
                        content = file.read(page.lengths[index])
                        self._paste(content, page, index, values[:, :, number], top, left)
        return values.reshape(*shape[:2], self.shape[2])

    def _segments_in(self, top: int, bottom: int, left: int, right: int) -> list[int]:
        """Return the indices of the tiles or strips that a window of the uncropped image touches, in every plane."""
        height, width = self.segment_size
        down = math.ceil(self.layout.imagelength / height)
        across = math.ceil(self.layout.imagewidth / width)
        rows = range(top // height, math.ceil(bottom / height))
        columns = range(left // width, math.ceil(right / width))
        planes = range(self.layout.shaped[0])
        return [(plane * down + row) * across + column for plane, row, column in product(planes, rows, columns)]

    def _paste(self, content: bytes, page: BandPage, index: int, window: np.ndarray, top: int, left: int) -> None:
        """Decode one tile or strip into a `window` [height, width, planes, samples] that begins at `top`, `left`."""
        decoded = self.decode(content, index, jpegtables=page.jpeg_tables, jpegheader=page.jpeg_header)
        segment, (plane, _, y, x, _), _ = decoded
        target = window[max(y - top, 0) :, max(x - left, 0) :, plane]
        source = segment[0, max(top - y, 0) :, max(left - x, 0) :]
        height = min(source.shape[0], target.shape[0])
        width = min(source.shape[1], target.shape[1])
        target[:height, :width] = source[:height, :width]


def _band_page(page: Any) -> BandPage:
    path = Path(page.parent.filehandle.path)
    return BandPage(path, page.dataoffsets, page.databytecounts, page.jpegtables, page.keyframe.jpegheader)


def windows_of(path: Path, bands: int, box: Box | None = None) -> TiffWindows:
    """Open a file that `has_windows`, or a part of it. The first time, that reads all of it, and finds any damage."""
    return _windows(path.absolute(), bands, box, version_of(path))


@lru_cache(1000)
def _windows(path: Path, bands: int, box: Box | None, version: object) -> TiffWindows:
    return _windows(path, bands, None, version).cropped(box) if box else TiffWindows(path, bands)


@lru_cache(1000)
def file_white_level(windows: TiffWindows, use_all_bands: bool) -> float:
    """Return the white level of the whole file, measured on its colours or on all its bands."""
    if windows.whole is not windows:
        return file_white_level(windows.whole, use_all_bands)
    overview = windows.overview()
    with naming_image(windows.path):
        return white_level([overview.as_bands() if use_all_bands else overview])


@lru_cache(1)
def _whole_rows(windows: TiffWindows, top: int, bottom: int) -> np.ndarray:
    # A strip is as wide as the image, so the next tile of the row needs the same strips.
    return windows.read(top, bottom, 0, windows.shape[1])


@lru_cache(1)
def _overview(windows: TiffWindows) -> np.ndarray:
    """Return every n-th pixel of every n-th row, reading blocks of whole tiles or strips to bound the memory."""
    height, width, bands = windows.shape
    step = windows.step
    shape = math.ceil(height / step), math.ceil(width / step), bands
    overview = np.empty(shape, windows.layout.dtype)

    segment_height, segment_width = windows.segment_size
    block_width = segment_width * max(1, math.isqrt(BLOCK_PIXELS) // segment_width)
    block_height = segment_height * max(1, BLOCK_PIXELS // block_width // segment_height)
    for top, left in product(range(0, height, block_height), range(0, width, block_width)):
        bottom = min(top + block_height, height)
        right = min(left + block_width, width)
        block = windows.read(top, bottom, left, right)
        samples = block[-top % step :: step, -left % step :: step]
        y, x = math.ceil(top / step), math.ceil(left / step)
        overview[y : y + samples.shape[0], x : x + samples.shape[1]] = samples
    return overview
