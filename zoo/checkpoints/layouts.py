"""Infer an architecture from the shapes in its state dict."""

import math
import re
from typing import Any

from ..registry.backbone_names import MOBILENET_STAGES, MOBILENET_V4
from ..registry.catalogue import find_spec, list_models, manifests_of
from ..registry.settings import HEADS
from ..registry.spec import Spec
from .state_dicts import State

CONV, LINEAR = 4, 2  # the rank of each kind of layer's weight
# The number of blocks in layer3, and the output and input channels of the first 3×3 convolution there.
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
# A weight whose shape distinguishes each from the others.
MOBILENETS = {
    "mobilenet_v2": ("backbone.body.4.conv.2.weight", (32, 144, 1, 1)),
    "mobilenet_v3_small": ("backbone.body.4.block.3.0.weight", (40, 96, 1, 1)),
    "mobilenet_v3_large": ("backbone.body.4.block.3.0.weight", (40, 72, 1, 1)),
    MOBILENET_V4: ("backbone.body.stage3.0.block.1.0.weight", (192, 64, 1, 1)),
}
# The name of a backbone's stem, and then those of its stages.
RESNET_PARTS = ("conv1", "layer1", "layer2", "layer3", "layer4")
MOBILENET_PARTS: dict[str, tuple[str, ...]] = {name: ("0", *stages) for name, stages in MOBILENET_STAGES.items()}
MOBILENET_PARTS[MOBILENET_V4] = ("stem", "stage1", "stage2", "stage3", "stage4")


def infer_counts(state: State) -> dict[str, int]:
    """Return the numbers of classes, keypoints and anchors per cell, from the predictors' biases."""
    biases = {
        "num_classes": "roi_heads.box_predictor.cls_score.bias",
        "num_keypoints": "roi_heads.keypoint_predictor.kps_score_lowres.bias",
        "anchors_per_cell": "rpn.head.cls_logits.bias",
    }
    return {name: math.prod(state[key].shape) for name, key in biases.items() if key in state}


def with_inferred_counts(state: State, spec: Spec) -> Spec:
    """Return the spec with the state dict's numbers of classes and keypoints."""
    counts = infer_counts(state)
    counts.pop("anchors_per_cell", None)
    return spec.override(counts)


def infer_heads(state: State) -> tuple[str, ...]:
    """Return the optional heads, such as "mask", that the state dict has tensors for."""
    return tuple(head for head in HEADS if any(key.startswith(f"roi_heads.{head}_") for key in state))


def _predicts_angles(state: State) -> bool:
    """Return whether the box predictor has five deltas for each class."""
    scores, deltas = (state.get(f"roi_heads.box_predictor.{layer}.bias") for layer in ("cls_score", "bbox_pred"))
    return scores is not None and deltas is not None and len(deltas) == 5 * len(scores)


def layout_of(state: State) -> dict[str, Any]:
    """Infer the structural settings, as far as the tensors show them. `backbone` is None if it is not recognised."""
    rpn_convs = _widths(state, "rpn.head.conv.", CONV)
    box_convs = _widths(state, "roi_heads.box_head.", CONV)
    layout: dict[str, Any] = {
        "heads": infer_heads(state),
        "rotated_boxes": _predicts_angles(state),
        "backbone": _infer_backbone(state),
        "head_norm": "backbone.fpn.inner_blocks.0.1.running_var" in state,
        "rpn_convs": len(rpn_convs),
        "box_convs": box_convs,
        "box_fcs": _widths(state, "roi_heads.box_head.", LINEAR),
    }
    for head in ("box", "mask"):
        has_convs = f"roi_heads.{head}_head.0.0.weight" in state
        has_norms = f"roi_heads.{head}_head.0.1.running_var" in state
        if has_convs and has_norms != layout["head_norm"]:
            layout[f"{head}_norm"] = "batch" if has_norms else "none"
    if layout["backbone"]:
        layout |= _infer_backbone_and_neck(state, layout["backbone"])

    # The first linear layer reads channels * pool_size ** 2 values. The RPN is as wide as the pooled features.
    channels = box_convs[-1:] or rpn_convs[:1]
    box_fcs = _weights(state, "roi_heads.box_head.", LINEAR)
    if channels and box_fcs:
        layout["box_pool_size"] = math.isqrt(box_fcs[0].shape[1] // channels[0])
    for upsampling in _weights(state, "roi_heads.mask_predictor.conv5_mask.", CONV):
        layout["mask_hidden"] = upsampling.shape[1]
    for head in ("mask", "keypoint"):  # those that torchvision has
        if head in layout["heads"]:
            layout[f"{head}_convs"] = _widths(state, f"roi_heads.{head}_head.", CONV)
    return layout


def matching_models(state: State) -> list[str]:
    """Return the names of the catalogue's models that have these layers and torchvision's conventions."""
    layout = layout_of(state)
    names = []
    for name in list_models():
        settings = find_spec(name).to_dict()
        has_layout = layout.items() <= settings.items()
        if has_layout and settings["round_anchors"] and manifests_of(name)[0].is_official:
            names.append(name)
    return names


def _weights(state: State, prefix: str, rank: int) -> list[Any]:
    """Return the weights of one rank, CONV or LINEAR, under `prefix`, in the order of their layers."""
    keys = [key for key, value in state.items() if key.startswith(prefix) and value.ndim == rank]
    keys.sort(key=lambda key: [int(number) for number in re.findall(r"\d+", key)])
    return [state[key] for key in keys]


def _widths(state: State, prefix: str, rank: int) -> tuple[int, ...]:
    """Return the output channels of the layers that `_weights` finds."""
    return tuple(map(len, _weights(state, prefix, rank)))


def _infer_backbone_and_neck(state: State, backbone: str) -> dict[str, Any]:
    """Infer the input channels and the neck. The widths of the FPN's inputs show which stages it reads."""
    stem_name, *stages = MOBILENET_PARTS.get(backbone, RESNET_PARTS)
    stage_widths: list[int] = []
    for stage in stages:
        stage_widths += _widths(state, f"backbone.body.{stage}.", CONV)[-1:]
    stem = _weights(state, f"backbone.body.{stem_name}.", CONV)
    layout: dict[str, Any] = {"in_channels": stem[0].shape[1] if stem else 3}

    laterals = _weights(state, "backbone.fpn.inner_blocks.", CONV)
    if not laterals:
        is_truncated = len(stage_widths) < len(stages)
        return layout | {"neck": "none", "returned_layers": (len(stage_widths),) if is_truncated else ()}

    fpn_channels = len(laterals[0])
    input_widths = [lateral.shape[1] for lateral in laterals]
    returned_layers = tuple(number for number, width in enumerate(stage_widths, 1) if width in input_widths)
    default_layers = (4, 5) if backbone in MOBILENET_STAGES else (1, 2, 3, 4)
    layout |= {
        "neck": "fpn",
        "fpn_channels": fpn_channels,
        "returned_layers": () if returned_layers == default_layers else returned_layers,
    }
    if extra_blocks := _weights(state, "backbone.fpn.extra_blocks.", CONV):
        reads_pyramid = extra_blocks[0].shape[1] == fpn_channels
        layout["fpn_extra_levels"] = len(extra_blocks)
        layout["fpn_extra_source"] = "pyramid" if reads_pyramid else "backbone"
    return layout


def count_levels(state: State) -> int:
    """Return the number of feature levels that the RPN reads."""
    num_laterals = len(_weights(state, "backbone.fpn.inner_blocks.", CONV))
    num_extra = len(_weights(state, "backbone.fpn.extra_blocks.", CONV))
    return num_laterals + (num_extra or 1)  # a max-pooled level, or the only one without an FPN, has no weights


def _infer_backbone(state: State) -> str | None:
    """Return the name of the MobileNet or ResNet that the shapes show, or None for any other backbone."""
    for mobilenet, (key, shape) in MOBILENETS.items():
        if key in state and tuple(state[key].shape) == shape:
            return mobilenet
    conv = state.get("backbone.body.layer3.0.conv2.weight")
    if conv is None or conv.ndim != CONV:
        return None
    blocks = [key for key in state if re.fullmatch(r"backbone\.body\.layer3\.\d+\.conv1\.weight", key)]
    name = RESNETS.get((len(blocks), conv.shape[0], conv.shape[1]))
    if name == "resnet34" and "backbone.body.layer3.0.conv3.weight" in state:
        return "resnet50"
    return name


def suggest_model(state: State) -> str:
    """Return a sentence for an error message that says which model the tensors seem to belong to."""
    if names := matching_models(state):
        return f"It looks like {' or '.join(names)}."
    if backbone := _infer_backbone(state):
        return f"It matches no model of the catalogue. Its backbone is {backbone}: try it without a model's name."
    return "It matches no model of the catalogue."
