"""Checking what callers pass to the eager model, so that nothing is silently wrong."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..errors import ZooError
from ..ops.rotated_boxes import enclosing_boxes, rescale_rotated_boxes
from ..registry.settings import TransformSettings
from .sampler import GroundTruth
from .transform import size_of

MAX_VALUE = 16.0  # augmentation may overshoot 1, but not by this much
MIN_VALUE = -0.5
ALREADY_NORMALISED = (
    "has values well below 0, so it seems to be normalised already. The model normalises by itself: leave out "
    "Normalize, and pass values from 0 to 1. If it was trained with both, set image_mean and image_std to do both."
)


def checked_images(
    images: Tensor | Sequence[Tensor], dtype: torch.dtype, mean: list[float], settings: TransformSettings
) -> list[Tensor]:
    """Validate images, and convert them to float [C, H, W] tensors from 0 to 1, with C = `len(mean)`.

    uint8, grey, a stacked batch and a single image are accepted too. For a model with band ranges, the stored values
    are kept.
    """
    if isinstance(images, Tensor):
        images = list(images) if images.ndim == 4 else [images]
    if not isinstance(images, list | tuple) or not images:
        raise ZooError("The model takes a list of one or more [3, height, width] tensors. For files, use Predictor.")
    for i, image in enumerate(images):
        if not isinstance(image, Tensor):
            raise ZooError(f"Image {i} is a {type(image).__name__}, not a tensor. For files and arrays, use Predictor.")
    if settings.band_ranges:
        return [_checked_bands(image, f"Image {i}", settings).to(dtype) for i, image in enumerate(images)]
    return [_checked_image(image, f"Image {i}", dtype, mean) for i, image in enumerate(images)]


def _checked_bands(image: Tensor, name: str, settings: TransformSettings) -> Tensor:
    """Check that an image [bands, H, W] holds pixel values as they are stored. `name` starts each message."""
    if image.ndim != 3 or image.size(0) != settings.image_bands or not image.numel():
        raise ZooError(f"{name} has shape {list(image.shape)}, not [{settings.image_bands}, height, width].")
    if image.is_floating_point():
        stores_integers = settings.pixel_type != "float32"
        is_scaled = stores_integers and image.amax() <= 1 and bool(image.frac().any())
    else:
        is_scaled = (image.dtype == torch.uint8) != (settings.pixel_type == "uint8")
    if is_scaled:
        raise ZooError(f"{name} seems to be scaled. The model does that itself: pass the {settings.pixel_type} values.")
    return image.as_subclass(Tensor)


def _checked_image(image: Tensor, name: str, dtype: torch.dtype, mean: list[float]) -> Tensor:
    """Check an image's shape and range, and return floats [len(mean), H, W]. `name` starts each message."""
    if image.ndim != 3 or image.size(0) not in (1, len(mean)) or not image.numel():
        hint = ""
        if image.ndim == 3 and image.size(0) == 4 and len(mean) == 3:
            hint = " It looks like RGBA: pass image[:3]."
        elif image.ndim == 3 and image.size(2) in (1, 3, 4):
            hint = " Its channels seem to be last: pass image.permute(2, 0, 1)."
        raise ZooError(f"{name} has shape {list(image.shape)}, not [{len(mean)}, height, width].{hint}")
    image = image.as_subclass(Tensor)  # it may be one of torchvision's tv_tensors
    if image.dtype == torch.uint8:
        image = image.to(dtype) / 255
    elif not image.is_floating_point():
        raise ZooError(f"{name} is {image.dtype}. Pass uint8, or floats from 0 to 1.")
    elif not image.detach().amax() <= MAX_VALUE:  # also NaN
        largest = float(image.detach().amax())
        raise ZooError(f"{name} holds the value {largest:g}. Floats must go from 0 to 1: divide by 255, or pass uint8.")
    elif any(mean) and image.detach().amin() < MIN_VALUE:
        raise ZooError(f"{name} {ALREADY_NORMALISED}")
    return image.to(dtype).expand(len(mean), -1, -1)


class TargetReader:
    """Validate and read one torchvision target. `original` and `resized` are its image before and after resizing."""

    def __init__(
        self, target: Mapping[str, Tensor], name: str, original: Tensor, resized: Tensor, is_rotated: bool = False
    ) -> None:
        self.target = target
        self.name = name
        self.device = resized.device
        self.original_size = original.size(-2), original.size(-1)
        self.size = resized.size(-2), resized.size(-1)
        self.scale = size_of(resized) / size_of(original)  # as x and y

        self.is_rotated = is_rotated
        key, box_size = ("rotated_boxes", 5) if is_rotated else ("boxes", 4)
        boxes = target.get(key)
        self.count = len(boxes) if isinstance(boxes, Tensor) and boxes.numel() else 0
        self.boxes = self.tensor(key, self.count, box_size).float()
        if "iscrowd" in target:
            self.crowd = self.tensor("iscrowd", self.count).bool()
        else:
            self.crowd = torch.zeros(self.count, dtype=torch.bool, device=self.device)
        self.rows = (~self.crowd).nonzero()[:, 0]  # the objects to train on

    def tensor(self, key: str, *shape: int) -> Tensor:
        """Return the entry under `key`, which must have this shape."""
        if not isinstance(self.target.get(key), Tensor):
            raise ZooError(f"{self.name} needs a tensor under {key!r}.")
        value = self.target[key].as_subclass(Tensor).to(self.device)
        if not value.numel() and not shape[0]:  # people write an empty target in many shapes
            return value.reshape(shape)
        if value.shape != shape:
            raise ZooError(f"{self.name}: {key!r} has shape {list(value.shape)}, not {list(shape)}.")
        return value

    def truth(self, num_classes: int) -> GroundTruth:
        """Return the boxes and labels, in the resized image's pixels."""
        boxes = self.boxes
        labels = self.tensor("labels", self.count).long()
        sides = boxes[:, 2:4] if self.is_rotated else boxes[:, 2:] - boxes[:, :2]
        is_bad_box = ~((sides > 0).all(1) & boxes.isfinite().all(1))
        if is_bad_box.any():
            box = boxes[is_bad_box][0].tolist()
            form = "x, y, width, height, angle" if self.is_rotated else "x1, y1, x2, y2"
            raise ZooError(f"{self.name}: the box {box} is not {form} with positive sides.")
        is_bad_label = (labels < 1) | (labels >= num_classes)
        if is_bad_label.any():
            label = labels[is_bad_label][0]
            raise ZooError(f"{self.name}: label {label} is not from 1 to {num_classes - 1}; 0 is the background.")
        boxes = rescale_rotated_boxes(boxes, self.scale) if self.is_rotated else boxes * self.scale.repeat(2)
        crowds = enclosing_boxes(boxes[self.crowd]) if self.is_rotated else boxes[self.crowd]
        return GroundTruth(boxes[self.rows], labels[self.rows], crowds, self.rows, self.size)
