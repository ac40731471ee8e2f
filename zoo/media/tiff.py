"""The pages and bands of a TIFF file, through tifffile."""

import logging
import math
import re
import struct
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from ..errors import ZooError
from .intensity import Page, opaque_share

MAX_BANDS = 32  # of an array whose axes have no names
MAX_PAGE_BYTES = 4_000_000_000
MAX_SEGMENT_BYTES = 200_000_000  # of a compressed tile or strip, for a file that is read by windows
PREVIEWS = ("thumbnail", "label", "macro", "overview")  # slide scanners add these to the image
NO_DATA_TAG, GDAL_TAG, PIXEL_SCALE_TAG, TRANSFORMATION_TAG = 42113, 42112, 33550, 34264
PLAIN_COLOURS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what matters is raised


class Tiff:
    """A stack is a page or a series of tifffile's. Either may hold several images, with their bands in any place."""

    def __init__(self, file: tifffile.TiffFile) -> None:
        self.file = file
        if file.series and file.series[0].kind not in ("generic", "uniform"):
            stacks: list[Any] = [each for each in file.series if each.name.lower() not in PREVIEWS]
        else:
            stacks = [page.aspage() for page in file.pages]
        self.stacks = [each for each in stacks if not (each.keyframe.is_reduced or each.keyframe.is_mask)] or stacks[:1]
        if not self.stacks or self._lacks_pages():
            raise ZooError("the TIFF file is damaged or cut short.")

    def _lacks_pages(self) -> bool:
        # The last page points to none. tifffile stops quietly at one that points past the end.
        layout = self.file.tiff
        self.file.filehandle.seek(self.file.pages.next_page_offset or 0)
        (offset,) = struct.unpack(layout.offsetformat, self.file.filehandle.read(layout.offsetsize))
        return offset >= self.file.filehandle.size

    @property
    def has_plain_colours(self) -> bool:
        """Tells whether the colours need no converting, as CMYK and Lab do."""
        pages = [each.keyframe for each in self.stacks]
        return all(page.photometric in PLAIN_COLOURS or _is_decoded_to_rgb(page) for page in pages)

    @property
    def is_map(self) -> bool:
        return _is_placed(self.stacks[0].keyframe)

    @property
    def orientation(self) -> int:
        return int(self.stacks[0].keyframe.tags.valueof("Orientation", 1))

    @cached_property
    def sizes(self) -> list[tuple[int, int]]:
        """Gives the height and width of each image, as stored."""
        sizes = []
        for stack in self.stacks:
            *counts, height, width, _ = _shape_of(stack)
            sizes += [(height, width)] * math.prod(counts)
        return sizes

    @property
    def has_windows(self) -> bool:
        """Tells whether this is one upright image, whose tiles or strips can be read one by one."""
        stack = self.stacks[0]
        page = stack.keyframe
        if (
            self.sizes != [(page.imagelength, page.imagewidth)]
            or self.orientation != 1
            or stack.dtype.kind not in "uif"
        ):
            return False
        has_every_band = len(self.band_pages) * page.samplesperpixel == _shape_of(stack)[-1]
        has_parts = page.is_final or math.prod(page.chunks) * stack.dtype.itemsize <= MAX_SEGMENT_BYTES
        return has_every_band and has_parts and page.photometric != PHOTOMETRIC.PALETTE

    @property
    def band_pages(self) -> list[Any]:
        """Gives the pages that hold the first image's bands. ImageJ and OME files have one for each."""
        stack = self.stacks[0]
        return [page for page in stack if page] if isinstance(stack, tifffile.TiffPageSeries) else [stack]

    @cached_property
    def places(self) -> list[tuple[Any, tuple[int, ...]]]:
        """Return each image's stack, and its index along the axes that are neither rows, columns nor bands."""
        return [(stack, index) for stack in self.stacks for index in np.ndindex(*_shape_of(stack)[:-3])]

    @property
    def planes(self) -> list[tuple[int, int]] | None:
        """Return each image's z and t, or None if the file does not name its axes."""
        if not any({"Z", "T"} & set(stack.axes) for stack in self.stacks):
            return None
        planes = []
        for stack, index in self.places:
            along = dict(zip((axis for axis in _axes_of(stack) if axis not in "YXB"), index, strict=True))
            planes.append((along.get("Z", 0), along.get("T", 0)))
        return planes

    def page(self, number: int) -> Page:
        stack, index = self.places[number]
        shape = _shape_of(stack)[-3:]
        if math.prod(shape) * stack.dtype.itemsize > MAX_PAGE_BYTES:
            raise ZooError(f"with all its bands, the image is over the limit of {MAX_PAGE_BYTES // 10**9} GB.")
        return self.page_of(_values_at(stack, index).reshape(shape), stack.keyframe)

    def page_of(self, values: np.ndarray, tags: Any) -> Page:
        if values.dtype.kind not in "buif":
            raise ZooError(f"its pixels are {values.dtype}, which is no brightness.")
        values = values.astype(np.uint8 if values.dtype == bool else values.dtype.newbyteorder("="), copy=False)
        stored, alpha = values, None
        if values.shape[2] in (2, 4) and _is_alpha(values[..., -1], tags):
            values, alpha = values[..., :-1], values[..., -1]
        if tags.photometric == PHOTOMETRIC.PALETTE and values.shape[2] <= 2:
            palette = tags.colormap.T
            return Page((palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[values[..., 0]], alpha)

        no_data = None
        with suppress(TypeError, ValueError):  # it is text, and some writers put "None"
            no_data = float(tags.tags.valueof(NO_DATA_TAG))
        white = self._stated_white(tags, values.dtype)
        is_inverted = tags.photometric == PHOTOMETRIC.MINISWHITE
        return Page(values[..., :3], alpha, no_data, white, values.shape[2], is_inverted, stored)

    def _stated_white(self, page: Any, dtype: np.dtype) -> float | None:
        # A tag that only repeats the range of the type says nothing.
        if dtype.kind == "f":
            return None
        whites = [2 ** int(np.max(page.bitspersample)) - 1]
        if dtype != np.uint8:
            whites += [np.max(page.tags.valueof(name, 0)) for name in ("MaxSampleValue", "SMaxSampleValue")]
        if bits := re.search(r'SignificantBits="(\d\d?)"', self.file.ome_metadata or ""):
            whites.append(2 ** int(bits[1]) - 1)
        return min((float(white) for white in whites if 0 < white < np.iinfo(dtype).max), default=None)


def _is_decoded_to_rgb(page: Any) -> bool:
    return page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG


def _axes_of(stack: Any) -> str:
    """Names the axis of the bands B. An array [height, width, bands] that was saved as it is lies in narrow pages."""
    axes = stack.axes
    if axes == "QYX" and stack.shape[2] <= MAX_BANDS < min(stack.shape[:2]):
        return "YXB"
    return axes.replace("S", "B") if "S" in axes else axes.replace("C", "B")


def _axes_in_order(stack: Any) -> list[int]:
    axes = _axes_of(stack)
    return sorted(range(len(axes)), key=lambda axis: "YXB".find(axes[axis]))


def _shape_of(stack: Any) -> list[int]:
    """Gives [..., height, width, bands]."""
    shape = [stack.shape[axis] for axis in _axes_in_order(stack)]
    return shape if "B" in _axes_of(stack) else [*shape, 1]


def _values_at(stack: Any, index: tuple[int, ...]) -> np.ndarray:
    """Decode one image of a stack, from only the TIFF pages that hold it. Its bands come last."""
    axes = _axes_of(stack)
    along = iter(index)
    window = [slice(None) if axis in "YXB" else slice(at := next(along), at + 1) for axis in axes]
    outer = len(axes) - stack.keyframe.ndim  # the axes that run across pages
    if not index:
        values = stack.asarray().reshape(stack.shape)
    elif getattr(stack, "dataoffset", None) is not None:
        stored_type = stack.dtype.newbyteorder(stack.parent.byteorder)
        handle = stack.parent.filehandle
        if handle.is_file:
            values = np.array(handle.memmap_array(stored_type, stack.shape, stack.dataoffset)[tuple(window)])
        else:
            values = stack.asarray().reshape(stack.shape)[tuple(window)]
    elif outer > 0 and stack.shape[outer:] == stack.keyframe.shape:
        numbers = np.arange(math.prod(stack.shape[:outer])).reshape(stack.shape[:outer])[tuple(window[:outer])]
        values = stack.asarray(key=numbers.ravel().tolist()).reshape(*numbers.shape, *stack.keyframe.shape)
        values = values[(..., *window[outer:])]
    else:
        values = stack.asarray().reshape(stack.shape)[tuple(window)]
    return values.transpose(_axes_in_order(stack))


def _is_alpha(band: np.ndarray, page: Any) -> bool:
    # GDAL tags any fourth 8-bit band as alpha, also near-infrared. A map's true alpha is opaque where it shows.
    if not {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples):
        return False
    is_map = _is_placed(page) or GDAL_TAG in page.tags or NO_DATA_TAG in page.tags
    return opaque_share(band) > (0.9 if is_map else 0.5)


def _is_placed(page: Any) -> bool:
    return page.is_geotiff or PIXEL_SCALE_TAG in page.tags or TRANSFORMATION_TAG in page.tags
