"""The types that every reader returns."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..boxes.rotated import from_upright, smallest_rectangle
from ..media.image_parts import ImagePart
from ..registry.labels import Labels
from .masks import Rle, Segmentation, outline_points, to_pixels, to_rle

PAGE_MARK = "#page"  # in an id, before the number of a page after the first
MIN_THICKNESS = 1.0  # pixels, of the rectangle around a polygon, which may be a mere line
Box = tuple[int, int, int, int]  # x1, y1, x2, y2


@dataclass(frozen=True, slots=True)
class Fault:
    """Something wrong in the data, and what was done about it."""

    file: Path
    id: str  # the place in the file, such as "annotation 12" or "line 3"; empty for the whole file
    cause: str
    action: str

    def __str__(self) -> str:
        where = f"{self.file}, {self.id}" if self.id else str(self.file)
        return f"{where}: {self.cause}; {self.action}."


@dataclass(frozen=True, eq=False, slots=True)
class Record:
    """One image and its N objects, in the pixels of the image as it is displayed."""

    path: Path
    image_id: int | str
    height: int
    width: int
    boxes: np.ndarray  # float32 [N, 4]: x1, y1, x2, y2, inside the image and never empty
    labels: np.ndarray  # int64 [N]: indices into Labels.names, from 1
    crowd: np.ndarray  # bool [N]: neither a positive nor a miss (COCO's iscrowd, VOC's difficult)
    keypoints: np.ndarray | None  # float32 [N, K, 3]: x, y, visibility; all 0 for a keypoint that is not labelled
    areas: np.ndarray  # float64 [N]: as the file states them, or NaN
    shapes: tuple[Segmentation | None, ...] = field(repr=False)
    sigmas: tuple[float, ...] | None = None  # each keypoint's tolerance, where the data states it
    page: int | None = None  # for a file that has several, counted from 0
    region: Box | None = None  # if the record is for only this part of the image
    aliases: frozenset[str] = frozenset()  # further hashes that identify the image in a trained model's metadata

    # float32 [N, 5] if the labels state any rotated box, with NaN for the other objects. They may cross the border.
    stated_rotated_boxes: np.ndarray | None = field(default=None, repr=False)
    # If the border cuts any polygon: for each such object its points [P, 2] before that, and None for the others.
    uncut_outlines: tuple[np.ndarray | None, ...] = field(default=(), repr=False)

    def rotated_boxes(self) -> np.ndarray:
        """Return each object's rotated box [N, 5]: as stated, or its shape's smallest rectangle, or else its box."""
        return np.array([self.rotated_box(index) for index in range(len(self.labels))], np.float32).reshape(-1, 5)

    def rotated_box(self, index: int) -> np.ndarray:
        """Return one object's rotated box [5]. One that reaches over the border keeps its angle and its size."""
        if self.stated_rotated_boxes is not None and not np.isnan(self.stated_rotated_boxes[index, 0]):
            return self.stated_rotated_boxes[index]
        outline = self.outline(index)
        if outline is None:
            return from_upright(self.boxes[index])
        box = smallest_rectangle(outline)
        box[2:4] = box[2:4].clip(MIN_THICKNESS)
        return box

    def outline(self, index: int) -> np.ndarray | None:
        """Return the points [P, 2] of an object's polygons before any clipping, or of its mask's edge, or None."""
        if self.uncut_outlines and self.uncut_outlines[index] is not None:
            return self.uncut_outlines[index]
        shape = self.shapes[index]
        return None if shape is None else outline_points(shape, self.height)

    def with_rotated_boxes(self) -> "Record":
        """Return a copy in which every object is stated as its rotated box."""
        return replace(self, stated_rotated_boxes=self.rotated_boxes())

    def select(self, rows: np.ndarray) -> "Record":
        """Return a record with only the objects at the indices `rows`."""
        return replace(
            self,
            boxes=self.boxes[rows],
            labels=self.labels[rows],
            crowd=self.crowd[rows],
            keypoints=None if self.keypoints is None else self.keypoints[rows],
            areas=self.areas[rows],
            shapes=tuple(self.shapes[row] for row in rows),
            stated_rotated_boxes=None if self.stated_rotated_boxes is None else self.stated_rotated_boxes[rows],
            uncut_outlines=tuple(self.uncut_outlines[row] for row in rows) if self.uncut_outlines else (),
        )

    @property
    def is_rotated(self) -> np.ndarray:
        """Return whether the labels state each object as a rotated box, as bool [N]."""
        if self.stated_rotated_boxes is None:
            return np.zeros(len(self.labels), bool)
        return ~np.isnan(self.stated_rotated_boxes[:, 0])

    @property
    def source(self) -> Path | ImagePart:
        """Return the file, or the page or region of it, that the pixels are read from."""
        is_whole_file = self.page is None and self.region is None
        return self.path if is_whole_file else ImagePart(self.path, self.page or 0, self.region)

    @property
    def has_mask(self) -> np.ndarray:
        """Return whether each object has a mask, as bool [N]."""
        return np.array([shape is not None for shape in self.shapes], bool)

    def rle(self, index: int) -> Rle:
        """Return one object's mask as an RLE. For an object without a mask, that is its box."""
        shape = self.shapes[index]
        if not shape:
            x1, y1, x2, y2 = self.boxes[index]
            outline = np.array([x1, y1, x2, y1, x2, y2, x1, y2])
            shape = (outline,)
        return to_rle(shape, self.height, self.width)

    def mask(self, index: int) -> np.ndarray:
        """Decode one object's mask as uint8 [height, width], 0 or 1. It is all 0 if the object has none."""
        if self.shapes[index] is None:
            return np.zeros((self.height, self.width), np.uint8)
        return to_pixels(self.rle(index))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Records by split, with their class names and the faults that were found while reading them."""

    labels: Labels
    splits: dict[str, list[Record]] = field(repr=False)  # "train", "val", "test"; a lone split is always "train"
    faults: list[Fault] = field(repr=False)
    flip: tuple[int, ...] | None = None  # in a mirrored image, keypoint k is the original's keypoint flip[k]
    formats: tuple[str, ...] = ()  # the titles of those that were read
    unlabelled: tuple[Path, ...] = ()  # images beside the others that have no labels, and are left out
    label_files: frozenset[Path] = frozenset()  # that were read

    @property
    def records(self) -> list[Record]:
        """Return the records of all splits."""
        return [record for records in self.splits.values() for record in records]

    @property
    def files(self) -> list[Path]:
        """Return the images and the label files."""
        return [*(record.path for record in self.records), *self.label_files]

    @property
    def has_masks(self) -> bool:
        return any(record.has_mask.any() for record in self.records)

    @property
    def has_orientations(self) -> bool:
        """Return whether any object has a rotation, a polygon or a mask, and so shows how it is turned."""
        return any(record.has_mask.any() or record.is_rotated.any() for record in self.records)

    @property
    def num_keypoints(self) -> int:
        return len(self.labels.keypoint_names)
