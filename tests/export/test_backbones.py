"""Models that are not in the catalogue."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch
from inheriting import load_backbone
from shapes import write_shapes
from support import photo
from twins import conditioned

import zoo
from zoo.export.torch_graphs import torch_graph
from zoo.registry.presets import NATIVE_OPSET, Preset
from zoo.validation.probes import Probe
from zoo.validation.reference import Reference
from zoo.validation.strict import StrictJudge

TINY = "family: faster\nfpn_channels: 32\nbox_fcs: [64]\nnum_classes: 3\nmin_size: 128\nmax_size: 192\n"
TINY += "rpn_post_nms_top_n_test: 40\nbox_detections_per_img: 10\n"


def yaml_file(folder, backbone, more=""):
    (folder / "mine.yaml").write_text(f"{TINY}backbone: {backbone}\n{more}")
    return folder / "mine.yaml"


@pytest.mark.parametrize("backbone", ["regnet_y_400mf", "convnext_tiny"])
@pytest.mark.full
def test_torchvisions_backbones_by_name(tmp_path, backbone):
    zoo.save_model(conditioned(yaml_file(tmp_path, backbone)), tmp_path / "a.safetensors")
    (tmp_path / "mine.yaml").unlink()
    assert zoo.export_model(tmp_path / "a.safetensors", tmp_path / "a.pt")["detections"] >= 30


def test_mobilenet_v4_computes_what_timms_does(tmp_path):
    timm = pytest.importorskip("timm")
    theirs = timm.create_model("mobilenetv4_conv_small", features_only=True, out_indices=(1, 2, 3, 4))
    images = torch.randn(2, 3, 70, 96)
    theirs(images)  # which moves the norms' statistics
    ours = zoo.create_model(yaml_file(tmp_path, "mobilenet_v4_small"), None, backbone_norm="batch")
    load_backbone(ours, theirs.eval())
    *finer_maps, last_map = ours.backbone.body(images)
    torch.testing.assert_close([*finer_maps, theirs.blocks[-1](last_map)], theirs(images), rtol=1e-4, atol=1e-9)


@pytest.mark.full
def test_a_blank_images_row_of_equal_boxes_may_come_out_in_any_way(tmp_path):
    zoo.register_backbone("without_padding", Backbone)  # so that every cell of a blank image is alike
    model = conditioned(yaml_file(tmp_path, "without_padding", "anchor_sizes: [[16], [32], [64]]"))
    blank, judge = (
        Probe("a blank image", np.zeros((427, 300, 3), np.uint8), False),
        StrictJudge(model._metadata.spec.head_outputs),
    )
    thresholds = {"score_threshold": 0.05, "nms_threshold": 0.5}
    reference = Reference(model)
    expected = partial(reference, blank, thresholds)
    for seed in range(1000, 1010):  # each stands for another processor's rounding
        rounding = 1e-4 * np.random.default_rng(seed).standard_normal(blank.image.shape, np.float32)
        judge.add(blank, reference(Probe("rounded", rounding), thresholds), expected(), expected)
    assert judge.verdict()["excused_ties"]
    with pytest.raises(zoo.ZooError, match="for a blank image"):
        judge.add(blank, expected() | {"boxes": expected()["boxes"] / 2}, expected(), expected)


class Backbone(torch.nn.Module):
    def __init__(self, pretrained):
        super().__init__()
        self.fine, self.coarse = torch.nn.Conv2d(3, 8, 8, 8), torch.nn.Conv2d(8, 16, 2, 2)

    def forward(self, x):
        fine = self.fine(x).relu()
        return [fine, self.coarse(fine)]


def test_a_registered_builder(tmp_path):
    path = yaml_file(tmp_path, "two_layers", "anchor_sizes: [[16], [32], [64]]")
    with pytest.raises(zoo.ZooError, match="register_backbone"):
        zoo.create_model(path)
    zoo.register_backbone("two_layers", Backbone)
    model, box = conditioned(path), {"boxes": torch.tensor([[5.0, 5, 50, 60]]), "labels": torch.tensor([2])}
    sum(model([torch.rand(3, 99, 99)], [box]).values()).backward()
    assert model.backbone.body.fine.weight.grad.any()
    zoo.save_model(model, tmp_path / "a.safetensors")
    assert zoo.export_model(tmp_path / "a.safetensors", tmp_path / "a.pt")["detections"] >= 30


@pytest.mark.full
def test_a_timm_backbone_trains_exports_and_reloads(tmp_path, no_export, brief_validation):
    import timm

    path = yaml_file(tmp_path, "timm/resnet18.a1_in1k")
    backbone = timm.create_model("resnet18.a1_in1k", pretrained=True)
    assert zoo.create_model(path).backbone.body.conv1.weight.equal(backbone.conv1.weight)
    data = write_shapes(tmp_path / "data", 8)
    zoo.train(path, data, tmp_path / "run", epochs=1)
    model = zoo.load_model(tmp_path / "run/best.safetensors")
    trained, pretrained = (each.layer4[1].conv2.weight for each in (model.backbone.body, backbone))
    assert 0 < (trained - pretrained).norm() < 0.5 * pretrained.norm()
    assert zoo.export_model(model, tmp_path / "a.pt", samples=data)["detections"]
    assert zoo.Predictor(tmp_path / "a.pt")(photo()).image_size == (375, 512)

    # Only the backbone is captured as ONNX, since what follows it is the same for any other.
    captured, images = torch_graph(model, Preset()).backbone.body, torch.randn(1, 3, 64, 96)
    torch.onnx.export(captured, (images,), tmp_path / "a.onnx", input_names=["images"], opset_version=NATIVE_OPSET)
    maps = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"images": images.numpy()})
    with torch.no_grad():
        torch.testing.assert_close(list(map(torch.tensor, maps)), model.backbone.body(images), atol=1e-3, rtol=1e-3)
