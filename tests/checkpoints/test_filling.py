"""ONNX files that are made from a bundled template, without torch."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from mini_model import BUNDLED_TEMPLATES
from support import (
    ASTRONAUT,
    BOTH,
    LITE,
    SMALL,
    arrays,
    assert_agree,
    command,
    eager,
    lite,
    photo,
    python,
    refusal,
)
from twins import REDUCED, SMALLEST, conditioned

import zoo
from zoo.export.from_template import build_onnx_from_template
from zoo.export.model_files import catalogue_file
from zoo.formats import read_contract
from zoo.graph.template_index import GRAPHS, template_for
from zoo.registry.catalogue import find_spec, manifests
from zoo.resolving.resolve import ResolvedModel

CLI = "from zoo.cli import main; main()"
DEEPER = r"101|_small|_large_det|cascade_(vitdet|convnext)"  # these repeat the operators of another template


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_set_of_weights_has_a_template_and_they_are_small():
    used = {template_for(manifest.metadata(name).spec).name for manifest in manifests() for name in manifest.models}
    assert used == {template.name for template in BUNDLED_TEMPLATES}
    assert all(template.content() for template in BUNDLED_TEMPLATES)
    assert sum(path.stat().st_size for path in GRAPHS.glob("*.*")) < 1e6


@pytest.mark.full
@pytest.mark.parametrize(
    "settings",
    [
        {"box_detections_per_img": 1, "rpn_post_nms_top_n_test": 1, "rpn_pre_nms_top_n_test": 1},
        {"box_detections_per_img": 150, "box_score_thresh": 0.0, "box_nms_thresh": 0.9, "bn_eps": 1e-3},
        {"min_size": 301, "max_size": 333, "rpn_nms_thresh": 0.3, "rpn_score_thresh": 0.4},
    ],
)
def test_sizes_thresholds_and_caps_are_open(settings):
    predictor = zoo.Predictor(BOTH, **SMALL | settings)
    assert predictor.metadata["preset"]["opset"] and predictor.metadata["validation"]["other_weights"]
    assert_agree(arrays(predictor(photo())), eager(zoo.create_model(BOTH, **SMALL | settings), photo()))


def test_a_name_runs_below_its_own_thresholds():
    found = zoo.Predictor(LITE["faster"], score_threshold=0.01, nms_threshold=0.8)(photo())
    assert_agree(arrays(found), eager(lite("faster"), photo(), score_threshold=0.01, nms_threshold=0.8), least=20)


@pytest.mark.full
def test_without_torch_own_weights_of_any_number_of_classes_give_a_file_that_validates(capsys):
    model = conditioned(BOTH, num_classes=4, num_keypoints=3, **REDUCED)
    torch.save({"model": model.state_dict(), "epoch": 1}, "mine.pth")
    options = [each for key, value in REDUCED.items() for each in ("--set", f"{key}={value}")]
    python(CLI, "download", BOTH, "--weights", "mine.pth", *options, "-o", "files", without=["torch"])
    python(CLI, "predict", BOTH, ASTRONAUT, "--weights", "mine.pth", *options, without=["torch"])
    rows = json.loads(Path("out/results.json").read_text())
    assert len(rows) == 12 and len(rows[0]["keypoints"]) == 9

    path = f"files/{BOTH}.onnx"
    command("info", path)
    assert "Its graph was validated with other weights" in capsys.readouterr().out
    command("validate", path, "--against", "mine.pth")
    assert "Validated in onnxruntime: 60 detections" in capsys.readouterr().out


def test_only_the_file_that_was_itself_validated_says_so():
    assert "other_weights" not in read_contract(catalogue_file(BOTH, "onnx")).validation
    state = {key: value.contiguous() for key, value in lite("faster").state_dict().items()}
    state["rpn.head.cls_logits.bias"] = state["rpn.head.cls_logits.bias"] + 0.1
    safetensors.torch.save_file(state, "a.safetensors")
    report = zoo.Predictor(LITE["faster"], weights="a.safetensors", bn_eps=1e-5).metadata["validation"]
    assert report["other_weights"] and "Only the graph was validated" in report["warnings"][0]


def test_tensors_that_do_not_fit_or_hold_nan_are_named():
    state = dict(lite("faster").state_dict())
    torch.save(state, "a.pth")
    assert "mask_head.0.0.weight is missing" in refusal("download", LITE["mask"], "--weights", "a.pth")
    torch.save(state | {"backbone.body.bn1.bias": torch.full([64], np.nan)}, "a.pth")
    assert "bn1.bias holds NaN" in refusal("download", LITE["faster"], "--weights", "a.pth")


@pytest.mark.parametrize(
    ("setting", "cause"), [("roi_aligned=true", "no graph of its architecture"), ("num_classes=5", "untrained")]
)
def test_without_torch_what_no_template_gives_says_what_to_install(setting, cause):
    done = python(CLI, "predict", LITE["faster"], ASTRONAUT, "--set", setting, without=["torch"], check=False)
    assert cause in done.stderr and "install 'rcnn-zoo[torch]'" in done.stderr and "Traceback" not in done.stderr


def test_with_torch_a_setting_that_no_template_leaves_open_runs_eagerly():
    found = zoo.Predictor(LITE["faster"], roi_aligned=True, **SMALL)(photo())
    assert_agree(arrays(found), eager(zoo.create_model(LITE["faster"], roi_aligned=True, **SMALL), photo()))


@pytest.mark.full
@pytest.mark.parametrize("template", BUNDLED_TEMPLATES, ids=lambda template: template.name)
def test_each_template_agrees_with_todays_code(template):
    names = [name for name in zoo.list_models() if template.serves(find_spec(name))]
    model = conditioned(names[-1], **SMALLEST)
    tensors = {key: values.numpy() for key, values in model.state_dict().items()}
    build_onnx_from_template(ResolvedModel(model._metadata, tensors), Path("a.onnx"))
    image = photo(640, 480)
    expected = eager(model, image)
    for runtime in ["onnxruntime"] if re.search(DEEPER, template.name) else ["onnxruntime", "opencv"]:
        assert_agree(arrays(zoo.Predictor("a.onnx", runtime=runtime)(image)), expected, least=5)
