"""Upgrade configurations from just before mmdetection 2.0, which have no `anchor_generator` or `bbox_coder`."""

from typing import Any

from ...checkpoints.checkpoint_files import as_dict
from ...registry.spec import Spec
from ..conventions import STRIDES

ANCHOR_KEYS = {"anchor_scales": "scales", "anchor_ratios": "ratios", "anchor_strides": "strides"}
ANCHOR_KEYS |= {"anchor_base_sizes": "base_sizes"}


def is_early(tree: dict[str, Any]) -> bool:
    head = as_dict(as_dict(tree.get("model")).get("rpn_head"))
    return bool(head) and "anchor_generator" not in head


def upgrade(tree: dict[str, Any], named: Spec | None) -> None:
    """Move the early keys to their later places, in place. The `named` model supplies anchors that the file lacks."""
    model = tree["model"]
    rpn = model["rpn_head"]
    anchors = {new: rpn.pop(old) for old, new in ANCHOR_KEYS.items() if old in rpn}
    if named is not None:
        scales = [size / STRIDES[0] for size in named.anchors.sizes[0]]
        defaults = {"scales": scales, "ratios": list(named.anchors.aspect_ratios), "strides": STRIDES}
        anchors = defaults | anchors
    if anchors:
        rpn["anchor_generator"] = {"type": "AnchorGenerator", **anchors}
    box_heads = as_dict(model.get("roi_head")).get("bbox_head", [])
    if not isinstance(box_heads, list):
        box_heads = [box_heads]
    for head in (rpn, *box_heads):
        coder = {key: head.pop(key) for key in ("target_means", "target_stds") if key in head}
        if coder:
            head["bbox_coder"] = {"type": "DeltaXYWHBBoxCoder", **coder}
