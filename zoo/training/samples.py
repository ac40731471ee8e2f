"""From records to the model's inputs and targets, augmented or not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as F

from ..data import Record
from ..data.masks import sampled, to_pixels, to_rle
from ..media.bands import scaled
from ..media.large_images import open_image
from ..registry.spec import Spec
from .defaults import shown_size
from .placement import Placement, mosaic_cells, random_placement
from .recipe import Recipe

Target = dict[str, Tensor]
Sample = tuple[Tensor, Target]

MIN_VISIBLE = 0.3  # of a box's area; an object cut down further is not learnt
THINNEST = 0.01  # pixels. Less of a box may be a rounding error.
FOCUSED_SHARE = 0.7  # of the crops, which are placed on an object. The others also teach the background.
KEPT_BYTES = 1_000_000_000  # of decoded images
PATCHES = 8


class Key(NamedTuple):
    """One sample, which is the same every time. Without a seed, it is the whole image as it is."""

    image: int
    seed: Sequence[int] | None = None
    progress: float = 0.0  # of the run


class Samples(torch.utils.data.Dataset):
    def __init__(
        self, records: Sequence[Record], spec: Spec, flip: tuple[int, ...] | None, recipe: Recipe, keeps: bool = False
    ) -> None:
        """Takes the records. With `keeps`, decoded images stay in memory as far as there is room."""
        self.records = records
        self.spec = spec
        self.flip = flip
        self.recipe = recipe
        self.class_counts = np.bincount(np.concatenate([record.labels for record in records]))
        self.kept: dict[int, np.ndarray] = {}
        self.room = KEPT_BYTES if keeps else 0

    def __getitem__(self, key: Key) -> Sample:
        image, target = self._plain(key.image) if key.seed is None else self._augmented(key)
        return F.to_dtype(image, scale=True), target

    def _plain(self, index: int) -> Sample:
        record = self.records[index]
        height, width = shown_size(record, self.spec)
        sides = np.array([record.width, record.height])
        return self._placed(index, Placement(np.zeros(2), sides, np.array([width, height]), (width, height)))

    def _augmented(self, key: Key) -> Sample:
        random = np.random.default_rng(key.seed)
        recipe = self.recipe
        mixing_ends = 1 - recipe.plain_share
        if key.progress >= mixing_ends and recipe.plain_share:
            recipe = replace(recipe, rotate=0, mosaic=0, cover=0)
        growth = min(1, key.progress / mixing_ends) if mixing_ends else 1
        scale = recipe.start_scale + (1 - recipe.start_scale) * growth
        height, width = shown_size(self.records[key.image], self.spec, recipe.tile)
        sides = [min(side, recipe.crop or side) for side in (width, height)]
        size = _scaled(sides[0], scale), _scaled(sides[1], scale)

        if recipe.mosaic and random.random() < recipe.mosaic:
            image, target = self._mosaic(key.image, size, scale, recipe, random)
        else:
            image, target = self._random_view(key.image, size, scale, bool(recipe.crop), recipe, random)
        image = (_varied_bands if self.spec.transform.band_ranges else _varied_colours)(image, recipe.colour, random)
        if recipe.cover and random.random() < recipe.cover:
            image = _covered(image, random)
        return image, target

    def _random_view(
        self,
        index: int,
        size: tuple[int, int],
        scale: float,
        is_part: bool,
        recipe: Recipe,
        random: np.random.Generator,
    ) -> Sample:
        record = self.records[index]
        sides = np.array([record.width, record.height])
        scales = np.array(shown_size(record, self.spec, recipe.tile)[::-1]) / sides * scale
        focus = self._focus(record, random) if is_part else None
        # Without known pairs, a mirrored image would teach left as right.
        may_mirror = self.flip is not None or not self.spec.num_keypoints
        return self._placed(index, random_placement(sides, scales, size, focus, may_mirror, recipe, random))

    def _focus(self, record: Record, random: np.random.Generator) -> np.ndarray | None:
        """Gives the box of an object to show. One of a rare class is likelier."""
        rows = np.flatnonzero(~record.crowd)
        if not len(rows) or random.random() >= FOCUSED_SHARE:
            return None
        odds = 1 / self.class_counts[record.labels[rows]]
        return record.boxes[random.choice(rows, p=odds / odds.sum())]

    def _mosaic(
        self, index: int, size: tuple[int, int], scale: float, recipe: Recipe, random: np.random.Generator
    ) -> Sample:
        """Gives parts of this image and three others."""
        width, height = size
        dtype = torch.float32 if self.spec.transform.band_ranges else torch.uint8
        canvas = torch.empty(self.spec.transform.in_channels, height, width, dtype=dtype)
        targets = []
        for x1, y1, x2, y2 in mosaic_cells(size, random):
            canvas[:, y1:y2, x1:x2], target = self._random_view(index, (x2 - x1, y2 - y1), scale, True, recipe, random)
            target["boxes"] += torch.tensor([x1, y1, x1, y1])
            if "keypoints" in target:
                target["keypoints"] += torch.tensor([x1, y1, 0])
            if "masks" in target:
                target["masks"] = torch.nn.functional.pad(target["masks"], [x1, width - x2, y1, height - y2])
            targets.append(target)
            index = int(random.integers(len(self.records)))
        return canvas, {name: torch.cat([target[name] for target in targets]) for name in targets[0]}

    def _placed(self, index: int, placement: Placement) -> Sample:
        record = self.records[index]
        image = placement.pixels(self._channels(index, placement.window), InterpolationMode.BILINEAR)
        whole = placement.boxes(record.boxes.astype(float))
        boxes = whole.clip(0, placement.size * 2).astype(np.float32)
        is_cut = _areas(boxes) <= MIN_VISIBLE * _areas(whole)
        # As a crowd, what is left of a cut object is neither object nor background.
        rows = np.flatnonzero((boxes[:, 2:] - boxes[:, :2]).min(1) > THINNEST if self.recipe.ignore_cut else ~is_cut)
        arrays = {"boxes": boxes[rows], "labels": record.labels[rows], "iscrowd": (record.crowd | is_cut)[rows]}
        if self.spec.num_keypoints and record.keypoints is not None:
            keypoints = record.keypoints[rows][:, self.flip] if placement.is_mirrored else record.keypoints[rows]
            points = placement.points(keypoints[..., :2])
            visible = keypoints[..., 2:] * ((points >= 0) & (points <= placement.size)).all(2, keepdims=True)
            arrays["keypoints"] = np.concatenate([points, visible], 2, dtype=np.float32)
        if "mask" in self.spec.heads:
            arrays["masks"] = np.empty((len(rows), *image.shape[1:]), np.uint8)
            for mask, row in zip(arrays["masks"], rows.tolist(), strict=True):
                mask[:] = self._placed_mask(record, row, placement)
        return image, {name: torch.from_numpy(values) for name, values in arrays.items()}

    def _placed_mask(self, record: Record, row: int, placement: Placement) -> np.ndarray:
        """Gives an object's mask on the canvas. Polygons are filled there, which is quicker and sharper."""
        shape = record.shapes[row]
        if isinstance(shape, tuple):
            polygons = tuple(placement.points(polygon.reshape(-1, 2)).ravel() for polygon in shape)
            return to_pixels(to_rle(polygons, *placement.size[::-1]))
        rows, columns = (
            np.arange(end)[part] for part, end in zip(placement.window, (record.height, record.width), strict=True)
        )
        mask = np.zeros((len(rows), len(columns)), np.uint8)
        window, inside = sampled(record.rle(row), rows, columns)
        mask[window] = inside
        return placement.pixels(torch.from_numpy(mask)[None], InterpolationMode.NEAREST_EXACT)[0].numpy()

    def _channels(self, index: int, window: tuple[slice, slice]) -> Tensor:
        """Gives a part of an image: in 8 bits, or as floats that are scaled by the model's band ranges."""
        transform = self.spec.transform
        image = self.kept[index] if index in self.kept else open_image(self.records[index].source, transform)
        if index not in self.kept and isinstance(image, np.ndarray) and image.nbytes <= self.room:
            self.kept[index] = image
            self.room -= image.nbytes
        pixels = scaled(image[window], transform) if transform.band_ranges else image[window]
        return torch.from_numpy(pixels).permute(2, 0, 1)


def _varied_colours(image: Tensor, most: float, random: np.random.Generator) -> Tensor:
    colours = image if len(image) == 3 else image[:, None]  # other channels are each a grey image
    for adjust in (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation):
        colours = adjust(colours, random.uniform(1 - most, 1 + most))
    return colours.reshape(image.shape)


def _varied_bands(image: Tensor, most: float, random: np.random.Generator) -> Tensor:
    """Varies the brightness and contrast of all bands alike, and each band's gain by half as much, as stains do."""
    brightness, contrast = random.uniform(1 - most, 1 + most, 2)
    gains = torch.from_numpy(random.uniform(1 - most / 2, 1 + most / 2, (len(image), 1, 1))).float()
    return image.mean((1, 2), keepdim=True).lerp(image, contrast) * gains * brightness


def _scaled(side: int, scale: float) -> int:
    # A smaller canvas ends where the model's padding would.
    return side if scale == 1 else min(side, max(32, round(side * scale / 32) * 32))


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def _covered(image: Tensor, random: np.random.Generator) -> Tensor:
    """Covers parts of an image with small patches from elsewhere in it, so that hidden keypoints are learnt too."""
    sides = np.array(image.shape[1:])
    covered = image.clone()
    for _ in range(PATCHES):
        height, width = size = (random.uniform(0.02, 0.12, 2) * sides).astype(int)
        (y, x), (from_y, from_x) = (random.random((2, 2)) * (sides - size)).astype(int)
        covered[:, y : y + height, x : x + width] = image[:, from_y : from_y + height, from_x : from_x + width]
    return covered


def epoch_batches(records: Sequence[Record], recipe: Recipe, epoch: int, rank: int) -> Iterator[list[Key]]:
    """Yields one process's keys for each step of an epoch. Upright images go together, which saves padding."""
    random = np.random.default_rng([recipe.seed, epoch])
    places = recipe.steps_per_epoch * recipe.processes * recipe.step_size
    order = np.resize(random.permutation(len(records)), places).tolist()
    order.sort(key=lambda index: records[index].height > records[index].width)
    steps = random.permutation(np.reshape(order, (-1, recipe.processes, recipe.step_size)))
    for step, indices in enumerate(steps[:, rank].tolist()):
        yield [Key(index, (recipe.seed, epoch, step, rank, place)) for place, index in enumerate(indices)]
