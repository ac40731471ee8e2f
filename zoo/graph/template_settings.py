"""The settings that a graph template leaves open, which decide the models that it fits."""

from typing import Any

from ..registry.spec import Spec

SIZES = ("min_size", "max_size", "rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test", "box_detections_per_img")
COUNTS = ("num_classes", "num_keypoints")
# The name of the template's input for each threshold.
THRESHOLD_INPUTS = {
    "box_score_thresh": "score_threshold",
    "box_nms_thresh": "nms_threshold",
    "rpn_score_thresh": "rpn_score_threshold",
    "rpn_nms_thresh": "rpn_nms_threshold",
}
NORMALISING_NODES = {"image_mean": "Sub", "image_std": "Div"}  # the node whose constant holds each
APPLIED_WHEN_BUILDING = ("bn_eps", "class_agnostic_nms", "box_scoring")


def fixed_settings(spec: Spec, heads: tuple[str, ...]) -> dict[str, Any]:
    """Return the settings that a template fixes for a model with these heads. It fits any model that shares them."""
    settings = spec.inference_settings(heads)
    settings["backbone_norm"] = spec.backbone.norm == "group"  # frozen or not, a batch norm is folded
    # A cascade's graph depends only on its stages and their regression weights, however the settings give them.
    settings["cascade_iou_thresh"] = settings["cascade_reg_weights"] = spec.box.stages
    left_open = {*SIZES, *COUNTS, *THRESHOLD_INPUTS, *NORMALISING_NODES, *APPLIED_WHEN_BUILDING}
    if spec.geometry.is_rotated:  # its NMS is no single node whose input could be changed
        left_open.remove("class_agnostic_nms")
    return {key: value for key, value in settings.items() if key not in left_open}
