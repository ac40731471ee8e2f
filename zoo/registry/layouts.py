"""Reading an architecture from the shapes of its state dict."""

import re
from typing import Any

from ..catalogue.spec import Spec
from .checkpoints import State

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
    """The numbers of classes, joints and anchors that the predictors were made for."""
    biases = {
        "num_classes": "roi_heads.box_predictor.cls_score.bias",
        "num_keypoints": "roi_heads.keypoint_predictor.kps_score_lowres.bias",
        "anchors_per_cell": "rpn.head.cls_logits.bias",
    }
    return {count: state[key].numel() for count, key in biases.items() if key in state}


def layout_of(state: State) -> dict[str, Any]:
    """The spec's structural settings, as far as the tensors show them. `backbone` is None for an unknown trunk."""

    def widths(pattern: str, rank: int) -> tuple[int, ...]:
        keys = [key for key, value in state.items() if re.fullmatch(pattern, key) and value.ndim == rank]
        return tuple(len(state[key]) for key in sorted(keys, key=lambda key: [*map(int, re.findall(r"\d+", key))]))

    layout: dict[str, Any] = {
        "family": "faster",
        "backbone": _trunk(state),
        "fpn_channels": next(iter(widths(r"backbone\.fpn\.layer_blocks.*", 4)), None),
        "head_norm": "backbone.fpn.inner_blocks.0.1.weight" in state,
        "rpn_convs": len(widths(r"rpn\.head\.conv\..*", 4)),
        "box_convs": widths(r"roi_heads\.box_head\..*", 4),
        "box_fcs": widths(r"roi_heads\.box_head\..*", 2),
    }
    for family in ("mask", "keypoint"):
        if convs := widths(rf"roi_heads\.{family}_head\..*", 4):
            layout |= {"family": family, f"{family}_convs": convs}
    return layout


def same_layout(spec: Spec, state: State) -> bool:
    layout = layout_of(state)
    if "mask_convs" in layout and "keypoint_convs" in layout:  # one file for all three families
        layout = {key: value for key, value in layout.items() if not key.startswith(("family", "mask", "keypoint"))}
    return all(getattr(spec, key) == value for key, value in layout.items())


def _trunk(state: State) -> str | None:
    if (last := state.get("backbone.body.16.0.weight")) is not None and last.shape == (960, 160, 1, 1):
        return "mobilenet_v3_large"
    if (conv := state.get("backbone.body.layer3.0.conv2.weight")) is None or conv.ndim != 4:
        return None
    blocks = sum(bool(re.fullmatch(r"backbone\.body\.layer3\.\d+\.conv1\.weight", key)) for key in state)
    name = RESNETS.get((blocks, conv.size(0), conv.size(1)))
    return "resnet50" if name == "resnet34" and "backbone.body.layer3.0.conv3.weight" in state else name
