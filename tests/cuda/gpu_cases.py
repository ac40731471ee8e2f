"""The models and images that a GPU is tried on, and how its lower precisions are compared."""

import numpy as np
import pytest
from support import BOTH, NANO, ORIENTED, photo
from twins import REDUCED, conditioned

from zoo.validation.pairing import paired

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


def with_random_weights(name):
    return conditioned(name, **REDUCED)


def assert_same_best_detection(found, expected):
    """Allows for the errors of a lower precision."""
    row = paired(found, expected)[0]
    assert found["scores"][row] == pytest.approx(expected["scores"][0], abs=0.02)
    assert np.abs(found["boxes"][row] - expected["boxes"][0]).max() < 10
    assert all(np.isfinite(values).all() for values in found.values())
