"""Validating raw annotations into records that are safe to train on, and collecting the faults."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..boxes.rotated import smallest_rectangle
from ..errors import ZooError
from ..media.image_parts import ImagePart
from ..media.images import count_pages, displayed_size, verify_image_file
from ..media.large_images import large_tiff
from ..text import plural
from .geometry import clip_polygon, visible_box
from .masks import Segmentation, bounding_box, checked_polygon, checked_rle, outline_points
from .records import PAGE_MARK, Fault, Record
from .values import to_number

BORDER_TOLERANCE = 1.0  # pixels past the border that are put down to rounding
MAX_FRACTION = 1.5  # the largest coordinate of a normalised box: a centre plus a side, if that is taken for a corner
MIN_PIXEL_IMAGE = 10  # up to this short side, an image is so small that such a box may well be in pixels
MAX_REACH = 1_000_000  # pixels. A polygon is clipped before it is filled, so it may reach far outside.
MIN_ROTATED_SIDE = 0.01  # pixels
VISIBILITIES = (0, 1, 2)


@dataclass(slots=True)
class Annotation:
    """One object as its file states it, in pixels."""

    place: str  # in the file, such as "annotation 12" or "line 3"
    label: int
    box: Sequence[float] | None  # x1, y1, x2, y2; None for the box around the rotated box or the mask
    segmentation: Any = None  # in any of COCO's forms, or as compressed run lengths that need no check
    keypoints: np.ndarray | None = None  # [at most K, 3]
    crowd: bool = False
    area: float = math.nan
    rotated_corners: np.ndarray | None = None  # [P, 2], if the file states a rotated box
    uncut_outline: np.ndarray | None = None  # [P, 2], if the reader has clipped the polygons


@dataclass
class RecordBuilder:
    """Validate images and their annotations, build records of what is valid, and collect the faults."""

    num_keypoints: int = 0
    sigmas: tuple[float, ...] | None = None
    faults: list[Fault] = field(default_factory=list)
    page_counts: dict[Path, int] = field(default_factory=dict)  # of the images that have several pages

    def add_fault(self, file: Path, place: str, cause: object, action: str) -> None:
        """Record what is wrong at a `place` in a file, such as "line 3", and the `action` that was taken."""
        self.faults.append(Fault(file, place, str(cause), action))

    def add_unlisted(self, label_files: Sequence[Path]) -> None:
        """Record one fault for each folder of label files that are in no split."""
        for folder, files in groupby(sorted(label_files), lambda file: file.parent):
            first, *others = files
            subject = f"{first.name} and {plural(len(others), 'more label file')} are" if others else f"{first.name} is"
            self.add_fault(folder, "", f"{subject} in no split", "not read")

    def image_size(
        self, file: Path, place: str, image: Path | str, stated_size: Sequence[Any] = (), page: int | None = None
    ) -> tuple[int, int] | None:
        """Return the image's (height, width), or record a fault if it is missing, damaged or not of the stated size.

        Args:
            file: The label file, for the fault.
            place: The image's place in that file.
            image: The image's path, or the reason that it was not found.
            stated_size: The height and width that the file states, if any.
            page: The page of the image, if the file says so.
        """
        try:
            if isinstance(image, str):
                raise ZooError(image)
            source = ImagePart(image, page) if page else image
            size = displayed_size(source)
            if not large_tiff(source):  # opening a large TIFF has already read all of it
                verify_image_file(source)
            _check_stated_size(image, size, [to_number(side) for side in stated_size])
        except ZooError as error:
            self.add_fault(file, place, cause_in(error, file), "image skipped")
            return None
        if (pages := count_pages(image)) > 1:
            self.page_counts[image] = pages
        return size

    def make_record(
        self,
        file: Path,
        image: Path,
        image_id: int | str,
        size: tuple[int, int],
        annotations: Iterable[Annotation],
        page: int | None = None,
    ) -> Record:
        """Validate an image's annotations, and return the record of the valid ones.

        Args:
            file: The label file, for the faults.
            image: The image's file.
            image_id: Its id in the dataset.
            size: Its height and width, from `image_size`.
            annotations: Its objects, as the file states them.
            page: The page that they are on, if the file says so.
        """
        if page is None and image in self.page_counts:
            cause = f"has {self.page_counts[image]} pages"
            self.add_fault(image, "", cause, "the labels are taken to be the first one's")
        kept: list[Annotation] = []
        boxes = []
        shapes = []
        rotated_boxes = {}  # by row
        uncut_outlines = {}
        for annotation in annotations:
            rotated_box = None
            if annotation.rotated_corners is not None:
                rotated_box = self._checked_rotated_box(file, annotation.place, annotation.rotated_corners)
                if rotated_box is None:
                    continue
            shape = self._checked_shape(file, annotation, size)
            box = self._checked_box(file, annotation, shape, size)
            uncut_outline = annotation.uncut_outline
            if box and isinstance(shape, tuple):
                polygons = shape
                box, shape = self._clip_polygons(file, annotation, box, polygons, size)
                if shape is not polygons and uncut_outline is None:
                    uncut_outline = outline_points(polygons, size[0])
            if box:
                if rotated_box is not None:
                    rotated_boxes[len(kept)] = rotated_box
                elif uncut_outline is not None:
                    uncut_outlines[len(kept)] = uncut_outline
                kept.append(annotation)
                boxes.append(box)
                shapes.append(shape)
        keypoints = self._checked_keypoints(file, kept, size) if self.num_keypoints else None
        areas = [annotation.area if 0 < annotation.area < math.inf else math.nan for annotation in kept]
        stated_rotated_boxes = None
        if rotated_boxes:
            stated_rotated_boxes = np.full((len(kept), 5), np.nan, np.float32)
            stated_rotated_boxes[list(rotated_boxes)] = list(rotated_boxes.values())
        height, width = size
        return Record(
            image,
            f"{image_id}{PAGE_MARK}{page}" if page else image_id,
            height,
            width,
            boxes=np.array(boxes, np.float32).reshape(-1, 4),
            labels=np.array([annotation.label for annotation in kept], np.int64),
            crowd=np.array([annotation.crowd for annotation in kept], bool),
            keypoints=keypoints,
            areas=np.array(areas),
            shapes=tuple(shapes),
            sigmas=self.sigmas,
            page=(page or 0) if image in self.page_counts else None,
            stated_rotated_boxes=stated_rotated_boxes,
            uncut_outlines=tuple(map(uncut_outlines.get, range(len(kept)))) if uncut_outlines else (),
        )

    def _checked_rotated_box(self, file: Path, place: str, corners: np.ndarray) -> np.ndarray | None:
        """Return the smallest rectangle [5] around the corners, or None if the object has to be skipped."""
        if not (np.abs(corners) <= MAX_REACH).all():
            cause = "the rotated box has a value that is not a number or is far outside the image"
        elif (box := smallest_rectangle(corners))[3] < MIN_ROTATED_SIDE:
            cause = "the rotated box has no area"
        else:
            return box
        self.add_fault(file, place, cause, "object skipped")
        return None

    def _clip_polygons(
        self,
        file: Path,
        annotation: Annotation,
        box: list[float],
        polygons: tuple[np.ndarray, ...],
        size: tuple[int, int],
    ) -> tuple[list[float] | None, Segmentation | None]:
        """Clip polygons that leave the image, and shrink the box to the part that is left."""
        height, width = size
        bounds = np.array(bounding_box(polygons, height, width))
        overshoot = np.abs(bounds - bounds.clip(0, (width, height, width, height)))
        if overshoot.max() <= BORDER_TOLERANCE:
            return box, polygons
        frame = [0, 0, width, height]
        parts = tuple(part.ravel() for polygon in polygons for part in clip_polygon(polygon.reshape(-1, 2), frame))
        if parts:
            x1, y1, x2, y2 = np.array(bounding_box(parts, height, width), np.float32).tolist()
            x1, y1 = max(x1, box[0]), max(y1, box[1])
            x2, y2 = min(x2, box[2]), min(y2, box[3])
            if x1 < x2 and y1 < y2:
                return [x1, y1, x2, y2], parts
        # The fault below replaces the one that says that the box was clipped.
        if self.faults and (self.faults[-1].id, self.faults[-1].action) == (annotation.place, "clipped"):
            self.faults.pop()
        self.add_fault(file, annotation.place, f"the polygon is outside the {width}×{height} image", "object skipped")
        return None, None

    def _checked_shape(self, file: Path, annotation: Annotation, size: tuple[int, int]) -> Segmentation | None:
        """Validate an object's RLE or polygons, and record a fault for each part that is dropped."""
        segmentation = annotation.segmentation
        if not segmentation:
            return None
        if isinstance(segmentation, bytes):
            return segmentation
        if isinstance(segmentation, dict):
            try:
                return checked_rle(segmentation, *size)
            except ZooError as error:
                self.add_fault(file, annotation.place, error, "mask dropped")
                return None

        # Some tools leave out the outer list, or write a polygon as a list of pairs.
        has_outer_list = isinstance(segmentation, list) and isinstance(segmentation[0], list)
        if not has_outer_list or _is_list_of_pairs(segmentation):
            segmentation = [segmentation]
        polygons = []
        for values in segmentation:
            if not values:
                continue
            try:
                polygons.append(checked_polygon(values, MAX_REACH, MAX_REACH))
            except ZooError as error:
                self.add_fault(file, annotation.place, error, "polygon dropped")
        return tuple(polygons) if polygons else None

    def _checked_box(
        self, file: Path, annotation: Annotation, shape: Segmentation | None, size: tuple[int, int]
    ) -> list[float] | None:
        """Return the box clipped to the image, or None if the object has to be skipped."""

        def skip(cause: str) -> None:
            self.add_fault(file, annotation.place, cause, "object skipped")

        height, width = size
        box = annotation.box
        if not box and annotation.rotated_corners is not None:
            box = visible_box(annotation.rotated_corners, height, width)
        if not box and shape:
            box = bounding_box(shape, height, width)
        if not box:
            skip("has neither a box nor a mask")
            return None
        if not all(math.isfinite(value) for value in box):
            skip("the box is not four finite numbers")
            return None
        x1, y1, x2, y2 = box
        if x2 <= x1 or y2 <= y1:
            skip(f"the box is {x2 - x1:g} wide and {y2 - y1:g} high")
            return None

        looks_normalised = max(map(abs, box)) <= MAX_FRACTION and any(value % 1 for value in box)
        if looks_normalised and min(size) > MIN_PIXEL_IMAGE:
            skip(f"the box ({_format_box(box)}) seems to be in fractions of the image, and must be in pixels")
            return None

        inside = [_clip(x1, width), _clip(y1, height), _clip(x2, width), _clip(y2, height)]
        if inside[2] <= inside[0] or inside[3] <= inside[1]:
            skip(f"the box ({_format_box(box)}) is outside the {width}×{height} image")
            return None
        is_clipped = any(abs(before - after) > BORDER_TOLERANCE for before, after in zip(box, inside, strict=True))
        if is_clipped and annotation.rotated_corners is None:  # the corners of a rotated box often cross the border
            cause = f"the box ({_format_box(box)}) is partly outside the {width}×{height} image"
            self.add_fault(file, annotation.place, cause, "clipped")
        return inside

    def _checked_keypoints(self, file: Path, annotations: list[Annotation], size: tuple[int, int]) -> np.ndarray:
        """Return the keypoints as float32 [N, K, 3], with zeros for those that are unlabelled or outside the image."""
        height, width = size
        far_corner = np.array([width, height])
        keypoints = np.zeros((len(annotations), self.num_keypoints, 3), np.float32)
        for row, annotation in zip(keypoints, annotations, strict=True):
            stated = annotation.keypoints
            if stated is None:
                continue
            if invalid := sorted(set(stated[:, 2].tolist()) - set(VISIBILITIES)):
                cause = f"a keypoint's third value is {invalid[0]:g}, and not 0, 1 or 2"
                self.add_fault(file, annotation.place, cause, "taken as labelled if above 0")
            positions = stated[:, :2]
            labelled = stated[:, 2] > 0
            inside = ((positions >= -BORDER_TOLERANCE) & (positions <= far_corner + BORDER_TOLERANCE)).all(1)
            lost = np.flatnonzero(labelled & ~inside).tolist()
            if lost:
                subject = f"keypoints {lost} are" if len(lost) > 1 else f"keypoint {lost[0]} is"
                cause = f"{subject} not in the image"
                self.add_fault(file, annotation.place, cause, "taken as not labelled")
            usable = np.flatnonzero(labelled & inside)
            row[usable] = stated[usable].clip(0, (width, height, 2))
        return keypoints


def cause_in(error: object, file: Path) -> str:
    """Return an error's message as the cause of a fault, which names the file itself."""
    return str(error).removeprefix(f"{file}: ").rstrip(".")


def _clip(coordinate: float, limit: int) -> float:
    """Clip a coordinate and round it to float32 as a record does, so that a box which this makes empty is caught."""
    return float(np.float32(min(max(coordinate, 0), limit)))


def _format_box(box: Sequence[float]) -> str:
    return ", ".join(f"{value:g}" for value in box)


def _is_list_of_pairs(items: list[Any]) -> bool:
    return all(isinstance(item, list) and len(item) == 2 and not isinstance(item[0], list) for item in items)


def _check_stated_size(image: Path, size: tuple[int, int], stated_size: list[float]) -> None:
    if not stated_size or not all(side > 0 for side in stated_size):
        return
    height, width = size
    stated_height, stated_width = stated_size
    if (stated_height, stated_width) == (height, width):
        return
    message = f"{image.name} is displayed at {width}×{height}, not {stated_width:g}×{stated_height:g}"
    if (stated_height, stated_width) == (width, height):
        message += " (was it labelled without its EXIF rotation tag?)"
    raise ZooError(message)
