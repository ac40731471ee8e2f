import copy
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import CAMERA, LITE, MINI, MINI_BOTH, ROOT, SMALL, mini, photo, tensor

import zoo

NOTHING = {"boxes": torch.zeros(0, 4), "labels": torch.zeros(0, dtype=torch.int64)}


def person(height=224, width=300):
    masks = torch.zeros(1, height, width, dtype=torch.uint8)
    masks[:, 20:200, 30:180] = 1
    keypoints = torch.tensor([100.0, 100, 2]).repeat(1, 17, 1)
    return {
        "boxes": torch.tensor([[30.0, 20, 180, 200]]),
        "labels": torch.tensor([1]),
        "masks": masks,
        "keypoints": keypoints,
    }


def test_the_networks_know_nothing_of_export():
    sources = list((ROOT / "zoo" / "nn").rglob("*.py"))
    branch = re.compile(
        r"is_scripting|is_tracing|is_exporting|is_compiling|torch\.(jit|onnx|export)|in_onnx_export|in_torch_export"
    )
    assert len(sources) > 10 and [path.name for path in sources if branch.search(path.read_text())] == []


@torch.no_grad()
def test_uint8_grey_and_batchless_tensors_are_handled():
    model, image = zoo.create_model(MINI["faster"]), tensor(photo(path=CAMERA))
    expected = model([image])
    assert len(expected[0]["scores"])
    for form in (image, image[None], [image[:1]], [(image * 255).round().to(torch.uint8)], [image.double()]):
        torch.testing.assert_close(model(form), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        ([torch.rand(4, 9, 9)], "RGBA"),
        ([torch.rand(9, 9, 3)], "channels seem to be last"),
        ([torch.rand(3, 9, 9) * 255], "divide by 255"),
        ([torch.full((3, 9, 9), torch.nan)], "holds the value nan"),
        ([photo()], "not a tensor"),
        ([], "one or more"),
    ],
)
def test_other_inputs_are_named(images, cause):
    with pytest.raises(zoo.ZooError, match=cause):
        mini("faster")(images)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"boxes": torch.tensor([[5.0, 5, 5, 9]])}, "positive sides"),
        ({"labels": torch.tensor([2])}, "label 2 is not from 1 to 1"),
        ({"masks": torch.zeros(1, 5, 5)}, "'masks' has shape"),
    ],
)
def test_bad_targets_are_named(change, cause):
    with pytest.raises(zoo.ZooError, match=cause):
        mini("mask")([tensor(photo(224, 300))], [person() | change])


def test_threads_share_a_model_that_keeps_no_state():
    model = zoo.create_model(MINI["mask"])
    images = [tensor(photo(*size)) for size in [(300, 400), (400, 300), (512, 512), (200, 350)]]
    detect = torch.no_grad()(lambda image, model=model: model([image]))
    expected = [detect(image, copy.deepcopy(model)) for image in images]
    before = copy.deepcopy((model.state_dict(), [sorted(vars(module)) for module in model.modules()]))
    detect(tensor(photo(64, 2000)))
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(detect, images * 2)), expected * 2, atol=1e-3, rtol=0)
    assert all(len(each[0]["scores"]) for each in expected)
    torch.testing.assert_close(model.state_dict(), before[0], atol=0, rtol=0)
    assert [sorted(vars(module)) for module in model.modules()] == before[1]


@torch.no_grad()
def test_the_heads_see_no_padding_rows():
    model, rows = zoo.create_model(MINI["mask"], box_score_thresh=0.3), []
    model.roi_heads.mask_head.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    found = model([tensor(photo()), tensor(photo(path=CAMERA))])
    assert rows == [sum(len(each["scores"]) for each in found)] and 2 <= rows[0] < 50


@pytest.mark.parametrize("family", LITE)
@pytest.mark.parametrize("targets", [[NOTHING, NOTHING], [NOTHING, person()]], ids=["empty", "mixed"])
def test_images_without_objects_train_the_background(family, targets):
    model = zoo.create_model(MINI[family]).train()
    losses = model([tensor(photo(224, 300))] * 2, targets)
    sum(losses.values()).backward()
    assert all(loss.isfinite() for loss in losses.values()) and losses["loss_classifier"] > 0
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.requires_grad)
    if targets[1] is NOTHING:  # descent raises the background's logit and lowers objectness
        assert model.roi_heads.box_predictor.cls_score.bias.grad[0] < 0 < model.rpn.head.cls_logits.bias.grad.sum()


def test_a_crowd_is_never_a_positive_and_an_object_without_a_mask_trains_its_box():
    # Every proposal is learnt from, so that no random sample decides.
    model = zoo.create_model(MINI["mask"], box_batch_size_per_image=400, rpn_post_nms_top_n_train=300)
    image = [tensor(photo(224, 300))]
    crowd = model(image, [person() | {"iscrowd": torch.tensor([1])}])
    assert crowd["loss_box_reg"] == crowd["loss_rpn_box_reg"] == crowd["loss_mask"] == 0
    assert crowd["loss_classifier"] < model(image, [NOTHING])["loss_classifier"]
    bare = model(image, [person() | {"masks": torch.zeros(1, 224, 300)}])
    assert bare["loss_mask"] == 0 < bare["loss_box_reg"]


@torch.no_grad()
def test_validation_losses_repeat_and_change_nothing():
    model = zoo.create_model(MINI["mask"], backbone_norm="batch")
    before, batch = copy.deepcopy(model.state_dict()), ([tensor(photo(224, 300))], [person()])
    first = model(*batch)
    assert first["loss_mask"] > 0 and first == model(*batch)
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


@pytest.mark.full
def test_a_step_under_autocast_has_the_losses_of_fp32():
    model, batch = zoo.create_model(MINI_BOTH), ([tensor(photo(224, 300))], [person()])
    with torch.autocast("cpu", torch.bfloat16):
        losses = model(*batch)
    sum(losses.values()).backward()
    torch.testing.assert_close(losses, model(*batch), atol=0.02, rtol=0.1)
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.requires_grad)


@pytest.mark.full
def test_a_torchvision_training_loop_with_swapped_predictors(tmp_path):
    from torchvision import tv_tensors
    from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
    from torchvision.models.detection.mask_rcnn import MaskRCNNPredictor

    torch.manual_seed(0)
    model = zoo.create_model(LITE["mask"], **SMALL, box_batch_size_per_image=64).train()
    model.roi_heads.box_predictor = FastRCNNPredictor(model.roi_heads.box_predictor.cls_score.in_features, 4)
    model.roi_heads.mask_predictor = MaskRCNNPredictor(model.roi_heads.mask_predictor.conv5_mask.in_channels, 32, 4)
    target = person() | {"labels": torch.tensor([3]), "image_id": 7}
    target["boxes"] = tv_tensors.BoundingBoxes(target["boxes"], format="XYXY", canvas_size=(224, 300))
    optimiser, losses = torch.optim.SGD([each for each in model.parameters() if each.requires_grad], 0.002), []
    for _ in range(4):
        losses.append(sum(model((tv_tensors.Image(tensor(photo(224, 300))),), (target,)).values()))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.8 * losses[0]
    zoo.save_model(model, tmp_path / "a.safetensors")
    assert len(zoo.load_model(tmp_path / "a.safetensors").label_names) == 4
