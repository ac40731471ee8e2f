"""One picture's detections."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import ZooError
from ..registry.card import Card
from ..registry.labels import Labels
from .drawing import Instance, draw
from .engines import Arrays
from .images import Picture, read_image
from .masks import paste_window

FIELDS = ("boxes", "scores", "labels", "masks", "keypoints")


@dataclass(frozen=True, eq=False)
class Result:
    """N detections, best first, in the pixels of the upright picture. Each head's output is an attribute."""

    boxes: np.ndarray  # float32 [N, 4]: x1, y1, x2, y2
    scores: np.ndarray  # float32 [N]
    labels: np.ndarray  # int64 [N]
    masks: np.ndarray | None  # float32 [N, 28, 28] per box; bool [N, height, width] from a file that pastes them
    keypoints: np.ndarray | None  # float32 [N, K, 3]: x, y, confidence
    image_size: tuple[int, int]  # height, width
    _legend: Labels = field(repr=False)
    _picture: Picture | None = field(default=None, repr=False)
    _drawing_threshold: float = field(default=0.5, repr=False)
    _other_outputs: Arrays = field(default_factory=dict, repr=False)  # of the heads that have no field above
    _mask_aligned: bool = field(default=False, repr=False)

    def __getattr__(self, name: str) -> np.ndarray:
        outputs = vars(self).get("_other_outputs", {})
        if name not in outputs:
            raise AttributeError(f"'Result' object has no attribute {name!r}")
        return outputs[name]

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        """Each detection's label as text."""
        return [self._legend.names[label] for label in self.labels]

    @property
    def path(self) -> Path | None:
        """The picture's file, if it came from one."""
        if self._picture is None or isinstance(self._picture, Image.Image | np.ndarray):
            return None
        return Path(self._picture)

    def above(self, score: float) -> "Result":
        """The detections that score at least this."""
        keep = self.scores >= score
        kept = {name: values[keep] for name, values in self._outputs().items()}
        return replace(self, **_as_fields(kept))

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
        assert self._picture is not None
        return draw(read_image(self._picture), shown._instances(), self._legend.skeleton)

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

    def _outputs(self) -> Arrays:
        """The arrays that the model gave, by name."""
        present = {name: getattr(self, name) for name in FIELDS if getattr(self, name) is not None}
        return present | self._other_outputs

    def _instances(self) -> Iterator[Instance]:
        """What is drawn of each detection. Masks get a colour each, so that neighbours can be told apart."""
        windows = self._windows()
        for index, name in enumerate(self.names):
            instance = Instance(self.boxes[index], f"{name} {self.scores[index]:.2f}", self.labels[index])
            if self.masks is not None:
                instance = instance._replace(mask=next(windows), colour=index)
            if self.keypoints is not None:
                instance = instance._replace(keypoints=self.keypoints[index])
            yield instance

    def _windows(self) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """Each mask as the part of the picture that it touches, so that only one is large at a time."""
        assert self.masks is not None
        for mask, box in zip(self.masks, self.boxes, strict=True):
            if mask.dtype == bool:
                yield (slice(0, mask.shape[0]), slice(0, mask.shape[1])), mask
            else:
                window, probabilities = paste_window(mask, box, self.image_size, self._mask_aligned)
                yield window, probabilities > 0.5


def result_from(
    outputs: Arrays, image_size: tuple[int, int], card: Card, picture: Picture | None, drawing_threshold: float
) -> Result:
    """From one picture's outputs by name, whichever heads the model has."""
    return Result(
        **_as_fields(outputs),
        image_size=image_size,
        _legend=card.labels,
        _picture=picture,
        _drawing_threshold=drawing_threshold,
        _mask_aligned=card.spec.mask_aligned,
    )


def _as_fields(outputs: Arrays) -> dict[str, Any]:
    others = {name: values for name, values in outputs.items() if name not in FIELDS}
    return {**{name: outputs.get(name) for name in FIELDS}, "_other_outputs": others}
