"""The pages and bands of a TIFF file, through tifffile.

tifffile names each axis with a letter: Y for rows, X for columns, S for a pixel's samples, C for channels, Z for depth,
T for time, and Q or I for an axis of unknown meaning. A `keyframe` is the page whose tags describe a whole stack.
"""

import logging
import math
import re
import struct
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from ..errors import ZooError
from .intensity import Page, opaque_share
from .ome import PREVIEWS, OmeImages, images_in_file

MAX_BANDS = 32  # of an array whose axes have no names
MAX_PAGE_BYTES = 4_000_000_000
MAX_SEGMENT_BYTES = 200_000_000  # of a compressed tile or strip, for a file that is read by windows
MAX_OVERVIEWS = 32
MULTI_FILE_KINDS = ("ome", "mmstack", "ndtiff")  # of tifffile's series, which may span several files
NO_DATA_TAG, GDAL_TAG, PIXEL_SCALE_TAG, TRANSFORMATION_TAG = 42113, 42112, 33550, 34264
PLAIN_COLOURS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what matters is raised


class ImageInStack(NamedTuple):
    stack: Any  # a tifffile page or series
    position: tuple[int, ...]  # along the axes that are neither rows, columns nor bands


class Tiff:
    """An open TIFF, as stacks: tifffile's pages or series. A stack may hold several images, with bands on any axis."""

    def __init__(self, content: IO[bytes], path: Path | None, closing: ExitStack, bands: int) -> None:
        """Open a file. If it has exactly `bands` pages and names no axes, they are one image's bands."""
        self.file = closing.enter_context(tifffile.TiffFile(content))
        self.ome = OmeImages(None, {}, [])
        if self.file.is_ome:
            self.ome = images_in_file(self.file.ome_metadata or "", path)
            content.seek(0)
            options: dict[str, Any] = {"omexml": self.ome.xml} if self.ome.xml else {"is_ome": False}
            self.file = closing.enter_context(tifffile.TiffFile(content, **options))
        self.stacks = _stacks_of(self.file, bands)
        if not self.stacks or self._lacks_pages():
            raise ZooError("the TIFF file is damaged or cut short.")
        images = [image for stack in self.stacks for image in _images_in(stack)]
        self.images = [image for image in images if self._holds_part_of(*image)] or images[:1]

    def _holds_part_of(self, stack: Any, index: tuple[int, ...]) -> bool:
        """Return whether this file holds any page of an image. The others of its set may hold them all."""
        if getattr(stack, "kind", "") not in MULTI_FILE_KINDS:
            return True
        return any(page is not None and page.parent is self.file for page in _pages_at(stack, index))

    @property
    def other_files(self) -> list[Path]:
        """Return the other files that hold bands of the first image."""
        others = [page for page in self.band_pages if page is not None and page.parent is not self.file]
        return list(dict.fromkeys(Path(page.parent.filehandle.path) for page in others))

    @property
    def first_band_file(self) -> Path | None:
        """Return the other file that holds the first band of all these images, if this one has only further bands."""
        if getattr(self.stacks[0], "kind", "") not in MULTI_FILE_KINDS:
            return None
        firsts = [_pages_at(*image)[0] for image in self.images]
        if any(page is None or page.parent is self.file for page in firsts):
            return None
        return Path(firsts[0].parent.filehandle.path)

    def ome_pixels(self, number: int) -> dict[str, str]:
        """Return the attributes of the OME Pixels element that describes an image, if there is one."""
        name = getattr(self.images[number].stack, "name", "")
        return self.ome.pixels.get(name) or next(iter(self.ome.pixels.values()), {})

    @property
    def has_mask(self) -> bool:
        """Return whether the first image has GDAL's internal mask band."""
        if getattr(self.stacks[0], "kind", "shaped") != "shaped":
            return False
        pages = (page.aspage() for page in islice(self.file.pages, MAX_OVERVIEWS))
        first_of_full_size = next((page for page in islice(pages, 1, None) if not page.is_reduced), None)
        return first_of_full_size is not None and bool(first_of_full_size.is_mask)

    def _lacks_pages(self) -> bool:
        # The last page points to none. tifffile stops quietly at one that points past the end.
        layout = self.file.tiff
        self.file.filehandle.seek(self.file.pages.next_page_offset or 0)
        (offset,) = struct.unpack(layout.offsetformat, self.file.filehandle.read(layout.offsetsize))
        return offset >= self.file.filehandle.size

    @property
    def has_plain_colours(self) -> bool:
        """Return whether the colours need no converting, as CMYK and Lab do."""
        pages = [stack.keyframe for stack in self.stacks]
        return all(page.photometric in PLAIN_COLOURS or _is_decoded_to_rgb(page) for page in pages)

    @property
    def is_georeferenced(self) -> bool:
        return _is_georeferenced(self.stacks[0].keyframe)

    @property
    def orientation(self) -> int:
        return int(self.stacks[0].keyframe.tags.valueof("Orientation", 1))

    @cached_property
    def sizes(self) -> list[tuple[int, int]]:
        """Return the height and width of each image, as stored."""
        shapes = (shape_of(stack) for stack, _ in self.images)
        return [(shape[-3], shape[-2]) for shape in shapes]

    @property
    def has_windows(self) -> bool:
        """Return whether this is one upright image, whose tiles or strips can be read one by one."""
        stack, _ = self.images[0]
        page = stack.keyframe
        is_one_image = self.sizes == [(page.imagelength, page.imagewidth)]
        if not is_one_image or self.orientation != 1 or stack.dtype.kind not in "uif":
            return False
        if any(band is None or band.keyframe.hash != page.hash for band in self.band_pages):
            return False
        has_all_bands = len(self.band_pages) * page.samplesperpixel == shape_of(stack)[-1]
        # A final page is stored raw and in one piece, so it can be memory-mapped.
        has_small_segments = page.is_final or math.prod(page.chunks) * stack.dtype.itemsize <= MAX_SEGMENT_BYTES
        return has_all_bands and has_small_segments and page.photometric != PHOTOMETRIC.PALETTE

    @property
    def band_pages(self) -> list[Any]:
        """Return the pages that hold the first image's bands. ImageJ and OME files have one for each."""
        return _pages_at(*self.images[0])

    @property
    def image_bytes(self) -> int:
        """Return the size of the first image's values."""
        stack, _ = self.images[0]
        return math.prod(shape_of(stack)[-3:]) * stack.dtype.itemsize

    @property
    def planes(self) -> list[tuple[int, int]] | None:
        """Return each image's z and t, or None if the file does not name its axes."""
        if not any({"Z", "T"} & set(stack.axes) for stack in self.stacks):
            return [(z, 0) for z in range(len(self.images))] if self.file.is_imagej else None
        planes = []
        for stack, index in self.images:
            outer_axes = [axis for axis in _axes_of(stack) if axis not in "YXB"]
            along = dict(zip(outer_axes, index, strict=True))
            planes.append((along.get("Z", 0), along.get("T", 0)))
        return planes

    def page(self, number: int) -> Page:
        stack, index = self.images[number]
        shape = shape_of(stack)[-3:]
        if math.prod(shape) * stack.dtype.itemsize > MAX_PAGE_BYTES:
            raise ZooError(f"with all its bands, the image is over the limit of {MAX_PAGE_BYTES // 10**9} GB.")
        if self.ome.missing and any(page is None for page in _pages_at(stack, index)):
            raise ZooError(f"a part of it is in {self.ome.missing[0]}, which is missing from its folder.")
        return self.page_of(_values_at(stack, index).reshape(shape), number)

    def page_of(self, values: np.ndarray, number: int) -> Page:
        """Wrap values [height, width, bands] in a page, with the tags of the image that has that number."""
        tags = self.images[number].stack.keyframe
        if values.dtype.kind not in "buif":
            raise ZooError(f"its pixels are {values.dtype}. Save them as integers or floats.")
        native_type = np.dtype(np.uint8) if values.dtype == bool else values.dtype.newbyteorder("=")
        values = values.astype(native_type, copy=False)
        stored, alpha = values, None
        if _has_alpha(values, tags):
            values, alpha = values[..., :-1], values[..., -1]
        if tags.photometric == PHOTOMETRIC.PALETTE and values.shape[2] <= 2:
            palette = tags.colormap.T
            if palette.max() > 255:
                palette = palette >> 8
            return Page(palette.astype(np.uint8)[values[..., 0]], alpha)

        no_data = None
        with suppress(TypeError, ValueError):  # it is text, and some writers put "None"
            no_data = float(tags.tags.valueof(NO_DATA_TAG))
        white = _tagged_white(tags, values.dtype, self.ome_pixels(number))
        is_inverted = tags.photometric == PHOTOMETRIC.MINISWHITE
        return Page(values[..., :3], alpha, no_data, white, values.shape[2], is_inverted, stored)


def _stacks_of(file: tifffile.TiffFile, bands: int) -> list[Any]:
    """Return a file's series, or its pages if no metadata groups them, without previews, overviews and masks.

    Exactly `bands` pages along an unnamed axis become the channels of one image.
    """
    series = file.series
    if len(series) == 1:
        (only,) = series
        has_unnamed_pages = only.axes in ("QYX", "IYX")
        if has_unnamed_pages and only.shape[0] == len(only) == bands:
            return [tifffile.TiffPageSeries(list(only), only.shape, only.dtype, "CYX", parent=file)]
    if series and series[0].kind not in ("generic", "uniform"):  # those two only group pages by their shape
        previews = _previews_of(file)
        stacks: list[Any] = [stack for stack in series if stack.name.lower() not in previews]
    else:
        stacks = [page.aspage() for page in file.pages]
    full_size = [stack for stack in stacks if not (stack.keyframe.is_reduced or stack.keyframe.is_mask)]
    return full_size or stacks[:1]


def _images_in(stack: Any) -> list[ImageInStack]:
    return [ImageInStack(stack, position) for position in np.ndindex(*shape_of(stack)[:-3])]


def _previews_of(file: tifffile.TiffFile) -> set[str]:
    """Return the names of the series that a slide scanner adds to the scan, in lower case."""
    names = {*PREVIEWS, "map"} if file.is_ndpi else set(PREVIEWS)
    if file.is_scn:  # Leica's overview is the image that spans the whole slide
        for slide in ElementTree.fromstring(file.scn_metadata or "").iterfind("{*}collection"):
            whole_slide_view = f"{{*}}view[@sizeX='{slide.get('sizeX')}'][@sizeY='{slide.get('sizeY')}']"
            images = slide.findall("{*}image")
            if len(images) > 1:
                overviews = [image for image in images if image.find(whole_slide_view) is not None]
                names |= {image.get("name", "").lower() for image in overviews}
    return names


def _tagged_white(page: Any, dtype: np.dtype, ome_pixels: dict[str, str]) -> float | None:
    """Return the lowest white level in a page's tags. One that only repeats the type's maximum is ignored."""
    if dtype.kind == "f":
        return None
    whites = [2 ** int(np.max(page.bitspersample)) - 1]
    if dtype != np.uint8:
        whites += [np.max(page.tags.valueof(name, 0)) for name in ("MaxSampleValue", "SMaxSampleValue")]
    bits = ome_pixels.get("SignificantBits", "")
    if re.fullmatch(r"\d\d?", bits):
        whites.append(2 ** int(bits) - 1)
    informative = [float(white) for white in whites if 0 < white < np.iinfo(dtype).max]
    return min(informative, default=None)


def _is_decoded_to_rgb(page: Any) -> bool:
    return page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG


def _axes_of(stack: Any) -> str:
    """Return a stack's axes, with that of the bands renamed B.

    An array [height, width, bands] that was saved without axis names has one narrow page for each row.
    """
    axes = stack.axes
    if axes == "QYX" and stack.shape[2] <= MAX_BANDS < min(stack.shape[:2]):
        return "YXB"
    return axes.replace("S", "B") if "S" in axes else axes.replace("C", "B")


def _axes_in_order(stack: Any) -> list[int]:
    """Return the permutation of a stack's axes that puts rows, columns and bands last."""
    axes = _axes_of(stack)
    return sorted(range(len(axes)), key=lambda axis: "YXB".find(axes[axis]))


def shape_of(stack: Any) -> list[int]:
    """Return a stack's shape as [..., height, width, bands]."""
    shape = [stack.shape[axis] for axis in _axes_in_order(stack)]
    return shape if "B" in _axes_of(stack) else [*shape, 1]


def _window_at(stack: Any, index: tuple[int, ...]) -> tuple[slice, ...]:
    """Return the slices that cut one image out of a stack's values."""
    outer_slices = (slice(position, position + 1) for position in index)
    return tuple(slice(None) if axis in "YXB" else next(outer_slices) for axis in _axes_of(stack))


def _page_numbers_at(stack: Any, index: tuple[int, ...]) -> np.ndarray:
    """Return the numbers of the TIFF pages that hold one image, along the axes that run across pages."""
    counts = stack.shape[: len(stack.shape) - stack.keyframe.ndim]
    window = _window_at(stack, index)
    along = [np.arange(count)[part] for count, part in zip(counts, window, strict=False)]
    return np.ravel_multi_index(np.ix_(*along), counts) if counts else np.zeros((), int)


def _pages_at(stack: Any, index: tuple[int, ...]) -> list[Any]:
    """Return the TIFF pages that hold one image. They may be in other files, and None stands for a missing one."""
    if not isinstance(stack, tifffile.TiffPageSeries):
        return [stack]
    numbers = _page_numbers_at(stack, index).ravel().tolist()
    return [stack[number] for number in numbers if number < len(stack)]


def _values_at(stack: Any, index: tuple[int, ...]) -> np.ndarray:
    """Decode one image of a stack, from only the TIFF pages that hold it. Its bands come last."""
    window = _window_at(stack, index)
    page_shape = stack.keyframe.shape
    is_series = bool(index) and isinstance(stack, tifffile.TiffPageSeries)
    if is_series and stack.dataoffset is not None and not stack.is_multifile and stack.parent.filehandle.is_file:
        # The stack is stored raw and in one piece, so it can be memory-mapped.
        file = stack.keyframe.parent
        stored_type = stack.dtype.newbyteorder(file.byteorder)
        values = np.array(file.filehandle.memmap_array(stored_type, stack.shape, stack.dataoffset)[window])
    elif is_series and not stack.is_truncated and stack.shape[-len(page_shape) :] == page_shape:
        # Each page can be decoded by itself.
        numbers = _page_numbers_at(stack, index)
        values = stack.asarray(key=numbers.ravel().tolist()).reshape(*numbers.shape, *page_shape)
        values = values[(..., *window[numbers.ndim :])]
    else:
        values = stack.asarray().reshape(stack.shape)[window]
    return values.transpose(_axes_in_order(stack))


def _has_alpha(values: np.ndarray, page: Any) -> bool:
    """Return whether the last band is alpha."""
    if not page.extrasamples or page.extrasamples[-1] not in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
        return False
    if values.shape[2] not in (2, 4):
        return values.shape[2] > 1
    # GDAL tags any fourth 8-bit band as alpha, also near-infrared. A raster's true alpha is opaque or 0.
    is_from_gis = _is_georeferenced(page) or GDAL_TAG in page.tags or NO_DATA_TAG in page.tags
    return opaque_share(values[..., -1]) > (0.9 if is_from_gis else 0.5)


def _is_georeferenced(page: Any) -> bool:
    return page.is_geotiff or PIXEL_SCALE_TAG in page.tags or TRANSFORMATION_TAG in page.tags
