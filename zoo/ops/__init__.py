"""Detection operations that run eagerly, compile with TorchScript and export to ONNX with dynamic shapes.

Boxes are `(x1, y1, x2, y2)`. The operations that torchvision also has accept its arguments.
"""

from .adaptive import adaptive_avg_pool, adaptive_max_pool
from .boxes import decode_boxes, encode_boxes
from .keypoints import decode_keypoints
from .masks import paste_masks
from .non_max_suppression import batched_nms, nms
from .pooler import MultiScaleRoIAlign
from .roi_pooling import roi_align, roi_pool
from .selection import topk

__all__ = [
    "MultiScaleRoIAlign",
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "batched_nms",
    "decode_boxes",
    "decode_keypoints",
    "encode_boxes",
    "nms",
    "paste_masks",
    "roi_align",
    "roi_pool",
    "topk",
]
