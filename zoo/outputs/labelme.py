"""Pre-labels as labelme keeps them: a JSON file beside each image."""

import json
from typing import Any

import numpy as np

from ..markers import MODEL_LABELLED
from .prelabels import UNSURE, PreLabels, copy_image, labelled_keypoints
from .writer import Item

VERSION = "5.0.0"  # of labelme, whose files these match


class Labelme(PreLabels):
    """An object is a group of shapes: a rectangle, the polygons of its mask, and a point for each keypoint."""

    format = "labelme"

    def write(self, item: Item) -> None:
        shown = item.shown
        polygons = shown.polygons() if shown.masks is not None else [[] for _ in shown.scores]
        shapes = []
        for group, name in enumerate(shown.names):
            box = _shape("rectangle", name, shown.boxes[group].reshape(2, 2), group)
            shapes.append(box | {"description": f"score {shown.scores[group]:.3f}"})
            shapes += [_shape("polygon", name, part, group) for part in polygons[group]]
            if shown.keypoints is None:
                continue
            for title, keypoint in zip(
                self.card.labels.keypoint_names, labelled_keypoints(shown.keypoints[group]), strict=True
            ):
                point = _shape("point", title, keypoint[None, :2], group)
                shapes.append(point | {"flags": {"occluded": bool(keypoint[2] == UNSURE)}})
        image = copy_image(item, self.target)
        document: dict[str, Any] = {
            "version": VERSION,
            "flags": {MODEL_LABELLED.lower(): True},
            "description": self.note,
            "shapes": shapes,
        }
        document |= {"imagePath": image.name, "imageData": None}
        document |= {"imageHeight": shown.image_size[0], "imageWidth": shown.image_size[1]}
        item.write_bytes(self.target / f"{item.name}.json", f"{json.dumps(document)}\n".encode())


def _shape(kind: str, label: str, points: np.ndarray, group: int) -> dict[str, Any]:
    rounded = points.astype(float).round(3).tolist()
    return {"label": label, "points": rounded, "group_id": group, "description": "", "shape_type": kind, "flags": {}}
