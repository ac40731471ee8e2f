"""Pre-labels as labelme keeps them: a JSON file beside each image."""

import json
from typing import Any

import numpy as np

from ..markers import MODEL_LABELLED
from .prelabels import OCCLUDED, PreLabels, copy_image, labelled_keypoints
from .writer import Item

VERSION = "5.0.0"  # of labelme, whose files these match


class Labelme(PreLabels):
    """An object is a group of shapes: a rectangle, the polygons of its mask, and a point for each keypoint.

    A rotated box is a polygon, since most versions of labelme refuse a file with an `oriented_rectangle`.
    """

    format = "labelme"

    def write(self, item: Item) -> None:
        confident = item.confident
        polygons = confident.polygons() if confident.masks is not None else [[] for _ in confident.scores]
        is_rotated = confident.rotated_boxes is not None
        kind, points = ("polygon", confident.corners()) if is_rotated else ("rectangle", confident.boxes)
        shapes = []
        for group, name in enumerate(confident.names):
            box = _shape(kind, name, points[group].reshape(-1, 2), group)
            shapes.append(box | {"description": f"score {confident.scores[group]:.3f}"})
            shapes += [_shape("polygon", name, part, group) for part in polygons[group]]
            if confident.keypoints is None:
                continue
            keypoints = labelled_keypoints(confident.keypoints[group])
            for keypoint_name, keypoint in zip(self.metadata.labels.keypoint_names, keypoints, strict=True):
                point = _shape("point", keypoint_name, keypoint[None, :2], group)
                shapes.append(point | {"flags": {"occluded": bool(keypoint[2] == OCCLUDED)}})
        image = copy_image(item, self.target)
        height, width = confident.image_size
        document: dict[str, Any] = {
            "version": VERSION,
            "flags": {MODEL_LABELLED.lower(): True},
            "description": self.disclaimer,
            "shapes": shapes,
            "imagePath": image.name,
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
        }
        item.write_bytes(self.target / f"{item.name}.json", f"{json.dumps(document)}\n".encode())


def _shape(kind: str, label: str, points: np.ndarray, group: int) -> dict[str, Any]:
    rounded = points.astype(float).round(3).tolist()
    return {"label": label, "points": rounded, "group_id": group, "description": "", "shape_type": kind, "flags": {}}
