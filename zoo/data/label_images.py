"""Label images, in which each pixel holds the number or the colour of its object."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask

from ..errors import ZooError
from ..media.channels import stored_page
from ..media.image_files import naming_image, opened
from ..media.image_parts import ImagePart

MAX_OBJECTS = 100_000
MAX_COLOURS = 4096  # a file with more is a photo
MAX_BLACK_SHARE = 0.5  # a mask that is blacker is an empty one with a transparent border
WHITE = 0xFFFFFF
WHITES = (255, 65535, WHITE)
VOID_COLOUR = 0xE0E0C0
VOID_INDEX = 255


class LabelImage(NamedTuple):
    values: np.ndarray  # whole numbers [height, width], 0 for the background
    regions: list[int]  # the other values that occur, rising
    void: int | None  # the value that Pascal VOC keeps for outlines, in this kind of file


def read_label_image(file: Path, size: tuple[int, int], page: int = 0) -> LabelImage:
    """Read a label image of any numeric type, or of colours.

    Args:
        file: The label image.
        size: The height and width of the image that it labels.
        page: The page of the file.

    Raises:
        ZooError: If it is damaged, of another size, or holds no labels.
    """
    values, void = _read_values(file, page)
    if values.shape != size:
        raise ZooError(f"the mask is {values.shape[1]}×{values.shape[0]}, but its image is {size[1]}×{size[0]}")
    regions = np.unique(values[values > 0]).tolist()
    if void == VOID_COLOUR and len(regions) > MAX_COLOURS:
        raise ZooError(f"the mask has over {MAX_COLOURS} colours")
    if len(regions) > MAX_OBJECTS:
        raise ZooError(f"the mask has over {MAX_OBJECTS} objects")
    if void == VOID_INDEX and VOID_INDEX - 1 in regions:  # the objects are counted up to it
        void = None
    return LabelImage(values, regions, void)


def run_lengths_by_value(values: np.ndarray) -> dict[int, bytes]:
    """Encode the region of each positive value as COCO's compressed run lengths, in one pass over the pixels."""
    height, width = values.shape
    pixels = values.ravel(order="F")
    starts = np.concatenate([[0], np.flatnonzero(pixels[1:] != pixels[:-1]) + 1])
    runs = np.column_stack([starts, np.append(starts[1:], pixels.size)])[pixels[starts] > 0]
    runs = runs[np.argsort(pixels[runs[:, 0]], kind="stable")]
    regions, first_runs = np.unique(pixels[runs[:, 0]], return_index=True)

    encoded = {}
    for region, own_runs in zip(regions.tolist(), np.split(runs, first_runs[1:]), strict=False):
        counts = np.diff(own_runs.ravel(), prepend=0, append=pixels.size).tolist()
        if counts[-1] == 0:  # the region holds the last pixel
            counts.pop()
        encoded[region] = coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)["counts"]
    return encoded


def _read_values(file: Path, page: int) -> tuple[np.ndarray, int | None]:
    with opened(file) as header:
        has_palette = header.tiff.stacks[0].keyframe.colormap is not None if header.tiff else header.image.mode == "P"
        is_tiff = bool(header.tiff)
    if is_tiff and not has_palette:
        stored = stored_page(ImagePart(file, page))
        values, void = _one_number_a_pixel(stored.colour)
        has_objects = ((values > 0) & (values != stored.no_data)).any()  # else that value is the objects' own
        values = np.where(values == stored.no_data, 0, values) if has_objects else values
        return _where_shown(values, stored.mask if stored.alpha is None else stored.alpha > 0), void
    with naming_image(file), Image.open(file) as image:
        image.seek(page)
        upright = ImageOps.exif_transpose(image)
    if has_palette:  # the indices, since a palette may repeat a colour
        return np.asarray(upright), VOID_INDEX
    is_grey = upright.mode in ("L", "F") or upright.mode.startswith("I")
    values, void = _one_number_a_pixel(np.atleast_3d(np.asarray(upright if is_grey else upright.convert("RGB"))))
    return _where_shown(values, np.asarray(upright.getchannel("A")) > 0 if "A" in upright.mode else None), void


def _where_shown(values: np.ndarray, is_shown: np.ndarray | None) -> np.ndarray:
    """Make transparent pixels background. If all the others are black, those are the objects."""
    if is_shown is None or is_shown.all():
        return values
    is_black_on_transparent = not values[is_shown].any() and is_shown.mean() < MAX_BLACK_SHARE
    return np.where(is_shown, WHITE if is_black_on_transparent else values, 0)


def _one_number_a_pixel(values: np.ndarray) -> tuple[np.ndarray, int | None]:
    """Reduce [height, width, bands] to whole numbers. NaN and negative values are background."""
    if values.shape[2] == 3 and values.dtype == np.uint8:
        return values @ np.array([0x010000, 0x000100, 0x000001], np.int32), VOID_COLOUR  # as 0xRRGGBB
    if (values[..., 1:] != values[..., :1]).any():
        raise ZooError(f"the mask has {values.shape[2]} different bands, and must have one number for each pixel")
    numbers = np.where(values[..., 0] > 0, values[..., 0], 0)
    if numbers.dtype.kind != "f":
        return numbers, None
    if not np.isfinite(numbers).all() or (numbers % 1).any():
        raise ZooError("the mask holds fractions, as probabilities do (save a whole number for each object)")
    return numbers.astype(np.int64), None
