"""The official architectures, on random weights that were conditioned to give detections."""

import pytest
from support import OF_TORCHVISION, OFFICIAL_IN_CI
from twins import REDUCED, conditioned

import zoo

# Between them, these three hold every layer. `make compatibility` exports all.
DISTINCT = ["fasterrcnn_mobilenet_v3_large_320_fpn", "keypointrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn_v2"]


@pytest.mark.parametrize(
    ("name", "suffix"),
    [pytest.param(name, ".pt", marks=() if name == OFFICIAL_IN_CI else pytest.mark.full) for name in OF_TORCHVISION]
    + [pytest.param(name, ".onnx", marks=pytest.mark.full) for name in (OFFICIAL_IN_CI, *DISTINCT)],
)
def test_each_architecture_passes_validation(tmp_path, name, suffix):
    assert zoo.export_model(conditioned(name, **REDUCED), tmp_path / f"a{suffix}")["detections"] >= 50
