"""A detector is any set of heads after one or more box stages."""

import copy
import json

import numpy as np
import pytest
import torch
from support import BOTH, MINI, MINI_BOTH, SMALL, assert_agree, command, eager, mini, photo, tensor, unfiltered
from test_eager import NOTHING, person
from torch import nn
from twins import assert_like_torchvision, torchvision_lite

import zoo
from zoo.media.output_kinds import BoxMap

CASCADE = {"cascade_iou_thresh": [0.6, 0.7]}


def test_both_heads_give_exactly_what_the_single_models_give():
    both = eager(mini("maskkeypoint"), photo())
    assert list(both) == ["boxes", "scores", "labels", "masks", "keypoints"] and len(both["scores"]) >= 5
    for family in ("mask", "keypoint"):
        for name, values in eager(mini(family), photo()).items():
            np.testing.assert_array_equal(both[name], values)


def test_a_result_with_both_heads_draws_and_writes_both():
    both, masks, keypoints = (unfiltered(name)(photo()) for name in (MINI_BOTH, MINI["mask"], MINI["keypoint"]))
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
    theirs = torchvision_lite("maskkeypoint", **SMALL)
    ours, image = zoo.from_torchvision(theirs), [tensor(photo(448, 448))]
    assert ours._metadata.name == BOTH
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
    zoo.save_model(zoo.create_model(MINI_BOTH, **settings), tmp_path / "a.safetensors")
    command("info", tmp_path / "a.safetensors", "--json")
    document = json.loads(capsys.readouterr().out)
    assert (document["spec"]["family"], document["format_version"]) == (family, 5)
    assert zoo.load_model(tmp_path / "a.safetensors")._metadata.spec == mini("maskkeypoint")._metadata.spec.override(
        settings
    )


def test_a_head_that_is_set_to_none_is_switched_off_and_one_that_is_assigned_runs(tmp_path):
    model = zoo.create_model(MINI_BOTH, heads=["mask"])
    model.roi_heads.mask_head = model.roi_heads.mask_predictor = None
    for layer in ("keypoint_head", "keypoint_predictor"):
        setattr(model.roi_heads, layer, getattr(mini("keypoint").roi_heads, layer))
    assert list(model([tensor(photo())])[0]) == ["boxes", "labels", "scores", "keypoints", "keypoints_scores"]
    zoo.save_model(model, tmp_path / "a.safetensors")
    assert_agree(eager(zoo.load_model(tmp_path / "a.safetensors"), photo()), eager(mini("keypoint"), photo()))


def test_a_family_that_contradicts_the_heads_is_named():
    with pytest.raises(zoo.ZooError, match=r"family is mask, but heads is \['keypoint'\]"):
        zoo.create_model(MINI_BOTH, family="mask", heads=["keypoint"])
    with pytest.raises(zoo.ZooError, match=r"Unknown head 'masks'\. Did you mean mask"):
        zoo.create_model(MINI_BOTH, heads=["masks"])


@torch.no_grad()
def test_each_stage_of_a_cascade_refines_the_boxes_of_the_one_before():
    model = zoo.create_model(MINI["faster"], **CASCADE)
    plain = eager(mini("faster"), photo())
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
    model = zoo.create_model(MINI_BOTH, **CASCADE, box_batch_size_per_image=32).train()
    losses = model([tensor(photo(224, 300))], targets)
    assert {"loss_mask", "loss_keypoint", "loss_classifier_2", "loss_box_reg_3"} < set(losses) and len(losses) == 10
    sum(losses.values()).backward()
    gradients = [parameter.grad for parameter in model.roi_heads.parameters()]
    assert all(each.isfinite().all() for each in gradients)
    assert targets[0] is NOTHING or all(each.any() for each in gradients)


def test_the_heads_are_kept_between_calls_and_follow_a_layer_that_is_replaced():
    roi_heads = copy.deepcopy(mini("mask").roi_heads)
    (head,) = roi_heads.second_stage().heads
    assert roi_heads.second_stage().heads[0] is head and head.predictor is roi_heads.mask_predictor
    for replace in (setattr, nn.Module.add_module):
        replace(roi_heads, "mask_predictor", layer := nn.Identity())
        assert roi_heads.second_stage().heads[0].predictor is layer


def test_the_heads_follow_the_mode_and_leave_that_of_their_layers():
    roi_heads = copy.deepcopy(mini("mask").roi_heads)
    assert not roi_heads.eval().second_stage().heads[0].training
    roi_heads.train().mask_head.eval()
    (head,) = roi_heads.second_stage().heads
    assert head.training and head.predictor.training and not head.head.training


@pytest.mark.parametrize("blends", [True, False])
def test_maps_in_a_box_are_cut_with_it_and_joined_where_each_tile_reaches(blends):
    output = BoxMap("maps", (2, 4, 4), blends=blends)
    steps = np.broadcast_to(np.float32([[[1, 1, 2, 2]], [[3, 3, 4, 4]]]), (1, 2, 4, 4))
    cut = output.cut(steps, np.float32([[0, 0, 40, 10]]), (10, 20), (10, 20))
    assert (cut[0, :, :, :3] == np.float32([1, 3])[:, None, None]).all() and (cut[0, 0, 0, 3] > 1) == blends

    halves = np.float32([5, 7])[:, None, None, None] * np.ones((2, 2, 4, 4), np.float32)
    boxes = np.float32([[0, 0, 30, 10], [20, 0, 40, 10]])
    joined = output.joined(halves, boxes, np.float32([0.9, 0.8]), np.float32([0, 0, 40, 10]))
    assert joined[..., [0, 1, 3]] == pytest.approx(np.broadcast_to([5, 5, 7], (2, 4, 3)))
    assert (5.1 < joined[0, 0, 2] < 6) if blends else joined[0, 0, 2] == 5
