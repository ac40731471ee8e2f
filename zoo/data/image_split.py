"""Cutting a data set's only image in two: a part to train on, and a strip to validate on."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ..media.masks import run_lengths
from ..registry.card import Card
from .geometry import clipped
from .image_hashes import HASH_DIGITS, file_hash, image_hashes
from .masks import Shape, sampled
from .records import Box, Dataset, Record
from .splits import HELD_OUT_SHARE

STEPS = 40  # along a side, at which it can be cut. Stored hashes depend on this.
MIN_SIDE = 32  # pixels, of either part
MIN_VISIBLE = 0.9  # of an object's box. One that is cut down further is ignored, as a crowd is.


class Cut(NamedTuple):
    axis: int  # 0 for x, and 1 for y
    step: int
    holds_out_start: bool  # whether the part before the cut is the one to validate on

    def boxes(self, record: Record) -> tuple[Box, Box]:
        """Return the part to train on and the part to validate on."""
        width, height = record.width, record.height
        at = (width, height)[self.axis] * self.step // STEPS
        start = (0, 0, width, at) if self.axis else (0, 0, at, height)
        end = (0, at, width, height) if self.axis else (at, 0, width, height)
        return (end, start) if self.holds_out_start else (start, end)

    def hashes(self, record: Record) -> tuple[str, str]:
        """Return the hashes by which a model knows the two parts. All the pages of a file share them."""
        names = (f"{file_hash(record.path)} {tuple(self)} {part}" for part in ("train", "val"))
        train, val = (hashlib.sha256(name.encode()).hexdigest()[:HASH_DIGITS] for name in names)
        return train, val


CUTS = [Cut(*each) for each in product((0, 1), range(1, STEPS), (False, True))]


def with_earlier_cuts(dataset: Dataset, card: Card) -> Dataset:
    """Cut the training images that the model's run cut, in the same place."""
    if not card.held_out or "train" not in dataset.splits:
        return dataset
    records: list[Record] = []
    for record in dataset.splits["train"]:
        cuts = CUTS if file_hash(record.path) in card.trained_on else ()
        cut = next((cut for cut in cuts if cut.hashes(record)[1] in card.held_out), None)
        records += _parts(record, cut) if cut else [record]
    return replace(dataset, splits=dataset.splits | {"train": records})


def cut_for_training(dataset: Dataset, card: Card) -> tuple[Dataset, Card]:
    """Cut the data's image if it is the only one, so that about a fifth of its objects are held out.

    Returns:
        The data with both parts in its training split, and the card with the second among its held-out images.
    """
    dataset = with_earlier_cuts(dataset, card)
    records = dataset.splits["train"]
    if "val" in dataset.splits or any(file_hash(each.path) != file_hash(records[0].path) for each in records):
        return dataset, card
    cut = None if image_hashes(records) & card.trained_on else _best_cut(records)
    if cut is None:
        return dataset, card
    parts = [part for record in records for part in _parts(record, cut)]
    held_out = card.held_out | {cut.hashes(records[0])[1]}
    return replace(dataset, splits=dataset.splits | {"train": parts}), replace(card, held_out=held_out)


def _best_cut(records: Sequence[Record]) -> Cut | None:
    """Return the cut that comes nearest to holding out a fifth of the objects, and goes through the fewest."""
    total = sum(int((~record.crowd).sum()) for record in records)
    costs = {}
    for cut in CUTS:
        boxes = np.array([cut.boxes(record) for record in records])  # [records, 2, 4]
        whole = [
            [((_visible_share(record, box) >= MIN_VISIBLE) & ~record.crowd).sum() for box in own]
            for record, own in zip(records, boxes, strict=True)
        ]
        train, val = np.sum(whole, axis=0)
        if train and val and (boxes[..., 2:] - boxes[..., :2]).min() >= MIN_SIDE:
            area = cut.step / STEPS if cut.holds_out_start else 1 - cut.step / STEPS
            lost = total - train - val
            costs[cut] = abs(val - HELD_OUT_SHARE * total) + lost, abs(area - HELD_OUT_SHARE)
    return min(costs, key=costs.__getitem__, default=None)


def _visible_share(record: Record, box: Sequence[int]) -> np.ndarray:
    inside = record.boxes.clip(np.tile(box[:2], 2), np.tile(box[2:], 2))
    return (inside[:, 2:] - inside[:, :2]).prod(1) / (record.boxes[:, 2:] - record.boxes[:, :2]).prod(1)


def _parts(record: Record, cut: Cut) -> list[Record]:
    train_box, val_box = cut.boxes(record)
    train_hash, val_hash = cut.hashes(record)
    # Whoever meets the whole image later must know that the model has seen some of it.
    return [
        replace(_cropped(record, train_box), aliases=image_hashes([record]) | {train_hash}),
        replace(_cropped(record, val_box), aliases=frozenset([val_hash])),
    ]


def _cropped(record: Record, box: Box) -> Record:
    left, top, right, bottom = box
    size = np.array([right - left, bottom - top], np.float32)
    corner = np.array([left, top], np.float32)
    visible = _visible_share(record, box)
    rows = np.flatnonzero(visible > 0)
    keypoints = None
    if record.keypoints is not None:
        keypoints = record.keypoints[rows] - np.append(corner, np.float32(0))
        is_inside = ((keypoints[..., :2] >= 0) & (keypoints[..., :2] <= size)).all(2)
        keypoints[~is_inside | (keypoints[..., 2] == 0)] = 0
    return replace(
        record,
        height=bottom - top,
        width=right - left,
        boxes=(record.boxes[rows] - np.tile(corner, 2)).clip(0, np.tile(size, 2)),
        labels=record.labels[rows],
        crowd=record.crowd[rows] | (visible[rows] < MIN_VISIBLE),
        keypoints=keypoints,
        areas=record.areas[rows],
        shapes=tuple(_cropped_shape(record, row, box) for row in rows.tolist()),
        region=box,
    )


def _cropped_shape(record: Record, row: int, box: Box) -> Shape | None:
    left, top, right, bottom = box
    shape = record.shapes[row]
    if isinstance(shape, bytes):
        window, inside = sampled(record.rle(row), np.arange(top, bottom), np.arange(left, right))
        return run_lengths(window, inside, (bottom - top, right - left)).encode() if inside.any() else None
    parts = [part for polygon in shape or () for part in clipped(polygon.reshape(-1, 2), box)]
    return tuple((part - (left, top)).ravel() for part in parts) or None
