"""Images that may be larger than memory: windows as a model's input, and overviews for display."""

import os
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..files import PathLike, atomic
from ..registry.settings import RGB, TransformSettings
from .bands import composite
from .channels import channels_of, read_channels
from .image_files import MAX_PIXELS, naming_image
from .image_parts import ImagePart, opened_image
from .images import ImageSource, OnExtraBands, read_canvas
from .intensity import Page, PixelRange
from .tiff_windows import OVERVIEW_SIDE, TiffWindows, file_white_level, windows_of
from .value_ranges import pixel_range_of, value_range_warning

TILE_SIDE = 512


class LargeImage:
    """A stand-in for an array [height, width, bands] that reads a window when it is indexed by two slices."""

    def __init__(self, windows: TiffWindows, transform: TransformSettings) -> None:
        self.windows = windows
        self.transform = transform
        self.pixel_range = pixel_range_of(transform)
        if not (self.pixel_range or transform.band_ranges):
            use_all_bands = transform.in_channels not in (1, 3)
            self.pixel_range = PixelRange(0, file_white_level(windows, use_all_bands))
        first_pixel = self[:1, :1]  # raises if the image has other bands than the model
        self.shape = (*windows.shape[:2], first_pixel.shape[2])

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        return self._channels(self.windows.window(*window))

    def overview(self) -> np.ndarray:
        return self._channels(self.windows.overview())

    def _channels(self, page: Page) -> np.ndarray:
        with naming_image(self.windows.path):
            return channels_of(page, self.transform, self.pixel_range)


Pixels = np.ndarray | LargeImage


def large_tiff(source: ImageSource, min_pixels: int = 0, transform: TransformSettings = RGB) -> TiffWindows | None:
    """Open a TIFF for windowed reading if it allows that and is too large to read whole. Otherwise return None."""
    if not isinstance(source, str | os.PathLike):
        return None
    with opened_image(source, transform) as file:
        is_large = file.is_large and file.size[0] * file.size[1] > min_pixels
    box = source.box if isinstance(source, ImagePart) else None
    return windows_of(Path(source), file.bands, box) if is_large else None


def open_image(source: ImageSource, transform: TransformSettings, on_extra_bands: OnExtraBands = None) -> Pixels:
    """Return the model's input, for a caller that reads only windows of it. A large TIFF is read lazily."""
    windows = large_tiff(source, transform=transform)
    if windows is None:
        return read_channels(source, transform, on_extra_bands)
    # A model of photos sees only the first three bands.
    if on_extra_bands and not transform.band_ranges and transform.in_channels <= 3 < windows.page.bands:
        on_extra_bands(windows.page.bands)
    return LargeImage(windows, transform)


def value_range_warning_for(image: Pixels, transform: TransformSettings) -> str | None:
    """Return a warning if a model's input is on another scale than its training images were."""
    if not transform.band_ranges:
        return None
    return value_range_warning(image.overview() if isinstance(image, LargeImage) else image, transform)


def window_around(image: Pixels, x: float, y: float, side: int) -> np.ndarray:
    """Return a square crop that is centred on a point, as far as the image allows."""
    height, width = image.shape[:2]
    top = int(np.clip(y - side / 2, 0, max(height - side, 0)))
    left = int(np.clip(x - side / 2, 0, max(width - side, 0)))
    return image[top : top + side, left : left + side].copy()


def write_tiles(path: Path, image: Pixels) -> Path:
    """Save [height, width, bands] as a tiled TIFF, a tile at a time."""
    import tifffile

    height, width = image.shape[:2]
    corners = product(range(0, height, TILE_SIDE), range(0, width, TILE_SIDE))
    tiles = (image[top : top + TILE_SIDE, left : left + TILE_SIDE] for top, left in corners)
    layout: dict[str, Any] = {"shape": image.shape, "planarconfig": "contig"}
    if image.shape[2] == 1:
        layout = {"shape": image.shape[:2]}
    layout |= {"dtype": image[:1, :1].dtype, "tile": (TILE_SIDE, TILE_SIDE), "photometric": "minisblack"}
    with atomic(path) as draft:
        tifffile.imwrite(draft, tiles, compression="zlib", bigtiff=isinstance(image, LargeImage), **layout)
    return path


def read_for_display(source: ImageSource, transform: TransformSettings, in_full: bool = False) -> Image.Image:
    """Read an image as RGB to draw on. A large TIFF becomes an overview, unless `in_full` is set and it fits."""
    if windows := large_tiff(source, MAX_PIXELS if in_full else 0, transform):
        return shown(LargeImage(windows, transform).overview(), transform)
    if transform.band_ranges or transform.in_channels not in (1, 3):
        return shown(read_channels(source, transform), transform)
    return read_canvas(source, pixel_range_of(transform))


def read_window_for_display(path: PathLike, transform: TransformSettings, box: tuple[int, ...]) -> Image.Image:
    """Read the RGB inside x1, y1, x2, y2. A large window of a large TIFF is cut from its overview."""
    left, top, right, bottom = box
    windows = large_tiff(path, transform=transform)
    if windows and max(right - left, bottom - top) <= OVERVIEW_SIDE:
        return shown(LargeImage(windows, transform)[top:bottom, left:right], transform)
    image = read_for_display(path, transform)
    scale = image.width / windows.shape[1] if windows else 1
    return image.crop((left * scale, top * scale, right * scale, bottom * scale))


def shown(image: np.ndarray, transform: TransformSettings) -> Image.Image:
    """Convert a model's input [height, width, bands] to an RGB image for display."""
    rgb = composite(image, transform) if transform.band_ranges else image.take(range(3), axis=2, mode="wrap")
    return Image.fromarray(rgb)
