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
    regions: list[int]  # the other values that occur, in ascending order
    void: int | None  # Pascal VOC's value for the ignored outlines of objects, in this kind of file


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
        mask_height, mask_width = values.shape
        height, width = size
        raise ZooError(f"the mask is {mask_width}×{mask_height}, but its image is {width}×{height}")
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
    pixels = values.ravel(order="F")  # COCO's runs go down the columns
    changes = np.flatnonzero(pixels[1:] != pixels[:-1]) + 1
    starts = np.concatenate([[0], changes])
    ends = np.append(changes, pixels.size)
    runs = np.column_stack([starts, ends])[pixels[starts] > 0]  # [R, 2]: start and end, without background
    by_value = np.argsort(pixels[runs[:, 0]], kind="stable")
    runs = runs[by_value]
    regions, first_runs = np.unique(pixels[runs[:, 0]], return_index=True)

    encoded = {}
    for region, region_runs in zip(regions.tolist(), np.split(runs, first_runs[1:]), strict=False):
        # The distances between starts and ends are the lengths of background and object in turn.
        counts = np.diff(region_runs.ravel(), prepend=0, append=pixels.size).tolist()
        if counts[-1] == 0:  # the region holds the last pixel
            counts.pop()
        rle = {"size": [height, width], "counts": counts}
        encoded[region] = coco_mask.frPyObjects(rle, height, width)["counts"]
    return encoded


def _read_values(file: Path, page: int) -> tuple[np.ndarray, int | None]:
    """Return a label image's values as [height, width], and the void value of its kind of file."""
    with opened(file) as header:
        tiff = header.tiff
        has_palette = tiff.stacks[0].keyframe.colormap is not None if tiff else header.image.mode == "P"
        is_tiff = bool(tiff)
    if is_tiff and not has_palette:
        stored = stored_page(ImagePart(file, page))
        values, void = _to_integer_labels(stored.colour)
        has_objects = ((values > 0) & (values != stored.no_data)).any()
        if has_objects:  # otherwise the no-data value marks the objects
            values = np.where(values == stored.no_data, 0, values)
        is_opaque = stored.mask if stored.alpha is None else stored.alpha > 0
        return _mask_transparent(values, is_opaque), void
    with naming_image(file), Image.open(file) as image:
        image.seek(page)
        upright = ImageOps.exif_transpose(image)
    if has_palette:  # the indices, since a palette may repeat a colour
        return np.asarray(upright), VOID_INDEX
    is_grey = upright.mode in ("L", "F") or upright.mode.startswith("I")
    pixels = np.asarray(upright if is_grey else upright.convert("RGB"))
    values, void = _to_integer_labels(np.atleast_3d(pixels))
    if "A" in upright.mode:
        alpha = np.asarray(upright.getchannel("A"))
        values = _mask_transparent(values, alpha > 0)
    return values, void


def _mask_transparent(values: np.ndarray, is_opaque: np.ndarray | None) -> np.ndarray:
    """Make transparent pixels background. If all the others are black, those are the objects."""
    if is_opaque is None or is_opaque.all():
        return values
    is_black_on_transparent = not values[is_opaque].any() and is_opaque.mean() < MAX_BLACK_SHARE
    return np.where(is_opaque, WHITE if is_black_on_transparent else values, 0)


def _to_integer_labels(values: np.ndarray) -> tuple[np.ndarray, int | None]:
    """Reduce [height, width, bands] to integers [height, width]. NaN and negative values are background."""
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
