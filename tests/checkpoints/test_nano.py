"""The bundled nano models."""

import onnx
import pytest
import torch
from support import EDGE_OPERATORS, NANO, PHOTOS, ROOT, arrays, assert_agree, eager, photo, unfiltered

import zoo
from zoo.export.model_files import catalogue_file
from zoo.formats import read_contract
from zoo.registry.catalogue import manifests_of
from zoo.registry.state_hash import state_hash

BOTH = NANO["maskkeypoint"]


def test_its_weights_and_templates_stay_under_ten_megabytes():
    files = list((ROOT / "weights").glob("**/*fpn_nano*"))
    assert len(files) == 6 and sum(path.stat().st_size for path in files) < 10e6


@pytest.mark.parametrize("name", NANO.values())
def test_each_file_is_of_todays_weights_and_agrees_with_its_model(name):
    model, contract = zoo.create_model(name), read_contract(catalogue_file(name, "onnx"))
    assert contract.checkpoint_sha256 == state_hash(model.state_dict()), "run `make graphs`"
    assert "other_weights" not in contract.validation, "run `make graphs`"
    assert_agree(arrays(unfiltered(name)(photo())), eager(model, photo()), least=1)


def test_it_finds_the_astronaut_with_her_mask_and_her_nose():
    result = zoo.Predictor(BOTH)(photo(512, 512))
    assert result.names == ["person"]
    mask = result.pasted_masks()[0]
    assert mask[300, 200] and not mask[50, 450]
    assert result.keypoints[0, 0, :2] == pytest.approx((225, 125), abs=15)


def test_its_bare_weights_are_recognised(tmp_path):
    torch.save(zoo.create_model(BOTH).state_dict(), tmp_path / "bare.pth")
    with pytest.raises(zoo.ZooError, match=f"It looks like {BOTH}"):
        zoo.load_model(tmp_path / "bare.pth")


@pytest.mark.full
def test_its_edge_file_has_only_plain_operators(tmp_path):
    model = zoo.create_model(BOTH, min_size=224, max_size=320, box_detections_per_img=10)
    assert zoo.export_model(model, tmp_path / "edge.onnx", target="edge", size=(224, 320))["detections"] > 0
    assert {node.op_type for node in onnx.load(tmp_path / "edge.onnx").graph.node} <= EDGE_OPERATORS


@pytest.mark.full
def test_its_int8_file_is_valid(tmp_path):
    report = zoo.export_model(zoo.create_model(BOTH), tmp_path / "int8.onnx", precision="int8", samples=PHOTOS)
    assert report["means"]["box_iou"] > 0.8


@pytest.mark.full
def test_its_stated_ap_is_true(shared):
    scores = zoo.evaluate(BOTH, shared / "data/coco/annotations/person_keypoints_val.json")
    stated = manifests_of(BOTH)[0].models[BOTH]
    assert {kind: scores[kind]["AP"] for kind in stated} == pytest.approx(stated, abs=0.002)
