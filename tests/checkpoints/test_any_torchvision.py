"""torchvision R-CNNs as people build them: by settings where those describe them, and else with their own modules."""

import copy
import json
from collections import OrderedDict

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from shapes import TINY, write_shapes
from support import ASTRONAUT, SMALL, arrays, assert_agree, eager, photo, refusal, tensor, unfiltered
from torch import nn
from torchvision import models
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN, mobilenet_backbone, resnet_fpn_backbone
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelP6P7
from twins import REDUCED, assert_like_torchvision, condition, torchvision_lite

import zoo
from zoo.boxes.upright import box_iou
from zoo.library_warnings import quiet
from zoo.live_models import user_models
from zoo.registry.presets import NATIVE_OPSET
from zoo.resolving.resolve import resolve
from zoo.validation.report import Disagreement

RATIOS = (0.5, 1.0, 2.0)
IMAGE = photo(384, 512)

pytestmark = pytest.mark.filterwarnings("ignore:.*(reached the maximum|is shrunk)")


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def anchors(*sizes):
    return AnchorGenerator(tuple((size,) for size in sizes), (RATIOS,) * len(sizes))


def narrow_head(channels, side=7):
    return {"box_head": TwoMLPHead(channels * side**2, 64), "box_predictor": FastRCNNPredictor(64, 3)}


def resnet18(**options):
    return resnet_fpn_backbone(backbone_name="resnet18", weights=None, **options)


def tutorial():
    """The second model of torchvision's fine-tuning tutorial, with a narrower box head."""
    backbone = models.mobilenet_v2().features
    backbone.out_channels = 1280
    generator = AnchorGenerator(((32, 64, 128, 256, 512),), (RATIOS,))
    pooler = MultiScaleRoIAlign(["0"], 7, 2)
    return detection.FasterRCNN(
        backbone, rpn_anchor_generator=generator, box_roi_pool=pooler, **narrow_head(1280), **REDUCED
    )


def resnet_with_one_map():
    backbone = nn.Sequential(*list(models.resnet18().children())[:-3])
    backbone.out_channels = 256
    generator = AnchorGenerator(((32, 64, 128),), (RATIOS,))
    return detection.FasterRCNN(
        backbone, rpn_anchor_generator=generator, size_divisible=1, **narrow_head(256), **REDUCED
    )


def other_levels_and_poolers():
    backbone = resnet18(returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(512, 256))
    generator = AnchorGenerator(((24,), (48,), (96,), (192,), (384,)), ((1.0, 2.0), (0.5, 1.0), *[(0.7, 1.4)] * 3))
    return detection.MaskRCNN(
        backbone,
        rpn_anchor_generator=generator,
        box_roi_pool=MultiScaleRoIAlign(["1", "2", "p6"], 5, 0, canonical_scale=60, canonical_level=5),
        mask_roi_pool=MultiScaleRoIAlign(["0", "1"], 28, 3, canonical_scale=90),
        mask_head=MaskRCNNHeads(256, (16,), 1, norm_layer=nn.BatchNorm2d),
        mask_predictor=MaskRCNNPredictor(16, 8, 3),
        **narrow_head(256, 5),
        **REDUCED,
    )


def channels_at_a_fixed_size(count=4):
    backbone = resnet18(returned_layers=[1, 3])
    backbone.body.conv1 = nn.Conv2d(count, 64, 7, 2, 3, bias=False)
    pixels = {"image_mean": [0.4] * count, "image_std": [0.3] * count, "fixed_size": (200, 150)}
    return detection.FasterRCNN(
        backbone, rpn_anchor_generator=anchors(32, 64, 128), **narrow_head(256), **REDUCED, **pixels
    )


def grey():
    return channels_at_a_fixed_size(1)


def mobilenet_v2_with_a_pyramid():
    backbone = mobilenet_backbone(backbone_name="mobilenet_v2", weights=None, fpn=True, returned_layers=[2, 3, 5])
    return detection.FasterRCNN(backbone, rpn_anchor_generator=anchors(32, 64, 128, 256), **narrow_head(256), **REDUCED)


class TwoMaps(nn.Module):
    out_channels = 24

    def __init__(self):
        super().__init__()
        self.fine, self.coarse = nn.Conv2d(3, 24, 9, 8, 4), nn.Conv2d(24, 24, 3, 2, 1)

    def forward(self, images):
        fine = self.fine(images).tanh()
        return {"fine": fine, "coarse": self.coarse(fine)}


class Proposer(nn.Module):
    def __init__(self):
        super().__init__()
        self.both = nn.Conv2d(24, 15, 3, padding=1)

    def forward(self, levels: list[torch.Tensor]):
        outputs = [self.both(level) for level in levels]
        return [each[:, :3] for each in outputs], [each[:, 3:] * 0.3 for each in outputs]


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.kind, self.place = nn.Linear(40, 3), nn.Linear(40, 12)

    def forward(self, x):
        return self.kind(x) * 1.5, self.place(x) * 0.3


def all_of_its_own(**settings):
    """Its masks have 56 cells by a second upsampling, and its box pooler is not square."""
    upsampling = [nn.ConvTranspose2d(8, 8, 2, 2), nn.SiLU(), nn.ConvTranspose2d(8, 3, 2, 2)]
    return detection.MaskRCNN(
        TwoMaps(),
        rpn_anchor_generator=anchors(32, 96),
        rpn_head=Proposer(),
        box_roi_pool=MultiScaleRoIAlign(["fine", "coarse"], (6, 4), 2),
        box_head=nn.Sequential(nn.Flatten(), nn.Linear(24 * 24, 40), nn.Dropout(0.1), nn.GELU()),
        box_predictor=Scorer(),
        mask_roi_pool=MultiScaleRoIAlign(["coarse"], 14, 2),
        mask_head=nn.Sequential(OrderedDict(mask_fcn1=nn.Conv2d(24, 8, 3, padding=2, dilation=2))),
        mask_predictor=nn.Sequential(*upsampling),
        **REDUCED | settings,
    )


class Tilt(nn.Module):
    """Past the map's last cell a region's rows or columns are all equal, and rounding would choose the peak."""

    def forward(self, x):
        slope = torch.linspace(0, 1, x.size(3))
        return x + slope + 0.7 * slope[:, None]


def squeezenet_with_keypoints():
    """Its one map is not a whole fraction of the image."""
    backbone = models.squeezenet1_1().features
    backbone.out_channels = 512
    return detection.KeypointRCNN(
        backbone,
        rpn_anchor_generator=AnchorGenerator(((32, 64, 128),), (RATIOS,)),
        keypoint_head=nn.Sequential(nn.Conv2d(512, 16, 1), nn.ELU(), Tilt()),
        keypoint_predictor=detection.keypoint_rcnn.KeypointRCNNPredictor(16, 4),
        **narrow_head(512),
        **REDUCED,
    )


def efficientnet_under_a_pyramid():
    backbone = BackboneWithFPN(models.efficientnet_b0().features[:5], {"2": "0", "3": "1", "4": "2"}, [24, 40, 80], 32)
    return detection.FasterRCNN(backbone, rpn_anchor_generator=anchors(32, 64, 128, 256), **narrow_head(32), **REDUCED)


def built(build):
    model = build().eval()
    condition(model, pixels_for(model))
    return model


def pixels_for(model):
    return tensor(IMAGE.take(range(len(model.transform.image_mean)), axis=2, mode="wrap"))


@torch.no_grad()
def assert_same(ours, theirs):
    image = [pixels_for(theirs)]
    assert_like_torchvision(ours(image)[0], theirs(image)[0], least=5)


@pytest.mark.parametrize(
    ("build", "not_shown"),
    [
        full(tutorial, {}),
        (resnet_with_one_map, {"anchor_sizes": [[32, 64, 128]], "size_divisible": 1}),
        (other_levels_and_poolers, None),
        (
            channels_at_a_fixed_size,
            {"anchor_sizes": [[32], [64], [128]], "image_mean": [0.4] * 4, "image_std": [0.3] * 4},
        ),
        full(mobilenet_v2_with_a_pyramid, {"anchor_sizes": [[32], [64], [128], [256]]}),
    ],
)
def test_what_settings_describe_is_saved_and_loads_from_a_state_dict(tmp_path, build, not_shown):
    theirs = built(build)
    zoo.save_model(theirs, tmp_path / "a.safetensors")
    assert_same(zoo.load_model(tmp_path / "a.safetensors"), theirs)
    if not_shown is None:
        return
    torch.save(theirs.state_dict(), tmp_path / "a.pth")
    with pytest.warns(UserWarning, match="these are torchvision's defaults: .*aspect_ratios"):
        ours = zoo.load_model(tmp_path / "a.pth", fixed_size=theirs.transform.fixed_size, **REDUCED, **not_shown)
    assert_same(ours, theirs)


def test_a_state_dict_asks_for_what_its_tensors_do_not_show(tmp_path):
    theirs = channels_at_a_fixed_size()
    torch.save(theirs.state_dict(), tmp_path / "a.pth")
    with pytest.raises(zoo.ZooError, match=r"has 3 levels with 3 anchors for each cell.* Give anchor_sizes"):
        zoo.load_model(tmp_path / "a.pth")
    with pytest.raises(zoo.ZooError, match=r"a\.pth: image_mean and image_std must have 4 values"):
        zoo.load_model(tmp_path / "a.pth", rpn_anchor_generator=theirs.rpn.anchor_generator)
    with pytest.raises(zoo.ZooError, match="Its backbone is resnet18: try it without a model's name"):
        zoo.create_model("fasterrcnn_mobilenet_v3_large_fpn", tmp_path / "a.pth")


@pytest.mark.parametrize(
    ("build", "own"),
    [
        (all_of_its_own, "backbone rpn_head box_roi_pool box_head box_predictor mask_head mask_predictor"),
        full(squeezenet_with_keypoints, "backbone keypoint_head"),
        full(efficientnet_under_a_pyramid, "backbone"),
    ],
)
def test_other_modules_are_kept_as_they_are(tmp_path, build, own):
    theirs = built(build)
    before = copy.deepcopy(theirs.state_dict())
    ours = zoo.from_torchvision(theirs)
    assert ours._metadata.spec.own_modules == tuple(own.split())
    assert_same(ours, theirs)
    assert_agree(arrays(unfiltered(theirs)(IMAGE)), eager(ours, IMAGE), least=5)
    torch.testing.assert_close(theirs.state_dict(), before, atol=0, rtol=0)
    assert not {id(each) for each in theirs.parameters()} & {id(each) for each in ours.parameters()}

    with pytest.raises(zoo.ZooError, match="convert with from_torchvision first"):
        zoo.save_model(theirs, tmp_path / "a.safetensors")
    with pytest.warns(UserWarning, match="load_model will need your backbone"):
        zoo.save_model(ours, tmp_path / "a.safetensors")
    assert "zoo.load_model(checkpoint, backbone=module" in refusal("predict", tmp_path / "a.safetensors", ASTRONAUT)
    assert_same(zoo.load_model(tmp_path / "a.safetensors", **modules_of(build(), own.split())), theirs)


def modules_of(model, names):
    places = {"backbone": model.backbone, "rpn_head": model.rpn.head}
    return {name: places.get(name) or getattr(model.roi_heads, name) for name in names}


@pytest.mark.parametrize(
    ("build", "suffix", "options"),
    [
        (all_of_its_own, ".pt", {"paste_masks": True}),
        full(tutorial, ".pt", {}),
        full(other_levels_and_poolers, ".pt", {"preset": "dynamic-size", "tunable": True}),
        full(squeezenet_with_keypoints, ".pt", {}),
        full(efficientnet_under_a_pyramid, ".pt", {}),
        full(grey, ".pt", {"preset": "static"}),
    ],
)
def test_it_exports_and_is_validated_against_the_torchvision_model(tmp_path, build, suffix, options):
    report = zoo.export_model(built(build), tmp_path / f"a{suffix}", **options)
    assert report["compared_with"] == "torchvision" and report["detections"] >= 30


@pytest.mark.full
@pytest.mark.usefixtures("brief_validation")
def test_an_onnx_file_in_fp16_is_validated_against_the_torchvision_model(tmp_path):
    report = zoo.export_model(torchvision_lite("faster", **SMALL), tmp_path / "a.onnx", precision="fp16")
    assert report["compared_with"] == "torchvision" and report["detections"] >= 3


@pytest.mark.full
@torch.no_grad()
def test_a_pyramid_with_p6_and_p7_is_captured_for_any_size():
    def maps(height, width):
        return [torch.randn(1, 512 // factor, height * factor, width * factor) for factor in (4, 2, 1)]

    theirs = other_levels_and_poolers().eval()
    axes = [dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC)] * 3
    neck = zoo.from_torchvision(theirs).backbone.fpn
    with quiet():
        program = torch.onnx.export(
            neck, (maps(6, 8),), dynamic_shapes=(axes,), opset_version=NATIVE_OPSET, verbose=False
        )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for inputs in (maps(9, 5), maps(1, 2)):
        feed = {port.name: values.numpy() for port, values in zip(session.get_inputs(), inputs, strict=True)}
        expected = theirs.backbone.fpn(dict(zip("012", inputs, strict=True)))
        found = [torch.from_numpy(level) for level in session.run(None, feed)]
        torch.testing.assert_close(found, list(expected.values()), atol=1e-4, rtol=0)


@pytest.mark.full
def test_a_conversion_that_differs_from_the_torchvision_model_fails_validation(tmp_path, monkeypatch):
    def shifted(*arguments):
        ours = converted(*arguments)
        ours.roi_heads.box_predictor.bbox_pred.bias.data += 0.1
        return ours

    converted = user_models._converted
    monkeypatch.setattr(user_models, "_converted", shifted)
    with pytest.raises(Disagreement, match="failed validation"):
        zoo.export_model(torchvision_lite("faster", **SMALL), tmp_path / "a.pt", "static")


class Moody(nn.Module):
    def forward(self, x):
        return x if float(x.detach().numpy().sum()) > -1e9 else F.relu(x)


@pytest.mark.parametrize("suffix", [".pt", ".pt2", full(".onnx")])
def test_a_module_that_torch_cannot_capture_is_named(tmp_path, suffix):
    theirs = built(all_of_its_own)
    theirs.backbone.coarse = nn.Sequential(theirs.backbone.coarse, Moody())
    with pytest.raises(zoo.ZooError, match=r"cannot capture .* It fails in backbone\.body\.coarse\.1, a Moody"):
        zoo.export_model(theirs, tmp_path / f"a{suffix}")
    assert list(tmp_path.iterdir()) == []


def test_a_pooler_of_the_users_own_is_refused_by_name():
    theirs = all_of_its_own()
    theirs.roi_heads.mask_roi_pool = nn.AdaptiveAvgPool2d(14)
    with pytest.raises(zoo.ZooError, match=r"roi_heads\.mask_roi_pool is a AdaptiveAvgPool2d"):
        zoo.from_torchvision(theirs)


@pytest.mark.full
def test_predictor_reads_four_channels_as_they_are_stored(tmp_path):
    ours = zoo.from_torchvision(built(channels_at_a_fixed_size))
    pixels = np.dstack([IMAGE, IMAGE[::-1, :, 1]])
    files = [tmp_path / "a.png", tmp_path / "a.tif"]
    for path in files:
        Image.fromarray(pixels).save(path)
    predictor = unfiltered(ours)
    for source in (pixels, *files):
        result = predictor(source)
        assert_agree(arrays(result), eager(ours, pixels), least=5)
        assert result.draw().size == (512, 384)
    with pytest.raises(zoo.ZooError, match=r"astronaut\.jpg: the model takes \[height, width, 4\]"):
        predictor(ASTRONAUT)


def test_predictor_gives_a_model_of_one_channel_the_brightness():
    ours = zoo.from_torchvision(built(grey))
    brightness = np.array(Image.fromarray(IMAGE).convert("L"))
    for source in (IMAGE, brightness):
        assert_agree(arrays(unfiltered(ours)(source)), eager(ours, brightness[:, :, None]), least=5)


@pytest.mark.full
def test_a_model_with_its_own_modules_is_fine_tuned_resumed_and_exported(tmp_path):
    def stop(figures):
        raise KeyboardInterrupt

    data, theirs = write_shapes(tmp_path / "data", 30), all_of_its_own(**TINY)
    for path in data.glob("*.png"):  # inside a flat shape, all the cells of so shallow a network would tie
        pixels = np.array(Image.open(path))
        Image.fromarray(pixels // 2 + np.random.default_rng(0).integers(0, 40, pixels.shape, np.uint8)).save(path)
    before = copy.deepcopy(theirs.state_dict())
    with pytest.raises(KeyboardInterrupt):
        zoo.train(theirs, data, tmp_path / "run", epochs=10, lr=0.003, callback=stop)
    metrics = zoo.train(theirs, data, tmp_path / "run", epochs=10, lr=0.003, resume=True)
    assert metrics["val"]["bbox"]["AP50"] > 0.5 and metrics["val"]["segm"]["AP50"] > 0.3
    torch.testing.assert_close(theirs.state_dict(), before, atol=0, rtol=0)
    assert unfiltered(tmp_path / "run/best.onnx")(data / "0.png").masks.shape[1:] == (56, 56)

    labels = json.loads((data / "labels.json").read_text())
    labels["categories"].append({"id": 99, "name": "third"})
    labels["annotations"][0]["category_id"] = 99
    (data / "labels.json").write_text(json.dumps(labels))
    with pytest.raises(
        zoo.ZooError, match="_predictor is your own module, so it cannot be rebuilt for num_classes = 4"
    ):
        zoo.train(theirs, data, tmp_path / "other")


@pytest.mark.full
def test_four_channels_are_learnt_from_a_dataset_whose_objects_show_in_the_fourth_alone(tmp_path, no_export):
    items = []
    for _ in range(30):
        image, (x, y) = torch.rand(4, 150, 200) * 0.2, torch.randint(5, 80, [2]).tolist()
        image[3, y : y + 60, x : x + 70] = 1
        items.append((image, {"boxes": torch.tensor([[x, y, x + 70.0, y + 60]]), "labels": torch.tensor([1])}))
    backbone = nn.Sequential(nn.Conv2d(4, 16, 9, 8, 4), nn.ReLU(), nn.Conv2d(16, 16, 5, 2, 2), nn.ReLU())
    backbone.out_channels = 16
    pixels = {"image_mean": [0.4] * 4, "image_std": [0.3] * 4, "fixed_size": (200, 150)}
    theirs = detection.FasterRCNN(backbone, rpn_anchor_generator=anchors(64), **narrow_head(16), **TINY, **pixels)
    assert zoo.train(theirs, items, tmp_path / "run", epochs=6, lr=0.003).best["bbox"] > 0.5
    zoo.export_model(resolve(tmp_path / "run/best.safetensors", backbone=backbone), tmp_path / "a.pt")
    image, target = items[0]
    found = unfiltered(tmp_path / "a.pt")((255 * image).byte().permute(1, 2, 0).numpy())
    assert box_iou(found.boxes[:1], target["boxes"].numpy()) > 0.7
