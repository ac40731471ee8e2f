"""The masks of a `Result` in the image's frame: as pixels, outlines, rectangles and a label image."""

from collections.abc import Iterator

import numpy as np

from ..boxes.rotated import corners_of, nearest_upright, smallest_rectangle
from ..errors import ZooError
from ..media.masks import Inside, Window, binary_window, edge_points, window_of
from ..media.outlines import outlines_of
from .result_arrays import ResultArrays

NO_MASKS = "This model predicts no masks. Use a maskrcnn model."
STRIP_PIXELS = 4_000_000  # of a label image, which are painted at a time


class ResultMasks(ResultArrays):
    """The methods of `Result` that read its masks."""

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
            areas = result.pasted_masks().sum(axis=(1, 2))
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

    def corners(self) -> np.ndarray:
        """Compute the corners of each object's rectangle.

        For an oriented model that is its rotated box. For a model with masks it is the rectangle of least area around
        the mask's pixels, at any angle. Both may reach over the image's border. For any other model, and for a mask
        without a pixel, it is the upright box.

        Returns:
            float32 [N, 4, 2], as x and y. The corners go clockwise in the image, from the one that is top left once
            the rectangle is turned upright by the smallest angle.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("maskrcnn_resnet18_fpn_lite")("photo.jpg")
            top_left, top_right, bottom_right, bottom_left = result.corners()[0]
            ```
        """
        if self.rotated_boxes is not None:
            return corners_of(nearest_upright(self.rotated_boxes)).astype(np.float32)
        corners = self.boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(np.float32)
        if self.masks is not None:
            for index, mask in enumerate(self._windows()):
                points = edge_points(*mask)
                if len(points):
                    corners[index] = corners_of(nearest_upright(smallest_rectangle(points)))
        return corners

    def label_image(self) -> np.ndarray:
        """Paint the masks into one image, in which each pixel holds the id of its object.

        The background is 0, and the detection `result[i]` has the id `i + 1`, as in the index of `to_pandas`. Where
        masks overlap, the pixel goes to the higher score, or with equal scores to the earlier detection. So an object
        may have fewer pixels here than its `mask_area`, or none.

        Returns:
            int32 [height, width], as napari and scikit-image accept it.

        Raises:
            ZooError: If the model predicts no masks.

        Example:
            ```python
            import zoo

            result = zoo.Predictor("maskrcnn_resnet18_fpn_lite")("photo.jpg")
            labels = result.label_image()
            mean_colour = result.image[labels == 1].mean(axis=0)
            ```
        """
        labels = np.empty(self.image_size, np.int32)
        top = 0
        for strip in self._label_strips():
            labels[top : top + len(strip)] = strip
            top += len(strip)
        return labels

    def _label_strips(self) -> Iterator[np.ndarray]:
        """Yield the label image from the top, in strips [rows, width] of one height but for the last."""
        masks = self._required_masks()
        height, width = self.image_size
        worst_first = np.argsort(-self.scores, kind="stable")[::-1]
        spans = [self._rows_of(masks[index], self.boxes[index]) for index in worst_first]
        starts, stops = np.array([(span.start, span.stop) for span in spans]).reshape(-1, 2).T
        strip_height = max(1, STRIP_PIXELS // width)
        for top in range(0, height, strip_height):
            bottom = min(top + strip_height, height)
            strip = np.zeros((bottom - top, width), np.int32)
            for index in worst_first[(starts < bottom) & (stops > top)]:
                (rows, columns), inside = self._window(masks[index], self.boxes[index], slice(top, bottom))
                strip[rows.start - top : rows.stop - top, columns][np.asarray(inside)] = index + 1
            yield strip

    def _windows(self) -> Iterator[tuple[Window, Inside]]:
        """Yield each mask as a window of the image and its pixels there, so that only one is large at a time."""
        return (self._window(mask, box) for mask, box in zip(self._required_masks(), self.boxes, strict=True))

    def _window(self, mask: np.ndarray, box: np.ndarray, rows: slice | None = None) -> tuple[Window, Inside]:
        """Place one mask in the image, or in some of its `rows`.

        The mask is probabilities [M, M] that span its box, or bool [height, width] if it is pasted already.
        """
        if mask.dtype == bool:
            window = rows or slice(0, mask.shape[0]), slice(0, mask.shape[1])
            return window, mask[window]
        return binary_window(mask, box, self.image_size, self._mask_aligned, rows)

    def _rows_of(self, mask: np.ndarray, box: np.ndarray) -> slice:
        """Return the rows of a mask's window, without pasting it."""
        if mask.dtype == bool:
            return slice(0, mask.shape[0])
        return window_of(mask, box, self.image_size, self._mask_aligned)[0]

    def _required_masks(self) -> np.ndarray:
        if self.masks is None:
            raise ZooError(NO_MASKS)
        return self.masks
