"""Images for a model that takes other channels than red, green and blue."""

import numpy as np
from PIL import Image

from ..errors import ZooError
from .image_files import opened
from .images import ImageSource, OnSpareBands, read_image, upright
from .intensity import Page, to_8_bits, white_level


def read_channels(source: ImageSource, count: int, on_spare_bands: OnSpareBands = None) -> np.ndarray:
    """Gives uint8 [height, width, count]. One channel is the brightness, and further ones are the bands as stored."""
    if count in (1, 3):
        return from_rgb(read_image(source, on_spare_bands), count)
    if isinstance(source, np.ndarray | Image.Image):
        return _bands(Page(np.atleast_3d(np.asarray(source))), count, 1)
    with opened(source) as file:
        page = next(file.pages())
        if isinstance(page, Image.Image):
            page = Page(np.atleast_3d(np.asarray(page)))
        return _bands(page, count, file.orientation)


def from_rgb(image: np.ndarray, count: int) -> np.ndarray:
    if count == 1:
        return np.array(Image.fromarray(image).convert("L"))[:, :, None]
    if count != 3:
        raise ZooError(f"The model takes {count} channels, and a video's frames or a stack's pages are read as RGB.")
    return image


def _bands(page: Page, count: int, orientation: int) -> np.ndarray:
    """Brings all bands to 8 bits on one scale. Alpha is a band like any other."""
    values = page.colour if page.every_band is None else page.every_band
    if values.ndim != 3 or values.shape[2] != count:
        raise ZooError(f"the model takes [height, width, {count}], and the image is {list(values.shape)}.")
    page = page._replace(colour=values, alpha=None)
    white = white_level([page])
    bands = [to_8_bits(page._replace(colour=values[..., band, None]), white) for band in range(count)]
    return np.stack([np.asarray(upright(band, orientation))[..., 0] for band in bands], 2)


def resized(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resizes uint8 [height, width, channels]. Pillow would take a fourth channel for alpha, and weigh by it."""
    if image.shape[2] == 3:
        return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))
    bands = [
        Image.fromarray(band).resize((width, height), Image.Resampling.BILINEAR) for band in image.transpose(2, 0, 1)
    ]
    return np.stack([np.asarray(band) for band in bands], 2)
