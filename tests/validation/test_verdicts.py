"""What is kept, refused and said around a validation."""

import json
import zipfile

import pytest
from small_graphs import saved, set_constant
from support import ASTRONAUT, MINI, PHOTOS, command, mini, mini_file, photo, refusal, unfiltered

import zoo
from zoo.export import graph_module
from zoo.export.onnx_presets import apply_preset
from zoo.export.writer import Writer
from zoo.formats.torchscript import BACKEND as TORCHSCRIPT
from zoo.graph.contract import Contract
from zoo.graph.onnx_files import read_onnx
from zoo.inference.engine import Options
from zoo.inference.torch_engines import TorchFileEngine
from zoo.registry.presets import Preset
from zoo.validation.probes import batches, photos
from zoo.validation.reference import Reference
from zoo.validation.report import Disagreement
from zoo.validation.trials import OpenFile, StrictTrial
from zoo.validation.validate import validate


@pytest.mark.parametrize(
    ("layer", "stage"),
    [
        ("roi_heads.box_predictor.bbox_pred", "the box head"),
        ("rpn.head.bbox_pred", "the proposals"),
        pytest.param("backbone.fpn.layer_blocks.2.0", "the backbone", marks=pytest.mark.full),
    ],
)
def test_a_failed_export_names_the_stage_and_keeps_the_old_file(tmp_path, monkeypatch, layer, stage):
    """tests/training/test_bands.py has a stage named in a `torch.export` file, whose capture is slow."""
    monkeypatch.setattr(graph_module, "fold_norms", lambda model: model.get_submodule(layer).bias.add_(0.1))
    path = tmp_path / "a.pt"
    with zipfile.ZipFile(path, "w") as archive:  # the least that passes for an earlier export
        archive.writestr("a/constants.pkl", "")
        archive.writestr("a/extra/rcnn_zoo", Contract(mini("faster")._metadata).to_json())
    old = path.read_bytes()
    message = refusal("export", MINI["faster"], "-o", path, "--preset", "static", "--set", "skipped_levels=2")
    assert f"{path} failed validation and was not written: for astronaut" in message
    assert f"The first stage that differs is {stage}" in message
    assert [(each, each.read_bytes()) for each in tmp_path.iterdir()] == [(path, old)]


@pytest.mark.full
def test_every_row_of_a_fixed_batch_is_judged(tmp_path):
    model = mini("faster")
    contract = Contract(model._metadata, Preset(batch=4))
    Writer(model, TORCHSCRIPT).write(contract, tmp_path / "a.pt")

    class WrongInOneRow(TorchFileEngine):
        wrong_row = 0

        def __call__(self, inputs):
            outputs = super().__call__(inputs)
            outputs["boxes"][self.wrong_row, 0] += 1
            return outputs

    engine = WrongInOneRow(tmp_path / "a.pt", contract, Options(), TORCHSCRIPT.load)
    file = OpenFile(tmp_path / "a.pt", engine, contract.thresholds)
    one_photo_four_times = batches(photos([photo(100, 300)], 1), contract.preset)[:1]
    for row in range(4):
        engine.wrong_row = row
        with pytest.raises(Disagreement, match=f"in row {row} of a batch of 4.*a box is off by 1 px"):
            StrictTrial(Reference(model)).run(file, one_photo_four_times)


@pytest.mark.full
def test_validate_finds_the_weights_beside_the_file_or_asks(tmp_path, capsys):
    model = zoo.create_model(MINI["faster"])
    model.roi_heads.box_predictor.cls_score.bias.data[1] += 0.5
    zoo.export_model(model, tmp_path / "a.pt", "static", samples=PHOTOS)
    assert "Name them with --against" in refusal("validate", tmp_path / "a.pt")
    assert "a score is off" in refusal("validate", tmp_path / "a.pt", "--against", MINI["faster"])
    zoo.save_model(model, tmp_path / "other name.safetensors")
    command("validate", tmp_path / "a.pt", "--samples", ASTRONAUT, "--json")
    report = json.loads(capsys.readouterr().out)
    assert report["detections"] >= 10 and len(report["batches"]) == 6


@pytest.mark.parametrize(
    "variant", ["fp32", *(pytest.param(each, marks=pytest.mark.full) for each in ("fp16", "torchscript"))]
)
def test_two_empty_results_are_no_pass(brief_validation, tmp_path, variant):
    model = zoo.create_model(MINI["faster"], box_score_thresh=1.0)
    if variant == "torchscript":
        path = tmp_path / "a.pt"
        zoo.export_model(model, path)
    else:
        proto = read_onnx(mini_file("faster"))[0]
        contract = Contract(model._metadata, Preset(precision=variant, opset=18))
        set_constant(proto, "score_threshold", 1)
        path = saved(apply_preset(proto, contract, []), contract, tmp_path)
    report = validate(path, model)
    assert report["detections"] > 20 and "differs only in its score threshold" in report["warnings"][0]
    assert not len(unfiltered(path)(photo()))
    model.roi_heads.box_predictor.bbox_pred.bias.data += 0.1
    with pytest.raises(Disagreement, match=r"a box is off|not one of the model's"):
        validate(path, model)


@pytest.mark.full
def test_a_model_that_can_find_nothing_is_not_written(tmp_path):
    with pytest.raises(zoo.ZooError, match="nothing can be compared"):
        zoo.export_model(zoo.create_model(MINI["faster"], rpn_score_thresh=1.0), tmp_path / "a.pt", "static")
    assert list(tmp_path.iterdir()) == []
