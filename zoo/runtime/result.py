"""One picture's detections."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from ..catalogue.labels import Labels
from ..errors import ZooError
from .drawing import Instance, draw
from .images import Picture, read_image
from .masks import paste_window


@dataclass(frozen=True, eq=False)
class Result:
    """N detections, best first, in the pixels of the upright picture."""

    boxes: np.ndarray  # float32 [N, 4]: x1, y1, x2, y2
    scores: np.ndarray  # float32 [N]
    labels: np.ndarray  # int64 [N]
    masks: np.ndarray | None  # float32 [N, 28, 28] per box; bool [N, height, width] from a file that pastes them
    keypoints: np.ndarray | None  # float32 [N, K, 3]: x, y, confidence
    image_size: tuple[int, int]  # height, width
    _legend: Labels = field(repr=False)
    _picture: Picture | None = field(default=None, repr=False)
    _drawing_threshold: float = field(default=0.5, repr=False)

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        """Each detection's label as text."""
        return [self._legend.names[label] for label in self.labels]

    @property
    def path(self) -> Path | None:
        """The picture's file, if it came from one."""
        return (
            None
            if self._picture is None or isinstance(self._picture, Image.Image | np.ndarray)
            else Path(self._picture)
        )

    def above(self, score: float) -> Self:
        """The detections that score at least this."""
        keep = self.scores >= score
        arrays = {name: getattr(self, name) for name in ("boxes", "scores", "labels", "masks", "keypoints")}
        return replace(self, **{name: array[keep] for name, array in arrays.items() if array is not None})

    def pasted_masks(self) -> np.ndarray:
        """bool [N, height, width]. Made on each call, at one byte a pixel and mask."""
        if self.masks is None:
            raise ZooError("This model gives no masks. Use a maskrcnn model.")
        pasted = np.zeros((len(self), *self.image_size), bool)
        for canvas, (window, inside) in zip(pasted, self._windows(), strict=True):
            canvas[window] = inside
        return pasted

    def draw(self, score_threshold: float | None = None) -> Image.Image:
        """The picture with its detections, by default those above the threshold recommended for the weights."""
        shown = self.above(self._drawing_threshold if score_threshold is None else score_threshold)
        blank = [None] * len(shown)
        instances = map(
            Instance,
            shown.boxes,
            [f"{name} {score:.2f}" for name, score in zip(shown.names, shown.scores, strict=True)],
            shown.labels if shown.masks is None else range(len(shown)),
            blank if shown.masks is None else shown._windows(),
            blank if shown.keypoints is None else shown.keypoints,
        )
        assert self._picture is not None
        return draw(read_image(self._picture), instances, self._legend.skeleton)

    def to_coco(self, image_id: int | str = 0) -> list[dict[str, Any]]:
        """Rows of a COCO results list, with the data set's category ids, and `file_name` and `label` added."""
        rows = [
            {
                "image_id": image_id,
                "file_name": self.path.as_posix() if self.path else None,
                "category_id": self._legend.ids[label],
                "label": self._legend.names[label],
                "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
                "score": round(float(score), 6),
            }
            for (x1, y1, x2, y2), score, label in zip(self.boxes.tolist(), self.scores, self.labels, strict=True)
        ]
        if self.masks is not None:
            from pycocotools.mask import encode

            for row, (window, inside) in zip(rows, self._windows(), strict=True):
                canvas = np.zeros(self.image_size, np.uint8, order="F")
                canvas[window] = inside
                row["segmentation"] = {"size": list(self.image_size), "counts": encode(canvas)["counts"].decode()}
        if self.keypoints is not None:
            for row, joints in zip(rows, self.keypoints, strict=True):
                row["keypoints"] = [round(value, 3) for value in joints.ravel().tolist()]
        return rows

    def _windows(self) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """Each mask as the part of the picture that it touches, so that only one is large at a time."""
        assert self.masks is not None
        for mask, box in zip(self.masks, self.boxes, strict=True):
            if mask.dtype == bool:
                yield (slice(0, mask.shape[0]), slice(0, mask.shape[1])), mask
            else:
                window, probabilities = paste_window(mask, box, self.image_size)
                yield window, probabilities > 0.5
