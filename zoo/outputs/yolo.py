"""Pre-labels as YOLO text files, laid out as Label Studio imports them, with a data.yaml for other tools."""

from typing import Any

import numpy as np
import yaml

from ..boxes.rotated import corners_of, from_corners, nearest_upright, shrunk_into
from ..inference.result import Result
from ..media.outlines import joined
from .prelabels import PreLabels, copy_image, labelled_keypoints
from .writer import Item

DECIMALS = 7


class Yolo(PreLabels):
    """Each row begins with a box, which is all that Label Studio reads. Polygons get a set of their own."""

    format = "yolo"
    writes_polygons = False

    @property
    def writes_poses(self) -> bool:
        return self.metadata.spec.heads == ("keypoint",)

    def descriptions(self) -> dict[str, str]:
        labels = self.metadata.labels
        names = [" ".join(labels.names[label].split()) for label in self.labels]
        description: dict[str, Any] = {"train": "images", "names": dict(enumerate(names))}
        if self.writes_poses:
            description["kpt_shape"] = [self.metadata.spec.num_keypoints, 3]
            description["kpt_names"] = {index: list(labels.keypoint_names) for index in range(len(names))}
        text = f"# {self.disclaimer}\n{yaml.safe_dump(description, allow_unicode=True, sort_keys=False)}"
        return {"data.yaml": text, "classes.txt": "".join(f"{name}\n" for name in names)}

    def write(self, item: Item) -> None:
        copy_image(item, self.target / "images")
        lines = []
        for label, numbers in zip(item.confident.labels.tolist(), self._rows(item.confident), strict=True):
            if len(numbers):
                fields = " ".join(f"{number:.7g}" for number in numbers)
                lines.append(f"{self.labels.index(label)} {fields}\n")
        item.write_bytes(self.target / "labels" / f"{item.name}.txt", "".join(lines).encode())

    def _rows(self, confident: Result) -> list[np.ndarray]:
        """Return each object's numbers, relative to the image's size: a box, a box and keypoints, or a polygon."""
        size = np.array(confident.image_size[::-1], float)
        corners = confident.boxes.reshape(-1, 2, 2) / size
        centres, sides = corners.mean(1), corners[:, 1] - corners[:, 0]
        boxes = np.concatenate([centres, sides], 1)
        if self.writes_poses:
            assert confident.keypoints is not None
            keypoints = labelled_keypoints(confident.keypoints) / [*size, 1]
            return [np.concatenate([box, pose.ravel()]) for box, pose in zip(boxes, keypoints, strict=True)]
        if not self.writes_polygons:
            return list(boxes)
        pairs = zip(boxes, confident.polygons(), strict=True)
        return [(joined(parts) / size).ravel() if parts else box for box, parts in pairs]


class YoloPolygons(Yolo):
    format = "yolo-seg"
    writes_polygons = True


class YoloPoses(Yolo):
    format = "yolo-pose"

    @property
    def writes_poses(self) -> bool:
        return True


class YoloObb(Yolo):
    """Each row has four corners. They must lie inside the image, and clipping them would change a box's angle."""

    format = "yolo-obb"

    @property
    def writes_poses(self) -> bool:
        return False

    def _rows(self, confident: Result) -> list[np.ndarray]:
        """Return each object's corners, relative to the image's size, or no numbers if none of it is left inside."""
        boxes = shrunk_into(from_corners(confident.corners()), confident.image_size)
        corners = corners_of(nearest_upright(boxes)) / confident.image_size[::-1]
        rows = corners.clip(0, 1).round(DECIMALS).reshape(-1, 8) + 0.0  # which leaves no negative zero
        return [row if box[3] > 0 else row[:0] for row, box in zip(rows, boxes, strict=True)]
