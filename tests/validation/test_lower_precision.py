"""fp16 and int8: the graph is checked strictly, and then its rounding."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from broken_graphs import FAULTS, GraphEditor
from made_files import coco
from onnx import numpy_helper
from PIL import Image
from small_graphs import saved, small_graph
from support import MINI, MINI_BOTH, PHOTOS, command, eager, mini, photo, refusal, small_file, unfiltered

import zoo
from zoo.engine_choice import open_engine
from zoo.export.onnx_presets import apply_preset
from zoo.graph.onnx_files import read_onnx
from zoo.validation.probes import batches, photos
from zoo.validation.reference import Reference
from zoo.validation.report import Disagreement
from zoo.validation.trials import OpenFile, judge_reduced_precision
from zoo.validation.validate import validate

pytestmark = [pytest.mark.xdist_group("graphs dynamic"), pytest.mark.usefixtures("shared_references")]


def size_of_lite(precision):
    """In the mini model's file, the nodes take more room than the weights."""
    proto, contract = read_onnx(small_file())
    contract = replace(contract, preset=replace(contract.preset, precision=precision))
    return apply_preset(proto, contract, photos([photo(64, 64)], 1)).ByteSize()


@pytest.mark.full
def test_fp16_halves_the_file_and_keeps_boxes_in_fp32(tmp_path):
    path = saved(*small_graph(precision="fp16"), tmp_path)
    assert size_of_lite("fp16") < 0.51 * size_of_lite("fp32")
    report = validate(path, mini("maskkeypoint"))
    assert report["means"]["box_iou"] > 0.99 and report["largest_gaps"]["box"] < 0.01 and report["detections"] >= 30
    inferred = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    halves = {each.name for each in inferred.value_info if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    readers = {node.op_type for node in inferred.node if halves.intersection(node.input)}
    assert {"Conv", "Gemm"} <= readers and not readers & {"NonMaxSuppression", "Exp", "RoiAlign", "TopK", "Sub", "Div"}
    assert unfiltered(path)(photo(3000, 4000)).boxes.max() > 2000


@pytest.mark.full
def test_int8_calibrated_with_a_blank_image_runs_at_new_sizes(tmp_path):
    samples = [photo(300 + 40 * i, 480, path) for i in range(4) for path in sorted(PHOTOS.glob("*.jpg"))]
    path = saved(*small_graph(precision="int8", samples=[*samples[:7], photo() * 0]), tmp_path)
    assert size_of_lite("int8") < 0.28 * size_of_lite("fp32")
    report = validate(path, mini("maskkeypoint"))
    assert 0.8 < report["means"]["box_iou"] < 0.9999 and report["changed_by_batch"]["compared"] >= 20


@pytest.mark.full
def test_int8_that_is_badly_calibrated_fails(tmp_path):
    grey = np.full((300, 400, 3), (124, 116, 104), np.uint8)
    with pytest.raises(Disagreement) as failure:
        validate(saved(*small_graph(precision="int8", samples=[grey]), tmp_path), mini("maskkeypoint"))
    assert failure.value.facts["stage"] == "rounding"


@pytest.mark.parametrize(
    ("name", "precision", "cause"),
    [
        ("shifted_boxes", "int8", r"the boxes are shifted by \+[45]\.\d%"),
        ("scaled_boxes", "fp16", r"the boxes are scaled by \+4\.0%"),
        ("roi_align_reads_image_0", "int8", "depends on its batch"),
    ],
)
@pytest.mark.full
def test_the_second_step_alone_sees_a_bias_and_a_leak(tmp_path, name, precision, cause):
    proto, contract = small_graph(precision=precision)
    FAULTS[name].apply(proto)
    path = saved(proto, contract, tmp_path)
    file = OpenFile(path, open_engine(path), contract.thresholds)
    with pytest.raises(Disagreement, match=cause):
        judge_reduced_precision(file, Reference(mini("maskkeypoint")), batches(photos(None, 5), contract.preset)[:3])


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_rounded_boxes_fail_though_small_photos_would_hide_it(tmp_path, precision):
    def round_boxes(graph):
        grid = np.float32(2), np.uint8(0)
        half, single = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT
        how = {
            "fp16": lambda boxes: graph.node("Cast", graph.node("Cast", boxes, to=half), to=single),
            "int8": lambda boxes: graph.node("DequantizeLinear", graph.node("QuantizeLinear", boxes, *grid), *grid),
        }
        graph.change_output("boxes", how[precision])

    proto, contract = small_graph(precision=precision)
    GraphEditor(proto).apply(round_boxes)
    with pytest.raises(Disagreement, match="it reduces the precision of old_boxes"):
        validate(saved(proto, contract, tmp_path), mini("maskkeypoint"))


def test_a_rounded_weight_that_is_not_the_models_fails(tmp_path):
    proto, contract = small_graph(precision="int8")
    tensor = next(each for each in proto.graph.initializer if each.name.endswith("layer2.0.conv1.weight_quantized"))
    values = numpy_helper.to_array(tensor).copy()
    values[3, 0, 0, 0] += 5
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    with pytest.raises(Disagreement, match=r"layer2\.0\.conv1\.weight_quantized is not one of the model's"):
        validate(saved(proto, contract, tmp_path), mini("maskkeypoint"))


@pytest.fixture
def labelled(tmp_path):
    """Model-labelled with all that fp32 finds, so that fp32 scores 1 and any drift loses AP."""
    Image.fromarray(photo()).save(tmp_path / "a.png")
    boxes = eager(mini("faster"), photo())["boxes"].tolist()
    objects = [{"bbox": [x1, y1, x2 - x1, y2 - y1]} for x1, y1, x2, y2 in boxes]
    image = {"file_name": "a.png", "width": 512, "height": 375}
    return coco(tmp_path / "a.json", objects, [{"id": 1, "name": "person"}], [image])


@pytest.mark.full
def test_with_data_the_report_holds_the_ap_and_too_large_a_loss_fails(tmp_path, labelled, capsys):
    path = saved(*small_graph(precision="int8"), tmp_path)
    arguments = ["validate", path, "--against", MINI_BOTH, "--data", labelled, "--samples", PHOTOS]
    assert "against 1.000 in fp32, and may be 0.01 lower at most" in refusal(*arguments, "--json")
    accuracy = json.loads(capsys.readouterr().out)["accuracy"]
    assert accuracy["fp32_AP"]["bbox"] == pytest.approx(1) and 0.2 < accuracy["AP"]["bbox"] < 0.99


@pytest.mark.full
def test_an_export_calibrates_on_the_data_and_keeps_to_the_loss_allowed(tmp_path, labelled, capsys):
    arguments = ["export", MINI["faster"], "-o", tmp_path / "a.onnx", "--precision", "int8"]
    assert "was not written: its bbox AP is" in refusal(*arguments, "--data", labelled)
    assert not (tmp_path / "a.onnx").exists()
    command(*arguments, "--data", labelled, "--max-ap-loss", 0.8)
    printed = capsys.readouterr().out
    assert "(fp32: 1.000)" in printed and len(printed.splitlines()) <= 7
    assert zoo.Predictor(tmp_path / "a.onnx").metadata["validation"]["accuracy"]["max_ap_loss"] == 0.8
