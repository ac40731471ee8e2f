"""Each kind of layer that only imported models have exports and learns.

The models have the projects' own settings, but fewer and narrower layers. test_recorded.py has them at full size.
"""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from mini_model import narrow_resnet
from recordings import config_text, images, own_modules, recipe_of, write_checkpoint
from shapes import write_shapes
from support import EDGE_OPERATORS, held_out_scores
from twins import SMALLEST, condition

import zoo
from zoo.building.factory import build
from zoo.checkpoints.checkpoint_files import Checkpoint
from zoo.importers import projects
from zoo.registry import backbone_names as sizes
from zoo.registry.metadata import Metadata
from zoo.resolving.resolve import ResolvedModel, resolve

CASES = ["detectron2/grey_p3_p7", "detectron2/vitdet", "detectron2/c4", "detectron2/layoutlmv3", "detectron2/dit"]
CASES += ["detectron2/group_norm", "detectron2/cascade", "mmdetection/cascade_mask", "mmdetection/swin"]
CASES += ["mmdetection/regnet", "mmdetection/hrnet", "mmdetection/pafpn_p3_p7", "mmdetection/dc5"]
FIXED = {"size": (100, 140), "batch": 1}
EDGE = FIXED | {"target": "edge"}
BOXES = {"heads": []}
COARSE = {"skipped_levels": 2}

zoo.register_backbone("resnet_narrow", narrow_resnet)  # a C4 model asks for a ResNet's name

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore:.*is code")]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def imported_spec(case):
    shapes = {key: np.zeros(entry["shape"], np.int8) for key, entry in recipe_of(case)["tensors"].items()}
    config = Path("config.py" if case.startswith("mmdetection") else "config.yaml")
    config.write_text(config_text(case))
    with warnings.catch_warnings(action="ignore"):
        return projects.metadata_from_config(Checkpoint(shapes), Path("absent"), config).spec


def narrowed(spec):
    settings = spec.to_dict()
    changes = SMALLEST | {"fpn_channels": 32, "mask_hidden": 32, "num_classes": 4, "rpn_pre_nms_top_n_test": 100}
    changes |= {key: [32] * len(settings[key][:1]) for key in ("box_convs", "box_fcs", "mask_convs")}
    if settings["backbone"].startswith("resnet"):
        changes["backbone"] = "resnet18" if settings["backbone_norm"] == "group" else "resnet_narrow"
    if settings["fpn_extra_levels"] > 1:  # so that the last level has more than one cell
        changes |= {"min_size": 192, "max_size": 256}
    if settings["pad_to_square"]:
        changes["size_divisible"] = 32
    return spec.override(changes)


@pytest.fixture
def shrunk(monkeypatch):
    """Return a function that builds a case's model, with random weights that give detections."""

    def build_shrunk(case, **settings):
        spec = narrowed(imported_spec(case)).override(settings)
        monkeypatch.setitem(sizes.VITDETS, "vitdet_tiny", sizes.ViTSize(64, 2, 2))
        monkeypatch.setattr("zoo.nn.backbones.vitdet.windowed_blocks", lambda _: [0])
        for name in sizes.DOCUMENT_VITS:
            monkeypatch.setitem(sizes.DOCUMENT_VITS, name, sizes.ViTSize(64, 4, 2))
        monkeypatch.setitem(sizes.DOCUMENT_VIT_OUT_BLOCKS, 4, (0, 1, 2, 3))
        monkeypatch.setitem(sizes.SWINS, "mmdet/swin_tiny", sizes.SwinSize(32, (2, 1, 1, 1), 7))
        monkeypatch.setitem(sizes.REGNETS, "pycls/regnetx_4.0gf", sizes.RegNetSize(5, 16, 28, 2, 8))
        monkeypatch.setitem(sizes.HRNETS, "hrnetv2_w18", "18_small")
        model = build(ResolvedModel(Metadata.unlabelled("shrunk", spec), {}))
        if spec.to_dict()["shared_head"]:  # a registered backbone keeps the stage that nothing reads
            model.backbone.body.layer4.requires_grad_(False)
        condition(model, image_for(model) / 255)
        return model

    return build_shrunk


def image_for(model):
    return torch.from_numpy(images()[0]).permute(2, 0, 1)[: len(model.transform.image_mean)]


@pytest.mark.parametrize("case", CASES)
def test_it_exports_as_torchscript_and_every_trained_tensor_gets_a_gradient(shrunk, case):
    model = shrunk(case)
    assert zoo.export_model(model, "a.pt", paste_masks="cascade" in case)["detections"] >= 20

    image = image_for(model)
    target = {"boxes": torch.tensor([[10.0, 6, 200, 198]]), "labels": torch.tensor([1]), "masks": image[:1] > 99}
    sum(model.train()([image], [target]).values()).backward()
    for key, value in model.named_parameters():
        assert not value.requires_grad or (value.grad is not None and value.grad.isfinite().all()), key


@pytest.mark.parametrize(
    ("case", "settings", "suffix", "options"),
    [
        ("detectron2/group_norm", COARSE, ".onnx", FIXED),
        ("detectron2/grey_p3_p7", {}, ".onnx", {"size": (100, 140)}),
        ("detectron2/vitdet", COARSE | BOXES, ".onnx", EDGE),
        ("detectron2/vitdet", COARSE, ".pt2", {}),
        ("detectron2/c4", {}, ".onnx", EDGE),
        ("detectron2/layoutlmv3", COARSE | BOXES, ".onnx", {}),
        ("mmdetection/modulated", COARSE | {"deformable_stages": [3]}, ".onnx", EDGE),
        ("mmdetection/hrnet", BOXES, ".onnx", FIXED),
        ("mmdetection/regnet", COARSE | BOXES | {"deformable_stages": [3]}, ".onnx", FIXED | {"precision": "fp16"}),
    ],
)
def test_it_is_captured(shrunk, case, settings, suffix, options):
    assert zoo.export_model(shrunk(case, **settings), f"a{suffix}", **options)["detections"] >= 20


def test_a_swin_for_the_edge_validates_in_opencv_with_two_further_operators(shrunk):
    report = zoo.export_model(shrunk("mmdetection/swin", **COARSE, **BOXES), "a.onnx", **EDGE, runtime="opencv")
    assert report["detections"] >= 20
    assert {node.op_type for node in onnx.load("a.onnx").graph.node} - EDGE_OPERATORS == {"Erf", "LayerNormalization"}


def test_a_checkpoint_with_the_users_own_pyramid_exports(tmp_path):
    case = "mmdetection/own_pyramid"
    model = resolve(write_checkpoint(case, tmp_path), **own_modules(case), **BOXES)
    assert zoo.export_model(model, "a.onnx", size=(200, 280), batch=1)["detections"] > 30


def test_a_vitdet_that_scores_by_sigmoid_is_fine_tuned_and_exported(shrunk, tmp_path, no_export):
    settings = {"min_size": 128, "max_size": 160, "box_batch_size_per_image": 24, "box_scoring": "sigmoid"}
    data = write_shapes(tmp_path / "data", 20)
    zoo.train(shrunk("detectron2/vitdet", **settings), data, "run", epochs=12, lr=0.002, head_regions=4)
    zoo.export_model("run/best.safetensors", "a.pt", samples=data)
    assert held_out_scores("a.pt", data)["bbox"]["AP50"] > 0.5
