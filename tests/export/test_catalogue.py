"""The official architectures, on random weights that were conditioned to give detections."""

import pytest
from twins import SMALLEST, conditioned

import zoo

# Between them, these three hold every layer. `make compatibility` exports all.
DISTINCT = ["fasterrcnn_mobilenet_v3_large_320_fpn", "keypointrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn_v2"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "suffix"),
    # test_targets.py has the last in both formats.
    [(DISTINCT[0], ".pt")] + [(name, ".onnx") for name in DISTINCT[:2]],
)
def test_each_architecture_passes_validation(tmp_path, name, suffix):
    assert zoo.export_model(conditioned(name, **SMALLEST), tmp_path / f"a{suffix}")["detections"] >= 25
