import copy
from contextlib import suppress

import numpy as np
import pytest
import torch
from support import BOTH, CAMERA, OF_TORCHVISION, SMALL, lite, photo, tensor
from twins import REDUCED, assert_like_torchvision, conditioned, stock, torchvision_lite

import zoo
from zoo.checkpoints.tensor_checks import shapes_of
from zoo.data import load_dataset
from zoo.evaluation import score
from zoo.live_models.torchvision_settings import torchvision_metadata
from zoo.media.images import read_image
from zoo.registry.image_sizes import resized_size

# The other three lack a head of one of these, or have other sizes and thresholds.
WITH_EVERY_OFFICIAL_LAYER = ["maskrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn_v2", "keypointrcnn_resnet50_fpn"]
WITH_EVERY_OFFICIAL_LAYER += ["fasterrcnn_mobilenet_v3_large_fpn"]


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.full
def test_lite_detections_for_a_list_of_mixed_sizes():
    images = [tensor(photo(480, 640)), tensor(photo(512, 384, CAMERA))]
    pairs = zip(lite("maskkeypoint")(images), torchvision_lite("maskkeypoint")(images), strict=True)
    offsets = torch.cat([assert_like_torchvision(ours, theirs, least=5) for ours, theirs in pairs])
    assert (offsets > 1).sum() <= 0.01 * len(offsets)


@pytest.mark.parametrize("name", OF_TORCHVISION)
def test_each_official_model_has_torchvisions_settings_and_tensors(name, monkeypatch):
    for initialiser in ("kaiming_uniform_", "kaiming_normal_"):  # most of the time, for values that nothing reads
        monkeypatch.setattr(torch.nn.init, initialiser, lambda values, *_, **__: values.data.zero_())
    ours, theirs = zoo.create_model(name, None, trainable_backbone_layers=3), stock(name)
    assert shapes_of(ours.state_dict()) == shapes_of(theirs.state_dict())
    described = torchvision_metadata(theirs, custom_parts=())
    assert (described.name, described.spec.override({"trainable_backbone_layers": 3})) == (name, ours._describe().spec)


@pytest.mark.full
@pytest.mark.parametrize("name", WITH_EVERY_OFFICIAL_LAYER)
def test_official_architectures_are_converted_and_their_state_dicts_load_strictly_both_ways(name):
    ours, theirs = conditioned(name, **REDUCED), stock(name, **REDUCED)
    theirs.load_state_dict(ours.state_dict())
    ours.load_state_dict(theirs.state_dict())
    image = [tensor(photo(384, 512))]
    expected = theirs(image)[0]
    offsets = assert_like_torchvision(ours(image)[0], expected, least=10)
    sides = expected["boxes"][:, 2:] - expected["boxes"][:, :2]
    assert expected["scores"].std() > 0.002 and sides.std(0).min() > 10
    assert (offsets > 1).sum() <= 0.01 * len(offsets)
    assert not zoo.from_torchvision(theirs)._describe().spec.own_modules


@pytest.mark.full
def test_losses_and_gradients_with_sampling_made_equal(monkeypatch):
    monkeypatch.setattr(torch, "randperm", lambda count, **_: torch.arange(count))
    generator = torch.Generator().manual_seed(0)
    images, targets = [tensor(photo(448, 448)), tensor(photo(448, 560, CAMERA))], []
    for image in images:
        boxes = torch.tensor([[20.5, 15, 330, 440], [200, 100, 260, 230], [300, 300, 340, 350]])
        keypoints = boxes[:, None, :2] + (torch.rand(3, 17, 2, generator=generator) * 1.2 - 0.1) * (
            boxes[:, None, 2:] - boxes[:, None, :2]
        )
        keypoints = torch.cat([keypoints, torch.randint(3, (3, 17, 1), generator=generator)], 2)
        masks = torch.stack([image[i] > 0.5 for i in range(3)]).to(torch.uint8)
        targets.append(
            {"boxes": boxes, "labels": torch.ones(3, dtype=torch.int64), "masks": masks, "keypoints": keypoints}
        )
    models = zoo.create_model(BOTH, **SMALL).train(), torchvision_lite("maskkeypoint", **SMALL).train()
    with torch.enable_grad():
        ours, theirs = (model(images, copy.deepcopy(targets)) for model in models)
        (sum(ours.values()) + sum(theirs.values())).backward()
    assert len(theirs) == 6 and min(theirs.values()) > 0.001
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    for key, parameter in models[0].named_parameters():
        if parameter.requires_grad:
            expected = models[1].get_parameter(key).grad
            assert (parameter.grad - expected).norm() <= 0.01 * expected.norm() + 1e-6, key


@pytest.mark.full
def test_from_torchvision_takes_the_settings_and_refuses_what_it_would_get_wrong():
    theirs = torchvision_lite("faster", box_score_thresh=0.2, box_nms_thresh=0.3, image_mean=[0.4, 0.4, 0.4], **SMALL)
    image = [tensor(photo(448, 448))]
    assert_like_torchvision(zoo.from_torchvision(theirs)(image)[0], theirs(image)[0])
    theirs.rpn.box_coder.weights = (2.0, 2.0, 1.0, 1.0)
    with pytest.raises(zoo.ZooError, match="rpn computes a different output"):
        zoo.from_torchvision(theirs)


def same_resize(record, spec):
    """torchvision's floating-point rule is a pixel off for some sizes."""
    sides = record.height, record.width
    scale = min(spec.transform.min_size[-1] / min(sides), spec.transform.max_size / max(sides))
    return [int(side * scale) for side in sides] == resized_size(
        *sides, spec.transform.min_size[-1], spec.transform.max_size
    )


def torchvision_gives_it_under_a_nudge(ours, theirs, image):
    """Only then is a difference a tie: a nudge that changes torchvision's result in some other way shows nothing."""
    for seed, size in enumerate([1e-5, 4e-5, 4e-6, 1e-4] * 2):
        noise = size * torch.randn(image.shape, generator=torch.Generator().manual_seed(seed))
        for nudged in (image + noise, image - noise):
            with suppress(AssertionError):
                assert_like_torchvision(ours, theirs([nudged])[0], least=0)
                return True
    return False


def test_a_wrong_box_is_not_taken_for_a_tie_with_torchvision():
    theirs, image = torchvision_lite("faster", min_size=96, max_size=96), tensor(photo(192, 192))
    found = theirs([image])[0]
    assert torchvision_gives_it_under_a_nudge(found, theirs, image)
    found["boxes"][0] += 0.2
    assert not torchvision_gives_it_under_a_nudge(found, theirs, image)


def compare_on_coco(theirs, shared, count):
    """Compare a trained model with its conversion. Return both sides' results, and what scoring them needs."""
    ours = zoo.from_torchvision(theirs)
    dataset = load_dataset(shared / "data/coco/annotations/person_keypoints_val.json")
    records = [record for record in dataset.records if same_resize(record, ours._describe().spec)]
    records = records[:count]
    offsets, results, ties = [], ([], []), 0
    for record in records:
        image = [tensor(read_image(record.path))]
        outputs = ours(image)[0], theirs(image)[0]
        try:
            offsets.append(assert_like_torchvision(*outputs, least=0))
        except AssertionError:
            assert torchvision_gives_it_under_a_nudge(outputs[0], theirs, image[0]), record.path
            ties += 1
        for side, output in zip(results, outputs, strict=True):
            fields = [
                output[key].numpy() if key in output else None for key in ("boxes", "scores", "labels", "", "keypoints")
            ]
            side.append(zoo.Result(*fields, (record.height, record.width), ours._describe().labels))
    detections, offsets = sum(map(len, results[1])), torch.cat(offsets)
    print(f"{detections} detections, {ties} ties, {(offsets > 1).sum()} of {len(offsets)} keypoints off")
    assert detections > 5 * len(records) and ties <= max(1, 0.01 * len(records))
    assert (offsets > 1).sum() <= 0.01 * len(offsets)
    return results, records, dataset.labels


@pytest.mark.full
def test_the_trained_lite_model_with_both_heads_on_coco(reference, shared):
    theirs, with_masks = (reference.build(f"{family}rcnn_resnet18_fpn_lite") for family in ("keypoint", "mask"))
    for layer in ("mask_roi_pool", "mask_head", "mask_predictor"):
        setattr(theirs.roi_heads, layer, getattr(with_masks.roi_heads, layer))
    results, records, labels = compare_on_coco(theirs, shared, 4)
    both = [score(side, records, labels, labels)["keypoints"]["AP"] for side in results]
    print("keypoint AP", both)
    assert both[1] > 0.05 and np.ptp(both) <= 0.003


@pytest.mark.full
def test_a_trained_resnet50_of_91_classes_on_coco(reference, shared):
    theirs = reference.build("maskrcnn_resnet50_fpn")
    theirs.transform.min_size, theirs.transform.max_size = (400,), 667
    theirs.rpn._post_nms_top_n["testing"], theirs.roi_heads.detections_per_img = 300, 20
    compare_on_coco(theirs, shared, 1)
