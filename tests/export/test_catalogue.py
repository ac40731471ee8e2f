"""The official architectures, on random weights that were conditioned to give detections."""

import pytest
from twins import SMALLEST, conditioned

import zoo

# These two and the ResNet-50 v2 of test_targets.py hold every layer between them. `make compatibility` exports all.


@pytest.mark.full
def test_mobilenet_passes_validation_in_both_formats(tmp_path):
    model = conditioned("fasterrcnn_mobilenet_v3_large_320_fpn", **SMALLEST)
    for name in ("a.pt", "a.onnx"):
        assert zoo.export_model(model, tmp_path / name)["detections"] >= 25


@pytest.mark.full
def test_keypoint_rcnn_passes_validation_also_in_its_cpu_graph(tmp_path, brief_validation):
    model = conditioned("keypointrcnn_resnet50_fpn", **SMALLEST | {"box_detections_per_img": 3})
    report = zoo.export_model(model, tmp_path / "a.onnx")
    assert report["detections"] == 3 and report["cpu_graph"]["passed"]
