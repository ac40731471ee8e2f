"""Validation must fail for each fault that it exists to find."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import ASTRONAUT, LITE, PHOTOS, SMALL, command, eager, lite, photo, refusal

import zoo
from zoo.export import graph
from zoo.export.cases import Case, photos
from zoo.export.judges import Disagreement, Strict
from zoo.export.onnx_file import write_onnx
from zoo.export.opsets import convert_opset
from zoo.export.precision import lowered
from zoo.export.validation import validate
from zoo.opening import obtain
from zoo.runtime.engines import read_onnx


def nodes(proto, op):
    return [node for node in proto.graph.node if node.op_type == op]


def constant(proto, values):
    proto.graph.initializer.append(numpy_helper.from_array(values, name := f"added{len(proto.graph.initializer)}"))
    return name


def aligned(proto):
    for node in nodes(proto, "RoiAlign"):
        next(each for each in node.attribute if each.name == "coordinate_transformation_mode").s = b"half_pixel"


def declared_size(proto):
    proto.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 512


def frozen_size(proto):
    """As tracing leaves it: the size that the first picture is resized to has become a constant."""
    resize = nodes(proto, "Resize")[0]
    proto.graph.node.insert(0, helper.make_node("Shape", ["images"], ["batch"], end=1))
    proto.graph.node.insert(
        1, helper.make_node("Concat", ["batch", constant(proto, np.int64([3, 480, 480]))], ["frozen"], axis=0)
    )
    resize.input[3] = "frozen"


def swapped_weights(proto):
    a, b = (
        each for each in proto.graph.initializer if each.name.endswith(("mask_head.1.0.weight", "mask_head.2.0.weight"))
    )
    a.raw_data, b.raw_data = b.raw_data, a.raw_data


def unpadded_top_k(proto):
    """Harmless for photos, whose second-coarsest level has more anchors than k."""
    top_k = nodes(proto, "TopK")[3]
    top_k.input[0] = next(node for node in proto.graph.node if node.output[0] == top_k.input[0]).input[0]


def float64(proto):
    proto.graph.node.append(helper.make_node("Cast", ["scores"], ["wide"], to=onnx.TensorProto.DOUBLE))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (aligned, "for astronaut at 512x512, a box is off by"),
        (declared_size, "it declares [('images', ('uint8', ['batch', 512"),
        (frozen_size, "at 333x501"),
        (swapped_weights, "a mask's IoU"),
        (unpadded_top_k, "a strip at 1x2000, in a batch of 1, it does not run"),
        (float64, "float64"),
    ],
)
def test_a_spoilt_file_fails(tmp_path, spoil, cause):
    proto = onnx.load(obtain(LITE["mask"], "onnx"))
    spoil(proto)
    onnx.save(proto, tmp_path / "a.onnx")
    assert cause in refusal("validate", tmp_path / "a.onnx")


def test_a_failed_export_keeps_the_old_file_and_leaves_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "fold_norms", lambda model: model.roi_heads.box_predictor.bbox_pred.bias.add_(0.1))
    (tmp_path / "a.pt").write_text("old")
    assert "a.pt failed validation and was not written: for astronaut" in refusal(
        "export", LITE["faster"], "-o", tmp_path / "a.pt"
    )
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.pt", "old")]


def test_validate_finds_the_weights_beside_the_file_or_asks(tmp_path, capsys):
    model = zoo.create_model(LITE["faster"], **SMALL)
    model.roi_heads.box_predictor.cls_score.bias.data[1] += 0.5
    zoo.export_model(model, tmp_path / "a.pt", samples=PHOTOS)
    assert "--against. If they are an earlier release's PERSON_V1" in refusal("validate", tmp_path / "a.pt")
    assert "a score is off" in refusal("validate", tmp_path / "a.pt", "--against", LITE["faster"])
    zoo.save_model(model, tmp_path / "other name.safetensors")
    command("validate", tmp_path / "a.pt", "--samples", ASTRONAUT)
    assert "agree with eager" in capsys.readouterr().out


@pytest.mark.parametrize("suffix", [".onnx", pytest.param(".pt", marks=pytest.mark.full)])
def test_two_empty_results_are_no_pass(tmp_path, suffix):
    model, path = zoo.create_model(LITE["faster"], box_score_thresh=1.0), tmp_path / f"a{suffix}"
    if suffix == ".pt":
        zoo.export_model(model, path)
    else:
        proto, contract = read_onnx(obtain(LITE["faster"], "onnx"))
        next(each for each in proto.graph.initializer if each.name == "score_threshold").raw_data = np.float32(
            1
        ).tobytes()
        write_onnx(proto, replace(contract, card=model._describe()), path)
    report = validate(path, model)
    assert report["detections"] > 100 and "differs only in its score threshold" in report["warnings"][0]
    assert not len(zoo.Predictor(path)(photo()))
    model.roi_heads.box_predictor.bbox_pred.bias.data += 0.1
    with pytest.raises(Disagreement, match="a box is off"):
        validate(path, model)


def test_a_model_that_can_find_nothing_is_not_written(tmp_path):
    with pytest.raises(zoo.ZooError, match="nothing can be compared"):
        zoo.export_model(zoo.create_model(LITE["faster"], rpn_score_thresh=1.0, **SMALL), tmp_path / "a.pt")


def test_only_what_is_shown_to_be_a_tie_is_excused_and_only_once():
    whole, case = eager(lite("faster"), photo()), Case("a photo", photo())
    short, judge = {name: values[:-1] for name, values in whole.items()}, Strict()
    for found, expected in ((short, whole), (whole, short)):
        with pytest.raises(Disagreement, match=r"the file (lacks|has)"):
            Strict().add(case, found, expected, [expected, None].__getitem__)
    judge.add(case, short, whole, [whole, short, None].__getitem__)
    judge.add(blank := Case("a blank picture", photo() * 0, False), short, whole, [short, None].__getitem__)
    assert len(judge.verdict()["excused_ties"]) == 2
    with pytest.raises(Disagreement, match="for a blank picture"):
        judge.add(blank, short, whole, [whole, None].__getitem__)
    judge.add(case, whole, short, [whole, None].__getitem__)
    with pytest.raises(Disagreement, match="too many"):
        judge.verdict()


def rewritten(family, folder, samples=None, **choices):
    """The steps of an export that follow the capture, applied to the bundled graph."""
    proto, contract = read_onnx(obtain(LITE[family], "onnx"))
    contract = replace(contract, preset=replace(contract.preset, **choices))
    proto = convert_opset(lowered(proto, contract, photos(samples, 64)), contract.preset.opset)
    write_onnx(proto, contract, folder / "a.onnx")
    return folder / "a.onnx"


@pytest.mark.parametrize("family", ["mask", "keypoint"])
@pytest.mark.parametrize(
    "opset",
    [each if each == 11 else pytest.param(each, marks=pytest.mark.full) for each in range(11, 22) if each != 18],
)
def test_each_opset(tmp_path, family, opset):
    path = rewritten(family, tmp_path, opset=opset)
    assert [each.version for each in onnx.load(path).opset_import] == [opset]
    assert validate(path, lite(family))["detections"] > 50


def test_an_operator_that_the_opset_lacks_is_named():
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy")
    body = helper.make_graph([helper.make_node("LayerNormalization", ["x", "x"], ["y"])], "norm", [x], [y])
    with pytest.raises(zoo.ZooError, match="LayerNormalization, which opset 16 lacks"):
        convert_opset(helper.make_model(body, opset_imports=[helper.make_opsetid("", 18)]), 16)


def test_e12_fp16_halves_the_file_and_keeps_boxes_in_fp32(tmp_path):
    path = rewritten("keypoint", tmp_path, precision="fp16")
    assert path.stat().st_size < 0.51 * obtain(LITE["keypoint"], "onnx").stat().st_size
    report = validate(path, lite("keypoint"))
    assert report["means"]["box_iou"] > 0.99 and report["detections"] >= 16
    inferred = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    halves = {each.name for each in inferred.value_info if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    readers = {node.op_type for node in inferred.node if halves.intersection(node.input)}
    assert {"Conv", "Gemm"} <= readers and not readers & {"NonMaxSuppression", "Exp", "RoiAlign", "TopK", "Sub", "Div"}
    assert zoo.Predictor(path)(photo(3000, 4000)).boxes.max() > 2000


def test_e15_int8_calibrated_with_a_blank_picture_runs_at_new_sizes(tmp_path):
    samples = [photo(300 + 40 * i, 480, path) for i in range(4) for path in sorted(PHOTOS.glob("*.jpg"))]
    path = rewritten("mask", tmp_path, [*samples[:7], photo() * 0], precision="int8")
    assert path.stat().st_size < 0.27 * obtain(LITE["mask"], "onnx").stat().st_size
    assert 0.8 < validate(path, lite("mask"))["means"]["box_iou"] < 0.9999


@pytest.mark.full
def test_int8_that_loses_too_much_fails(tmp_path):
    grey = np.full((300, 400, 3), (124, 116, 104), np.uint8)
    with pytest.raises(Disagreement, match="int8 loses too much"):
        validate(rewritten("faster", tmp_path, [grey], precision="int8"), lite("faster"))
