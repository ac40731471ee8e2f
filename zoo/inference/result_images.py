"""The image of a `Result`: its pixels, its crops and its drawing."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, Self, get_args

import numpy as np
from PIL import Image

from ..errors import ZooError, unknown
from ..media.channels import read_channels
from ..media.crops import crop_box, crop_rotated_box
from ..media.drawing import Instance, LineWidth, draw
from ..media.images import ImageSource
from ..media.large_images import LargeImage, large_tiff, read_for_display
from ..media.video import Frame
from ..registry.checks import checked
from ..registry.outputs import Outputs
from .engine import transform_detections
from .result_arrays import NO_TRACK, as_fields
from .result_masks import ResultMasks

NOTEBOOK_SIDE = 1200

ColourBy = Literal["class", "object"]


class ResultImages(ResultMasks):
    """The methods of `Result` that read its image."""

    @property
    def image(self) -> np.ndarray:
        """The upright pixels that the detections were found in, as a new array [height, width, bands].

        For a model of photos it is uint8 RGB, and otherwise it has the bands and the type that the model accepts. A
        file is read again each time, so that a list of results holds no pixels. Keep the array to use it in a loop.

        Raises:
            ZooError: If the image's file can no longer be read, or has over 175 megapixels. `crops` has no such limit.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")("photo.jpg")
            x1, y1, x2, y2 = result.boxes[0].astype(int)
            person = result.image[y1:y2, x1:x2]
            ```
        """
        pixels = read_channels(self._image, self._transform)
        return pixels.copy() if isinstance(self._image, np.ndarray) else pixels

    def crops(self) -> list[Image.Image]:
        """Crop each box from the image, rounded outwards to whole pixels.

        A rotated box is turned upright by the smallest angle, which is at most 45°, and keeps the image's resolution.
        Its sides are rounded to whole pixels, and any part of it beyond the image is black. A box of over 175
        megapixels is cropped from a downscaled overview.

        Returns:
            A Pillow image for each detection.

        Raises:
            ZooError: If the image's file can no longer be read.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")("photo.jpg")
            for number, crop in enumerate(result.crops()):
                crop.save(f"object_{number}.png")
            ```
        """
        return list(self._crops())

    def draw(
        self,
        score_threshold: float | None = None,
        *,
        captions: bool | None = None,
        boxes: bool = True,
        masks: bool = True,
        keypoints: bool = True,
        colour_by: ColourBy | None = None,
        line_width: int | None = None,
    ) -> Image.Image:
        """Draw the detections on the image.

        An image of over 175 megapixels is drawn smaller, and by default without captions.

        Args:
            score_threshold: The lowest score to draw. The default is the `score_threshold` that the predictor was
                given, and otherwise the threshold recommended for the weights. A result has no weaker detections than
                the predictor returned.
            captions: True writes every detection's class and score, and False none. By default a caption is left out
                if it would cover a small object or another caption, or once captions cover a tenth of the image.
            boxes: Whether to draw the boxes, which are an oriented model's rotated ones. Without them, each mask gets
                an outline.
            masks: Whether to draw the masks, if there are any.
            keypoints: Whether to draw the keypoints, if there are any.
            colour_by: "class" or "object". The default is "object" with masks or tracking, which tells neighbours
                apart, and otherwise "class". A tracked object keeps its colour, and is grey until it has an id.
            line_width: The width of lines, from 1 to 100 pixels. Captions and keypoints grow with it. By default it
                suits the image's size.

        Returns:
            A new Pillow image.

        Raises:
            ZooError: If an option is invalid, or the image's file can no longer be read.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("maskrcnn_resnet18_fpn_lite")("photo.jpg")
            result.draw().save("drawn.jpg")
            result.draw(captions=False, boxes=False, line_width=2).save("masks.jpg")
            ```
        """
        if colour_by is None:
            colour_by = "class" if self.masks is None and self.track_id is None else "object"
        if colour_by not in get_args(ColourBy):
            raise unknown("colour_by", colour_by, get_args(ColourBy))
        if line_width is not None:
            line_width = checked("line_width", line_width, LineWidth)
        kept = self.above(self._drawing_threshold if score_threshold is None else score_threshold)
        kept = replace(kept, masks=kept.masks if masks else None, keypoints=kept.keypoints if keypoints else None)

        canvas = self._canvas()
        canvas_size = canvas.height, canvas.width
        if canvas_size != self.image_size:  # an overview
            kept = kept._resized(canvas_size)
            captions, line_width = bool(captions), line_width or 1
        for name, output in kept._present_head_outputs().items():
            output.draw(canvas, getattr(kept, name), kept.boxes)
        instances = kept._instances(colour_by)
        return draw(canvas, instances, self._labels.skeleton, self._view, line_width, boxes=boxes, captions=captions)

    def _repr_jpeg_(self) -> bytes | None:
        """Return the drawing that a notebook shows."""
        if self._source is None:
            return None
        drawing = self.draw()
        drawing.thumbnail((NOTEBOOK_SIDE, NOTEBOOK_SIDE))
        file = io.BytesIO()
        drawing.save(file, "JPEG", quality=90)
        return file.getvalue()

    @property
    def _image(self) -> ImageSource:
        if self._source is None:
            raise ZooError("This result has no image, since no Predictor made it.")
        return self._source.image if isinstance(self._source, Frame) else self._source

    def _canvas(self) -> Image.Image:
        return read_for_display(self._image, self._transform, in_full=True)

    def _crops(self) -> Iterator[Image.Image]:
        """Yield each box's crop. A large TIFF is read one box at a time, and never whole."""
        windows = large_tiff(self._image, transform=self._transform)
        image = LargeImage(windows, self._transform) if windows else self._canvas()
        if self.rotated_boxes is None:
            yield from (crop_box(image, box) for box in self.boxes)
        else:
            yield from (crop_rotated_box(image, box) for box in self.rotated_boxes)

    def _resized(self, size: tuple[int, int]) -> Self:
        """Return the detections in the pixels of the image resized to `size`, as height and width."""
        scale = np.array(size[::-1], np.float32) / np.array(self.image_size[::-1], np.float32)
        outputs = transform_detections(self._outputs(), self._present_head_outputs(), scale)
        return replace(self, image_size=size, **as_fields(outputs))

    def _present_head_outputs(self) -> Outputs:
        """Return the declarations of the heads' outputs, but for any that a caller has replaced with None."""
        return {name: output for name, output in self._head_outputs.items() if name in self._outputs()}

    def _instances(self, colour_by: ColourBy) -> Iterator[Instance]:
        """Yield what to draw for each detection."""
        corners = None if self.rotated_boxes is None else self.corners()
        for index, name in enumerate(self.names):
            identity = index if self.track_id is None else self.track_id[index]
            colour = identity if colour_by == "object" else self.labels[index]
            title = name if self.track_id is None or identity == NO_TRACK else f"{name} #{identity}"
            instance = Instance(self.boxes[index], f"{title} {self.scores[index]:.2f}", colour)
            if self.masks is not None:
                window, inside = self._window(self.masks[index], self.boxes[index])
                instance = instance._replace(mask=(window, np.asarray(inside)))
            if self.keypoints is not None:
                instance = instance._replace(keypoints=self.keypoints[index])
            if corners is not None:
                instance = instance._replace(corners=corners[index])
            yield instance
