"""Cutting a dataset's only image in two: a part to train on, and a strip to validate on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ..media.masks import run_lengths
from ..registry.metadata import Metadata
from .geometry import clip_polygon
from .image_hashes import file_hash, image_hashes, short_hash
from .masks import Segmentation, sampled
from .records import Box, Dataset, Record
from .splits import HELD_OUT_SHARE

STEPS = 40  # along a side, at which it can be cut. Stored hashes depend on this.
MIN_SIDE = 32  # pixels, of either part
MIN_VISIBLE = 0.9  # of an object's box. One that is cut down further is ignored, as a crowd is.


class Cut(NamedTuple):
    """A straight cut through an image, at `step / STEPS` of its width or height."""

    axis: int  # 0 for x, and 1 for y
    step: int
    holds_out_start: bool  # whether the part before the cut is the one to validate on

    def boxes(self, record: Record) -> tuple[Box, Box]:
        """Return the part to train on and the part to validate on."""
        width, height = record.width, record.height
        position = (width, height)[self.axis] * self.step // STEPS
        start = (0, 0, width, position) if self.axis else (0, 0, position, height)
        end = (0, position, width, height) if self.axis else (position, 0, width, height)
        return (end, start) if self.holds_out_start else (start, end)

    def hashes(self, record: Record) -> tuple[str, str]:
        """Return the hashes that identify the training and the validation part. All pages of a file share them."""
        name = f"{file_hash(record.path)} {tuple(self)}"
        return short_hash(f"{name} train"), short_hash(f"{name} val")


CUTS = [Cut(*fields) for fields in product((0, 1), range(1, STEPS), (False, True))]


def with_earlier_cuts(dataset: Dataset, metadata: Metadata) -> Dataset:
    """Cut the training images exactly as the model's own training run did."""
    if not metadata.held_out or "train" not in dataset.splits:
        return dataset
    records: list[Record] = []
    for record in dataset.splits["train"]:
        cuts = CUTS if file_hash(record.path) in metadata.trained_on else ()
        cut = next((cut for cut in cuts if cut.hashes(record)[1] in metadata.held_out), None)
        records += _cut_record(record, cut) if cut else [record]
    return replace(dataset, splits=dataset.splits | {"train": records})


def cut_for_training(dataset: Dataset, metadata: Metadata) -> tuple[Dataset, Metadata]:
    """Cut the data's image if it is the only one, so that about a fifth of its objects are held out.

    Returns:
        The data with both parts in its training split, and the metadata with the strip among its held-out images.
    """
    dataset = with_earlier_cuts(dataset, metadata)
    records = dataset.splits["train"]
    if "val" in dataset.splits:
        return dataset, metadata
    if any(file_hash(record.path) != file_hash(records[0].path) for record in records):
        return dataset, metadata
    cut = None if image_hashes(records) & metadata.trained_on else _best_cut(records)
    if cut is None:
        return dataset, metadata
    parts = [part for record in records for part in _cut_record(record, cut)]
    _, val_hash = cut.hashes(records[0])
    held_out = metadata.held_out | {val_hash}
    return replace(dataset, splits=dataset.splits | {"train": parts}), replace(metadata, held_out=held_out)


def _best_cut(records: Sequence[Record]) -> Cut | None:
    """Return the cut that comes nearest to holding out a fifth of the objects, and goes through the fewest."""
    total = sum(int((~record.crowd).sum()) for record in records)
    costs = {}
    for cut in CUTS:
        boxes = np.array([cut.boxes(record) for record in records])  # [records, 2, 4]
        num_train = num_val = 0
        for record, (train_box, val_box) in zip(records, boxes, strict=True):
            num_train += _count_whole_objects(record, train_box)
            num_val += _count_whole_objects(record, val_box)
        shortest_side = (boxes[..., 2:] - boxes[..., :2]).min()
        if num_train and num_val and shortest_side >= MIN_SIDE:
            val_area = cut.step / STEPS if cut.holds_out_start else 1 - cut.step / STEPS
            num_lost = total - num_train - num_val
            count_error = abs(num_val - HELD_OUT_SHARE * total)
            costs[cut] = count_error + num_lost, abs(val_area - HELD_OUT_SHARE)
    return min(costs, key=costs.__getitem__, default=None)


def _count_whole_objects(record: Record, box: Sequence[int]) -> int:
    is_whole = _visible_share(record, box) >= MIN_VISIBLE
    return int((is_whole & ~record.crowd).sum())


def _visible_share(record: Record, box: Sequence[int]) -> np.ndarray:
    """Return the share of each object's box that lies inside `box`, as [N]."""
    inside = record.boxes.clip(np.tile(box[:2], 2), np.tile(box[2:], 2))
    visible_areas = (inside[:, 2:] - inside[:, :2]).prod(1)
    areas = (record.boxes[:, 2:] - record.boxes[:, :2]).prod(1)
    return visible_areas / areas


def _cut_record(record: Record, cut: Cut) -> list[Record]:
    train_box, val_box = cut.boxes(record)
    train_hash, val_hash = cut.hashes(record)
    # The training part keeps the whole image's hashes, so that the model is never scored on the whole image.
    return [
        replace(_crop_record(record, train_box), aliases=image_hashes([record]) | {train_hash}),
        replace(_crop_record(record, val_box), aliases=frozenset([val_hash])),
    ]


def _crop_record(record: Record, box: Box) -> Record:
    """Crop a record to `box`, in its coordinates. An object that loses too much of its own box becomes a crowd."""
    left, top, right, bottom = box
    size = np.array([right - left, bottom - top], np.float32)
    corner = np.array([left, top], np.float32)
    visible = _visible_share(record, box)
    rows = np.flatnonzero(visible > 0)
    kept = record.select(rows)
    keypoints = None
    if kept.keypoints is not None:
        keypoints = kept.keypoints - np.append(corner, np.float32(0))
        positions = keypoints[..., :2]
        is_inside = ((positions >= 0) & (positions <= size)).all(2)
        keypoints[~is_inside | (keypoints[..., 2] == 0)] = 0
    rotated_boxes = kept.stated_rotated_boxes
    outlines = [kept.outline(row) for row in range(len(rows))]
    return replace(
        kept,
        height=bottom - top,
        width=right - left,
        boxes=(kept.boxes - np.tile(corner, 2)).clip(0, np.tile(size, 2)),
        crowd=kept.crowd | (visible[rows] < MIN_VISIBLE),
        keypoints=keypoints,
        shapes=tuple(_crop_segmentation(record, row, box) for row in rows.tolist()),
        region=box,
        stated_rotated_boxes=None if rotated_boxes is None else rotated_boxes - np.pad(corner, (0, 3)),
        uncut_outlines=tuple(None if outline is None else outline - corner for outline in outlines),
    )


def _crop_segmentation(record: Record, row: int, box: Box) -> Segmentation | None:
    """Crop the mask or polygons of the object at index `row` to `box`. Return None if nothing is left."""
    left, top, right, bottom = box
    shape = record.shapes[row]
    if isinstance(shape, bytes):
        window, inside = sampled(record.rle(row), np.arange(top, bottom), np.arange(left, right))
        if not inside.any():
            return None
        return run_lengths(window, inside, (bottom - top, right - left)).encode()
    parts = [part for polygon in shape or () for part in clip_polygon(polygon.reshape(-1, 2), box)]
    return tuple((part - (left, top)).ravel() for part in parts) or None
