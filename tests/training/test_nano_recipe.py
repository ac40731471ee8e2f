"""The nano model's recipe: make_nano.py, with teacher_masks.py, inheriting.py and mimicking.py."""

import json
from pathlib import Path

import inheriting
import mimicking
import pytest
import safetensors.torch
import torch
import yaml
from made_files import text
from pycocotools import mask as coco_masks
from script_runs import copy_script, run_script, write_people
from support import BOTH, NANO, ROOT, photo
from teacher_masks import add_missing_masks

import zoo
from zoo.training import run

RECIPE = ROOT / "weights/recipe"


def test_a_person_without_a_mask_gets_the_teachers_and_the_others_keep_theirs(tmp_path):
    write_people(tmp_path / "images", tmp_path / "labels.json", count=2)
    document = json.loads((tmp_path / "labels.json").read_text())
    lacking, whole = document["annotations"]
    removed, kept = lacking.pop("segmentation"), whole["segmentation"]
    files = {image["id"]: tmp_path / "images" / image["file_name"] for image in document["images"]}
    assert add_missing_masks(document, files, zoo.create_model(BOTH)) == 1
    added = coco_masks.merge(coco_masks.frPyObjects(lacking["segmentation"], *removed["size"]))
    assert coco_masks.iou([added], [removed], [False]).item() > 0.9 and whole["segmentation"] is kept


def test_pruning_drops_the_channels_that_others_predict():
    sources = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    channels = sources[:, [0, 0, 1, 1, 2]] * torch.tensor([1, 2, 3, 1, 0.5])
    kept, interpolation = inheriting.best_channels((channels.T @ channels).double(), 3)
    torch.testing.assert_close(channels[:, kept] @ interpolation.T, channels, rtol=0, atol=1e-3)


@torch.no_grad()
def test_a_wide_channel_is_narrowed_and_the_next_stage_gets_the_same_from_it():
    body = zoo.create_model(NANO["faster"], backbone_norm="batch").backbone.body
    block, next_layer = body.stage3[-1].block, body.stage4[0].block[0]
    block[-1][1].weight[0] = 50
    maps = torch.randn(1, 96, 8, 8, generator=torch.Generator().manual_seed(0))
    before = next_layer(block(maps))
    inheriting.narrow_outliers(body)
    assert block[-1][1].weight.abs().max() == pytest.approx(inheriting.MAX_NORM_SCALE)
    torch.testing.assert_close(next_layer(block(maps)), before, rtol=1e-4, atol=1e-3)


@torch.no_grad()
def test_heads_that_keep_every_channel_predict_as_the_teachers_do():
    teacher, student = (zoo.create_model(BOTH, min_size=160, box_score_thresh=0.5) for _ in range(2))
    for parameter in student.roi_heads.parameters():
        parameter.zero_()
    image = torch.from_numpy(photo(160, 160)).permute(2, 0, 1) / 255
    inheriting.inherit_heads(student, teacher, [image])
    (ours,), (theirs,) = student([image]), teacher([image])
    assert len(theirs["boxes"])
    for name in ("boxes", "scores", "masks", "keypoints_scores"):
        torch.testing.assert_close(ours[name], theirs[name], rtol=0, atol=0.01)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*reached the maximum", "ignore:Cyclopts application invoked")
def test_its_three_commands_write_weights_for_its_architecture(no_curves, tmp_path, monkeypatch, capsys):
    timm = pytest.importorskip("timm")
    create_model = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: create_model(name))
    monkeypatch.setattr(mimicking, "BATCH_SIZE", 2)
    monkeypatch.setattr(run, "finish", lambda *_: {})
    monkeypatch.chdir(tmp_path)
    write_people(Path("coco/train2017"), Path("labels.json"), count=3)
    recipe = yaml.safe_load((RECIPE / "nano_recipe.yaml").read_text())
    recipe |= {"epochs": 3, "time": None, "batch_size": 2, "crop": 160}
    text(Path("short.yaml"), yaml.safe_dump(recipe))
    text(Path("ids.txt"), "1\n2\n3\n")
    script = copy_script("weights/recipe/make_nano.py", tmp_path)
    for command in (
        "label labels.json --ids ids.txt",
        "start --steps 4",
        "start --steps 4",
        "train --recipe short.yaml",
    ):
        assert run_script(script, *command.split(), "--images", "coco", "--output", "out") == 0
    assert capsys.readouterr().out.count("Step 4 of 4") == 1  # the second start had nothing left to do
    start, result = (
        safetensors.torch.load_file(f"out/{name}.safetensors") for name in ("start", "mobilenet_v4_fpn_nano")
    )
    assert result.keys() == {key for key, value in start.items() if value.ndim}
    assert [key for key in result if result[key].ndim > 1 and result[key].equal(start[key].half())] == []
