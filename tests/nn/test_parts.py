"""A detector is any set of heads after one or more box stages."""

import json
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import BOTH, LITE, SMALL, assert_agree, command, eager, lite, photo, small, tensor
from test_eager import NOTHING, person
from torch import nn
from twins import assert_like_torchvision, torchvision_lite

import zoo
from zoo.graph.template_index import templates
from zoo.nn.heads import Head
from zoo.registry.settings import HEADS, RegionSettings, setting

CASCADE = {"cascade_iou_thresh": [0.6, 0.7]}


def test_both_heads_give_exactly_what_the_single_models_give():
    both = eager(small("maskkeypoint"), photo())
    assert list(both) == ["boxes", "scores", "labels", "masks", "keypoints"] and len(both["scores"]) >= 5
    for family in ("mask", "keypoint"):
        for name, values in eager(small(family), photo()).items():
            np.testing.assert_array_equal(both[name], values)


def test_a_result_with_both_heads_draws_and_writes_both():
    both, masks, keypoints = (zoo.Predictor(name)(photo()) for name in (BOTH, LITE["mask"], LITE["keypoint"]))
    row = both.to_coco()[0]
    assert row["segmentation"] == masks.to_coco()[0]["segmentation"]
    assert row["keypoints"] == pytest.approx(keypoints.to_coco()[0]["keypoints"], abs=0.05)
    drawn = np.array(both.draw())
    x, y = both.keypoints[0, 0, :2].astype(int)  # the nose
    assert (drawn[y, x] == np.array(keypoints.draw())[y, x]).all() and (
        drawn[y, x] != np.array(masks.draw())[y, x]
    ).any()
    assert (drawn != photo()).any(2)[both.pasted_masks()[0]].mean() > 0.95


@torch.no_grad()
def test_a_torchvision_model_with_both_heads_is_converted():
    theirs, other = torchvision_lite("mask", **SMALL), torchvision_lite("keypoint").roi_heads
    for name in ("keypoint_roi_pool", "keypoint_head", "keypoint_predictor"):
        setattr(theirs.roi_heads, name, getattr(other, name))
    ours, image = zoo.from_torchvision(theirs), [tensor(photo(448, 448))]
    assert ours._card.name == BOTH
    assert assert_like_torchvision(ours(image)[0], theirs(image)[0], least=3).median() < 0.05


@pytest.mark.parametrize(
    ("settings", "family"),
    [
        ({"family": "keypoint"}, "keypoint"),
        ({"heads": []}, "faster"),
        ({"heads": "mask", "family": "mask"}, "mask"),
        ({"heads": ["keypoint", "mask"]}, "maskkeypoint"),
        ({"family": "faster", **CASCADE}, "faster"),
    ],
)
def test_family_and_heads_say_the_same(tmp_path, capsys, settings, family):
    zoo.save_model(zoo.create_model(BOTH, **settings), tmp_path / "a.safetensors")
    command("info", tmp_path / "a.safetensors", "--json")
    document = json.loads(capsys.readouterr().out)
    assert (document["spec"]["family"], document["format_version"]) == (family, 4)
    assert zoo.load_model(tmp_path / "a.safetensors")._card.spec == lite("maskkeypoint")._card.spec.override(settings)


def test_a_head_that_is_set_to_none_is_switched_off_and_one_that_is_assigned_runs(tmp_path):
    model = zoo.create_model(BOTH, heads=["mask"], **SMALL)
    model.roi_heads.mask_head = model.roi_heads.mask_predictor = None
    for layer in ("keypoint_head", "keypoint_predictor"):
        setattr(model.roi_heads, layer, getattr(small("keypoint").roi_heads, layer))
    assert list(model([tensor(photo())])[0]) == ["boxes", "labels", "scores", "keypoints", "keypoints_scores"]
    zoo.save_model(model, tmp_path / "a.safetensors")
    assert_agree(eager(zoo.load_model(tmp_path / "a.safetensors"), photo()), eager(small("keypoint"), photo()))


def test_a_family_that_contradicts_the_heads_is_named():
    with pytest.raises(zoo.ZooError, match=r"family is mask, but heads is \['keypoint'\]"):
        zoo.create_model(BOTH, family="mask", heads=["keypoint"])
    with pytest.raises(zoo.ZooError, match=r"Unknown head 'masks'\. Did you mean mask"):
        zoo.create_model(BOTH, heads=["masks"])


@torch.no_grad()
def test_each_stage_of_a_cascade_refines_the_boxes_of_the_one_before():
    model = zoo.create_model(LITE["faster"], **CASCADE, **SMALL)
    plain = eager(small("faster"), photo())
    assert np.abs(eager(model, photo())["boxes"][0] - plain["boxes"][0]).max() < 30

    # With later stages that move nothing and score everything a half, the first stage's boxes must come through.
    for predictor in (model.roi_heads.box2_predictor, model.roi_heads.box3_predictor):
        for parameter in predictor.parameters():
            parameter.zero_()
    found = eager(model, photo())
    np.testing.assert_allclose(found["boxes"][:3], plain["boxes"][:3], atol=1e-3)
    np.testing.assert_allclose(found["scores"][:3], (plain["scores"][:3] + 1) / 3, atol=1e-6)


@pytest.mark.parametrize("targets", [[NOTHING], [person()]], ids=["empty", "a person"])
def test_every_stage_and_head_has_a_loss_and_gets_gradients(targets):
    model = zoo.create_model(BOTH, **CASCADE, **SMALL, box_batch_size_per_image=32).train()
    losses = model([tensor(photo(224, 300))], targets)
    assert {"loss_mask", "loss_keypoint", "loss_classifier_2", "loss_box_reg_3"} < set(losses) and len(losses) == 10
    sum(losses.values()).backward()
    gradients = [parameter.grad for parameter in model.roi_heads.parameters()]
    assert all(each.isfinite().all() for each in gradients)
    assert targets[0] is NOTHING or all(each.any() for each in gradients)


@dataclass(frozen=True)
class EmbeddingSettings(RegionSettings):
    pool_size: int = setting(3, "embedding_pool_size")

    @property
    def outputs(self):
        return {"embeddings": (8,)}


class EmbeddingHead(Head):
    """All that a third head has to write."""

    @classmethod
    def new_layers(cls, settings, channels):
        return nn.Flatten(), nn.Linear(channels * settings.pool_size**2, 8)

    def decode(self, predictions, boxes, labels):
        return {"embeddings": predictions.tanh()}

    def read_target(self, target):
        return {"embeddings": target.tensor("embeddings", target.count, 8)[target.rows]}

    def loss(self, predictions, positives, loss_options):
        wanted = torch.cat([each.truth.head_targets["embeddings"][each.matched_idxs] for each in positives])
        return {"loss_embedding": (predictions.tanh() - wanted).square().mean()}


@pytest.mark.parametrize("suffix", [".pt", pytest.param(".onnx", marks=pytest.mark.full)])
def test_a_third_head_needs_its_own_file_and_its_settings(tmp_path, monkeypatch, suffix):
    assert templates()  # which are then read before the head exists, whichever tests ran earlier
    monkeypatch.setitem(sys.modules, "zoo.nn.heads.embedding", SimpleNamespace(EmbeddingHead=EmbeddingHead))
    monkeypatch.setitem(HEADS, "embedding", EmbeddingSettings)
    model = zoo.create_model(LITE["mask"], None, heads=["embedding", "mask"], **SMALL)
    model.load_state_dict(small("mask").state_dict(), strict=False)
    assert model([tensor(photo(224, 300))], [person() | {"embeddings": torch.ones(1, 8)}])["loss_embedding"] > 0

    zoo.save_model(model, tmp_path / "a.safetensors")
    report = zoo.export_model(tmp_path / "a.safetensors", tmp_path / f"a{suffix}", size=(240, 320), batch=1)
    assert report["largest_gaps"]["embeddings"] < 1e-3
    result = zoo.Predictor(tmp_path / f"a{suffix}")(photo(240, 320))
    assert_agree(result._outputs(), eager(model, photo(240, 320)), least=3)
    assert result.embeddings.std() > 0.01 and result.above(result.scores[1]).embeddings.shape == (2, 8)
