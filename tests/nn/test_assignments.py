"""An assignment to a model takes effect or raises, and a checkpoint keeps it or refuses it."""

import copy
from operator import attrgetter

import pytest
import torch
from support import LITE, MINI, SMALL, assert_agree, differences, eager, mini, photo, small, tensor
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.rpn import RPNHead
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import MultiScaleRoIAlign
from twins import assert_like_torchvision, torchvision_lite

import zoo

TARGET = {"boxes": torch.tensor([[20.0, 15, 360, 370]]), "labels": torch.tensor([1])}


def assigned(place, value):
    model = copy.deepcopy(mini("faster"))
    owner, _, name = place.rpartition(".")
    setattr(attrgetter(owner)(model) if owner else model, name, value)
    return model


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("rpn.anchor_generator", AnchorGenerator(), "has 1 level, but the model has 5"),
        ("roi_heads.box_roi_pool", MultiScaleRoIAlign(["res4"], 7, 2), "reads the levels"),
        ("transform._skip_resize", True, "Nothing reads"),
        ("transform", GeneralizedRCNNTransform(200, 300, [0] * 3, [1] * 3), "cannot be torchvision's"),
        ("transform.min_size", "large", "min_size must be a whole number"),
        ("roi_heads.score_threshold", 0.5, "Did you mean score_thresh"),
        ("roi_heads.box_predictor.num_classes", 5, "Nothing reads"),
        ("rpn.post_nms_top_n", 10, "Nothing reads"),
        ("backbone.body.return_layers", {}, "Nothing reads"),
        ("backbone.out_channels", 256, "follows from the layers"),
        ("box_score_thresh", 0.5, "Did you mean roi_heads.score_thresh"),
        ("num_classes", 5, "Nothing reads"),
    ],
)
def test_an_assignment_that_would_do_nothing_raises(place, value, message):
    with pytest.raises(zoo.ZooError, match=message):
        assigned(place, value)


def test_users_keep_things_of_their_own_on_a_model():
    assert assigned("class_names", ["a"]).class_names == ["a"] and assigned("num_classes", 2).num_classes == 2


@pytest.mark.parametrize(
    ("place", "value", "setting"),
    [
        pytest.param("transform.min_size", 160, "min_size", id="v5"),
        ("transform.antialias", True, "resize_antialias"),
        ("rpn.min_size", 60, "rpn_min_size"),
    ],
)
def test_an_assigned_setting_takes_effect_and_is_saved(tmp_path, place, value, setting):
    model = assigned(place, value)
    found = eager(model, photo())
    assert list(differences(found, eager(mini("faster"), photo())))
    assert_agree(found, eager(zoo.create_model(MINI["faster"], **{setting: value}), photo()))
    zoo.save_model(model, tmp_path / "a.safetensors")
    assert_agree(eager(zoo.load_model(tmp_path / "a.safetensors"), photo()), found)


@pytest.mark.parametrize(
    ("place", "value"), [("rpn.limit_shrinking", True), ("transform.rounds_to_nearest", True), ("rpn.sampler", None)]
)
def test_an_attribute_that_no_setting_stores_is_refused_on_saving(tmp_path, place, value):
    with pytest.raises(zoo.ZooError, match=f"cannot be saved: {place.replace('.', ' has ')}"):
        zoo.save_model(assigned(place, value), tmp_path / "a.safetensors")


@pytest.mark.full
@torch.no_grad()
def test_torchvisions_parts_do_what_they_do_there_and_are_saved(tmp_path):
    parts = {
        "rpn.anchor_generator": AnchorGenerator(((24,), (48,), (96,), (192,), (384,)), ((0.6, 1.0, 2.5),) * 5),
        "roi_heads.box_roi_pool": MultiScaleRoIAlign(["1", "2", "3"], 7, 0, canonical_scale=100),
        "roi_heads.mask_roi_pool": MultiScaleRoIAlign(["0", "1", "2", "3"], 28, 2),
        "transform.fixed_size": (256, 160),
    }
    image = [tensor(photo(448, 448))]
    ours, theirs = copy.deepcopy(small("mask")), torchvision_lite("mask", **SMALL)
    (expected,) = theirs(image)
    for place, value in parts.items():
        owner, _, name = place.rpartition(".")
        for model in (ours, theirs):
            setattr(attrgetter(owner)(model), name, copy.deepcopy(value))
        without_it, expected = expected, theirs(image)[0]
        assert_like_torchvision(ours(image)[0], expected)
        with pytest.raises(AssertionError):
            assert_like_torchvision(without_it, expected)
    zoo.save_model(ours, tmp_path / "a.safetensors")
    assert_like_torchvision(zoo.load_model(tmp_path / "a.safetensors")(image)[0], expected)


def test_more_anchors_need_a_head_for_them(tmp_path):
    model = assigned("rpn.anchor_generator", AnchorGenerator(((32, 48),) * 5, ((0.5, 1.0, 2.0),) * 5))
    with pytest.raises(zoo.ZooError, match=r"6 anchors for each cell.*RPNHead\(16, 6\)"):
        model([tensor(photo())])
    model.rpn.head = RPNHead(model.backbone.out_channels, model.rpn.anchor_generator.num_anchors_per_location()[0])
    assert model([tensor(photo())], [TARGET])["loss_objectness"] > 0
    zoo.save_model(model, tmp_path / "a.safetensors")
    assert zoo.load_model(tmp_path / "a.safetensors").rpn.head.cls_logits.weight.equal(model.rpn.head.cls_logits.weight)


@torch.no_grad()
def test_the_transform_is_called_as_torchvisions_is():
    images = [tensor(photo(448, 448)), tensor(photo(300, 600))]
    (ours, targets), (theirs, _) = (
        small("faster").transform(images),
        torchvision_lite("faster", **SMALL).transform(images),
    )
    assert targets is None and ours.image_sizes == theirs.image_sizes
    torch.testing.assert_close(ours.tensors, theirs.tensors, atol=1e-4, rtol=0)
    with pytest.raises(zoo.ZooError, match=r"call model\(images, targets\)"):
        small("faster").transform(images, [TARGET, TARGET])


@torch.no_grad()
def test_a_whole_model_compiles_as_torchvisions_does(tmp_path):
    model, images = mini("maskkeypoint"), [tensor(photo()), tensor(photo(300, 200))]
    torch.jit.script(model).save(tmp_path / "a.pt")
    losses, results = torch.jit.load(tmp_path / "a.pt")(images)
    assert losses == {}
    for found, expected in zip(results, model(images), strict=True):
        assert_like_torchvision(found, expected)
    with pytest.raises(zoo.ZooError, match=r"Call model\.eval"):
        torch.jit.script(copy.deepcopy(model).train())


def test_half_precision_keeps_a_variance_that_it_cannot_hold(tmp_path):
    model = zoo.create_model(LITE["faster"], bn_eps=0, min_size=128, max_size=160, rpn_post_nms_top_n_test=20)
    for key, variances in model.named_buffers():
        if key.endswith("running_var"):
            variances += 1e-5
    block = model.backbone.body.layer1[0]
    block.conv1.weight.data[0] = 0  # a dead channel, as ImageNet's ResNet-50 has
    block.bn1.running_mean[0] = 0
    block.bn1.running_var[0] = 1e-13
    with torch.no_grad():
        (expected,) = model([tensor(photo())])
        (found,) = model.half()([tensor(photo())])
    assert expected["scores"][0] > 0.5
    torch.testing.assert_close(found["boxes"][0], expected["boxes"][0], atol=3, rtol=0)

    torch.save({key: values.half() for key, values in model.state_dict().items()}, tmp_path / "a.pth")
    with pytest.raises(zoo.ZooError, match=r"layer1\.0\.bn1 has a variance of 0"):
        zoo.create_model(LITE["faster"], tmp_path / "a.pth", bn_eps=0, **SMALL)([tensor(photo())])


def test_a_model_that_was_never_put_in_training_mode_learns_as_if_it_were():
    def losses(model):
        torch.manual_seed(1)
        return [sum(model([tensor(photo())], [TARGET]).values()).item() for _ in range(2)]

    model = zoo.create_model(MINI["faster"], min_size=[128, 160, 192], max_size=256)
    first, second = losses(model)
    assert first != second and [first, second] == pytest.approx(losses(model.train()))
    with torch.no_grad():
        assert len(set(losses(model.eval()))) == 1
    with pytest.warns(UserWarning, match=r"batch norms keep their statistics.*model\.train"):
        zoo.create_model(MINI["faster"], backbone_norm="batch")([tensor(photo())], [TARGET])
