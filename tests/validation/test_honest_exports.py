"""Validation must pass every correct export, whatever its photos and settings."""

import pytest
from scenes import scenes
from support import SHARED, SMALL

import zoo

COCO = sorted(SHARED.glob("data/coco/val/*.jpg"))
CASCADE = {"cascade_iou_thresh": [0.6, 0.7]}
PASTED = {"size": (240, 320), "batch": 2, "paste_masks": True, "tunable": True}
# Family, suffix, settings of the model and options of the export.
EXPORTS = [
    ("faster", ".onnx", {}, {"opset": 21}),
    ("mask", ".onnx", SMALL | {"box_score_thresh": 0.3}, {}),
    ("keypoint", ".onnx", SMALL, {"opset": 13}),
    ("faster", ".onnx", SMALL | {"box_nms_thresh": 0.7}, {"precision": "fp16"}),
    ("mask", ".onnx", SMALL, PASTED | {"precision": "fp16", "opset": 11}),
    ("mask", ".onnx", SMALL, PASTED | {"precision": "int8"}),
    ("keypoint", ".onnx", SMALL | {"backbone_norm": "batch"}, {"precision": "int8", "opset": 13}),
    ("faster", ".pt", SMALL | {"box_score_thresh": 0.0, "box_detections_per_img": 300}, {}),
    ("mask", ".pt", {"min_size": 640, "max_size": 1000}, {"preset": "dynamic-size"}),
    ("keypoint", ".pt", SMALL | {"box_score_thresh": 0.5}, {"tunable": True}),
    ("mask", ".pt", SMALL | {"box_nms_thresh": 0.3, "rpn_nms_thresh": 0.9}, {"size": (427, 640), "paste_masks": True}),
    ("maskkeypoint", ".pt", SMALL | CASCADE, {"batch": 3}),
    ("faster", ".pt", {"min_size": 96, "max_size": 128, "box_detections_per_img": 3}, {"preset": "static"}),
    ("faster", ".pt2", SMALL | CASCADE, {"preset": "dynamic-size", "tunable": True}),
]
QUICK = (1, 12)


def photos_for(number):
    """Return an export's own photos. Every other export has COCO's, where they are at hand."""
    return COCO[10 * number : 10 * number + 10] if COCO and number % 2 else scenes(10, seed=number)


@pytest.mark.parametrize(
    "number", [each if each in QUICK else pytest.param(each, marks=pytest.mark.full) for each in range(len(EXPORTS))]
)
def test_an_honest_export_passes(shared_captures, tmp_path, number):
    family, suffix, settings, options = EXPORTS[number]
    model = zoo.create_model(f"{family}rcnn_resnet18_fpn_lite", **settings)
    report = zoo.export_model(model, tmp_path / f"model{suffix}", samples=photos_for(number), **options)
    print({key: report.get(key) for key in ("detections", "excused_ties", "means", "bias", "changed_by_batch")})
    assert report["detections"] >= 3 and report["warnings"] == []
