"""The target edge: fixed shapes, plain operators, and bounds that are never passed in silence."""

import json
import warnings

import numpy as np
import onnx
import pytest
from converted import Uncaptured
from mini_model import ARCHITECTURE
from small_graphs import small_graph
from support import (
    ASTRONAUT,
    CONVENTIONS,
    EDGE_OPERATORS,
    MINI,
    MINI_BOTH,
    assert_agree,
    command,
    eager,
    mini,
    photo,
    refusal,
    run,
    unfiltered,
)
from twins import REDUCED, SMALLEST, conditioned

import zoo
from zoo.graph.onnx_files import read_onnx
from zoo.graph.tensorrt import tensorrt_faults
from zoo.inference.batch_runner import BatchRunner
from zoo.validation.inspection import graph_faults
from zoo.validation.probes import Probe
from zoo.validation.reference import Reference
from zoo.validation.trials import OpenFile, StrictTrial
from zoo.validation.validate import validate

SIZE = 240, 320
FEW = {"box_detections_per_img": 12}


def operators_in(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def edge(model, **choices):
    return Uncaptured(model, target="edge", size=SIZE, **choices)


@pytest.mark.parametrize(
    "settings",
    [
        {"extra_outputs": ["class_scores", "embeddings"], "cascade_iou_thresh": [0.6]},
        {"roi_aligned": True, "roi_sampling_ratio": 0, "resize_antialias": True, "rpn_post_nms_top_n_test": 60},
    ],
    ids=["cascade", "detectron2's conventions"],
)
def test_the_same_model_code_gives_the_same_detections_for_each_image_of_a_batch(settings):
    model = zoo.create_model(MINI_BOTH, **FEW, **settings)
    images = photo(*SIZE), photo(*SIZE)[:, ::-1]
    for found, image in zip(run(edge(model, batch=2), *images), images, strict=True):
        assert_agree(found, eager(model, image), least=2)


def test_levels_of_one_stride_as_mobilenet_has_them():
    model = conditioned("fasterrcnn_mobilenet_v3_large_fpn", **SMALLEST, box_fcs=[64], fpn_channels=16)
    assert_agree(run(edge(model), photo(*SIZE))[0], eager(model, photo(*SIZE)), least=5)


@pytest.mark.parametrize(("bound", "tile"), [("nms_rounds", None), ("nms_candidates", 400)])
def test_a_passed_bound_is_reported_with_the_image_and_the_remedy(bound, tile):
    runner = BatchRunner(edge(mini("faster"), **{bound: 2}), tile=tile)
    with pytest.warns(UserWarning, match=f"astronaut.jpg: .*{bound} = 2.*--{bound.replace('_', '-')}"):
        (result,) = runner.stream(ASTRONAUT)
    assert result.overflow and result[:1].to_coco()[0]["overflow"] and result.to_dict()["overflow"]


def test_an_image_within_the_bounds_is_not_reported():
    with warnings.catch_warnings(action="error"):
        (result,) = BatchRunner(edge(mini("faster"))).stream(ASTRONAUT)
    assert len(result) and not result.overflow and "overflow" not in result.to_dict()


def test_validation_fails_where_a_bound_changes_a_photo_and_notes_a_flat_image():
    engine = edge(mini("faster"), nms_candidates=1)
    file = OpenFile(None, engine, engine.contract.thresholds)
    trial = StrictTrial(Reference(mini("faster")))
    with pytest.raises(zoo.ZooError, match=r"the file lacks .* more --nms-candidates"):
        trial.run(file, [[Probe("a photo", photo(*SIZE))]])
    trial.run(file, [[Probe("a flat image", photo(*SIZE), is_photo=False)]])
    assert "flags a flat image" in trial.warnings[-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["a.onnx", "--target", "edge", "--preset", "dynamic-size"], "one size and one batch"),
        (["a.onnx", "--nms-rounds", 9], "It is supported by the target edge."),
        (["a.onnx", "--target", "edge", "--nms-candidates", 5000], "from 1 to 4096"),
        (
            ["a.onnx", "--target", "edge", "--set", "rpn_pre_nms_top_n_test=6000"],
            "which accepts 1 to 4096",
        ),
        (["a.onnx", "--target", "edge", "--batch", 256, "--size", "480x640"], "50 megapixels"),
        (["a.pt", "--target", "edge"], "target=edge is not supported by .pt, which accepts only the default or cpu"),
        (["a.pte", "--runtime", "opencv"], "by .pte, which accepts only executorch. It is supported by .onnx."),
    ],
)
def test_what_cannot_be_is_refused_before_the_capture(options, cause):
    assert cause in refusal("export", MINI["faster"], "-o", *options)


@pytest.mark.xdist_group("edge")
@pytest.mark.full
def test_the_file_has_plain_operators_and_runs_in_every_onnx_runtime_and_command(shared_captures, tmp_path, capsys):
    path = tmp_path / "edge.onnx"
    options = ["--set", "box_detections_per_img=12"]
    command("export", MINI_BOTH, "--target", "edge", *options, "-o", path, "--json")
    assert json.loads(capsys.readouterr().out)["detections"] > 20
    proto, contract = read_onnx(path)
    assert (contract.preset.batch, contract.preset.size) == (1, (224, 298))
    assert operators_in(path) <= EDGE_OPERATORS
    inferred = onnx.shape_inference.infer_shapes(proto).graph
    assert onnx.TensorProto.BOOL not in {each.type.tensor_type.elem_type for each in inferred.value_info}
    assert set(tensorrt_faults(inferred)) == set()

    for runtime in ("opencv", "openvino"):
        command("validate", path, "--runtime", runtime, "--against", MINI_BOTH)
        assert f"Validated in {runtime}" in capsys.readouterr().out
    command("predict", path, ASTRONAUT, "--runtime", "opencv", "-o", tmp_path / "out")
    assert json.loads((tmp_path / "out/results.json").read_bytes())[0]["score"] > 0.8
    command("bench", path, "--rounds", 1, "--runtime", "opencv")
    assert "opencv" in capsys.readouterr().out


@pytest.mark.full
def test_a_graph_whose_shapes_follow_the_data_is_no_edge_file():
    assert any("is not fixed" in fault for fault in graph_faults(*small_graph("static", target="edge")))


@pytest.mark.full
def test_an_unusual_model_with_every_option_validates_in_onnx_runtime_and_opencv(tmp_path):
    """One capture has a backbone with gates, a cascade, detectron2's conventions, 80 classes and all the options."""
    gates = {"backbone": "mobilenet_v3_small", "returned_layers": [3, 4], "anchor_sizes": [[64], [128], [256]]}
    conventions = CONVENTIONS | {"mask_aligned": False}  # torchvision's pasting has the more operators
    heads = {"heads": ["mask"], "cascade_iou_thresh": [0.6], "num_classes": 81}
    model = conditioned(ARCHITECTURE, **gates, **conventions, **heads, **REDUCED)
    options = {"size": (200, 260), "batch": 2, "paste_masks": True, "tunable": True, "opset": 11}
    options |= {"float_input": True, "bgr": True}
    path = tmp_path / "a.onnx"
    assert zoo.export_model(model, path, target="edge", **options)["detections"] >= 30
    assert operators_in(path) <= EDGE_OPERATORS | {"HardSigmoid"}
    assert len(np.unique(unfiltered(path)(ASTRONAUT).labels)) > 1
    assert validate(path, model, runtime="opencv")["detections"] >= 30


@pytest.mark.xdist_group("edge")
@pytest.mark.full
def test_an_edge_file_in_int8_is_judged_as_any_other(shared_captures, tmp_path):
    model = zoo.create_model(MINI_BOTH, **FEW)
    options = {"precision": "int8", "samples": ASTRONAUT.parent}
    assert zoo.export_model(model, tmp_path / "a.onnx", target="edge", **options)["means"]["box_iou"] > 0.8
