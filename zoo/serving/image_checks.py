"""Checking an uploaded image's format and size from its headers, before any pixel is decoded."""

import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from xml.etree import ElementTree

import tifffile
from fastapi import HTTPException
from PIL import Image

from ..errors import ZooError
from ..media.image_files import TIFF_SIGNATURES, ImageFile, naming_image
from ..media.image_parts import opened_image
from ..media.tiff import MAX_OVERVIEWS, shape_of
from ..registry.settings import TransformSettings
from .limits import Limits

SIGNATURE_BYTES = 16
# Pillow knows more formats, but it decodes some of them as it opens them, and passes PostScript to Ghostscript.
SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": b"|".join(map(re.escape, TIFF_SIGNATURES)),
    "WebP": rb"RIFF....WEBP",
    "HEIC": rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)",
    "AVIF": rb"....ftypavi[fs]",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xffO\xffQ",
    "PPM": rb"P[1-6]\s",
}
VIDEO_SIGNATURE = rb"....(ftyp(?!crx)|moov)|\x1aE\xdf\xa3|RIFF....AVI |FLV|\0\0\x01\xba"  # crx is a Canon raw photo


def check_format(start: bytes) -> None:
    """Refuse a file whose first `SIGNATURE_BYTES` are not those of an accepted image format."""
    if not start:
        raise HTTPException(400, "The request holds no image. Send an image file as the body, or as a form's file.")
    if any(re.match(signature, start, re.DOTALL) for signature in SIGNATURES.values()):
        return
    if re.match(VIDEO_SIGNATURE, start, re.DOTALL):
        raise HTTPException(415, "This is a video. Send its frames as images, or use `rcnn-zoo predict`.")
    raise HTTPException(
        415,
        f"This is not an image in any of these formats: {', '.join(SIGNATURES)}. Send the file's own bytes, as "
        "`curl --data-binary @FILE` does, and not a path, an address, JSON or base64.",
    )


def checked_page_count(content: bytes, transform: TransformSettings, limits: Limits) -> int:
    """Return the number of images that a model with this transform reads from a file, or refuse one over the limits."""
    if content.startswith(TIFF_SIGNATURES):
        with naming_image(content), tifffile.TiffFile(io.BytesIO(content)) as tiff:
            _check_planes(tiff, limits)
    try:
        with opened_image(content, transform) as file:
            page_count = file.page_count
            if page_count > limits.max_pages:
                raise _too_many_pages(f"{page_count:,}", limits)
            _check_pages(file, limits)
            return page_count
    except ZooError as error:
        if isinstance(error.__context__, Image.DecompressionBombError):  # Pillow refuses to open it
            raise _too_many_pixels("more pixels than can be decoded", limits) from None
        raise


def _check_planes(tiff: tifffile.TiffFile, limits: Limits) -> None:
    """Check the planes that a TIFF holds or declares, before the reader lists them all to group them into pages."""
    max_planes = limits.max_pages * limits.max_bands + MAX_OVERVIEWS
    planes = [page.aspage() for page in islice(tiff.pages, max_planes + 1)]
    if len(planes) > max_planes or _declared_planes(tiff) > max_planes:
        raise _too_many_pages(f"over {limits.max_pages:,}", limits)
    for plane in planes:
        _check_pixels(plane.imagelength * plane.imagewidth, limits)
        # A tile is decoded whole, even if it is larger than the image.
        tile_bytes = math.prod(plane.chunks) * (plane.dtype.itemsize if plane.dtype else 1)
        _check_decoded_bytes(tile_bytes, limits)


def _declared_planes(tiff: tifffile.TiffFile) -> int:
    if not tiff.is_ome:
        return sum(series.size // max(series.keyframe.size, 1) for series in tiff.series)
    try:  # tifffile's series would make a list of this length, and open the other files that the XML names
        images = ElementTree.fromstring(tiff.ome_metadata or "").iterfind(".//{*}Pixels")
    except ElementTree.ParseError:  # it is then read as plain pages
        return 0
    return max((math.prod(int(image.get(f"Size{axis}", 1)) for axis in "ZCT") for image in images), default=0)


def _check_pages(file: ImageFile, limits: Limits) -> None:
    pixels = decoded_bytes = 0
    for page_pixels, bands, bytes_per_value in _page_layouts(file):
        if bands > limits.max_bands:
            raise HTTPException(
                413, f"The image has {bands:,} bands, and the server's limit is {limits.max_bands:,} (--max-bands)."
            )
        pixels += page_pixels
        decoded_bytes += page_pixels * bands * bytes_per_value
        _check_pixels(pixels, limits)
        _check_decoded_bytes(decoded_bytes, limits)


def _page_layouts(file: ImageFile) -> Iterator[tuple[int, int, int]]:
    """Yield each page's number of pixels, its number of bands and the bytes of one value."""
    if file.tiff:
        for stack, _ in file.tiff.images:
            *_, height, width, bands = shape_of(stack)
            yield height * width, bands, stack.dtype.itemsize
        return
    for number in range(file.page_count):
        if number:  # a GIF's frames may grow. This decodes at most the frame before, which has passed.
            file.image.seek(number)
        yield file.image.height * file.image.width, len(file.image.getbands()), 1


def _check_pixels(pixels: int, limits: Limits) -> None:
    if pixels > limits.max_pixels:
        raise _too_many_pixels(f"{pixels:,} pixels or more", limits)


def _check_decoded_bytes(size: int, limits: Limits) -> None:
    if size > limits.max_decoded_bytes:
        raise HTTPException(
            413,
            f"With all its bands, the image decodes to {size / 10**6:g} MB or more, and the server's limit is "
            f"{limits.max_decoded_bytes / 10**6:g} MB, which follows from --max-megapixels.",
        )


def _too_many_pixels(amount: str, limits: Limits) -> HTTPException:
    limit = f"{limits.max_megapixels:g} megapixels for all pages together"
    return HTTPException(413, f"The image has {amount}, and the server's limit is {limit} (--max-megapixels).")


def _too_many_pages(count: str, limits: Limits) -> HTTPException:
    return HTTPException(
        413, f"The file has {count} pages, and the server's limit is {limits.max_pages:,} (--max-pages)."
    )
