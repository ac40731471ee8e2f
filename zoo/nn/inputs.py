"""Checking what callers pass to the eager model, so that nothing is silently wrong."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..catalogue.spec import Spec
from ..errors import ZooError
from .sampling import Truth

BRIGHTEST = 16.0  # augmentation may overshoot 1, but not by this much


def checked_images(images: Tensor | Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """Float [3, H, W] tensors from 0 to 1. Also takes uint8, grey, a stacked batch and one image alone."""
    if isinstance(images, Tensor):
        images = list(images) if images.ndim == 4 else [images]
    if not isinstance(images, list | tuple) or not images:
        raise ZooError("The model takes a list of one or more [3, height, width] tensors. For files, use Predictor.")
    return [_checked_image(image, f"Image {i}", dtype) for i, image in enumerate(images)]


def _checked_image(image: Any, which: str, dtype: torch.dtype) -> Tensor:
    if not isinstance(image, Tensor):
        raise ZooError(f"{which} is a {type(image).__name__}, not a tensor. For files and arrays, use Predictor.")
    if image.ndim != 3 or image.size(0) not in (1, 3) or not image.numel():
        hint = ""
        if image.ndim == 3 and image.size(0) == 4:
            hint = " It looks like RGBA: pass image[:3]."
        elif image.ndim == 3 and image.size(2) in (1, 3, 4):
            hint = " Its channels seem to be last: pass image.permute(2, 0, 1)."
        raise ZooError(f"{which} has shape {list(image.shape)}, not [3, height, width].{hint}")
    image = image.as_subclass(Tensor)
    if image.dtype == torch.uint8:
        image = image.to(dtype) / 255
    elif not image.is_floating_point():
        raise ZooError(f"{which} is {image.dtype}. Pass uint8, or floats from 0 to 1.")
    elif not (top := float(image.detach().amax())) <= BRIGHTEST:
        raise ZooError(f"{which} holds the value {top:g}. Floats must go from 0 to 1: divide by 255, or pass uint8.")
    return image.to(dtype).expand(3, -1, -1)


def checked_truth(target: Mapping[str, Tensor], which: str, before: Tensor, after: Tensor, spec: Spec) -> Truth:
    """A torchvision target for the image `before`, in the pixels of its resized form `after`."""

    def field(key: str, *shape: int) -> Tensor:
        if not isinstance(target.get(key), Tensor):
            raise ZooError(f"{which} needs a tensor under {key!r}.")
        value = target[key].as_subclass(Tensor).to(after.device)
        if not value.numel() and not shape[0]:  # people write an empty target in many shapes
            return value.reshape(shape)
        if value.shape != shape:
            raise ZooError(f"{which}: {key!r} has shape {list(value.shape)}, not {list(shape)}.")
        return value

    count = len(target["boxes"]) if isinstance(target.get("boxes"), Tensor) and target["boxes"].numel() else 0
    boxes, labels = field("boxes", count, 4).float(), field("labels", count).long()
    if (bad := ~((boxes[:, 2:] > boxes[:, :2]).all(1) & boxes.isfinite().all(1))).any():
        raise ZooError(f"{which}: the box {boxes[bad][0].tolist()} is not x1, y1, x2, y2 with positive sides.")
    if (bad := (labels < 1) | (labels >= spec.num_classes)).any():
        raise ZooError(f"{which}: label {labels[bad][0]} is not from 1 to {spec.num_classes - 1}; 0 is the background.")
    crowd = field("iscrowd", count).bool() if "iscrowd" in target else torch.zeros_like(labels, dtype=torch.bool)

    scale = boxes.new_tensor([after.size(-1), after.size(-2)]) / boxes.new_tensor([before.size(-1), before.size(-2)])
    boxes, rows, masks, keypoints = boxes * scale.repeat(2), (~crowd).nonzero()[:, 0], None, None
    if count and spec.family == "mask":
        masks = field("masks", count, *before.shape[-2:])
    if count and spec.family == "keypoint":
        keypoints = field("keypoints", count, spec.num_keypoints, 3)[rows].float()
        keypoints = torch.cat([keypoints[..., :2] * scale, keypoints[..., 2:]], 2)
    return Truth(boxes[rows], labels[rows], boxes[crowd], rows, (after.size(-2), after.size(-1)), masks, keypoints)
