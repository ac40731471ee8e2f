"""The official architectures, on random weights that were conditioned to give detections."""

import pytest
from twins import REDUCED, conditioned

import zoo


@pytest.mark.parametrize("suffix", [".pt", pytest.param(".onnx", marks=pytest.mark.full)])
@pytest.mark.parametrize("name", [name for name in zoo.list_models() if "lite" not in name])
def test_each_architecture_passes_validation(tmp_path, name, suffix):
    assert zoo.export_model(conditioned(name, **REDUCED), tmp_path / f"a{suffix}")["detections"] >= 50
