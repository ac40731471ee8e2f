"""Validation must pass every correct export, whatever its photos and settings."""

import pytest
from support import SMALL

import zoo

CASCADE = {"cascade_iou_thresh": [0.6, 0.7]}
# Family, suffix, settings of the model and options of the export. Each takes its own COCO photos.
EXPORTS = [
    ("faster", ".onnx", {}, {}),
    ("mask", ".onnx", {"box_score_thresh": 0.3}, {"preset": "dynamic-size", "paste_masks": True}),
    ("keypoint", ".onnx", SMALL, {"size": (360, 480), "opset": 13}),
    ("maskkeypoint", ".onnx", SMALL, {"size": (240, 320), "batch": 4, "tunable": True}),
    ("faster", ".onnx", SMALL | CASCADE, {"opset": 21}),
    ("faster", ".onnx", {"box_nms_thresh": 0.7}, {"preset": "static", "precision": "fp16"}),
    ("maskkeypoint", ".onnx", SMALL, {"precision": "fp16", "size": (300, 400), "batch": 2}),
    ("mask", ".onnx", SMALL, {"precision": "fp16", "preset": "static", "paste_masks": True, "opset": 11}),
    ("mask", ".onnx", {}, {"precision": "int8"}),
    ("keypoint", ".onnx", {"min_size": 320}, {"precision": "int8", "preset": "static", "tunable": True}),
    ("faster", ".onnx", {"backbone_norm": "batch"}, {"precision": "int8", "size": (480, 640), "batch": 2, "opset": 13}),
    ("maskkeypoint", ".pt", {}, {}),
    ("faster", ".pt", {"box_score_thresh": 0.0, "box_detections_per_img": 300}, {}),
    ("mask", ".pt", {"min_size": 640, "max_size": 1000}, {"preset": "dynamic-size"}),
    ("keypoint", ".pt", {"box_score_thresh": 0.5}, {"tunable": True}),
    ("mask", ".pt", {"box_nms_thresh": 0.3, "rpn_nms_thresh": 0.9}, {"size": (427, 640), "paste_masks": True}),
    ("maskkeypoint", ".pt", SMALL | CASCADE, {"batch": 3}),
    ("faster", ".pt", {"min_size": 96, "max_size": 128, "box_detections_per_img": 3}, {"preset": "static"}),
    ("faster", ".pt2", SMALL | CASCADE, {"size": (240, 320), "batch": 2}),
    ("mask", ".pt2", SMALL, {"preset": "dynamic-size", "tunable": True}),
]
IN_CI = (16, 17)


@pytest.mark.parametrize(
    "number", [each if each in IN_CI else pytest.param(each, marks=pytest.mark.full) for each in range(len(EXPORTS))]
)
def test_an_honest_export_passes(shared, tmp_path, number):
    family, suffix, settings, options = EXPORTS[number]
    samples = sorted((shared / "data/coco/val").glob("*.jpg"))[10 * number : 10 * number + 10]
    model = zoo.create_model(f"{family}rcnn_resnet18_fpn_lite", **settings)
    report = zoo.export_model(model, tmp_path / f"model{suffix}", samples=samples, **options)
    print({key: report.get(key) for key in ("detections", "excused_ties", "means", "bias", "changed_by_batch")})
    assert report["detections"] >= 3 and report["warnings"] == []
