"""The official architectures, on random weights that were conditioned to give detections."""

import pytest
from support import OF_TORCHVISION
from twins import REDUCED, conditioned

import zoo

# Between them, these three hold every layer. `make compatibility` exports all.
DISTINCT = ["fasterrcnn_mobilenet_v3_large_320_fpn", "keypointrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn_v2"]
QUICK = ["fasterrcnn_mobilenet_v3_large_320_fpn"]
OTHERS = [name for name in OF_TORCHVISION if name not in QUICK]


@pytest.mark.parametrize(
    ("name", "suffix"),
    [(name, ".pt") for name in QUICK]
    + [pytest.param(name, ".pt", marks=pytest.mark.full) for name in OTHERS]
    + [pytest.param(name, ".onnx", marks=pytest.mark.full) for name in DISTINCT],
)
@pytest.mark.full
def test_each_architecture_passes_validation(tmp_path, name, suffix):
    assert zoo.export_model(conditioned(name, **REDUCED), tmp_path / f"a{suffix}")["detections"] >= 50
