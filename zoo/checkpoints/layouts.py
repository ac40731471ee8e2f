"""Reading an architecture from the shapes of its state dict."""

import math
import re
from typing import Any

from ..errors import ZooError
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
    pyramid = _widths(state, "backbone.fpn.layer_blocks.", rank=4)
    layout: dict[str, Any] = {
        "heads": heads_of(state),
        "backbone": _backbone(state),
        "fpn_channels": pyramid[0] if pyramid else None,
        "head_norm": "backbone.fpn.inner_blocks.0.1.weight" in state,
        "rpn_convs": len(_widths(state, "rpn.head.conv.", rank=4)),
        "box_convs": _widths(state, "roi_heads.box_head.", rank=4),
        "box_fcs": _widths(state, "roi_heads.box_head.", rank=2),
    }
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


def anchor_settings(generator: Any) -> dict[str, Any]:
    """Gives the spec's keys for a torchvision AnchorGenerator."""
    ratios = {tuple(level) for level in generator.aspect_ratios}
    if len(ratios) != 1:
        raise ZooError("aspect_ratios must be the same on every level.")
    return {"anchor_sizes": generator.sizes, "aspect_ratios": ratios.pop()}


def _widths(state: State, prefix: str, rank: int) -> tuple[int, ...]:
    """Gives the output channels of the convolutions (rank 4) or linear layers (rank 2) under `prefix`, in order."""
    keys = [key for key, value in state.items() if key.startswith(prefix) and value.ndim == rank]
    keys.sort(key=lambda key: [int(number) for number in re.findall(r"\d+", key)])
    return tuple(len(state[key]) for key in keys)


def _backbone(state: State) -> str | None:
    last = state.get("backbone.body.16.0.weight")
    if last is not None and last.shape == (960, 160, 1, 1):
        return "mobilenet_v3_large"
    conv = state.get("backbone.body.layer3.0.conv2.weight")
    if conv is None or conv.ndim != 4:
        return None
    blocks = [key for key in state if re.fullmatch(r"backbone\.body\.layer3\.\d+\.conv1\.weight", key)]
    name = RESNETS.get((len(blocks), conv.shape[0], conv.shape[1]))
    if name == "resnet34" and "backbone.body.layer3.0.conv3.weight" in state:
        return "resnet50"
    return name


def likely_model(state: State) -> str:
    names = models_like(state)
    return f"It looks like {' or '.join(names)}." if names else "It matches no model of the catalogue."
