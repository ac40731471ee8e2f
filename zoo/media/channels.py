"""Reading an image as a model's input: 8-bit RGB, other 8-bit channels, or raw values."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import ZooError
from ..files import PathLike, atomic
from ..registry.settings import RGB, TransformSettings
from .bands import as_stored
from .image_files import ImageFile, check_size, page_of, page_of_image
from .image_parts import opened_image
from .images import UPRIGHT_TRANSPOSES, ImageSource, OnExtraBands, read_image, read_pages, shared_range, upright
from .intensity import Page, PixelRange, opaque_share, range_of, to_8_bits
from .value_ranges import pixel_range_of


def read_channels(source: ImageSource, transform: TransformSettings, on_extra_bands: OnExtraBands = None) -> np.ndarray:
    """Read an image as the model's input [height, width, bands]."""
    if _accepts_photos(transform):
        return _from_rgb(read_image(source, on_extra_bands, pixel_range_of(transform)), transform)
    if isinstance(source, np.ndarray | Image.Image):
        return channels_of(stored_page(source), transform, pixel_range_of(transform))
    with opened_image(source, transform) as file:
        return next(_channels_of_pages(file, transform))


def read_every_page(
    source: PathLike | bytes, transform: TransformSettings, on_extra_bands: OnExtraBands = None
) -> Iterator[np.ndarray]:
    """Yield each page of a file, in a form that `read_channels` accepts."""
    if _accepts_photos(transform):
        yield from read_pages(source, on_extra_bands, pixel_range_of(transform))
        return
    with opened_image(source, transform) as file:
        yield from _channels_of_pages(file, transform)


def _channels_of_pages(file: ImageFile, transform: TransformSettings) -> Iterator[np.ndarray]:
    pixel_range = pixel_range_of(transform)
    for stored in file.pages():
        page = _upright_page(stored, file.orientation)
        if not transform.band_ranges:
            pixel_range = pixel_range or shared_range(file, page, use_all_bands=True)
        yield channels_of(page, transform, pixel_range)


def channels_of(page: Page, transform: TransformSettings, pixel_range: PixelRange | None = None) -> np.ndarray:
    """Convert a page to the model's input. For an 8-bit model, `pixel_range` overrides the page's own range."""
    if transform.band_ranges:
        return as_stored(page, transform)
    if _accepts_photos(transform):
        return _from_rgb(to_8_bits(page, pixel_range or range_of(page)), transform)
    # All bands are scaled to 8 bits by one range. Alpha is a band like any other.
    values = page.stored
    if values.shape[2] != transform.in_channels:
        raise ZooError(
            f"the model takes [height, width, {transform.in_channels}], and the image is {list(values.shape)}."
        )
    page = page.as_bands()
    pixel_range = pixel_range or range_of(page)
    channels = []
    for band in values.transpose(2, 0, 1):
        grey = to_8_bits(page._replace(colour=band[..., None]), pixel_range)
        channels.append(grey[..., 0])
    return np.stack(channels, 2)


def stored_page(source: ImageSource, transform: TransformSettings = RGB) -> Page:
    """Read the first page's raw values, upright. A TIFF with a page for each of the model's bands is one image."""
    if isinstance(source, Image.Image):
        return _upright_page(source, 1)
    if not isinstance(source, np.ndarray):
        with opened_image(source, transform) as file:
            return _upright_page(next(file.pages()), file.orientation)
    if source.ndim not in (2, 3) or source.dtype.kind not in "uif":
        raise ZooError(
            f"an image array must hold numbers as [height, width, bands], not {source.dtype} {source.shape}."
        )
    check_size(*source.shape[:2])
    values = np.atleast_3d(source)
    has_alpha = values.shape[2] == 4 and opaque_share(values[..., 3]) > 0.5
    if has_alpha:
        return page_of(values)
    return Page(values[..., :3], bands=values.shape[2], all_bands=values)


def _upright_page(page: Page | Image.Image, orientation: int) -> Page:
    """Apply an EXIF orientation to all of a page's bands and to its mask."""
    if isinstance(page, Image.Image):
        page = page_of_image(page)
    if orientation not in UPRIGHT_TRANSPOSES:
        return page
    # Pillow can rotate few dtypes, so it rotates the pixels' indices instead.
    height, width, bands = page.stored.shape
    indices = np.arange(height * width, dtype=np.int32).reshape(height, width)
    indices = np.asarray(upright(indices, orientation))
    mask = None if page.mask is None else page.mask.ravel()[indices]
    return page.with_values(page.stored.reshape(-1, bands)[indices], mask)


def _accepts_photos(transform: TransformSettings) -> bool:
    return transform.in_channels in (1, 3) and not transform.band_ranges


def _from_rgb(image: np.ndarray, transform: TransformSettings) -> np.ndarray:
    if transform.in_channels == 3:
        return image
    grey = Image.fromarray(image).convert("L")
    return np.array(grey)[:, :, None]


def write_bands(path: Path, values: np.ndarray) -> Path:
    """Save [height, width, bands] as a TIFF, in which no band is alpha."""
    import tifffile

    with atomic(path) as draft:
        if values.shape[2] == 1:
            tifffile.imwrite(draft, values[..., 0])
        else:
            tifffile.imwrite(draft, values, photometric="minisblack", planarconfig="contig")
    return path


def resized(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize [height, width, bands] bilinearly, band by band, since Pillow would treat a fourth band as alpha."""

    def resize(pixels: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))

    if image.shape[2] == 3 and image.dtype == np.uint8:
        return resize(image)
    result = np.empty((height, width, image.shape[2]), image.dtype)
    for band in range(image.shape[2]):
        plane = image[..., band]
        values = resize(plane if image.dtype == np.uint8 else plane.astype(np.float32))
        result[..., band] = values if image.dtype.kind == "f" else values.round()
    return result
