"""ONNX Runtime's CUDA provider gives what the eager model gives on the processor. It needs onnxruntime-gpu."""

import numpy as np
import onnxruntime
import pytest
from gpu_cases import ARCHITECTURES, BUNDLED, IMAGES, assert_same_best_detection, with_random_weights
from support import NANO, PHOTOS, arrays, assert_agree, bundled, eager, photo, unfiltered

import zoo
from zoo.inference.runtimes.onnx_runtime import CUDA

pytestmark = pytest.mark.skipif(CUDA not in onnxruntime.get_available_providers(), reason="needs onnxruntime-gpu")
PROVIDERS = [CUDA]
SMALL_MODEL = NANO["maskkeypoint"]


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_model(name):
    for image, result in zip(IMAGES, unfiltered(name, providers=PROVIDERS)(IMAGES), strict=True):
        assert_agree(arrays(result), eager(bundled(name), image))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_each_kind_of_architecture(tmp_path, name):
    model = with_random_weights(name)
    zoo.save_model(model, checkpoint := tmp_path / "model.safetensors")
    found = arrays(unfiltered(checkpoint, providers=PROVIDERS)(photo()))
    assert_agree(found, eager(model, photo()), least=5, outputs=model._describe().spec.head_outputs)


@pytest.mark.parametrize("name", BUNDLED)
def test_an_image_with_fewer_anchors_than_the_rpn_keeps(name):
    sizes = {"min_size": 64, "max_size": 96}
    found = arrays(unfiltered(name, providers=PROVIDERS, **sizes)(photo()))
    assert_agree(found, eager(zoo.create_model(name, **sizes), photo()))


@pytest.mark.parametrize("name", BUNDLED)
def test_an_empty_result(name):
    predictor = zoo.Predictor(name, providers=PROVIDERS, score_threshold=0.7)
    assert len(predictor(np.zeros((40, 90, 3), np.uint8))) == 0
    assert len(predictor(photo()))


@pytest.mark.parametrize(
    "options",
    [{"opset": 11}, {"target": "cpu"}, {"target": "tensorrt"}, {"target": "edge", "size": (375, 512)}],
    ids=["opset 11", "cpu", "tensorrt", "edge"],
)
def test_an_export_in_float32(tmp_path, shared_captures, options):
    zoo.export_model(bundled(SMALL_MODEL), path := tmp_path / "model.onnx", **options)
    assert_agree(arrays(unfiltered(path, providers=PROVIDERS)(photo())), eager(bundled(SMALL_MODEL), photo()))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_lower_precision_finds_the_same_person(tmp_path, shared_captures, precision):
    zoo.export_model(bundled(SMALL_MODEL), path := tmp_path / "model.onnx", precision=precision, samples=PHOTOS)
    found, expected = (arrays(unfiltered(path, providers=each)(photo())) for each in (PROVIDERS, None))
    assert_same_best_detection(found, expected)
