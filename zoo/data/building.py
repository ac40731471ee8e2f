"""From annotations as a file states them to records that are safe to train on, with each fault noted."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError
from ..runtime.images import displayed_size, read_image
from .finding import shared_depth
from .masks import Shape, checked_polygon, checked_rle, extent
from .records import Fault, Record

SLACK = 1.0  # pixels past the border that are put down to rounding
ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a whole JPEG and PNG


@dataclass(slots=True)
class Stated:
    """One object as its file gives it, in pixels."""

    id: str
    label: int
    box: Sequence[float] | None  # x1, y1, x2, y2; None for the mask's own
    segmentation: Any = None  # in any of COCO's forms, or as compressed run lengths that need no check
    keypoints: np.ndarray | None = None  # [at most K, 3]
    crowd: bool = False
    area: float = math.nan


@dataclass
class Builder:
    num_keypoints: int = 0
    sigmas: tuple[float, ...] | None = None
    faults: list[Fault] = field(default_factory=list)

    def note(self, file: Path, place: str, cause: object, action: str) -> None:
        self.faults.append(Fault(file, place, str(cause), action))

    def measure(
        self, file: Path, place: str, picture: Path | str, stated: Sequence[Any] = ()
    ) -> tuple[int, int] | None:
        """The picture's (height, width), unless it is missing, damaged or not of the size that `file` states."""
        try:
            if isinstance(picture, str):
                raise ZooError(picture)
            size = displayed_size(picture)
            _check_whole(picture)
            _check_size(picture, size, [number(side) for side in stated])
        except ZooError as error:
            self.note(file, place, str(error).removeprefix(f"{file}: ").rstrip("."), "picture skipped")
            return None
        return size

    def record(
        self, file: Path, picture: Path, image_id: int | str, size: tuple[int, int], objects: Iterable[Stated]
    ) -> Record:
        kept, boxes, shapes = [], [], []
        for stated in objects:
            shape = self._shape(file, stated, size)
            if box := self._box(file, stated, shape, size):
                kept.append(stated)
                boxes.append(box)
                shapes.append(shape)
        return Record(
            picture,
            image_id,
            *size,
            boxes=np.array(boxes, np.float32).reshape(-1, 4),
            labels=np.array([stated.label for stated in kept], np.int64),
            crowd=np.array([stated.crowd for stated in kept], bool),
            keypoints=self._keypoints(file, kept, size) if self.num_keypoints else None,
            areas=np.array([stated.area if 0 < stated.area < math.inf else math.nan for stated in kept]),
            shapes=tuple(shapes),
            sigmas=self.sigmas,
        )

    def _shape(self, file: Path, stated: Stated, size: tuple[int, int]) -> Shape | None:
        parts = stated.segmentation
        if not parts or isinstance(parts, bytes):
            return parts or None
        if isinstance(parts, dict):
            try:
                return checked_rle(parts, *size)
            except ZooError as error:
                self.note(file, stated.id, error, "mask dropped")
                return None
        # Some tools leave out the outer list, or write a polygon as a list of pairs.
        if not isinstance(parts, list) or not isinstance(parts[0], list) or _is_pairs(parts):
            parts = [parts]
        polygons = []
        for part in filter(None, parts):
            try:
                polygons.append(checked_polygon(part, *size))
            except ZooError as error:
                self.note(file, stated.id, error, "polygon dropped")
        return tuple(polygons) or None

    def _box(self, file: Path, stated: Stated, shape: Shape | None, size: tuple[int, int]) -> list[float] | None:
        box = stated.box or (extent(shape, *size) if shape else ())
        limits = size[::-1] * 2
        clipped = [float(np.float32(min(max(value, 0), limit))) for value, limit in zip(box, limits, strict=False)]
        usable = False
        if not box:
            cause = "has neither a box nor a mask"
        elif not all(map(math.isfinite, box)):
            cause = "the box is not four finite numbers"
        elif box[2] <= box[0] or box[3] <= box[1]:
            cause = f"the box is {box[2] - box[0]:g} wide and {box[3] - box[1]:g} high"
        else:
            usable = clipped[2] > clipped[0] and clipped[3] > clipped[1]
            if usable and all(abs(a - b) <= SLACK for a, b in zip(box, clipped, strict=True)):
                return clipped
            corners = ", ".join(f"{value:g}" for value in box)
            cause = f"the box ({corners}) is {'partly ' if usable else ''}outside the {size[1]}×{size[0]} picture"
        self.note(file, stated.id, cause, "clipped" if usable else "object skipped")
        return clipped if usable else None

    def _keypoints(self, file: Path, objects: list[Stated], size: tuple[int, int]) -> np.ndarray:
        keypoints, limits = np.zeros((len(objects), self.num_keypoints, 3), np.float32), np.array(size[::-1])
        for row, stated in zip(keypoints, objects, strict=True):
            if (joints := stated.keypoints) is not None:
                labelled = joints[:, 2] > 0
                inside = ((joints[:, :2] >= -SLACK) & (joints[:, :2] <= limits + SLACK)).all(1)
                if lost := np.flatnonzero(labelled & ~inside).tolist():
                    self.note(file, stated.id, f"keypoints {lost} are not in the picture", "taken as not labelled")
                row[np.flatnonzero(labelled & inside)] = joints[labelled & inside].clip(0, (*limits, 2))
        return keypoints


def number(value: Any) -> float:
    """NaN for what is not a number. Text may have a decimal comma, but "1,234" could be a thousand."""
    try:
        if isinstance(value, str) and (len(value.strip().partition(",")[2]) != 3 or value.startswith("0,")):
            value = value.replace(",", ".")
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def is_set(flag: Any) -> bool:
    return number(flag) > 0 or str(flag).strip().lower() in ("true", "yes")


def relative_ids(paths: Sequence[Path]) -> list[str]:
    """Ids for a format that has none: each path below the folder that they share, without its suffix."""
    depth = shared_depth(path.parent for path in paths)
    return ["/".join((*path.parts[depth:-1], path.stem)) for path in paths]


def _is_pairs(parts: list[Any]) -> bool:
    return all(isinstance(part, list) and len(part) == 2 and not isinstance(part[0], list) for part in parts)


def _check_whole(picture: Path) -> None:
    """Decodes only a picture that does not end as a whole JPEG or PNG does."""
    with picture.open("rb") as file:
        file.seek(max(picture.stat().st_size - 8, 0))
        ending = file.read()
    if not ending.endswith(ENDINGS):
        read_image(picture)


def _check_size(picture: Path, size: tuple[int, int], stated: list[float]) -> None:
    if stated and all(side > 0 for side in stated) and tuple(stated) != size:
        hint = " (was it labelled without its rotation tag?)" if tuple(stated) == size[::-1] else ""
        raise ZooError(f"{picture.name} is displayed at {size[1]}×{size[0]}, not {stated[1]:g}×{stated[0]:g}{hint}")
