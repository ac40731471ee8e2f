"""The family oriented in eager PyTorch: its settings, its start from upright weights, its results and its losses."""

import copy
import math

import numpy as np
import pytest
import torch
from support import CAMERA, LITE, MINI, ORIENTED, SMALL, eager, mini, photo, tensor, turned_photo
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.rpn import RPNHead

import zoo
from zoo.boxes.rotated import enclosing_boxes, from_upright, rotated_iou
from zoo.registry.catalogue import find_spec

TARGET = {"rotated_boxes": torch.tensor([[180.0, 180, 280, 120, 0.6]]), "labels": torch.tensor([1])}
FORMS = {
    "oriented": {},
    "long side first": {"proposal_angles": "le90", "clip_centres": True, "final_nms_thresh": 0.3},
    "upright proposals": {"proposal_angles": "none"},
    "cascade": {"cascade_iou_thresh": [0.6], "roi_sampling_ratio": 0},
}


def person_on_grey():
    """Return an image in whose middle no box needs clipping."""
    return np.pad(photo(200, 200), [(100, 100), (100, 100), (0, 0)], constant_values=114)


@pytest.mark.parametrize("degrees", [-60, 45, 70])
def test_a_trained_model_follows_a_turned_person(degrees):
    found = eager(mini("oriented"), turned_photo(degrees))
    _, _, width, height, angle = found["rotated_boxes"][0]
    from_upright_person = np.degrees(angle) % 180 - 90
    assert found["scores"][0] > 0.7 and width > 1.8 * height and from_upright_person == pytest.approx(degrees, abs=15)


def test_boxes_enclose_the_rotated_ones_which_alone_cross_the_border():
    found = eager(mini("oriented"), photo(300, 200, CAMERA))
    rotated = found["rotated_boxes"]
    enclosing = enclosing_boxes(rotated)
    assert len(rotated) >= 3 and enclosing.min() < -5
    np.testing.assert_allclose(found["boxes"], enclosing.clip(0, [200, 300, 200, 300]), atol=1e-3)
    assert (rotated[:, 2] >= rotated[:, 3]).all() and (np.abs(rotated[:, 4]) <= np.float32(math.pi / 2)).all()
    assert np.triu(rotated_iou(rotated, rotated), 1).max() <= mini("oriented").roi_heads.nms_thresh + 0.01


@pytest.mark.parametrize(
    ("name", "settings", "stages"),
    [
        (ORIENTED, {"cascade_average": "scores"}, [0.6]),
        (LITE["mask"], {"family": "oriented"}, []),
        (LITE["faster"], {"family": "oriented", "proposal_angles": "none"}, []),
    ],
    ids=["by name", "from a mask model", "with upright proposals"],
)
def test_upright_weights_start_a_model_that_finds_their_boxes(name, settings, stages):
    upright = zoo.create_model(LITE["faster"], cascade_iou_thresh=stages, **SMALL)
    expected = eager(upright, person_on_grey())
    found = eager(zoo.create_model(name, **settings, **SMALL), person_on_grey())
    assert expected["scores"][0] > 0.8 and found["scores"][0] == pytest.approx(expected["scores"][0], abs=1e-3)
    np.testing.assert_allclose(found["rotated_boxes"][0], from_upright(expected["boxes"][0]), atol=0.05)


@pytest.mark.filterwarnings("ignore:.*keeps its own")
def test_any_checkpoint_or_cascade_is_a_start_also_as_the_named_models_weights(tmp_path):
    cascade = zoo.load_model(MINI["faster"], cascade_iou_thresh=[0.6], cascade_average="none")
    zoo.save_model(cascade, tmp_path / "cascade.safetensors")
    expected = eager(cascade, person_on_grey())["boxes"][0]
    for path in (MINI["faster"], tmp_path / "cascade.safetensors"):  # the first gains the named model's second stage
        found = eager(zoo.create_model(ORIENTED, weights=path), person_on_grey())["rotated_boxes"][0]
        np.testing.assert_allclose(found, from_upright(expected), atol=0.05)


@pytest.mark.parametrize(("average", "score"), [("none", 0.9), ("scores", 0.7)])
def test_a_cascade_without_averaging_gives_its_last_stages_score(average, score):
    model = zoo.load_model(MINI["oriented"], cascade_iou_thresh=[0.6], cascade_average=average)
    for predictor, probability in (model.roi_heads.box_predictor, 0.5), (model.roi_heads.box2_predictor, 0.9):
        predictor.cls_score.weight.data.zero_()
        predictor.cls_score.bias.data = torch.tensor([1 - probability, probability]).log()
    assert eager(model, person_on_grey())["scores"][0] == pytest.approx(score, abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*bare weights")
def test_a_checkpoint_and_a_bare_state_dict_keep_the_angles(tmp_path):
    model = zoo.create_model(ORIENTED, **SMALL)
    model.roi_heads.box2_predictor.bbox_pred.bias.data[9] = 6  # the angle of the class 1, times 20
    zoo.save_model(model, tmp_path / "a.safetensors")
    torch.save(model.state_dict(), tmp_path / "a.pth")
    for loaded in (zoo.load_model(tmp_path / "a.safetensors"), zoo.create_model(ORIENTED, tmp_path / "a.pth", **SMALL)):
        assert eager(loaded, person_on_grey())["rotated_boxes"][0, 4] == pytest.approx(0.3 - math.pi / 2, abs=1e-4)
    with pytest.raises(zoo.ZooError, match=f"It looks like {ORIENTED}[.]"):
        zoo.load_model(tmp_path / "a.pth")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_scripts_and_learns_an_angle(form):
    model = zoo.load_model(MINI["faster"], family="oriented", **FORMS[form])
    image = tensor(turned_photo(math.degrees(0.6) - 90))
    optimiser = torch.optim.Adam([*model.rpn.parameters(), *model.roi_heads.parameters()], 3e-3)
    model.backbone.requires_grad_(False)
    model.rpn._pre_nms_top_n["training"] = model.rpn._post_nms_top_n["training"] = 50
    for _ in range(40):
        optimiser.zero_grad()
        sum(model.train()([image], [TARGET]).values()).backward()
        optimiser.step()
    with torch.no_grad():
        (found,) = model.eval()([image])
        torch.testing.assert_close(torch.jit.script(model)([image])[1][0], found, atol=1e-3, rtol=0)
    assert zoo.ops.box_iou_rotated(found["rotated_boxes"][:1], TARGET["rotated_boxes"]) > 0.7


def test_the_losses_are_the_same_for_every_spelling_and_accept_an_empty_image():
    image = tensor(turned_photo(-55))
    respelled = TARGET | {"rotated_boxes": torch.tensor([[180.0, 180, 120, 280, 0.6 + 1.5 * math.pi]])}
    with torch.no_grad():
        losses = [mini("oriented")([image], [target]) for target in (TARGET, respelled)]
        empty = mini("oriented")([image], [{"rotated_boxes": torch.zeros(0, 5), "labels": torch.zeros(0)}])
    assert losses[0]["loss_box_reg"] > 0 == empty["loss_box_reg"] and empty["loss_classifier"] > 0
    torch.testing.assert_close(*losses, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"boxes": torch.ones(1, 4), "labels": torch.ones(1)}, "needs a tensor under 'rotated_boxes'"),
        (TARGET | {"rotated_boxes": torch.ones(1, 8)}, r"has shape \[1, 8\], not \[1, 5\]"),
        (TARGET | {"rotated_boxes": torch.tensor([[9.0, 9, 0, 4, 1]])}, "not x, y, width, height, angle"),
    ],
)
def test_a_wrong_target_is_named(target, message):
    with torch.no_grad(), pytest.raises(zoo.ZooError, match=message):
        mini("oriented")([tensor(photo())], [target])


def test_torchvisions_upright_parts_are_refused():
    model = copy.deepcopy(mini("oriented"))
    with pytest.raises(zoo.ZooError, match="knows no rotated boxes"):
        model.roi_heads.box_predictor = FastRCNNPredictor(64, 3)
    model.rpn.head = RPNHead(16, 3)
    with pytest.raises(zoo.ZooError, match="predicts upright boxes"):
        model([tensor(photo())])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"heads": ["mask"]}, "has no mask head"),
        ({"family": "faster", "rotated_boxes": True}, "Leave out one of the two"),
        ({"proposal_angles": "none", "cascade_iou_thresh": [0.6]}, "cannot be none"),
    ],
)
def test_settings_that_contradict_rotated_boxes_are_refused(settings, message):
    with pytest.raises(zoo.ZooError, match=message):
        find_spec(ORIENTED).override(settings)
