"""Upright and rotated boxes behind one interface, so that the RPN and the box stages are written once for both.

The two classes have the same methods. They are modules without weights, since TorchScript compiles a module's methods
whatever its class.
"""

import math

import torch
from torch import Tensor, nn

from ..ops import rotated_boxes as rotated
from ..ops.boxes import Weights, clip_boxes, decode_boxes, encode_boxes, iou, sides_at_least
from ..ops.non_max_suppression import nms_by_class
from ..ops.rotated_iou import box_iou_rotated
from ..ops.rotated_suppression import rotated_nms_by_class
from ..registry.spec import Spec

# For each value of `proposal_angles`: where the range of angles starts, and whether the width is the long side, which
# makes the range half a turn and not a quarter. Upright boxes lie at the start of the last two, which therefore have a
# margin for rounding.
ANGLE_RANGES = {
    "portrait": (0.0, True),  # and then a quarter turn back
    "le90": (-math.pi / 2, True),
    "le135": (-math.pi / 4, True),
    "from_0_to_90": (-1e-5, False),
    "from_minus_90_to_0": (-math.pi / 2 - 1e-5, False),
}


class Upright(nn.Module):
    """Boxes [..., 4] of x1, y1, x2, y2."""

    def __init__(self) -> None:
        super().__init__()
        self.box_size = 4  # the numbers in a box, and in the deltas that refine it
        self.anchor_deltas = 4  # the numbers that make a proposal of an anchor

    def convert(self, boxes: Tensor) -> Tensor:
        """Return boxes of either geometry in this one."""
        return boxes if boxes.size(-1) == 4 else rotated.enclosing_boxes(boxes)

    def as_proposals(self, boxes: Tensor) -> Tensor:
        """Return boxes of either geometry as the RPN would propose them."""
        return self.convert(boxes)

    def enclosing(self, boxes: Tensor) -> Tensor:
        """Return the upright box around each."""
        return boxes

    def encode_proposals(self, boxes: Tensor, anchors: Tensor) -> Tensor:
        """Return the RPN's deltas from upright anchors to boxes."""
        return encode_boxes(boxes, anchors)

    def decode_proposals(self, deltas: Tensor, anchors: Tensor, limit_shrinking: bool) -> Tensor:
        return decode_boxes(deltas, anchors, limit_shrinking=limit_shrinking)

    def encode(self, boxes: Tensor, regions: Tensor, weights: Weights) -> Tensor:
        """Return a box stage's deltas from regions to boxes."""
        return encode_boxes(boxes, regions, weights)

    def decode(self, deltas: Tensor, regions: Tensor, weights: Weights, limit_shrinking: bool) -> Tensor:
        return decode_boxes(deltas, regions, weights, limit_shrinking)

    def clip(self, boxes: Tensor, sizes: Tensor) -> Tensor:
        """Fit boxes [B, N, ...] to images of `sizes` [B, 2]. One that lies outside its image is left with no area."""
        return clip_boxes(boxes, sizes)

    def sides_at_least(self, boxes: Tensor, side: float) -> Tensor:
        return sides_at_least(boxes, side)

    def iou(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the pairwise IoU [..., M, N]."""
        return iou(first, second)

    def nms(
        self, boxes: Tensor, scores: Tensor, classes: Tensor | None, threshold: Tensor, limit: int
    ) -> tuple[Tensor, Tensor]:
        """Return the indices [B, limit] of the boxes that survive NMS within their classes, and which are valid."""
        return nms_by_class(boxes, scores, classes, threshold, limit)

    def outputs(self, boxes: Tensor, sizes: Tensor, scale: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the contract's `boxes`, and any further outputs by name, for images of `sizes` times `scale`."""
        others: dict[str, Tensor] = {}
        return boxes * scale.repeat(1, 2)[:, None], others


class Rotated(nn.Module):
    """Boxes [..., 5] of x, y, width, height and angle. They may reach over the image's border."""

    def __init__(self, proposal_angles: str, relative_angle_weight: float = 1.0, clipping: str = "outside") -> None:
        """`relative_angle_weight` is the angle's regression weight over that of x, which a cascade's stages keep.

        `clipping` is "outside" to empty the boxes that miss the image, "centres" to move centres into it, or "none".
        """
        super().__init__()
        self.box_size = 5
        self.anchor_deltas = 6
        self.first_angle, self.has_long_side_first = ANGLE_RANGES[proposal_angles]
        self.is_portrait = proposal_angles == "portrait"
        self.relative_angle_weight = relative_angle_weight
        self.clipping = clipping

    def convert(self, boxes: Tensor) -> Tensor:
        return boxes if boxes.size(-1) == 5 else rotated.from_upright(boxes)

    def as_proposals(self, boxes: Tensor) -> Tensor:
        if not self.has_long_side_first:
            return rotated.within_quarter_turn(self.convert(boxes), self.first_angle)
        boxes = rotated.long_side_first(self.convert(boxes), self.first_angle)
        if not self.is_portrait:
            return boxes
        # With the long side as the height, the box head sees every object one way up, and a standing person unturned.
        return torch.cat([boxes[..., :2], boxes[..., 3:4], boxes[..., 2:3], boxes[..., 4:] - math.pi / 2], -1)

    def enclosing(self, boxes: Tensor) -> Tensor:
        return rotated.enclosing_boxes(boxes)

    def encode_proposals(self, boxes: Tensor, anchors: Tensor) -> Tensor:
        return rotated.encode_midpoint_offsets(boxes, anchors)

    def decode_proposals(self, deltas: Tensor, anchors: Tensor, limit_shrinking: bool) -> Tensor:
        return self.as_proposals(rotated.decode_midpoint_offsets(deltas, anchors, limit_shrinking))

    def encode(self, boxes: Tensor, regions: Tensor, weights: Weights) -> Tensor:
        return rotated.encode_rotated_boxes(boxes, self.convert(regions), self._with_angle(weights))

    def decode(self, deltas: Tensor, regions: Tensor, weights: Weights, limit_shrinking: bool) -> Tensor:
        return rotated.decode_rotated_boxes(deltas, self.convert(regions), self._with_angle(weights), limit_shrinking)

    def _with_angle(self, weights: Weights) -> rotated.RotatedWeights:
        x, y, width, height = weights
        return x, y, width, height, x * self.relative_angle_weight

    def clip(self, boxes: Tensor, sizes: Tensor) -> Tensor:
        if self.clipping == "none":
            return boxes
        if self.clipping == "centres":
            centres = torch.minimum(boxes[:, :, :2].relu(), sizes[:, None] - 1)
            return torch.cat([centres, boxes[:, :, 2:]], 2)
        is_visible = sides_at_least(clip_boxes(rotated.enclosing_boxes(boxes), sizes), 1e-6)
        sides = torch.where(is_visible[:, :, None], boxes[:, :, 2:4], 0.0)
        return torch.cat([boxes[:, :, :2], sides, boxes[:, :, 4:]], 2)

    def sides_at_least(self, boxes: Tensor, side: float) -> Tensor:
        return (boxes[..., 2] >= side) & (boxes[..., 3] >= side)

    def iou(self, first: Tensor, second: Tensor) -> Tensor:
        return box_iou_rotated(first, second)

    def nms(
        self, boxes: Tensor, scores: Tensor, classes: Tensor | None, threshold: Tensor, limit: int
    ) -> tuple[Tensor, Tensor]:
        return rotated_nms_by_class(boxes, scores, classes, threshold, limit)

    def outputs(self, boxes: Tensor, sizes: Tensor, scale: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        boxes = rotated.long_side_first(rotated.rescale_rotated_boxes(boxes, scale[:, None]))
        return clip_boxes(rotated.enclosing_boxes(boxes), sizes * scale), {"rotated_boxes": boxes}


Geometry = Upright | Rotated


def proposal_geometry(spec: Spec) -> Geometry:
    """Return the geometry of the RPN's proposals."""
    settings = spec.geometry
    if not settings.has_rotated_proposals:
        return Upright()
    # Where centres are clipped, a proposal outside the image still gives a box inside it.
    return Rotated(settings.proposal_angles, clipping="none" if settings.clips_centres else "outside")


def box_geometry(spec: Spec) -> Geometry:
    """Return the geometry of the boxes that the box stages predict."""
    settings = spec.geometry
    if not settings.is_rotated:
        return Upright()
    proposal_angles = settings.proposal_angles if settings.has_rotated_proposals else "portrait"
    clipping = "centres" if settings.clips_centres else "outside"
    return Rotated(proposal_angles, settings.angle_weight / spec.box.reg_weights[0], clipping)
