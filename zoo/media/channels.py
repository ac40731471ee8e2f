"""Images as a model takes them: as 8-bit RGB, as other 8-bit channels, or as they are stored."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import ZooError
from ..files import PathLike, atomic
from ..registry.settings import TransformSettings
from .bands import as_stored
from .image_files import check_size, page_of
from .image_parts import PartOfFile, opened_image
from .images import UPRIGHT_TRANSPOSES, ImageSource, OnSpareBands, read_image, read_pages, upright
from .intensity import Page, opaque_share, to_8_bits, white_level

PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "F")  # of Pillow's, beside those of whole numbers. Their values are the bands.


def read_channels(source: ImageSource, transform: TransformSettings, on_spare_bands: OnSpareBands = None) -> np.ndarray:
    """Gives the model's input, as [height, width, bands]."""
    if _takes_colours(transform):
        return _from_rgb(read_image(source, on_spare_bands), transform)
    if isinstance(source, np.ndarray | Image.Image):
        return channels_of(stored_page(source), transform)
    with opened_image(source) as file:
        page = _upright_page(next(file.pages()), file.orientation)
        needs_white = isinstance(file, PartOfFile) and not transform.band_ranges and page.stored.dtype != np.uint8
        return channels_of(page, transform, file.white(of_every_band=True) if needs_white else None)


def read_every_page(
    source: PathLike | bytes, transform: TransformSettings, on_spare_bands: OnSpareBands = None
) -> Iterator[np.ndarray]:
    """Yields each page of a file, in a form that `read_channels` takes."""
    if not transform.band_ranges:
        yield from read_pages(source, on_spare_bands)
        return
    with opened_image(source) as file:
        for page in file.pages():
            yield as_stored(_upright_page(page, file.orientation), transform)


def channels_of(page: Page, transform: TransformSettings, white: float | None = None) -> np.ndarray:
    """Gives the model's input. For a model of 8 bits, `white` is that of the image of which the page is a part."""
    if transform.band_ranges:
        return as_stored(page, transform)
    if _takes_colours(transform):
        return _from_rgb(to_8_bits(page, white or white_level([page])), transform)
    # All bands come to 8 bits on one scale. Alpha is a band like any other.
    values = page.stored
    if values.shape[2] != transform.in_channels:
        raise ZooError(
            f"the model takes [height, width, {transform.in_channels}], and the image is {list(values.shape)}."
        )
    page = page.as_bands()
    white = white or white_level([page])
    bands = [to_8_bits(page._replace(colour=band[..., None]), white)[..., 0] for band in values.transpose(2, 0, 1)]
    return np.stack(bands, 2)


def stored_page(source: ImageSource) -> Page:
    """Gives an image's values, upright. Of a file with several pages, gives the first."""
    if isinstance(source, Image.Image):
        return _upright_page(source, 1)
    if not isinstance(source, np.ndarray):
        with opened_image(source) as file:
            return _upright_page(next(file.pages()), file.orientation)
    if source.ndim not in (2, 3) or source.dtype.kind not in "uif":
        raise ZooError(
            f"an image array must hold numbers as [height, width, bands], not {source.dtype} {source.shape}."
        )
    check_size(*source.shape[:2])
    values = np.atleast_3d(source)
    has_alpha = values.shape[2] == 4 and opaque_share(values[..., 3]) > 0.5
    return page_of(values) if has_alpha else Page(values[..., :3], bands=values.shape[2], every_band=values)


def _upright_page(page: Page | Image.Image, orientation: int) -> Page:
    if isinstance(page, Image.Image):
        is_plain = page.mode in PLAIN_MODES or page.mode.startswith("I")
        page = page_of(np.array(page if is_plain else page.convert("RGB")))
    if orientation not in UPRIGHT_TRANSPOSES:
        return page
    # Pillow turns few types, so it turns the pixels' numbers.
    height, width, bands = page.stored.shape
    numbers = np.asarray(upright(np.arange(height * width, dtype=np.int32).reshape(height, width), orientation))
    return page.with_values(page.stored.reshape(-1, bands)[numbers])


def _takes_colours(transform: TransformSettings) -> bool:
    return transform.in_channels in (1, 3) and not transform.band_ranges


def _from_rgb(image: np.ndarray, transform: TransformSettings) -> np.ndarray:
    return image if transform.in_channels == 3 else np.array(Image.fromarray(image).convert("L"))[:, :, None]


def write_bands(path: Path, values: np.ndarray) -> Path:
    """Saves [height, width, bands] as a TIFF, in which no band is alpha."""
    import tifffile

    with atomic(path) as draft:
        if values.shape[2] == 1:
            tifffile.imwrite(draft, values[..., 0])
        else:
            tifffile.imwrite(draft, values, photometric="minisblack", planarconfig="contig")
    return path


def resized(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resizes [height, width, bands]. Pillow would take a fourth band for alpha, and weigh by it."""
    if image.shape[2] == 3 and image.dtype == np.uint8:
        return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))
    result = np.empty((height, width, image.shape[2]), image.dtype)
    for band in range(image.shape[2]):
        plane = image[..., band] if image.dtype == np.uint8 else image[..., band].astype(np.float32)
        values = np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR))
        result[..., band] = values if image.dtype.kind == "f" else values.round()
    return result
