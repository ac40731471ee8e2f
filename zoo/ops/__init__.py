"""Detection operations that run eagerly, compile with TorchScript and export to ONNX with dynamic shapes.

Boxes are `(x1, y1, x2, y2)`. The operations that torchvision also has accept its arguments. Rotated boxes are
`(x, y, width, height, angle)`, with the angle in radians and clockwise in the image, as in mmcv.
"""

from .adaptive import adaptive_avg_pool, adaptive_max_pool
from .boxes import decode_boxes, encode_boxes
from .keypoints import decode_keypoints
from .masks import paste_masks
from .non_max_suppression import batched_nms, nms
from .pooler import MultiScaleRoIAlign
from .roi_pooling import roi_align, roi_pool
from .rotated_boxes import decode_rotated_boxes, encode_rotated_boxes, rotated_corners
from .rotated_iou import box_iou_rotated
from .rotated_pooling import roi_align_rotated
from .rotated_suppression import batched_nms_rotated, nms_rotated
from .selection import topk

__all__ = [
    "MultiScaleRoIAlign",
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "batched_nms",
    "batched_nms_rotated",
    "box_iou_rotated",
    "decode_boxes",
    "decode_keypoints",
    "decode_rotated_boxes",
    "encode_boxes",
    "encode_rotated_boxes",
    "nms",
    "nms_rotated",
    "paste_masks",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "rotated_corners",
    "topk",
]
