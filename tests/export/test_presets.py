import sys

import numpy as np
import onnxruntime
import pytest
import torch
from support import (
    LITE,
    MINI,
    MINI_BOTH,
    arrays,
    assert_agree,
    command,
    eager,
    lite,
    mini,
    photo,
    refusal,
    run,
    unfiltered,
)

import zoo
from zoo.boxes.upright import box_iou
from zoo.engine_choice import open_engine
from zoo.export.from_template import build_onnx_from_template
from zoo.export.graph_module import _paste_valid_masks
from zoo.export.preset_choice import resolve_preset
from zoo.export.torch_graphs import scripted
from zoo.registry.presets import NATIVE_OPSET, Preset
from zoo.resolving.resolve import resolve

SPEC = lite("mask")._describe().spec


@pytest.mark.parametrize(
    ("preset", "choices", "expected"),
    [
        (None, {}, Preset("dynamic")),
        ("dynamic-size", {}, Preset("dynamic-size", 1)),
        ("dynamic-batch", {}, Preset("dynamic-batch", None, (480, 640))),
        (None, {"size": "300x400", "batch": 2}, Preset("static", 2, (300, 400))),
    ],
)
def test_presets(preset, choices, expected):
    assert resolve_preset(preset, SPEC, "torchscript", **choices) == expected


def test_a_preset_of_ones_own(tmp_path):
    (tmp_path / "edge.yaml").write_text("size: 240x320\nbatch: 2\nopset: 16\n")
    assert resolve_preset(tmp_path / "edge.yaml", SPEC, "onnx") == Preset("edge", 2, (240, 320), opset=16)
    (tmp_path / "edge.yaml").write_text("sise: 240x320\n")
    with pytest.raises(zoo.ZooError, match=r"edge\.yaml: Unknown key 'sise'"):
        resolve_preset(tmp_path / "edge.yaml", SPEC, "onnx")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o a.onnx --opset 10", "from 11 to 21, not 10"),
        ("-o a.onnx --opset 22", "from 11 to 21, not 22"),
        ("-o a.onnx --preset dynamic --size 9x9", "has a dynamic size"),
        ("-o a.onnx --size 640", "a height and a width"),
        ("-o a.onnx --paste-masks", "needs a Mask R-CNN"),
        ("-o a.onnx --precision int8", "needs samples"),
        ("-o a.onnx --samples absent", "absent: No such file"),
        ("-o a.onnx --set box_score_thresh", "KEY=VALUE"),
        ("-o a.onnx --max-ap-loss 0.1", "need --data"),
        ("-o a.onnx --data absent", "absent: no such file"),
        ("-o a.pt --precision fp16", "only fp32 or bf16. It is supported by .onnx and .tflite."),
        ("-o a.engine", "ends in .onnx"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal("export", MINI["faster"], *options.split())
    assert list(tmp_path.iterdir()) == []


def test_torchscript_on_a_python_that_lacks_it(monkeypatch):
    model = lite("faster")
    monkeypatch.setattr(sys, "version_info", (3, 14, 0))
    with pytest.raises(zoo.ZooError, match=r"Use a \.pt2"):
        scripted(model, Preset())


CROWDED = {"min_size": 128, "max_size": 128, "box_detections_per_img": 300, "box_nms_thresh": 0.9}


@pytest.mark.full
def test_a_small_static_tunable_file_that_pastes_masks(tmp_path):
    model = zoo.create_model(MINI["mask"], **CROWDED, skipped_levels=1)
    zoo.export_model(model, path := tmp_path / "a.pt", size=(90, 90), batch=2, paste_masks=True, tunable=True)
    engine, image = open_engine(path), photo(90, 90)
    scores = eager(model, image, score_threshold=0)["scores"]
    for count in (0, 1, 2, 101):
        thresholds = {"score_threshold": (scores[count] + scores[count - 1]) / 2 if count else 1, "nms_threshold": 0.9}
        found = run(engine, image, image, **thresholds)[1]
        assert found["masks"].shape == (count, 90, 90) and found["masks"].dtype == bool
        assert_agree(found, eager(model, image, **thresholds), least=count)
    assert found["masks"].any((1, 2)).sum() > 50
    loose, tight = (zoo.Predictor(path, score_threshold=0, nms_threshold=each)(photo(200, 150)) for each in (0.9, 0.2))
    assert len(loose) > 2 * len(tight) > 0 and tight.pasted_masks().shape == (len(tight), 200, 150)


def test_onnx_runs_the_mask_head_on_any_number_of_detections(tmp_path):
    build_onnx_from_template(resolve(MINI["mask"], **CROWDED, box_score_thresh=0.0), tmp_path / "a.onnx")
    image = photo(90, 90)
    everything = eager(zoo.create_model(MINI["mask"], **CROWDED), image, score_threshold=0)
    scores = everything["scores"]
    for count in (0, 1, 2, 101):
        threshold = float(scores[count] + scores[count - 1]) / 2 if count else 1.0
        found = arrays(zoo.Predictor(tmp_path / "a.onnx", score_threshold=threshold)(image))
        assert_agree(found, {name: values[:count] for name, values in everything.items()}, least=count)


class Pasting(torch.nn.Module):
    def forward(self, masks, boxes, valid):
        return _paste_valid_masks(masks, boxes, valid, (40, 50), aligned=False)


@pytest.mark.full
def test_onnx_pastes_the_masks_of_any_number_of_detections(tmp_path):
    masks = torch.randint(2, (2, 5, 28, 28)).float().sort().values
    boxes = torch.tensor([3.0, 2, 30, 25]) + 12 * torch.rand(2, 5, 4)
    example, names = (masks, boxes, torch.ones(2, 5, dtype=torch.bool)), ["masks", "boxes", "valid"]
    torch.onnx.export(Pasting().eval(), example, tmp_path / "a.onnx", input_names=names, opset_version=NATIVE_OPSET)
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    for counts in ([0, 0], [1, 0], [0, 2], [5, 5]):
        valid = torch.arange(5) < torch.tensor(counts)[:, None]
        (found,) = session.run(None, {"masks": masks.numpy(), "boxes": boxes.numpy(), "valid": valid.numpy()})
        assert found.dtype == bool and found.any((2, 3)).tolist() == valid.tolist()
        assert (found != Pasting()(masks, boxes, valid).numpy()).sum() <= 0.01 * found.sum()


@pytest.mark.usefixtures("brief_validation")
@pytest.mark.full
def test_a_file_of_one_size_letterboxes_and_maps_back(tmp_path):
    model = mini("maskkeypoint")
    command("export", MINI_BOTH, "-o", tmp_path / "a.pt", "--size", "224x300")
    found, expected = (arrays(unfiltered(each)(photo(900, 900))) for each in (tmp_path / "a.pt", model))
    row = box_iou(expected["boxes"][:1], found["boxes"]).argmax()
    assert box_iou(expected["boxes"][:1], found["boxes"]).max() > 0.85 and found["boxes"].max() <= 900
    assert np.median(np.abs(found["keypoints"][row] - expected["keypoints"][0])[:5, :2]) < 15
    assert np.abs(found["masks"][row] - expected["masks"][0]).mean() < 0.1
    with pytest.raises(torch.jit.Error, match="must have 224 on axis 1"):
        run(open_engine(tmp_path / "a.pt"), photo())


def test_an_export_never_replaces_a_checkpoint(tmp_path):
    torch.save(lite("faster").state_dict(), path := tmp_path / "model.pt")
    assert "model.pt: is an input" in refusal("export", LITE["faster"], "--weights", path, "-o", path)
