"""Read the parts of mmrotate's Oriented R-CNN and Rotated Faster R-CNN that mmdetection's detectors lack.

Version 0.3 has its own class for each part, and 1.x gives mmdetection's classes other coders. Both compute the same.
"""

import math
from typing import Any, NamedTuple

from ...checkpoints.checkpoint_files import as_dict
from ...registry.settings import ORIENTED
from ..configs.sections import Section
from ..conventions import Settings
from .config import (
    BOX_HEADS,
    CODERS,
    COPIED_WHEN_BUILT,
    Detectors,
    check_rpn_coder,
    read_box_layers,
    read_pooler,
    read_pooling,
    read_rpn,
    read_thresholds,
)
from .values import read_part, read_type, strip_scope

ANGLES = ("le90", "le135", "oc")
MIDPOINT_STDS = [1, 1, 1, 1, 0.5, 0.5]
# The last stages of the models that are refused, whose types do not always say what they are.
OTHER_MODELS = {
    "RoITransRoIHead": "RoI Transformer and ReDet",
    "CascadeRoIHead": "RoI Transformer, ReDet and other cascades",
    "GVRatioRoIHead": "Gliding Vertex models",
}


class Version(NamedTuple):
    """The words of one version of mmrotate."""

    detectors: tuple[str, ...]
    rotated_coder: str  # the box head's, for rotated proposals
    upright_coder: str  # and for upright ones
    angles_key: str
    oc_angles: str  # our name for the range that it calls "oc"
    nms: str | None  # None, since 0.3 runs rotated NMS whatever the type
    box_head_prefix: str  # before the names of mmdetection's box heads
    default_box_type: str


VERSION_0 = Version(
    detectors=("OrientedRCNN", "RotatedFasterRCNN"),
    rotated_coder="DeltaXYWHAOBBoxCoder",
    upright_coder="DeltaXYWHAHBBoxCoder",
    angles_key="angle_range",
    oc_angles="from_0_to_90",
    nms=None,
    box_head_prefix="Rotated",
    default_box_type="rbox",
)
VERSION_1 = Version(
    detectors=("FasterRCNN",),
    rotated_coder="DeltaXYWHTRBBoxCoder",
    upright_coder="DeltaXYWHTHBBoxCoder",
    angles_key="angle_version",
    oc_angles="from_minus_90_to_0",
    nms="nms_rotated",
    box_head_prefix="",
    default_box_type="hbox",
)


def find_detectors(tree: dict[str, Any]) -> Detectors | None:
    """Return the readers for a configuration whose box head is one of mmrotate's, or None for any other."""
    model = as_dict(tree.get("model"))
    heads = as_dict(model.get("roi_head")).get("bbox_head")
    head = as_dict(heads[-1] if isinstance(heads, list) and heads else heads)
    coder = strip_scope(str(as_dict(head.get("bbox_coder")).get("type")))
    if coder in (VERSION_0.rotated_coder, VERSION_0.upright_coder) or model.get("type") == "GlidingVertex":
        version = VERSION_0
    elif coder in (VERSION_1.rotated_coder, VERSION_1.upright_coder) or head.get("type") == "GVBBoxHead":
        version = VERSION_1
    else:
        return None
    reader = _Reader(version)
    return Detectors(version.detectors, reader.rpn, reader.second_stage, reader.thresholds)


class _Reader(NamedTuple):
    version: Version

    def rpn(self, model: Section, test_cfg: Section) -> Settings:
        head = model.section("rpn_head")
        kind = read_type(head, "OrientedRPNHead", "RotatedRPNHead", "RPNHead")
        head.ignore("version")
        if kind == "OrientedRPNHead":
            angles = self._proposal_angles(head)
        else:
            angles = "none"
            check_rpn_coder(head, (*CODERS, "DeltaXYWHHBBoxCoder"))
        return read_rpn(head, test_cfg) | {"proposal_angles": angles}

    def _proposal_angles(self, head: Section) -> str:
        """Read the coder of an oriented RPN."""
        coder = read_part(head, "bbox_coder", "MidpointOffsetCoder")
        coder.require(target_means=[0] * 6)
        coder.one_of("target_stds", [MIDPOINT_STDS], [1] * 6)
        coder.ignore("use_box_type")
        angles = coder.one_of(self.version.angles_key, ANGLES, "oc")
        if angles == "oc":
            return self.version.oc_angles
        if self.version is VERSION_0:  # with "oc", it takes the boxes for its NMS to have no negative angles
            head.one_of("version", [angles], "oc")
        return angles

    def second_stage(self, model: Section, rcnn_train_cfg: object, settings_so_far: Settings) -> Settings:
        roi_head = model.section("roi_head")
        if other_model := OTHER_MODELS.get(strip_scope(str(roi_head.find("type")))):
            raise roi_head.unsupported("type", f"{other_model} cannot be imported")
        read_type(roi_head, "OrientedStandardRoIHead", "RotatedStandardRoIHead", "StandardRoIHead")
        roi_head.ignore("version", *COPIED_WHEN_BUILT)
        roi_head.require(shared_head=None, mask_head=None, mask_roi_extractor=None)

        has_rotated_proposals = strip_scope(str(model.find("rpn_head", "type"))) == "OrientedRPNHead"
        extractor = roi_head.section("bbox_roi_extractor")
        read = _rotated_pooler if has_rotated_proposals else read_pooler
        settings = read(extractor, "box", settings_so_far.get("anchor_strides"))

        head = roi_head.section("bbox_head")
        kinds = {self.version.box_head_prefix + kind: kind for kind in BOX_HEADS}
        settings |= read_box_layers(head, kinds[read_type(head, *kinds)])
        head.one_of("predict_box_type", ["rbox"], self.version.default_box_type)
        return settings | self._box_coder(head, has_rotated_proposals) | {"family": ORIENTED}

    def _box_coder(self, head: Section, has_rotated_proposals: bool) -> Settings:
        if has_rotated_proposals:
            coder = read_part(head, "bbox_coder", self.version.rotated_coder)
            coder.one_of("proj_xy", [True], False)
        else:
            coder = read_part(head, "bbox_coder", self.version.upright_coder)
            coder.ignore("clip_border")  # it never clips
        coder.require(target_means=[0] * 5, add_ctr_clamp=False)
        coder.one_of(self.version.angles_key, ANGLES, "oc")
        coder.ignore("edge_swap")  # like the range of angles, it chooses among the spellings of one rectangle
        coder.ignore("ctr_clamp", "use_box_type")
        x_std, y_std, width_std, height_std, angle_std = coder.get("target_stds", [1] * 5)
        if norm_factor := coder.get("norm_factor", None):
            angle_std *= norm_factor * math.pi
        return {
            "bbox_reg_weights": [1 / std for std in (x_std, y_std, width_std, height_std)],
            "bbox_angle_weight": 1 / angle_std,
            "clip_centres": has_rotated_proposals,
        }

    def thresholds(self, test_cfg: Section) -> Settings:
        test = test_cfg.section("rcnn")
        test.ignore("nms_pre", "min_bbox_size")  # its configurations have these, and its code never reads them
        return read_thresholds(test, self.version.nms)


def _rotated_pooler(extractor: Section, name: str, level_strides: Any) -> Settings:
    read_type(extractor, "RotatedSingleRoIExtractor")
    layer = read_part(extractor, "roi_layer", "RoIAlignRotated")
    layer.one_of("clockwise", [True], False)
    settings = read_pooling(extractor, layer, name, level_strides)
    if settings[f"{name}_sampling_ratio"] < 1:
        key = "sample_num" if "sample_num" in layer.values else "sampling_ratio"
        layer.report_unsupported(key, "rotated pooling needs a fixed number of samples", 0)
    return settings
