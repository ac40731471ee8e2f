"""A torch Dataset in torchvision's form, as a data set of ours."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..data import Dataset, Record
from ..data.classes import make_labels
from ..data.masks import from_pixels
from ..data.record_builder import Annotation, RecordBuilder
from ..errors import ZooError
from ..media.bands import BandLayout
from ..media.channels import read_channels, stored_page, write_bands
from ..registry.labels import BACKGROUND, Labels
from ..registry.settings import TransformSettings

MAX_CLASSES = 100_000


def copy_datasets(
    splits: Mapping[str, Any], names: Sequence[str] | None, folder: Path, transform: TransformSettings
) -> Dataset:
    """Reads each item once, and keeps its image in `folder`. `names` may begin with the background."""
    builder = RecordBuilder()
    read = {split: _read_items(items, split, folder, transform) for split, items in splits.items()}
    annotations = [each for items in read.values() for _, _, found in items for each in found]
    counts = {len(each.keypoints) for each in annotations if each.keypoints is not None}
    if len(counts) > 1:
        raise ZooError(f"The Dataset's objects must have one number of keypoints, not {sorted(counts)}.")
    builder.num_keypoints = max(counts, default=0)

    highest = max((each.label for each in annotations), default=1)
    numbered = Labels.numbered(highest + 1, builder.num_keypoints)
    classes = list(names or numbered.names)
    if classes[0].strip("_").lower() == BACKGROUND.strip("_"):
        del classes[0]
    if highest > len(classes):
        raise ZooError(f"The Dataset has the label {highest}, but label_names has {len(classes)} classes.")
    records: dict[str, list[Record]] = {}
    for split, items in read.items():
        records[split] = [
            builder.make_record(Path(split, path.stem), path, index, size, found)
            for index, (path, size, found) in enumerate(items)
        ]
    return Dataset(make_labels(dict(enumerate(classes, 1)), numbered.keypoint_names), records, builder.faults)


def _read_items(
    items: Any, split: str, folder: Path, transform: TransformSettings
) -> list[tuple[Path, tuple[int, int], list[Annotation]]]:
    if not hasattr(items, "__len__") or not hasattr(items, "__getitem__") or not len(items):
        raise ZooError(f"The {split} data must be a path, or a Dataset with a length and one item or more.")
    (folder / split).mkdir()
    read = []
    for index in range(len(items)):
        item = items[index]
        try:
            image, target = item
            pixels = _pixels(image, transform)
            size = pixels.shape[0], pixels.shape[1]
            annotations = _annotations(target, size)
        except (ValueError, TypeError, LookupError) as error:
            cause = error if isinstance(error, ZooError) else "it must be an image, and a dict with boxes and labels."
            raise ZooError(f"Item {index} of the {split} Dataset: {cause}") from None
        read.append((_saved(pixels, folder / split / str(index)), size, annotations))
    return read


def _pixels(image: Any, transform: TransformSettings) -> np.ndarray:
    """Gives a photo in 8 bits, and any other image as it is."""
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


def _saved(pixels: np.ndarray, stem: Path) -> Path:
    if not BandLayout(pixels.shape[2], pixels.dtype.name).is_photo:
        return write_bands(stem.with_suffix(".tif"), pixels)
    Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(stem.with_suffix(".png"), compress_level=1)
    return stem.with_suffix(".png")


def _annotations(target: Mapping[str, Any], size: tuple[int, int]) -> list[Annotation]:
    layout = getattr(getattr(target["boxes"], "format", None), "name", "XYXY")
    if layout != "XYXY":
        raise ZooError(f"its boxes are {layout}. Convert them to XYXY.")
    boxes = np.asarray(target["boxes"], float).reshape(-1, 4)
    arrays = {key: np.asarray(target[key]) for key in ("labels", "masks", "keypoints", "iscrowd") if key in target}
    for key, values in arrays.items():
        if len(boxes) and values.shape[:1] != (len(boxes),):
            raise ZooError(f"{key!r} has shape {list(values.shape)}, for {len(boxes)} boxes.")
    annotations = []
    for row, box in enumerate(boxes.tolist()):
        annotation = Annotation(f"object {row}", int(arrays["labels"][row]), box)
        if not 0 < annotation.label < MAX_CLASSES:
            raise ZooError(f"it has the label {annotation.label}. Labels count from 1, since 0 is the background.")
        if "masks" in arrays:
            mask = arrays["masks"][row]
            if mask.shape != size:
                raise ZooError(f"its masks are {list(mask.shape)}, but its image is {list(size)}.")
            annotation.segmentation = from_pixels(mask > 0) if mask.any() else None
        if "keypoints" in arrays:
            keypoints = arrays["keypoints"][row].astype(float)
            annotation.keypoints = (
                keypoints if keypoints.shape[1] == 3 else np.column_stack([keypoints, np.ones(len(keypoints))])
            )
        annotation.crowd = "iscrowd" in arrays and bool(arrays["iscrowd"][row])
        annotations.append(annotation)
    return annotations
