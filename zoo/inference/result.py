"""One image's detections."""

import io
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import ZooError, installed
from ..media.drawing import Instance, draw
from ..media.image_files import MAX_PIXELS
from ..media.images import ImageSource
from ..media.large_images import LargeImage, large_tiff, shown, viewed
from ..media.masks import Inside, Window, binary_window, run_lengths
from ..media.outlines import outlines_of
from ..media.video import Frame
from ..registry.card import Card
from ..registry.labels import Labels
from ..registry.outputs import Outputs
from ..registry.settings import RGB, TransformSettings
from .engine import Arrays, moved

NOTEBOOK_SIDE = 1200
FIELDS = ("boxes", "scores", "labels", "masks", "keypoints")


@dataclass(frozen=True, eq=False)
class Result:
    """N detections, best first, in the pixels of the upright image. Each head's output is an attribute."""

    boxes: np.ndarray  # float32 [N, 4]: x1, y1, x2, y2
    scores: np.ndarray  # float32 [N]
    labels: np.ndarray  # int64 [N]
    masks: np.ndarray | None  # float32 [N, M, M] per box; bool [N, height, width] from a file that pastes them
    keypoints: np.ndarray | None  # float32 [N, K, 3]: x, y, confidence
    image_size: tuple[int, int]  # height, width
    _labels: Labels = field(repr=False)
    _source: ImageSource | Frame | None = field(default=None, repr=False)
    _drawing_threshold: float = field(default=0.5, repr=False)
    _other_outputs: Arrays = field(default_factory=dict, repr=False)  # of the heads that have no field above
    _mask_aligned: bool = field(default=False, repr=False)
    _view: int | None = field(default=None, repr=False)  # the side that lines and captions suit, for a tiled image
    _transform: TransformSettings = field(default=RGB, repr=False)
    overflow: bool = False  # whether a bound on proposals, detections or NMS may have cut or changed the result
    _head_outputs: Outputs = field(default_factory=dict, repr=False)  # as the model declares them

    def __getattr__(self, name: str) -> np.ndarray:
        outputs = vars(self).get("_other_outputs", {})
        if name not in outputs:
            raise AttributeError(f"'Result' object has no attribute {name!r}")
        return outputs[name]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> "Result":
        """Gives some of the detections: by a number, a slice, a list of numbers, or a bool for each."""
        rows = np.atleast_1d(np.arange(len(self))[which])
        return replace(self, **_as_fields({name: values[rows] for name, values in self._outputs().items()}))

    @property
    def names(self) -> list[str]:
        """Gives each detection's label as text."""
        return [self._labels.names[label] for label in self.labels]

    @property
    def path(self) -> Path | None:
        """Gives the image's file or the frame's video, if it came from one."""
        if isinstance(self._source, Frame):
            return self._source.path
        return Path(self._source) if isinstance(self._source, str | os.PathLike) else None

    @property
    def frame(self) -> int | None:
        """Gives its number in the video, or among the pages of its file, counted from 0."""
        return self._source.number if isinstance(self._source, Frame) else None

    @property
    def time(self) -> float | None:
        """Seconds from the video's first frame."""
        time = self._source.time if isinstance(self._source, Frame) else None
        return None if time is None else round(float(time), 6)

    def above(self, score: float) -> "Result":
        """Gives the detections that score at least this."""
        return self[self.scores >= score]

    def pasted_masks(self) -> np.ndarray:
        """Gives the masks as bool [N, height, width]. They are made on each call, at one byte a pixel and mask."""
        windows = self._windows()
        pasted = np.zeros((len(self), *self.image_size), bool)
        for canvas, (window, inside) in zip(pasted, windows, strict=True):
            canvas[window] = inside
        return pasted

    def polygons(self) -> list[list[np.ndarray]]:
        """Gives each mask's separate parts as [P, 2] arrays of x and y. A seam of no width leads to each hole."""
        return [outlines_of(window, inside) for window, inside in self._windows()]

    def crops(self) -> list[Image.Image]:
        """Return what is inside each box, in whole pixels. A box of over 175 megapixels comes from an overview."""
        return list(self._crops())

    def draw(self, score_threshold: float | None = None) -> Image.Image:
        """Gives the image with its detections, by default those above the threshold recommended for the weights.

        An image of over 175 megapixels is drawn smaller, and without captions.
        """
        kept = self.above(self._drawing_threshold if score_threshold is None else score_threshold)
        canvas = self._canvas()
        is_shrunk = canvas.size[::-1] != self.image_size
        if is_shrunk:
            scale = np.array(canvas.size, np.float32) / np.array(self.image_size[::-1], np.float32)
            outputs = moved(kept._outputs(), kept._declared(), scale)
            kept = replace(kept, image_size=canvas.size[::-1], **_as_fields(outputs))
        for name, output in kept._declared().items():
            output.draw(canvas, getattr(kept, name), kept.boxes)
        if is_shrunk:
            instances = (each._replace(caption="") for each in kept._instances())
            return draw(canvas, instances, self._labels.skeleton, line_width=1)
        return draw(canvas, kept._instances(), self._labels.skeleton, self._view)

    def to_dict(self) -> dict[str, Any]:
        """Gives plain data for JSON: the image's facts, and its `detections`. A mask is given as polygons."""
        columns: dict[str, list] = {"name": self.names, "label": self.labels.tolist()}
        columns |= {"score": _rounded(self.scores, 6), "box": _rounded(self.boxes, 3)}
        if self.masks is not None:
            columns["polygons"] = [[part.tolist() for part in parts] for parts in self.polygons()]
        if self.keypoints is not None:
            columns["keypoints"] = _rounded(self.keypoints, 3)
        columns |= {name: _rounded(values, 6) for name, values in self._other_outputs.items()}
        detections = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return self._origin() | {"height": self.image_size[0], "width": self.image_size[1], "detections": detections}

    def to_coco(self, image_id: int | str = 0) -> list[dict[str, Any]]:
        """Gives the rows of a COCO results list, with the data set's category ids, and `file_name` and `label` added.

        A video's rows also have `frame` and `time`.
        """
        origin = self._origin()
        rows = [
            {
                "image_id": image_id,
                **origin,
                "category_id": self._labels.ids[label],
                "label": self._labels.names[label],
                "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
                "score": round(float(score), 6),
            }
            for (x1, y1, x2, y2), score, label in zip(self.boxes.tolist(), self.scores, self.labels, strict=True)
        ]
        if self.masks is not None:
            for row, (window, inside) in zip(rows, self._windows(), strict=True):
                counts = run_lengths(window, inside, self.image_size)
                row["segmentation"] = {"size": list(self.image_size), "counts": counts}
        if self.keypoints is not None:
            for row, keypoints in zip(rows, self.keypoints, strict=True):
                row["keypoints"] = _rounded(keypoints.ravel(), 3)
        for name, values in self._other_outputs.items():
            for row, value in zip(rows, _rounded(values, 6), strict=True):
                row[name] = value
        return rows

    def to_supervision(self, masks: bool = True) -> Any:
        """Gives a `supervision.Detections`, which trackers take. Its masks are at the image's size, and so optional."""
        if not installed("supervision"):
            raise ZooError("to_supervision needs the package supervision: install it.")
        import supervision

        data: dict[str, Any] = {"class_name": np.array(self.names, str), **self._other_outputs}
        if self.keypoints is not None:
            data["keypoints"] = self.keypoints
        pasted = self.pasted_masks() if masks and self.masks is not None else None
        return supervision.Detections(self.boxes, pasted, self.scores, self.labels, data=data)

    def _repr_jpeg_(self) -> bytes | None:
        """Gives the drawing that a notebook shows."""
        if self._source is None:
            return None
        drawing = self.draw()
        drawing.thumbnail((NOTEBOOK_SIDE, NOTEBOOK_SIDE))
        file = io.BytesIO()
        drawing.save(file, "JPEG", quality=90)
        return file.getvalue()

    def _origin(self) -> dict[str, Any]:
        origin: dict[str, Any] = {"file_name": self.path.as_posix() if self.path else None}
        if self.overflow:
            origin["overflow"] = True
        return origin if self.frame is None else origin | {"frame": self.frame, "time": self.time}

    @property
    def _image(self) -> ImageSource:
        assert self._source is not None
        return self._source.image if isinstance(self._source, Frame) else self._source

    def _canvas(self) -> Image.Image:
        return viewed(self._image, self._transform, in_full=True)

    def _crops(self) -> Iterator[Image.Image]:
        windows = large_tiff(self._image, transform=self._transform)
        image = LargeImage(windows, self._transform) if windows else self._canvas()
        height, width = self.image_size
        for x1, y1, x2, y2 in self.boxes.tolist():
            left, top, right, bottom = int(x1), int(y1), min(math.ceil(x2), width), min(math.ceil(y2), height)
            if not isinstance(image, LargeImage):
                yield image.crop((left, top, right, bottom))
            elif (right - left) * (bottom - top) <= MAX_PIXELS:
                yield shown(image[top:bottom, left:right], self._transform)
            else:
                overview = shown(image.overview(), self._transform)
                scale = overview.width / width
                yield overview.crop((left * scale, top * scale, right * scale, bottom * scale))

    def _outputs(self) -> Arrays:
        """Gives the arrays that the model gave, by name."""
        present = {name: getattr(self, name) for name in FIELDS if getattr(self, name) is not None}
        return present | self._other_outputs

    def _declared(self) -> Outputs:
        """Return the declarations of the heads' outputs, but for any that a caller has replaced with None."""
        return {name: output for name, output in self._head_outputs.items() if name in self._outputs()}

    def _instances(self) -> Iterator[Instance]:
        """Yields what is drawn of each detection. Masks get a colour each, so that neighbours can be told apart."""
        for index, name in enumerate(self.names):
            instance = Instance(self.boxes[index], f"{name} {self.scores[index]:.2f}", self.labels[index])
            if self.masks is not None:
                window, inside = self._window(self.masks[index], self.boxes[index])
                instance = instance._replace(mask=(window, np.asarray(inside)), colour=index)
            if self.keypoints is not None:
                instance = instance._replace(keypoints=self.keypoints[index])
            yield instance

    def _windows(self) -> Iterator[tuple[Window, Inside]]:
        """Yields each mask as the part of the image that it touches, so that only one is large at a time."""
        if self.masks is None:
            raise ZooError("This model gives no masks. Use a maskrcnn model.")
        return (self._window(mask, box) for mask, box in zip(self.masks, self.boxes, strict=True))

    def _window(self, mask: np.ndarray, box: np.ndarray) -> tuple[Window, Inside]:
        if mask.dtype == bool:
            return (slice(0, mask.shape[0]), slice(0, mask.shape[1])), mask
        return binary_window(mask, box, self.image_size, self._mask_aligned)


def result_from(
    outputs: Arrays,
    image_size: tuple[int, int],
    card: Card,
    image: ImageSource | Frame | None,
    drawing_threshold: float,
) -> Result:
    """Makes a Result from one image's outputs by name, whichever heads the model has."""
    return Result(
        **_as_fields(outputs),
        image_size=image_size,
        _labels=card.labels,
        _source=image,
        _drawing_threshold=drawing_threshold,
        _transform=card.spec.transform,
        _head_outputs=card.spec.head_outputs,
        _mask_aligned=card.spec.mask.pastes_aligned,
    )


def _as_fields(outputs: Arrays) -> dict[str, Any]:
    others = {name: values for name, values in outputs.items() if name not in FIELDS}
    return {**{name: outputs.get(name) for name in FIELDS}, "_other_outputs": others}


def _rounded(values: np.ndarray, digits: int) -> list:
    return (values.astype(float).round(digits) if values.dtype.kind == "f" else values).tolist()
