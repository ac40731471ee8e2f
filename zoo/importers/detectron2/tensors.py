"""detectron2's tensors under our keys."""

import re

import numpy as np

from ...checkpoints.state_dicts import State
from ...registry.spec import Spec
from ..backbone_tensors import converted_backbone
from ..conventions import Rule, fc_name, renamed, stage_name, taken_from, under, with_background_first

# Some releases saved these, which follow from the configuration.
DERIVED = ("pixel_mean", "pixel_std", "proposal_generator.anchor_generator.")
OF_THE_LOSS = ".fed_loss_cls_weights"
UNDER_NECKS = ("backbone.bottom_up.", "backbone.net.")  # where the backbone is, if it has a neck


def is_theirs(state: State) -> bool:
    return any(key.startswith(("proposal_generator.", "backbone.bottom_up.")) for key in state)


def converted(state: State, spec: Spec) -> State:
    state = {
        key: values for key, values in state.items() if not key.startswith(DERIVED) and not key.endswith(OF_THE_LOSS)
    }
    root = next((each for each in UNDER_NECKS if any(key.startswith(each) for key in state)), "backbone.")
    # A user's own backbone has been taken out, and what is left of the name is a neck.
    body = converted_backbone({} if spec.own_modules else taken_from(state, root), spec.backbone.name)
    shared = converted_backbone(taken_from(state, "roi_heads.res5."), spec.backbone.name)
    state = renamed(state, [*_neck_rules(state), *_head_rules(spec)])
    state |= under("backbone.body.", body) | under("roi_heads.shared_head.", shared)
    for layer in ("cls_logits", "bbox_pred"):
        for key in (f"rpn.head.{layer}.weight", f"rpn.head.{layer}.bias"):
            if key in state:
                state[key] = _by_ratio_then_size(state[key], spec)
    return with_background_first(state, spec)


def _neck_rules(state: State) -> list[Rule]:
    first = min((int(match[1]) for key in state if (match := re.match(r"backbone\.fpn_lateral(\d)", key))), default=0)

    def in_simple_pyramid(match: re.Match) -> str:
        is_deconvolution = (match[1], match[2]) in (("2", "0"), ("2", "3"), ("3", "0"))
        return f"backbone.fpn.blocks.{int(match[1]) - 2}.{match[2]}.{'' if is_deconvolution else '0.'}"

    return [
        (r"backbone\.fpn_lateral(\d)\.", lambda m: f"backbone.fpn.inner_blocks.{int(m[1]) - first}.0."),
        (r"backbone\.fpn_output(\d)\.", lambda m: f"backbone.fpn.layer_blocks.{int(m[1]) - first}.0."),
        (r"backbone\.top_block\.", "backbone.fpn.extra_blocks."),
        (r"backbone\.simfp_(\d)\.(\d)\.", in_simple_pyramid),
    ]


def _head_rules(spec: Spec) -> list[Rule]:
    stage = r"(?:(\d+)\.)?"
    return [
        (r"proposal_generator\.rpn_head\.conv\.(?:conv(\d+)\.)?", lambda m: f"rpn.head.conv.{m[1] or 0}.0."),
        (r"proposal_generator\.rpn_head\.objectness_logits\.", "rpn.head.cls_logits."),
        (r"proposal_generator\.rpn_head\.anchor_deltas\.", "rpn.head.bbox_pred."),
        (
            rf"roi_heads\.box_head\.{stage}conv(\d+)\.",
            lambda m: f"roi_heads.{stage_name(m[1])}_head.{int(m[2]) - 1}.0.",
        ),
        (
            rf"roi_heads\.box_head\.{stage}fc(\d+)\.",
            lambda m: f"roi_heads.{stage_name(m[1])}_head.{fc_name(int(m[2]) - 1, spec)}.",
        ),
        (rf"roi_heads\.box_predictor\.{stage}", lambda m: f"roi_heads.{stage_name(m[1])}_predictor."),
        (r"roi_heads\.mask_head\.mask_fcn(\d+)\.", lambda m: f"roi_heads.mask_head.{int(m[1]) - 1}.0."),
        (r"roi_heads\.mask_head\.deconv\.", "roi_heads.mask_predictor.conv5_mask."),
        (r"roi_heads\.mask_head\.predictor\.", "roi_heads.mask_predictor.mask_fcn_logits."),
        (r"roi_heads\.keypoint_head\.conv_fcn(\d+)\.", lambda m: f"roi_heads.keypoint_head.{2 * int(m[1]) - 2}."),
        (r"roi_heads\.keypoint_head\.score_lowres\.", "roi_heads.keypoint_predictor.kps_score_lowres."),
        (r"(.*)\.0\.norm\.", r"\1.1."),  # a norm lies inside its convolution there, and after it here
    ]


def _by_ratio_then_size(values: np.ndarray, spec: Spec) -> np.ndarray:
    # It orders a cell's anchors by size and then by ratio. A tensor that does not fit is named later.
    if not values.ndim or len(values) % spec.anchors.per_cell:
        return values
    by_size = values.reshape(len(spec.anchors.sizes[0]), len(spec.anchors.aspect_ratios), -1)
    return by_size.swapaxes(0, 1).reshape(values.shape)
