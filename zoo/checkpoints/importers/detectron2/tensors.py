"""detectron2's tensors under our keys."""

import numpy as np

from ....registry.spec import Spec
from ...state_dicts import State
from ..conventions import Rule, fc_name, renamed, stage_name, with_background_first

# Some releases saved these, which follow from the configuration.
DERIVED = ("pixel_mean", "pixel_std", "proposal_generator.anchor_generator.")


def is_theirs(state: State) -> bool:
    return any(key.startswith(("proposal_generator.", "backbone.bottom_up.")) for key in state)


def converted(state: State, spec: Spec) -> State:
    state = renamed({key: values for key, values in state.items() if not key.startswith(DERIVED)}, _rules(spec))
    for layer in ("cls_logits", "bbox_pred"):
        for key in (f"rpn.head.{layer}.weight", f"rpn.head.{layer}.bias"):
            if key in state:
                state[key] = _by_ratio_then_size(state[key], spec)
    return with_background_first(state, spec)


def _rules(spec: Spec) -> list[Rule]:
    stage = r"(?:(\d+)\.)?"
    return [
        # A norm lies inside its convolution there, and after it here.
        (r"backbone\.bottom_up\.stem\.", "backbone.body."),
        (r"backbone\.bottom_up\.res(\d)\.", lambda m: f"backbone.body.layer{int(m[1]) - 1}."),
        (r"(backbone\.body\..*)conv(\d)\.norm\.", r"\1bn\2."),
        (r"(backbone\.body\..*)shortcut\.", r"\1downsample.0."),
        (r"backbone\.fpn_lateral(\d)\.", lambda m: f"backbone.fpn.inner_blocks.{int(m[1]) - 2}.0."),
        (r"backbone\.fpn_output(\d)\.", lambda m: f"backbone.fpn.layer_blocks.{int(m[1]) - 2}.0."),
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
        (r"(.*)\.0\.norm\.", r"\1.1."),
    ]


def _by_ratio_then_size(values: np.ndarray, spec: Spec) -> np.ndarray:
    # It orders a cell's anchors by size and then by ratio. A tensor that does not fit is named later.
    if not values.ndim or len(values) % spec.anchors.per_cell:
        return values
    by_size = values.reshape(len(spec.anchors.sizes[0]), len(spec.anchors.aspect_ratios), -1)
    return by_size.swapaxes(0, 1).reshape(values.shape)
