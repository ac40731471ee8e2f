"""Trained models that are loaded, described or stored with other settings and modules than they had."""

import copy
import json
from dataclasses import replace

import pytest
import torch
from support import ASTRONAUT, CAMERA, LITE, SMALL, assert_agree, command, eager, mini, photo, small, unfiltered

import zoo
from zoo.checkpoints.headers import read_checkpoint_metadata
from zoo.checkpoints.saving import write_checkpoint
from zoo.data import load_dataset
from zoo.engine_choice import open_engine
from zoo.evaluation import evaluate
from zoo.formats import read_contract
from zoo.hub.model_cards import write_model_card
from zoo.registry.thresholds import metadata_to_store
from zoo.resolving.resolve import resolve

RUNS_THRESHOLD = 0.123
BANDS = {"band_ranges": [[0, 900]] * 3, "channel_bands": [1, 2, 1], "image_bands": 2, "pixel_type": "int16"}


def run_checkpoint(folder, family="faster", settings=None, **facts):
    """Store the bundled weights as a run would."""
    model = mini(family)
    metadata = model._metadata.with_spec(model._metadata.spec.override(settings or {}))
    metadata = replace(metadata, recommended_threshold=RUNS_THRESHOLD, trained_on=frozenset({"0123"}), **facts)
    write_checkpoint(folder / "best.safetensors", model.state_dict(), metadata)
    return folder / "best.safetensors"


@pytest.mark.parametrize(
    "change",
    [
        {"min_size": 128},
        {"max_size": 256},
        {"fixed_size": [200, 200]},
        {"box_nms_thresh": 0.9},
        {"box_score_thresh": 0.7},
        {"box_detections_per_img": 2},
        {"rpn_post_nms_top_n_test": 10},
        {"skipped_levels": 1},
        {"channel_order": "bgr"},
        {"mask_pool_size": 7},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_setting_that_changes_detections_drops_the_runs_threshold(tmp_path, change):
    metadata = resolve(run_checkpoint(tmp_path, "mask"), **change).metadata
    with pytest.warns(UserWarning, match=f"{next(iter(change))} = .* in place of .*--data"):
        assert metadata_to_store(metadata).recommended_threshold == 0.5


@pytest.mark.parametrize(
    "change",
    [SMALL, {"heads": []}, {"box_detections_per_img": 500}, {"box_score_thresh": 0.1}, {"label_names": ["walker"]}],
    ids=lambda change: next(iter(change)),
)
def test_a_setting_that_keeps_the_runs_detections_keeps_its_threshold(tmp_path, change):
    metadata = resolve(run_checkpoint(tmp_path, "mask"), **change).metadata
    assert metadata_to_store(metadata).recommended_threshold == RUNS_THRESHOLD


def test_no_stored_file_carries_the_threshold_of_other_settings(tmp_path, capsys):
    checkpoint = run_checkpoint(tmp_path)
    model = zoo.load_model(checkpoint)
    model.transform.min_size = (160,)
    with pytest.warns(UserWarning, match="min_size = 160 in place of 224"):
        zoo.save_model(model, tmp_path / "saved.safetensors")
    command("convert", checkpoint, "--set", "min_size=160", "-o", tmp_path / "converted.safetensors")
    for name in ("saved", "converted"):
        assert read_checkpoint_metadata(tmp_path / f"{name}.safetensors").recommended_threshold == 0.5


@pytest.mark.full
def test_an_export_at_another_size_says_so_and_measures_its_threshold_on_data(tmp_path, capsys):
    export = ["export", run_checkpoint(tmp_path), "--set", "min_size=160", "-o", tmp_path / "a.pt"]
    command(*export)
    assert "min_size = 160 in place of 224" in capsys.readouterr().out
    assert read_contract(tmp_path / "a.pt").metadata.recommended_threshold == 0.5

    found = unfiltered(tmp_path / "a.pt")(ASTRONAUT)
    x1, y1, x2, y2 = found.boxes[0].tolist()
    labels = {
        "images": [{"id": 1, "file_name": ASTRONAUT.name, "height": 512, "width": 512}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}],
        "categories": [{"id": 1, "name": "person"}],
    }
    (tmp_path / "val.json").write_text(json.dumps(labels))
    command(*export, "--data", tmp_path / "val.json", "--images", ASTRONAUT.parent)
    assert "in place of" not in capsys.readouterr().out
    data = load_dataset(tmp_path / "val.json", images=ASTRONAUT.parent)
    best = evaluate(open_engine(tmp_path / "a.pt"), data.records, data.labels)["threshold"]["score"]
    assert read_contract(tmp_path / "a.pt").metadata.recommended_threshold == pytest.approx(best, abs=0.002)
    assert best > 0.55


@pytest.mark.full
def test_timms_swin_is_exported_at_the_size_of_its_samples_as_a_run_does_it(tmp_path, monkeypatch):
    def stop(writer, contract, path):
        raise InterruptedError(f"size {contract.preset.size}")

    monkeypatch.setattr("zoo.export.writer.Writer.write", stop)  # the capture would take a minute
    (tmp_path / "a.yaml").write_text(f"base: {LITE['faster']}\nbackbone: timm/swin_tiny_patch4_window7_224")
    with pytest.raises(InterruptedError, match=r"size \(120, 160\)"):
        zoo.export_model(
            resolve(tmp_path / "a.yaml", None), tmp_path / "a.onnx", samples=[photo(120, 90), photo(80, 160)]
        )


def test_info_and_the_model_card_name_the_tiles_and_the_bands(tmp_path, capsys):
    checkpoint = run_checkpoint(tmp_path, settings=BANDS, tile=192)
    command("info", checkpoint)
    info = capsys.readouterr().out
    assert "tiles of 192×192 pixels" in info and "accepts int16 images with 2 bands" in info
    write_model_card(tmp_path / "best.onnx", None, read_checkpoint_metadata(checkpoint), [])
    metadata = (tmp_path / "README.md").read_text("utf-8")
    assert "tiles of 192×192 pixels" in metadata and "2 bands of int16 pixels" in metadata
    assert "RGB" not in metadata and '("image.tif")' in metadata


@pytest.mark.full
@pytest.mark.parametrize("family", ["mask", "keypoint"])
def test_a_trained_model_without_its_head_gives_its_boxes(tmp_path, family):
    expected = eager(small("faster"), photo())
    headless = zoo.load_model(run_checkpoint(tmp_path, family), heads=[])
    assert_agree(eager(headless, photo()), eager(mini("faster"), photo()))
    torch.save(small(family).state_dict(), tmp_path / "bare.pth")
    assert_agree(eager(zoo.create_model(LITE[family], tmp_path / "bare.pth", heads=[], **SMALL), photo()), expected)


def test_a_file_without_the_head_is_validated_against_the_whole_checkpoint(tmp_path, capsys):
    command("convert", run_checkpoint(tmp_path, "mask"), "--set", "heads=[]", "-o", tmp_path / "boxes.onnx")
    command("validate", tmp_path / "boxes.onnx", "--samples", CAMERA)
    assert "agree with eager" in capsys.readouterr().out


def test_bare_weights_with_a_name_get_a_note_of_what_is_assumed(tmp_path):
    model = zoo.create_model(LITE["faster"], anchor_sizes=[[16], [32], [64], [128], [256]])
    torch.save(model.state_dict(), tmp_path / "a.pth")
    with pytest.warns(UserWarning, match=rf"bare weights, so these are the settings of {LITE['faster']}: anchor_sizes"):
        zoo.create_model(LITE["faster"], tmp_path / "a.pth")
    with pytest.warns(UserWarning, match=r"bare weights, so [^;]*: aspect_ratios"):
        zoo.create_model(LITE["faster"], tmp_path / "a.pth", anchor_sizes=model._metadata.spec.anchors.sizes)


def test_anchors_that_the_name_cannot_supply_are_noted_as_torchvisions(tmp_path):
    settings = {"neck": "none", "returned_layers": [4], "anchor_sizes": [[8, 16, 32, 64, 128]]}
    torch.save(zoo.create_model(LITE["faster"], None, **settings).state_dict(), tmp_path / "a.pth")
    with pytest.warns(UserWarning, match=r"torchvision's defaults: anchor_sizes = \(\(32.0, 64.0,"):
        zoo.create_model(LITE["faster"], tmp_path / "a.pth")


def test_loading_a_second_checkpoint_into_the_same_modules_leaves_the_first_model(tmp_path):
    first = run_checkpoint(tmp_path, settings={"own_modules": ["box_head"]})
    halved = {key: value / 2 if "box_head" in key else value for key, value in mini("faster").state_dict().items()}
    write_checkpoint(tmp_path / "second.safetensors", halved, read_checkpoint_metadata(first))
    head = copy.deepcopy(mini("faster").roi_heads.box_head)

    model = zoo.load_model(first, box_head=head)
    second = zoo.load_model(tmp_path / "second.safetensors", box_head=head)
    assert model.roi_heads.box_head is head
    assert_agree(eager(model, photo()), eager(mini("faster"), photo()))
    torch.testing.assert_close(second.state_dict(), halved)
