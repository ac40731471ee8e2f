"""The models and images that a GPU is tried on."""

from functools import cache

from support import BOTH, NANO, ORIENTED, photo
from twins import REDUCED, conditioned

import zoo

IMAGES = [photo(), photo()[:, ::-1].copy(), photo(333, 200)]
BUNDLED = [BOTH, ORIENTED, NANO["maskkeypoint"], NANO["oriented"]]
# One of each kind of backbone, neck, pooler and head.
ARCHITECTURES = [
    "maskrcnn_resnet50_fpn_v2",
    "fasterrcnn_mobilenet_v3_large_fpn",
    "keypointrcnn_resnet50_fpn_detectron2_3x",
    "maskrcnn_resnet50_c4_detectron2_3x",
    "maskrcnn_resnet50_fpn_deformable_detectron2_3x",
    "maskrcnn_swin_tiny_fpn_mmdetection_3x",
    "cascade_maskrcnn_convnext_tiny_fpn_mmdetection_3x",
    "maskrcnn_vitdet_base_detectron2_100ep",
    "pointrendrcnn_resnet50_fpn_detectron2_3x",
    "denseposercnn_resnet50_fpn_detectron2_s1x",
    "orientedrcnn_resnet50_fpn_mmrotate_1x",
    "rotated_fasterrcnn_resnet50_fpn_mmrotate_1x",
]


@cache
def bundled(name):
    """Shared between tests: copy it before changing it."""
    return zoo.create_model(name)


def with_random_weights(name):
    return conditioned(name, **REDUCED)
