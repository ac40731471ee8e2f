"""Converting torch Datasets in torchvision's form to a `zoo.data.Dataset`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision.ops import box_convert

from ..boxes.rotated import corners_of
from ..data import Dataset, Record
from ..data.classes import make_labels
from ..data.masks import from_pixels
from ..data.record_builder import Annotation, RecordBuilder
from ..errors import ZooError
from ..media.bands import BandLayout
from ..media.channels import read_channels, stored_page, write_bands
from ..registry.labels import BACKGROUND, Labels
from ..registry.settings import TransformSettings
from ..text import plural

MAX_CLASSES = 100_000
MAX_ANGLE = 6.3  # a full turn in radians, so that a larger angle is in degrees
ROTATED_FORMATS = ("XYWHR", "CXCYWHR", "XYXYXYXY")  # of torchvision's BoundingBoxes


class Item(NamedTuple):
    path: Path  # of the image's copy
    size: tuple[int, int]  # height, width
    annotations: list[Annotation]


def copy_datasets(
    splits: Mapping[str, Any], names: Sequence[str] | None, folder: Path, transform: TransformSettings
) -> Dataset:
    """Read each item once, and save its image in `folder`. `names` may begin with the background."""
    builder = RecordBuilder()
    items_by_split = {split: _read_items(dataset, split, folder, transform) for split, dataset in splits.items()}
    annotations: list[Annotation] = []
    for items in items_by_split.values():
        for item in items:
            annotations += item.annotations
    counts = {len(annotation.keypoints) for annotation in annotations if annotation.keypoints is not None}
    if len(counts) > 1:
        raise ZooError(f"The Dataset's objects must have one number of keypoints, not {sorted(counts)}.")
    builder.num_keypoints = max(counts, default=0)

    max_label = max((annotation.label for annotation in annotations), default=1)
    numbered = Labels.numbered(max_label + 1, builder.num_keypoints)
    classes = list(names or numbered.names)
    if classes[0].strip("_").lower() == BACKGROUND.strip("_"):
        del classes[0]
    if max_label > len(classes):
        named = plural(len(classes), "class", "classes")
        raise ZooError(f"The Dataset has the label {max_label}, but label_names has only {named}.")
    records: dict[str, list[Record]] = {}
    for split, items in items_by_split.items():
        records[split] = [
            builder.make_record(Path(split, item.path.stem), item.path, index, item.size, item.annotations)
            for index, item in enumerate(items)
        ]
    labels = make_labels(dict(enumerate(classes, 1)), numbered.keypoint_names)
    return Dataset(labels, records, builder.faults)


def _read_items(dataset: Any, split: str, folder: Path, transform: TransformSettings) -> list[Item]:
    is_map_style = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if not is_map_style or not len(dataset):
        raise ZooError(f"The {split} data must be a path, or a Dataset with a length and one item or more.")
    (folder / split).mkdir()
    copied = []
    for index in range(len(dataset)):
        item = dataset[index]
        try:
            image, target = item
            pixels = _to_array(image, transform)
            size = pixels.shape[0], pixels.shape[1]
            annotations = _read_target(target, size)
        except (ValueError, TypeError, LookupError) as error:
            cause = error if isinstance(error, ZooError) else "it must be an image, and a dict with boxes and labels."
            raise ZooError(f"Item {index} of the {split} Dataset: {cause}") from None
        path = _save_image(pixels, folder / split / str(index))
        copied.append(Item(path, size, annotations))
    return copied


def _to_array(image: Any, transform: TransformSettings) -> np.ndarray:
    """Convert an image to an array [H, W, C]: a photo to uint8, and any other image in its own type."""
    if torch.is_tensor(image):
        if image.ndim != 3 or len(image) > min(image.shape[1:]):
            raise ZooError(f"its image has shape {list(image.shape)}, not [3, height, width].")
        is_for_8_bits = len(image) in (1, 3, transform.in_channels) and not transform.band_ranges
        if image.is_floating_point() and is_for_8_bits:
            if not (image.min() > -0.01 and image.max() < 1.01):
                raise ZooError("its floats must go from 0 to 1. Leave out Normalize, since the model does that.")
            image = (image * 255).round().clamp(0, 255).to(torch.uint8)
        image = image.permute(1, 2, 0).numpy(force=True)
    page = stored_page(image)
    layout = BandLayout.of(page)
    return read_channels(image, transform) if layout.is_photo else page.stored[..., : layout.bands]


def _save_image(pixels: np.ndarray, stem: Path) -> Path:
    if not BandLayout(pixels.shape[2], pixels.dtype.name).is_photo:
        return write_bands(stem.with_suffix(".tif"), pixels)
    path = stem.with_suffix(".png")
    image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    image.save(path, compress_level=1)
    return path


def _read_boxes(target: Mapping[str, Any]) -> np.ndarray:
    """Return a target's upright boxes [N, 4], or the corners [N, 4, 2] of its rotated ones."""
    key = "rotated_boxes" if "rotated_boxes" in target else "boxes"
    box_format = getattr(getattr(target[key], "format", None), "name", None)  # only BoundingBoxes have one
    boxes = np.asarray(target[key], float)
    if box_format in ROTATED_FORMATS:
        if box_format != "XYXYXYXY":
            boxes = box_convert(torch.from_numpy(boxes), box_format.lower(), "xyxyxyxy").numpy()
        return boxes.reshape(-1, 4, 2)
    if key == "rotated_boxes":
        if boxes.size and boxes.shape[-1] != 5:
            raise ZooError(f"its rotated_boxes have shape {list(boxes.shape)}, not [N, 5].")
        boxes = boxes.reshape(-1, 5)
        if (np.abs(boxes[:, 4]) > MAX_ANGLE).any():
            raise ZooError("the angles of its rotated_boxes must be in radians, clockwise in the image.")
        return corners_of(boxes)
    if box_format not in (None, "XYXY"):
        raise ZooError(f"its boxes are {box_format}. Convert them to XYXY.")
    if boxes.size and boxes.shape[-1] == 5:
        raise ZooError("its boxes have 5 values each. Put rotated ones under the key 'rotated_boxes'.")
    return boxes.reshape(-1, 4)


def _read_target(target: Mapping[str, Any], size: tuple[int, int]) -> list[Annotation]:
    """Check a target in torchvision's form, and return an annotation for each box. `size` is (height, width)."""
    boxes = _read_boxes(target)
    arrays = {key: np.asarray(target[key]) for key in ("labels", "masks", "keypoints", "iscrowd") if key in target}
    for key, values in arrays.items():
        if len(boxes) and values.shape[:1] != (len(boxes),):
            raise ZooError(f"{key!r} has shape {list(values.shape)}, for {plural(len(boxes), 'box', 'boxes')}.")
    annotations = []
    for row, box in enumerate(boxes):
        annotation = Annotation(f"object {row}", int(arrays["labels"][row]), None)
        if box.ndim == 2:
            annotation.rotated_corners = box
        else:
            annotation.box = box.tolist()
        if not 0 < annotation.label < MAX_CLASSES:
            raise ZooError(f"it has the label {annotation.label}. Labels count from 1, since 0 is the background.")
        if "masks" in arrays:
            mask = arrays["masks"][row]
            if mask.shape != size:
                raise ZooError(f"its masks are {list(mask.shape)}, but its image is {list(size)}.")
            annotation.segmentation = from_pixels(mask > 0) if mask.any() else None
        if "keypoints" in arrays:
            keypoints = arrays["keypoints"][row].astype(float)
            if keypoints.shape[1] != 3:  # without a visibility, all are visible
                keypoints = np.column_stack([keypoints, np.ones(len(keypoints))])
            annotation.keypoints = keypoints
        annotation.crowd = "iscrowd" in arrays and bool(arrays["iscrowd"][row])
        annotations.append(annotation)
    return annotations
