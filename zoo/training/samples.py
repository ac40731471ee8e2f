"""From records to the model's inputs and targets, augmented or not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as F

from ..data import Record
from ..nn.transform import resized_size
from ..registry.spec import Spec
from ..runtime.images import read_image
from .recipe import Recipe

Sample = tuple[Tensor, dict[str, Tensor]]

# The most, either way:
ZOOM = 1.35
STRETCH = 1.1
COLOUR = 0.2
LEAST_VISIBLE = 0.3  # of a box's area; an object cut down further is dropped


@dataclass(frozen=True)
class Samples(torch.utils.data.Dataset):
    """`samples[index, seed]` is read when asked for, and is the same every time. A seed of None leaves it plain."""

    records: Sequence[Record]
    spec: Spec
    flip: tuple[int, ...] | None

    def __getitem__(self, key: tuple[int, Sequence[int] | None]) -> Sample:
        index, seed = key
        record = self.records[index]
        random = None if seed is None else np.random.default_rng(seed)
        size = resized_size(record.height, record.width, max(self.spec.min_size), self.spec.max_size)
        top, left, height, width = window = _window(record, random)
        # Without known pairs, a mirrored picture would teach left as right.
        mirror = random is not None and random.random() < 0.5 and (self.flip is not None or not self.spec.joints)

        def warp(pixels: Tensor, mode: InterpolationMode) -> Tensor:
            pixels = F.resized_crop(pixels, *window, size, mode, antialias=False)  # as the model resizes
            return F.horizontal_flip(pixels) if mirror else pixels

        def place(points: np.ndarray) -> np.ndarray:
            points = (points - (left, top)) * (size[1] / width, size[0] / height)
            return points * (-1, 1) + (size[1], 0) if mirror else points

        image = warp(torch.from_numpy(read_image(record.path)).permute(2, 0, 1), InterpolationMode.BILINEAR)
        if random is not None:
            for adjust in (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation):
                image = adjust(image, random.uniform(1 - COLOUR, 1 + COLOUR))

        whole = np.sort(place(record.boxes.reshape(-1, 2, 2)), axis=1)
        boxes = whole.clip(0, size[::-1]).astype(np.float32)
        kept = np.flatnonzero(_areas(boxes) > LEAST_VISIBLE * _areas(whole))
        arrays = {"boxes": boxes.reshape(-1, 4), "labels": record.labels, "iscrowd": record.crowd}
        if self.spec.joints and record.keypoints is not None:
            joints = record.keypoints[:, self.flip] if mirror else record.keypoints
            points = place(joints[..., :2])
            visible = joints[..., 2:] * ((points >= 0) & (points <= size[::-1])).all(2, keepdims=True)
            arrays["keypoints"] = np.concatenate([points, visible], 2, dtype=np.float32)
        target = {name: torch.from_numpy(values[kept]) for name, values in arrays.items()}
        if "mask" in self.spec.heads:  # one at a time, so that only one is ever at the picture's own size
            target["masks"] = torch.empty(len(kept), *size, dtype=torch.uint8)
            for mask, row in zip(target["masks"], kept.tolist(), strict=True):
                mask.copy_(warp(torch.from_numpy(record.mask(row))[None], InterpolationMode.NEAREST_EXACT)[0])
        return F.to_dtype(image, scale=True), target


def _areas(corners: np.ndarray) -> np.ndarray:
    """Of boxes given as [N, 2 corners, 2]."""
    return np.diff(corners, axis=1).prod((1, 2))


def _window(record: Record, random: np.random.Generator | None) -> tuple[int, int, int, int]:
    """Top, left, height and width of what is shown: a part of the picture, or all of it with a margin."""
    sides = np.array([record.height, record.width])
    if random is None:
        return 0, 0, record.height, record.width
    shown = np.maximum(sides * ZOOM ** random.uniform(-1, 1) * STRETCH ** random.uniform(-1, 1, 2), 1).round()
    top, left = ((sides - shown) * random.random(2)).astype(int).tolist()
    return top, left, int(shown[0]), int(shown[1])


def epoch_batches(
    records: Sequence[Record], recipe: Recipe, epoch: int, rank: int
) -> Iterator[list[tuple[int, tuple]]]:
    """One process's batches of keys for an epoch. Upright pictures go together, which saves padding."""
    random = np.random.default_rng([recipe.seed, epoch])
    places = recipe.steps_per_epoch * recipe.processes * recipe.batch_size
    order = np.resize(random.permutation(len(records)), places).tolist()
    order.sort(key=lambda index: records[index].height > records[index].width)
    steps = random.permutation(np.reshape(order, (-1, recipe.processes, recipe.batch_size)))
    for step, indices in enumerate(steps[:, rank].tolist()):
        yield [(index, (recipe.seed, epoch, step, rank, place)) for place, index in enumerate(indices)]
