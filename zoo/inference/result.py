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
from ..media.large_images import LargeImage, large_tiff, read_for_display, shown
from ..media.masks import Inside, Window, binary_window, run_lengths
from ..media.outlines import outlines_of
from ..media.video import Frame
from ..registry.labels import Labels
from ..registry.metadata import Metadata
from ..registry.outputs import Outputs
from ..registry.settings import RGB, TransformSettings
from .engine import Arrays, transform_detections

NOTEBOOK_SIDE = 1200
FIELDS = ("boxes", "scores", "labels", "masks", "keypoints")


@dataclass(frozen=True, eq=False)
class Result:
    """The N detections of one image, best first, as `Predictor` returns them.

    Coordinates are in the pixels of the upright image. The output of any further head is also an attribute, under
    that output's name.

    Attributes:
        boxes: float32 [N, 4], as x1, y1, x2, y2.
        scores: float32 [N], from 0 to 1.
        labels: int64 [N], which index `Predictor.label_names`.
        masks: float32 [N, M, M], the probabilities of a grid that spans each box, usually 28×28. From a file that
            pastes its masks, bool [N, height, width]. None if the model has no mask head.
        keypoints: float32 [N, K, 3], as x, y and a confidence. None if the model has no keypoint head.
        image_size: The image's height and width.
        overflow: Whether a bound on proposals, on detections or on an edge file's NMS may have cut or changed the
            result.

    Example:
        ```python
        import zoo

        result = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")("photo.jpg")
        for name, score, box in zip(result.names, result.scores, result.boxes):
            print(name, score, box)
        ```
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    masks: np.ndarray | None
    keypoints: np.ndarray | None
    image_size: tuple[int, int]
    _labels: Labels = field(repr=False)
    _source: ImageSource | Frame | None = field(default=None, repr=False)
    _drawing_threshold: float = field(default=0.5, repr=False)
    _other_outputs: Arrays = field(default_factory=dict, repr=False)  # of the heads that have no field above
    _mask_aligned: bool = field(default=False, repr=False)
    _view: int | None = field(default=None, repr=False)  # the side that lines and captions suit, for a tiled image
    _transform: TransformSettings = field(default=RGB, repr=False)
    overflow: bool = False
    _head_outputs: Outputs = field(default_factory=dict, repr=False)  # as the model declares them

    def __getattr__(self, name: str) -> np.ndarray:
        # Through `vars`: while a Result is unpickled it has no fields, and reading one would recurse.
        outputs = vars(self).get("_other_outputs", {})
        if name not in outputs:
            raise AttributeError(f"'Result' object has no attribute {name!r}")
        return outputs[name]

    def __len__(self) -> int:
        """Return the number of detections."""
        return len(self.scores)

    def __getitem__(self, index: Any) -> "Result":
        """Select detections, as one selects the rows of an array.

        Args:
            index: An integer, a slice, a list of integers, or a bool for each detection.

        Returns:
            A new `Result`, also for a single integer.

        Raises:
            IndexError: If an index is out of range.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")("photo.jpg")
            best_three = result[:3]
            people = result[result.labels == 1]
            ```
        """
        rows = np.atleast_1d(np.arange(len(self))[index])
        selected = {name: values[rows] for name, values in self._outputs().items()}
        return replace(self, **_as_fields(selected))

    @property
    def names(self) -> list[str]:
        """The class name of each detection."""
        return [self._labels.names[label] for label in self.labels]

    @property
    def path(self) -> Path | None:
        """The path of the image, or of the frame's video. None if it did not come from a file."""
        if isinstance(self._source, Frame):
            return self._source.path
        return Path(self._source) if isinstance(self._source, str | os.PathLike) else None

    @property
    def frame(self) -> int | None:
        """The number of the video's frame or of the file's page, from 0. None for a single image."""
        return self._source.number if isinstance(self._source, Frame) else None

    @property
    def time(self) -> float | None:
        """The seconds since the video's first frame. None for anything but a video's frame."""
        time = self._source.time if isinstance(self._source, Frame) else None
        return None if time is None else round(float(time), 6)

    def above(self, score: float) -> "Result":
        """Select the detections that score at least `score`.

        Args:
            score: The lowest score to keep.

        Returns:
            A new `Result`.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")("photo.jpg")
            print(result.above(0.5).names)
            ```
        """
        return self[self.scores >= score]

    def pasted_masks(self) -> np.ndarray:
        """Paste the masks into the image's frame, as binary masks.

        They are computed anew on each call, and take one byte for each pixel of each mask.

        Returns:
            bool [N, height, width].

        Raises:
            ZooError: If the model predicts no masks.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("maskrcnn_resnet18_fpn_lite")("photo.jpg")
            areas = result.above(0.5).pasted_masks().sum(axis=(1, 2))
            ```
        """
        windows = self._windows()
        pasted = np.zeros((len(self), *self.image_size), bool)
        for canvas, (window, inside) in zip(pasted, windows, strict=True):
            canvas[window] = inside
        return pasted

    def polygons(self) -> list[list[np.ndarray]]:
        """Trace the outlines of the masks.

        Returns:
            For each detection, a list with a polygon for each separate part of its mask. A polygon is an array [P, 2]
            of x and y. A hole is joined to the outline around it by a seam of zero width.

        Raises:
            ZooError: If the model predicts no masks.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("maskrcnn_resnet18_fpn_lite")("photo.jpg")
            for polygon in result.polygons()[0]:
                print(polygon.shape)
            ```
        """
        return [outlines_of(window, inside) for window, inside in self._windows()]

    def crops(self) -> list[Image.Image]:
        """Crop each box from the image, rounded outwards to whole pixels.

        A box of over 175 megapixels is cropped from a downscaled overview.

        Returns:
            A Pillow image for each detection.

        Raises:
            ZooError: If the image's file can no longer be read.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")("photo.jpg")
            for number, crop in enumerate(result.above(0.5).crops()):
                crop.save(f"object_{number}.png")
            ```
        """
        return list(self._crops())

    def draw(self, score_threshold: float | None = None) -> Image.Image:
        """Draw the detections on the image.

        An image of over 175 megapixels is drawn smaller, and without captions.

        Args:
            score_threshold: The lowest score to draw. The default is the predictor's `score_threshold` if it was given
                one, and otherwise the threshold recommended for the weights.

        Returns:
            A new Pillow image.

        Raises:
            ZooError: If the image's file can no longer be read.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")("photo.jpg")
            result.draw().save("drawn.jpg")
            ```
        """
        kept = self.above(self._drawing_threshold if score_threshold is None else score_threshold)
        canvas = self._canvas()
        is_shrunk = canvas.size[::-1] != self.image_size  # Pillow's size is (width, height)
        if is_shrunk:
            scale = np.array(canvas.size, np.float32) / np.array(self.image_size[::-1], np.float32)
            outputs = transform_detections(kept._outputs(), kept._present_head_outputs(), scale)
            kept = replace(kept, image_size=canvas.size[::-1], **_as_fields(outputs))
        for name, output in kept._present_head_outputs().items():
            output.draw(canvas, getattr(kept, name), kept.boxes)
        if is_shrunk:
            instances = (instance._replace(caption="") for instance in kept._instances())
            return draw(canvas, instances, self._labels.skeleton, line_width=1)
        return draw(canvas, kept._instances(), self._labels.skeleton, self._view)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain lists and numbers, ready for JSON.

        Returns:
            A dict with the image's `file_name`, `height` and `width`, and a list of `detections`. Each of these has a
            `name`, `label`, `score` and `box`, and whichever the model predicts of `polygons` (its mask), `keypoints`
            and further outputs. A frame or a page also has `frame` and `time`. `overflow` is there only if it is true.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")("photo.jpg")
            print(result.to_dict()["detections"][0])
            ```
        """
        columns: dict[str, list] = {"name": self.names, "label": self.labels.tolist()}
        columns |= {"score": _rounded(self.scores, 6), "box": _rounded(self.boxes, 3)}
        if self.masks is not None:
            columns["polygons"] = [[polygon.tolist() for polygon in polygons] for polygons in self.polygons()]
        if self.keypoints is not None:
            columns["keypoints"] = _rounded(self.keypoints, 3)
        columns |= {name: _rounded(values, 6) for name, values in self._other_outputs.items()}
        detections = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        height, width = self.image_size
        return self._origin() | {"height": height, "width": width, "detections": detections}

    def to_coco(self, image_id: int | str = 0) -> list[dict[str, Any]]:
        """Convert the detections to the rows of a COCO results list.

        Args:
            image_id: The image's id in the COCO annotations.

        Returns:
            A dict for each detection, with `image_id`, the dataset's `category_id`, `bbox` (x, y, width, height) and
            `score`, and whichever the model predicts of `segmentation` (RLE), `keypoints` and further outputs. Beyond
            COCO's keys it has `file_name` and the class name as `label`. A frame or a page also has `frame` and `time`.
            `overflow` is there only if it is true.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")("photo.jpg")
            rows = result.to_coco(image_id=1)
            ```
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
        """Convert the detections for the supervision library and its trackers.

        Args:
            masks: Whether to include the masks, if there are any. They are pasted at the image's size, which takes
                time and memory.

        Returns:
            A `supervision.Detections`. Its `data` holds `class_name`, and any `keypoints` and further outputs.

        Raises:
            ZooError: If supervision is not installed.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("maskrcnn_resnet18_fpn_lite")("photo.jpg")
            detections = result.to_supervision(masks=False)
            ```
        """
        if not installed("supervision"):
            raise ZooError("to_supervision needs the package supervision. Run `pip install supervision`.")
        import supervision

        data: dict[str, Any] = {"class_name": np.array(self.names, str), **self._other_outputs}
        if self.keypoints is not None:
            data["keypoints"] = self.keypoints
        pasted = self.pasted_masks() if masks and self.masks is not None else None
        return supervision.Detections(self.boxes, pasted, self.scores, self.labels, data=data)

    def _repr_jpeg_(self) -> bytes | None:
        """Return the drawing that a notebook shows."""
        if self._source is None:
            return None
        drawing = self.draw()
        drawing.thumbnail((NOTEBOOK_SIDE, NOTEBOOK_SIDE))
        file = io.BytesIO()
        drawing.save(file, "JPEG", quality=90)
        return file.getvalue()

    def _origin(self) -> dict[str, Any]:
        """Return the keys that say which image this is, and `overflow` if it is set."""
        origin: dict[str, Any] = {"file_name": self.path.as_posix() if self.path else None}
        if self.overflow:
            origin["overflow"] = True
        return origin if self.frame is None else origin | {"frame": self.frame, "time": self.time}

    @property
    def _image(self) -> ImageSource:
        assert self._source is not None
        return self._source.image if isinstance(self._source, Frame) else self._source

    def _canvas(self) -> Image.Image:
        return read_for_display(self._image, self._transform, in_full=True)

    def _crops(self) -> Iterator[Image.Image]:
        """Yield each box's crop. A large TIFF is read one box at a time, and never whole."""
        windows = large_tiff(self._image, transform=self._transform)
        image = LargeImage(windows, self._transform) if windows else self._canvas()
        height, width = self.image_size
        for x1, y1, x2, y2 in self.boxes.tolist():
            left, top = int(x1), int(y1)
            right, bottom = min(math.ceil(x2), width), min(math.ceil(y2), height)
            if not isinstance(image, LargeImage):
                yield image.crop((left, top, right, bottom))
            elif (right - left) * (bottom - top) <= MAX_PIXELS:
                yield shown(image[top:bottom, left:right], self._transform)
            else:
                overview = shown(image.overview(), self._transform)
                scale = overview.width / width
                yield overview.crop((left * scale, top * scale, right * scale, bottom * scale))

    def _outputs(self) -> Arrays:
        """Return the model's output arrays, by name."""
        present = {name: getattr(self, name) for name in FIELDS if getattr(self, name) is not None}
        return present | self._other_outputs

    def _present_head_outputs(self) -> Outputs:
        """Return the declarations of the heads' outputs, but for any that a caller has replaced with None."""
        return {name: output for name, output in self._head_outputs.items() if name in self._outputs()}

    def _instances(self) -> Iterator[Instance]:
        """Yield what to draw for each detection. Each mask gets its own colour, to tell neighbours apart."""
        for index, name in enumerate(self.names):
            caption = f"{name} {self.scores[index]:.2f}"
            instance = Instance(self.boxes[index], caption, self.labels[index])
            if self.masks is not None:
                window, inside = self._window(self.masks[index], self.boxes[index])
                instance = instance._replace(mask=(window, np.asarray(inside)), colour=index)
            if self.keypoints is not None:
                instance = instance._replace(keypoints=self.keypoints[index])
            yield instance

    def _windows(self) -> Iterator[tuple[Window, Inside]]:
        """Yield each mask as a window of the image and its pixels there, so that only one is large at a time."""
        if self.masks is None:
            raise ZooError("This model predicts no masks. Use a maskrcnn model.")
        return (self._window(mask, box) for mask, box in zip(self.masks, self.boxes, strict=True))

    def _window(self, mask: np.ndarray, box: np.ndarray) -> tuple[Window, Inside]:
        """Place one mask in the image: probabilities [M, M] that span its box, or bool [height, width] if pasted."""
        if mask.dtype == bool:
            return (slice(0, mask.shape[0]), slice(0, mask.shape[1])), mask
        return binary_window(mask, box, self.image_size, self._mask_aligned)


def result_from(
    outputs: Arrays,
    image_size: tuple[int, int],
    metadata: Metadata,
    image: ImageSource | Frame | None,
    drawing_threshold: float,
) -> Result:
    """Build a Result from one image's outputs by name, whichever heads the model has."""
    return Result(
        **_as_fields(outputs),
        image_size=image_size,
        _labels=metadata.labels,
        _source=image,
        _drawing_threshold=drawing_threshold,
        _transform=metadata.spec.transform,
        _head_outputs=metadata.spec.head_outputs,
        _mask_aligned=metadata.spec.mask.pastes_aligned,
    )


def _as_fields(outputs: Arrays) -> dict[str, Any]:
    others = {name: values for name, values in outputs.items() if name not in FIELDS}
    return {**{name: outputs.get(name) for name in FIELDS}, "_other_outputs": others}


def _rounded(values: np.ndarray, digits: int) -> list:
    if values.dtype.kind == "f":
        values = values.astype(float).round(digits)
    return values.tolist()
