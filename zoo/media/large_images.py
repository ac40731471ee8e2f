"""Images that may be larger than memory: their parts as a model takes them, and a view for people."""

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
from .images import ImageSource, OnSpareBands, read_canvas
from .intensity import Page, PixelRange
from .tiff_windows import OVERVIEW_SIDE, TiffWindows, white_of, windows_of
from .value_ranges import pixel_range_of, range_note

TILE_SIDE = 512


class LargeImage:
    """It stands in for an array [height, width, bands], and reads a window when it is indexed by two slices."""

    def __init__(self, windows: TiffWindows, transform: TransformSettings) -> None:
        self.windows = windows
        self.transform = transform
        self.pixel_range = pixel_range_of(transform)
        if not (self.pixel_range or transform.band_ranges):
            self.pixel_range = PixelRange(0, white_of(windows, transform.in_channels not in (1, 3)))
        self.shape = (*windows.shape[:2], self[:1, :1].shape[2])  # which refuses an image of other bands

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        return self._channels(self.windows.window(*window))

    def overview(self) -> np.ndarray:
        return self._channels(self.windows.overview())

    def _channels(self, page: Page) -> np.ndarray:
        with naming_image(self.windows.path):
            return channels_of(page, self.transform, self.pixel_range)


Pixels = np.ndarray | LargeImage


def large_tiff(source: ImageSource, min_pixels: int = 0, transform: TransformSettings = RGB) -> TiffWindows | None:
    """Opens a file by windows, if it allows that and is too large to be read whole."""
    if not isinstance(source, str | os.PathLike):
        return None
    with opened_image(source, transform) as file:
        is_large = file.is_large and file.size[0] * file.size[1] > min_pixels
    box = source.box if isinstance(source, ImagePart) else None
    return windows_of(Path(source), file.bands, box) if is_large else None


def open_image(source: ImageSource, transform: TransformSettings, on_spare_bands: OnSpareBands = None) -> Pixels:
    """Gives the model's input, for a caller that looks only at windows of it."""
    windows = large_tiff(source, transform=transform)
    if windows is None:
        return read_channels(source, transform, on_spare_bands)
    if on_spare_bands and not transform.band_ranges and transform.in_channels <= 3 < windows.page.bands:
        on_spare_bands(windows.page.bands)
    return LargeImage(windows, transform)


def range_note_for(image: Pixels, transform: TransformSettings) -> str | None:
    """Return a sentence if a model's input is on another scale than its training images were."""
    if not transform.band_ranges:
        return None
    return range_note(image.overview() if isinstance(image, LargeImage) else image, transform)


def window_around(image: Pixels, x: float, y: float, side: int) -> np.ndarray:
    """Gives a square that is centred on a point, as far as the image allows."""
    top, left = (
        int(np.clip(at - side / 2, 0, max(end - side, 0))) for at, end in zip((y, x), image.shape, strict=False)
    )
    return image[top : top + side, left : left + side].copy()


def write_tiles(path: Path, image: Pixels) -> Path:
    """Save [height, width, bands] as a tiled TIFF, a tile at a time."""
    import tifffile

    corners = product(range(0, image.shape[0], TILE_SIDE), range(0, image.shape[1], TILE_SIDE))
    tiles = (image[top : top + TILE_SIDE, left : left + TILE_SIDE] for top, left in corners)
    layout: dict[str, Any] = {"shape": image.shape, "planarconfig": "contig"}
    if image.shape[2] == 1:
        layout = {"shape": image.shape[:2]}
    layout |= {"dtype": image[:1, :1].dtype, "tile": (TILE_SIDE, TILE_SIDE), "photometric": "minisblack"}
    with atomic(path) as draft:
        tifffile.imwrite(draft, tiles, compression="zlib", bigtiff=isinstance(image, LargeImage), **layout)
    return path


def viewed(source: ImageSource, transform: TransformSettings, in_full: bool = False) -> Image.Image:
    """Gives RGB to draw on. Of a large TIFF it is an overview, unless it is wanted `in_full` and can be held."""
    if windows := large_tiff(source, MAX_PIXELS if in_full else 0, transform):
        return shown(LargeImage(windows, transform).overview(), transform)
    if transform.band_ranges or transform.in_channels not in (1, 3):
        return shown(read_channels(source, transform), transform)
    return read_canvas(source, pixel_range_of(transform))


def shown_window(path: PathLike, transform: TransformSettings, box: tuple[int, ...]) -> Image.Image:
    """Gives the RGB inside x1, y1, x2, y2. Of a large image, a large part comes from its overview."""
    left, top, right, bottom = box
    windows = large_tiff(path, transform=transform)
    if windows and max(right - left, bottom - top) <= OVERVIEW_SIDE:
        return shown(LargeImage(windows, transform)[top:bottom, left:right], transform)
    image = viewed(path, transform)
    scale = image.width / windows.shape[1] if windows else 1
    return image.crop((left * scale, top * scale, right * scale, bottom * scale))


def shown(image: np.ndarray, transform: TransformSettings) -> Image.Image:
    """Gives a model's input as RGB."""
    rgb = composite(image, transform) if transform.band_ranges else image.take(range(3), axis=2, mode="wrap")
    return Image.fromarray(rgb)
