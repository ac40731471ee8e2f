"""The edge file in runtimes that Predictor does not have, and Triton's own reading of a configuration."""

import subprocess
import sys

import numpy as np
import pytest
from checks import FEW, SIZE
from support import BOTH, assert_agree, eager, photo, small_file

import zoo
from zoo.earlier import FileGuard
from zoo.export.triton import write_triton_folder
from zoo.formats import read_contract
from zoo.inference.engine import detections_in_row

pytestmark = pytest.mark.full
tract = pytest.importorskip("tract", reason="needs the packages that `make test-runtimes` installs")
IMAGES = photo(*SIZE)[None]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("others")
    zoo.export_model(
        zoo.create_model(BOTH, **FEW), folder / "a.onnx", target="edge", size=SIZE, triton=folder / "people"
    )
    return folder / "a.onnx"


def in_tract(path, names):
    return [each.to_numpy() for each in tract.onnx().load(path).into_model().into_runnable().run([IMAGES])]


def in_mnn(path, names):
    import MNN

    converted = str(path.with_suffix(".mnn"))
    options = ["-f", "ONNX", "--modelFile", path, "--MNNModel", converted]
    subprocess.run([sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)", *options], check=True)
    net = MNN.nn.load_module_from_file(converted, ["images"], names)
    return [
        each.read().copy()
        for each in net.forward([MNN.expr.const(IMAGES, IMAGES.shape, dtype=MNN.expr.uint8, data_format=MNN.expr.NCHW)])
    ]


def in_opencv_4(path, names):
    import cv2

    assert cv2.__version__.startswith("4.")
    net = cv2.dnn.readNetFromONNX(str(path))
    net.setInput(IMAGES)
    return net.forward(names)


@pytest.mark.parametrize("run", [in_tract, in_mnn, in_opencv_4])
def test_the_edge_file_gives_the_models_detections(run, path):
    contract = read_contract(path)
    ports = contract.declared_signature()
    values = zip(contract.outputs, run(path, list(contract.outputs)), strict=True)
    outputs = {name: np.asarray(each, ports[name][0]).reshape(ports[name][1]) for name, each in values}
    assert not outputs["overflow"].any()
    found, expected = detections_in_row(outputs, 0), eager(zoo.create_model(BOTH, **FEW), IMAGES[0])
    if run is in_mnn:  # it rounds about a hundred times more than the others, so more peaks move to the next pixel
        assert found.pop("keypoints")[..., :2] == pytest.approx(expected.pop("keypoints")[..., :2], abs=1.1)
    assert_agree(found, expected, least=3)


def test_tritons_schema_takes_the_configuration(path):
    from google.protobuf import text_format
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    fixed = text_format.Parse((path.parent / "people/config.pbtxt").read_text(), ModelConfig())
    assert fixed.max_batch_size == 0 and list(fixed.input[0].dims) == [1, *SIZE, 3]
    write_triton_folder(FileGuard(path.parent / "any"), small_file(), read_contract(small_file()))
    batched = text_format.Parse((path.parent / "any/config.pbtxt").read_text(), ModelConfig())
    assert [port.name for port in batched.output if port.HasField("reshape")] == ["num_detections"]
