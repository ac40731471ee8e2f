"""bf16 programs. A processor without the instructions gives the same results, slowly."""

import pytest
import torch
from support import FEW_LEVELS, MINI_BOTH, command, eager, photo, refusal, run, small, unfiltered

import zoo
from zoo.boxes.upright import box_iou
from zoo.engine_choice import open_engine
from zoo.export.torch_graphs import scripted
from zoo.export.writer import Writer
from zoo.formats import backends
from zoo.graph.contract import Contract
from zoo.registry.presets import Preset


def test_bf16_is_refused_for_onnx_with_the_format_that_takes_it(tmp_path):
    message = refusal("export", MINI_BOTH, "--precision", "bf16", "-o", tmp_path / "a.onnx")
    assert "use int8 there. It is supported by .pt and .pt2." in message


@pytest.mark.full
def test_the_layers_are_in_bf16_and_the_last_ones_and_all_outputs_in_fp32():
    program = scripted(small("maskkeypoint"), Preset(precision="bf16"))
    exact = {
        key.split(".")[-3] for key, each in program.state_dict().items() if each.dtype == torch.float32 and each.ndim
    }
    assert exact >= {"cls_logits", "cls_score", "bbox_pred", "mask_fcn_logits", "kps_score_lowres"}
    assert sum(each.nbytes for each in program.parameters()) < 0.51 * sum(
        p.nbytes for p in small("maskkeypoint").parameters()
    )
    with torch.no_grad(), torch.jit.optimized_execution(False):
        boxes, scores, _, _, masks, keypoints = program(torch.from_numpy(photo())[None])
    assert {each.dtype for each in (boxes, scores, masks, keypoints)} == {torch.float32}
    expected = unfiltered(small("maskkeypoint"))(photo())
    assert scores[0, 0] == pytest.approx(expected.scores[0], abs=0.03) and expected.scores[0] > 0.5
    assert (boxes[0, 0] != boxes[0, 0].bfloat16()).any()


@pytest.mark.full
def test_a_bf16_file_is_validated_as_a_lower_precision(tmp_path, capsys):
    model = zoo.load_model(MINI_BOTH, rpn_post_nms_top_n_test=60, box_detections_per_img=5)
    report = zoo.export_model(model, tmp_path / "a.pt", precision="bf16")
    assert report["detections"] >= 10 and 0.9 < report["means"]["box_iou"] < 1
    command("validate", tmp_path / "a.pt", "--against", MINI_BOTH)
    assert "In reduced precision" in capsys.readouterr().out


@pytest.mark.full
def test_torch_export_captures_bf16_with_both_heads(tmp_path):
    model = zoo.load_model(MINI_BOTH, **FEW_LEVELS)
    contract = Contract(model._metadata, Preset("static", 1, (240, 320), precision="bf16"))
    Writer(model, backends()["pt2"]).write(contract, tmp_path / "a.pt2")  # validation would capture an fp32 copy too
    engine, image = open_engine(tmp_path / "a.pt2"), photo(240, 320)
    assert torch.bfloat16 in {each.dtype for each in engine.module.parameters()}
    found, expected = run(engine, image)[0], eager(model, image)
    assert found["boxes"].dtype == found["scores"].dtype == "float32"
    assert found["scores"][0] == pytest.approx(expected["scores"][0], abs=0.03) and expected["scores"][0] > 0.5
    assert 0.9 < box_iou(expected["boxes"][:1], found["boxes"]).max() < 1
    row = box_iou(expected["boxes"][:1], found["boxes"]).argmax()
    assert abs(found["masks"][row] - expected["masks"][0]).mean() < 0.05 and found["keypoints"].shape[1:] == (17, 3)
