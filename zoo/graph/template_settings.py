"""Which settings a graph template leaves open, and so which models it serves."""

from typing import Any

from ..registry.spec import HEADS, Spec

SIZES = ("min_size", "max_size", "rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test", "box_detections_per_img")
COUNTS = ("num_classes", "num_keypoints")
# The template's input for each.
THRESHOLD_INPUTS = {
    "box_score_thresh": "score_threshold",
    "box_nms_thresh": "nms_threshold",
    "rpn_score_thresh": "rpn_score_threshold",
    "rpn_nms_thresh": "rpn_nms_threshold",
}
FOR_TRAINING = ("_train", "_iou_thresh", "_batch_size_per_image", "_positive_fraction", "trainable_backbone_layers")


def fixed_settings(spec: Spec, heads: tuple[str, ...]) -> dict[str, Any]:
    """What a template fixes for a model with these of its heads. It serves any model that has the same."""
    settings = vars(spec) | {"box_stages": spec.box_stages}
    settings["backbone_norm"] = spec.backbone_norm == "group"  # frozen or not, a batch norm is folded
    left_open = {*SIZES, *COUNTS, *THRESHOLD_INPUTS, "heads", "bn_eps", "cascade_reg_weights", "class_agnostic_nms"}
    for head in set(HEADS) - set(heads):
        left_open |= {key for key in settings if head in key}
    return {key: value for key, value in settings.items() if key not in left_open and not key.endswith(FOR_TRAINING)}
