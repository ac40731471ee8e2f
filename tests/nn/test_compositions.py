"""A detector's parts assume nothing of each other: the neck, the poolers and the input channels are free."""

import importlib
from collections import OrderedDict

import numpy as np
import pytest
import torch
import torchvision
from mini_model import ARCHITECTURE
from support import LITE, arrays, assert_agree, assert_holds_no_path, eager, mini, photo, tensor, unfiltered
from test_eager import person
from torchvision.models import detection
from torchvision.models.detection import faster_rcnn, mask_rcnn
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign
from twins import REDUCED, assert_like_torchvision, conditioned

import zoo
from zoo.nn import backbones, necks
from zoo.nn.layers import Stages

NO_NECK = {"neck": "none", "anchor_sizes": [[32, 64, 128]], "box_pool_size": 5, "mask_pool_size": 8}

NEW_NECK = """
from torch import Tensor, nn
from ..part import Part
from . import Levels

class Neck(Part):
    def __init__(self, settings, maps):
        super().__init__()
        self.conv = nn.Conv2d(maps[2].channels, settings.channels, 1)
        self.stride = maps[2].stride

    def levels(self):
        return Levels(self.conv.out_channels, ["middle"], {"middle": self.stride})

    def forward(self, maps: list[Tensor]) -> dict[str, Tensor]:
        return {"middle": self.conv(maps[2])}
"""
NEW_BACKBONE = """
from torch import nn
from ..layers import Stages

def names():
    return ["plain"]

def build(settings, pretrained):
    if settings.name == "plain":
        return Stages({str(i): nn.Conv2d(16 if i else 3, 16, 2, 2) for i in range(5)}, "1234")
"""


@torch.no_grad()
def test_without_a_neck_and_with_other_poolers_a_model_finds_what_torchvisions_does():
    ours = conditioned(LITE["mask"], **NO_NECK, **REDUCED)
    layers = list(torchvision.models.resnet18(norm_layer=FrozenBatchNorm2d).named_children())[:-2]
    backbone = torch.nn.Sequential(OrderedDict(body=torch.nn.Sequential(OrderedDict(layers))))
    backbone.out_channels = 512
    theirs = detection.MaskRCNN(
        backbone,
        rpn_anchor_generator=detection.anchor_utils.AnchorGenerator(((32, 64, 128),), ((0.5, 1.0, 2.0),)),
        rpn_pre_nms_top_n_test=500,
        box_roi_pool=MultiScaleRoIAlign(["0"], 5, 2),
        box_head=faster_rcnn.TwoMLPHead(512 * 25, 512),
        box_predictor=faster_rcnn.FastRCNNPredictor(512, 2),
        mask_roi_pool=MultiScaleRoIAlign(["0"], 8, 2),
        mask_head=mask_rcnn.MaskRCNNHeads(512, (96,) * 4, 1),
        mask_predictor=mask_rcnn.MaskRCNNPredictor(96, 96, 2),
        **REDUCED,
    ).eval()
    theirs.load_state_dict(ours.state_dict())
    image = [tensor(photo(384, 512))]
    assert_like_torchvision(ours(image)[0], theirs(image)[0], least=5)


def test_such_a_model_learns_and_exports_with_masks_of_its_own_size(tmp_path):
    model = conditioned(
        ARCHITECTURE, **NO_NECK, **REDUCED, keypoint_pool_size=6, extra_outputs=["embeddings", "class_scores"]
    )
    assert all(loss > 0 for loss in model([tensor(photo(224, 300))], [person()]).values())
    assert zoo.export_model(model, tmp_path / "a.pt")["detections"] >= 20
    assert_holds_no_path((tmp_path / "a.pt").read_bytes())
    result = unfiltered(tmp_path / "a.pt")(photo())
    assert result.masks.shape[1:] == (16, 16) and result.pasted_masks().any()
    assert unfiltered(tmp_path / "a.pt", tile=300)(photo()).masks.shape[1:] == (16, 16)


def test_a_new_neck_and_a_new_backbone_are_one_file_each(tmp_path, monkeypatch):
    for package, name, source in ((necks, "middle", NEW_NECK), (backbones, "plain", NEW_BACKBONE)):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.py").write_text(source)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path / name)])
    importlib.invalidate_caches()
    model = conditioned(LITE["faster"], backbone="plain", neck="middle", anchor_sizes=[[64]], **REDUCED)
    zoo.save_model(model, tmp_path / "a.safetensors")
    assert zoo.export_model(tmp_path / "a.safetensors", tmp_path / "a.pt")["detections"] >= 20
    with pytest.raises(zoo.ZooError, match=r"Unknown neck 'midle'\. Did you mean middle"):
        zoo.create_model(LITE["faster"], None, neck="midle")


def test_a_fourth_channel_with_weights_of_zero_changes_nothing(tmp_path):
    normalisation = {"image_mean": [0.485, 0.456, 0.406, 0.5], "image_std": [0.229, 0.224, 0.225, 0.2]}
    model = zoo.create_model(ARCHITECTURE, None, heads=[], in_channels=4, **normalisation)
    state = mini("faster").state_dict()
    state["backbone.body.conv1.weight"] = torch.nn.functional.pad(state["backbone.body.conv1.weight"], [0] * 5 + [1])
    model.load_state_dict(state)
    assert_agree(eager(model, np.dstack([photo(), photo()[::-1, :, 0]])), eager(mini("faster"), photo()), least=3)
    assert zoo.export_model(model, tmp_path / "a.pt")["detections"] >= 10
    found = unfiltered(tmp_path / "a.pt")(np.dstack([photo(), photo()[::-1, :, 0]]))
    assert_agree(arrays(found), eager(mini("faster"), photo()), least=3)
    with pytest.raises(zoo.ZooError, match="must have 4 values each"):
        zoo.create_model(LITE["faster"], None, in_channels=4)


def test_stride_in_1x1_also_applies_to_a_registered_backbone():
    def resnet(pretrained):
        layers = dict(list(torchvision.models.resnet50().named_children())[:-2])
        return Stages(layers, ["layer1", "layer2", "layer3", "layer4"])

    zoo.register_backbone("own_resnet", resnet)
    block = zoo.create_model(LITE["faster"], None, backbone="own_resnet", stride_in_1x1=True).backbone.body.layer2[0]
    assert (block.conv1.stride, block.conv2.stride) == ((2, 2), (1, 1))
