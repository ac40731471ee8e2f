"""The kinds of output that move with the image: points, maps that span a box, and masks."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from ..registry.outputs import Arrays, Gap, Output, Size, largest
from .masks import mask_in_box, paste_window

SHARPNESS = 6  # the power of its score with which one tile's view of an object counts
MIN_MASK_IOU = 0.99
PROBABILITY_TOLERANCE = 0.02  # pasting interpolates probabilities, so their values move a mask's outline


@dataclass(frozen=True, kw_only=True)
class Points(Output):
    """K points for each detection, [K, 3]: x, y and a confidence, to which `tolerance` applies.

    Args:
        heatmaps: The key of the layer in whose output the points are the peaks, if there is one.
    """

    heatmaps: str = ""
    floors: Mapping[str, float] = field(default_factory=lambda: {"fp16": 0.9, "bf16": 0.8, "int8": 0.7})

    def moved(self, values: np.ndarray, scale: np.ndarray, corner: np.ndarray) -> np.ndarray:
        points = values.copy()
        points[..., :2] = values[..., :2] * scale + corner
        return points

    def cut(self, values: np.ndarray, boxes: np.ndarray, size: Size, size_on_canvas: Size) -> np.ndarray:
        return np.minimum(values, np.array([size[1], size[0], np.inf], np.float32))

    def joined(self, values: np.ndarray, boxes: np.ndarray, scores: np.ndarray, box: np.ndarray) -> np.ndarray:
        surest = (values[..., 2] * scores[:, None]).argmax(0)
        return values[surest, np.arange(len(surest))]

    def gaps(self, found: Arrays, expected: Arrays) -> dict[str, Gap]:
        return {}  # each point may tie by itself, so validation reads `point_gaps`

    def point_gaps(self, found: Arrays, expected: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Return the gaps between two single detections for each point, in pixels and in confidence."""
        errors = np.abs(found[self.name] - expected[self.name])
        return errors[:, :2].max(1), errors[:, 2]

    def closeness(self, found: Arrays, expected: Arrays) -> tuple[str, float]:
        box = expected["boxes"]
        is_near = self.point_gaps(found, expected)[0] <= 1 + 0.05 * (box[2:] - box[:2]).max()
        # By confidence: a point that is out of sight has a flat heatmap, whose peak may be anywhere.
        return f"{self.name}_in_place", float(np.average(is_near, weights=expected[self.name][:, 2] + 1e-9))


@dataclass(frozen=True, kw_only=True)
class BoxMap(Output):
    """One or more square maps, [..., M, M], that span each detection's box.

    Args:
        blends: Whether cells may be interpolated and averaged. If not, each is copied from the nearest cell of the
            best detection that reaches it, so several such maps stay consistent. Integers never blend.
    """

    blends: bool = True

    def cut(self, values: np.ndarray, boxes: np.ndarray, size: Size, size_on_canvas: Size) -> np.ndarray:
        cut_boxes = np.minimum(boxes, np.tile(np.array(size[::-1], np.float32), 2))
        maps = values.copy()
        for row in np.flatnonzero((cut_boxes != boxes).any(1)):
            resample = _interpolated if self.blends and self.is_float else _nearest
            maps[row] = resample(values[row], boxes[row], cut_boxes[row])
        return maps

    def joined(self, values: np.ndarray, boxes: np.ndarray, scores: np.ndarray, box: np.ndarray) -> np.ndarray:
        cells = values.shape[-1]
        reaches = [mask_in_box(np.ones((cells, cells), np.float32), own_box, box, cells) for own_box in boxes]
        total = np.zeros(values.shape[1:])
        if not (self.blends and self.is_float):
            for row in scores.argsort(kind="stable"):
                total = np.where(reaches[row] > 0, _nearest(values[row], boxes[row], box), total)
            return total
        weights = np.zeros((cells, cells))
        for maps, own_box, reach, weight in zip(values, boxes, reaches, scores**SHARPNESS, strict=True):
            total += weight * mask_in_box(maps, own_box, box, cells)
            weights += weight * reach
        return total / weights.clip(1e-300)


@dataclass(frozen=True, kw_only=True)
class Masks(BoxMap):
    """Probabilities that span each box, or from a file that pastes them, bool [height, width]."""

    pastes_aligned: bool

    def cut(self, values: np.ndarray, boxes: np.ndarray, size: Size, size_on_canvas: Size) -> np.ndarray:
        if values.dtype != bool:
            return super().cut(values, boxes, size, size_on_canvas)
        rows, columns = map(_nearest_pixels, size, size_on_canvas)
        return values[:, rows[:, None], columns]

    def unpasted(self, values: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        if values.dtype != bool:
            return values
        frame = np.array([0, 0, values.shape[2], values.shape[1]])
        masks = [mask_in_box(mask, frame, box, self.shape[0]) for mask, box in zip(values, boxes, strict=True)]
        return np.array(masks, np.float32).reshape(-1, *self.shape)

    def gaps(self, found: Arrays, expected: Arrays) -> dict[str, Gap]:
        gaps = {
            "mask": Gap(self.name, 1 - self._iou(found, expected), 1 - MIN_MASK_IOU, "a mask's IoU is {:.3g} below 1")
        }
        if found[self.name].dtype != bool:
            error = largest(found[self.name] - expected[self.name])
            wording = "a mask's probability is off by {:.3g}"
            gaps["mask_probability"] = Gap(self.name, error, PROBABILITY_TOLERANCE, wording)
        return gaps

    def closeness(self, found: Arrays, expected: Arrays) -> tuple[str, float]:
        return "mask_iou", self._iou(found, expected)

    def _iou(self, found: Arrays, expected: Arrays) -> float:
        """Return the IoU in one box, whose error is judged apart. A cell within `tolerance` of a half is left out."""
        mask, wanted = found[self.name], expected[self.name]
        if mask.dtype == bool and wanted.dtype != bool:
            height, width = mask.shape
            window, probabilities = paste_window(wanted, found["boxes"], (height, width), self.pastes_aligned)
            wanted = np.zeros(mask.shape, np.float32)
            wanted[window] = probabilities
        clear = np.abs(wanted - 0.5) > self.tolerance
        ours = (mask > 0.5) & clear
        theirs = (wanted > 0.5) & clear
        union = (ours | theirs).sum()
        return float((ours & theirs).sum() / union) if union else 1.0


def _nearest_pixels(side: int, side_on_canvas: int) -> np.ndarray:
    return ((np.arange(side) + 0.5) * side_on_canvas / side).astype(int)


def _interpolated(maps: np.ndarray, own_box: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return maps [..., M, M] that span `own_box` as maps that span `box`, which lies inside it."""
    cells = maps.shape[-1]
    part = (box.reshape(2, 2) - own_box[:2]) / (own_box[2:] - own_box[:2]) * cells
    planes = map(Image.fromarray, maps.reshape(-1, cells, cells))
    resized = [plane.resize((cells, cells), Image.Resampling.BILINEAR, part.ravel().tolist()) for plane in planes]
    return np.reshape([np.asarray(plane) for plane in resized], maps.shape)


def _nearest(maps: np.ndarray, own_box: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return maps [..., M, M] that span `own_box` as maps that span `box`, each cell copied from the nearest."""
    cells = maps.shape[-1]
    centres = box[:2] + (np.arange(cells)[:, None] + 0.5) / cells * (box[2:] - box[:2])  # [M, 2], as x and y
    places = (centres - own_box[:2]) / (own_box[2:] - own_box[:2]) * cells
    columns, rows = places.clip(0, cells - 1).astype(int).T
    return maps[..., rows[:, None], columns]
