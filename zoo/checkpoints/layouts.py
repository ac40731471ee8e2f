"""Reading an architecture from the shapes of its state dict."""

import math
import re
from typing import Any

from ..registry.backbone_names import MOBILENET_STAGES
from ..registry.catalogue import find_spec, list_models
from ..registry.settings import HEADS
from ..registry.spec import Spec
from .state_dicts import State

# Blocks in layer3, and the shape of the first 3×3 convolution there.
RESNETS = {
    (2, 256, 256): "resnet18",
    (6, 256, 256): "resnet34",  # or, with a third convolution, resnet50
    (23, 256, 256): "resnet101",
    (36, 256, 256): "resnet152",
    (6, 512, 16): "resnext50_32x4d",
    (23, 1024, 32): "resnext101_32x8d",
    (23, 1024, 16): "resnext101_64x4d",
    (6, 512, 512): "wide_resnet50_2",
    (23, 512, 512): "wide_resnet101_2",
}
# A layer that tells each from the others.
MOBILENETS = {
    "mobilenet_v2": ("backbone.body.4.conv.2.weight", (32, 144, 1, 1)),
    "mobilenet_v3_small": ("backbone.body.4.block.3.0.weight", (40, 96, 1, 1)),
    "mobilenet_v3_large": ("backbone.body.4.block.3.0.weight", (40, 72, 1, 1)),
}


def counts_of(state: State) -> dict[str, int]:
    """Gives the numbers of classes, keypoints and anchors that the predictors were made for."""
    biases = {
        "num_classes": "roi_heads.box_predictor.cls_score.bias",
        "num_keypoints": "roi_heads.keypoint_predictor.kps_score_lowres.bias",
        "anchors_per_cell": "rpn.head.cls_logits.bias",
    }
    return {count: math.prod(state[key].shape) for count, key in biases.items() if key in state}


def with_counts_of(state: State, spec: Spec) -> Spec:
    """Gives the spec with the numbers of classes and keypoints that the tensors were made for."""
    return spec.override({key: count for key, count in counts_of(state).items() if key.startswith("num_")})


def heads_of(state: State) -> tuple[str, ...]:
    return tuple(head for head in HEADS if any(key.startswith(f"roi_heads.{head}_") for key in state))


def layout_of(state: State) -> dict[str, Any]:
    """Gives the structural settings, as far as the tensors show them. `backbone` is None for an unknown one."""
    layout: dict[str, Any] = {
        "heads": heads_of(state),
        "backbone": _backbone(state),
        "head_norm": "backbone.fpn.inner_blocks.0.1.running_var" in state,
        "rpn_convs": len(_widths(state, "rpn.head.conv.", rank=4)),
        "box_convs": _widths(state, "roi_heads.box_head.", rank=4),
        "box_fcs": _widths(state, "roi_heads.box_head.", rank=2),
    }
    for part in ("box", "mask"):
        has_norms = f"roi_heads.{part}_head.0.1.running_var" in state
        if f"roi_heads.{part}_head.0.0.weight" in state and has_norms != layout["head_norm"]:
            layout[f"{part}_norm"] = "batch" if has_norms else "none"
    if layout["backbone"]:
        layout |= _backbone_and_neck(state, layout["backbone"])
    pooled = (*_widths(state, "rpn.head.conv.", rank=4)[:1], *layout["box_convs"])
    if pooled and (fcs := _layers(state, "roi_heads.box_head.", rank=2)):
        layout["box_pool_size"] = math.isqrt(fcs[0].shape[1] // pooled[-1])
    for upsampling in _layers(state, "roi_heads.mask_predictor.conv5_mask.", rank=4):
        layout["mask_hidden"] = upsampling.shape[1]
    for head in ("mask", "keypoint"):  # those that torchvision has
        if head in layout["heads"]:
            layout[f"{head}_convs"] = _widths(state, f"roi_heads.{head}_head.", rank=4)
    return layout


def models_like(state: State) -> list[str]:
    """Gives the catalogue's models that have these layers, and torchvision's conventions."""
    layout = layout_of(state)
    names = []
    for name in list_models():
        settings = find_spec(name).to_dict()
        if settings["round_anchors"] and settings | layout == settings:
            names.append(name)
    return names


def _layers(state: State, prefix: str, rank: int) -> list[Any]:
    """Gives the weights of the convolutions (rank 4) or linear layers (rank 2) under `prefix`, in order."""
    keys = [key for key, value in state.items() if key.startswith(prefix) and value.ndim == rank]
    keys.sort(key=lambda key: [int(number) for number in re.findall(r"\d+", key)])
    return [state[key] for key in keys]


def _widths(state: State, prefix: str, rank: int) -> tuple[int, ...]:
    return tuple(map(len, _layers(state, prefix, rank)))


def _backbone_and_neck(state: State, backbone: str) -> dict[str, Any]:
    """Gives the input channels and the neck. The channels of the pyramid's inputs show which maps it reads."""
    stages = MOBILENET_STAGES.get(backbone, ("layer1", "layer2", "layer3", "layer4"))
    widths = [each[-1] for stage in stages if (each := _widths(state, f"backbone.body.{stage}.", rank=4))]
    stem = _layers(state, "backbone.body.0." if backbone in MOBILENET_STAGES else "backbone.body.conv1.", rank=4)
    layout: dict[str, Any] = {"in_channels": stem[0].shape[1] if stem else 3}
    laterals = _layers(state, "backbone.fpn.inner_blocks.", rank=4)
    if not laterals:
        return layout | {"neck": "none", "returned_layers": () if len(widths) == len(stages) else (len(widths),)}

    inputs = [each.shape[1] for each in laterals]
    returned = tuple(number for number, width in enumerate(widths, 1) if width in inputs)
    usual = (4, 5) if backbone in MOBILENET_STAGES else (1, 2, 3, 4)
    layout |= {
        "neck": "fpn",
        "fpn_channels": len(laterals[0]),
        "returned_layers": () if returned == usual else returned,
    }
    if extra := _layers(state, "backbone.fpn.extra_blocks.", rank=4):
        reads_pyramid = extra[0].shape[1] == len(laterals[0])
        layout |= {"fpn_extra_levels": len(extra), "fpn_extra_source": "pyramid" if reads_pyramid else "backbone"}
    return layout


def level_count(state: State) -> int:
    maps = len(_layers(state, "backbone.fpn.inner_blocks.", rank=4))
    return maps + (len(_layers(state, "backbone.fpn.extra_blocks.", rank=4)) or 1)


def _backbone(state: State) -> str | None:
    for mobilenet, (key, shape) in MOBILENETS.items():
        if key in state and tuple(state[key].shape) == shape:
            return mobilenet
    conv = state.get("backbone.body.layer3.0.conv2.weight")
    if conv is None or conv.ndim != 4:
        return None
    blocks = [key for key in state if re.fullmatch(r"backbone\.body\.layer3\.\d+\.conv1\.weight", key)]
    name = RESNETS.get((len(blocks), conv.shape[0], conv.shape[1]))
    if name == "resnet34" and "backbone.body.layer3.0.conv3.weight" in state:
        return "resnet50"
    return name


def likely_model(state: State) -> str:
    if names := models_like(state):
        return f"It looks like {' or '.join(names)}."
    advice = f" Its backbone is {backbone}: try it without a model's name." if (backbone := _backbone(state)) else ""
    return f"It matches no model of the catalogue.{advice}"
