"""Read a classic (yacs) configuration, whose keys are in capitals. A missing key has detectron2's default."""

import re
from typing import Any

from ..configs.sections import Section, merge_consistent
from ..conventions import CustomBackbone, ParsedConfig, Settings, cascade_settings, rpn_min_size
from . import densepose, pointrend, values
from .classic_backbones import builder_name, read_backbone_and_neck
from .values import HEAD_NORMS, IS_ALIGNED, read_choice

SAMPLING_KEYS = ("IOU_THRESHOLDS", "IOU_LABELS", "BATCH_SIZE_PER_IMAGE", "POSITIVE_FRACTION")
BOX_LOSS_KEYS = ("BBOX_REG_LOSS_TYPE", "BBOX_REG_LOSS_WEIGHT", "SMOOTH_L1_BETA")
CASCADE_WEIGHTS = [[10.0, 10.0, 5.0, 5.0], [20.0, 20.0, 10.0, 10.0], [30.0, 30.0, 15.0, 15.0]]
# For each group, the keys of detectron2 and of well-known projects that serve training, or parts that were not chosen.
WITHOUT_EFFECT = {
    "": "BOOTSTRAP_DATASETS BOOTSTRAP_MODEL CUDNN_BENCHMARK DATALOADER DENSEPOSE_EVALUATION "
    "FLOAT32_PRECISION GLOBAL SOLVER",
    "MODEL": "DEVICE LOAD_PROPOSALS PANOPTIC_FPN POINT_HEAD RETINANET SEM_SEG_HEAD WEIGHTS "
    "ROI_BOX_CASCADE_HEAD ROI_KEYPOINT_HEAD ROI_MASK_HEAD CONFIG_PATH "
    "DENSEPOSE_ON HRNET IMPLICIT_POINTREND ROI_DENSEPOSE_HEAD",
    "MODEL.ROI_HEADS": "PROPOSAL_APPEND_GT USE_DROPLOSS DROPLOSS_IOU_THRESH",
    "MODEL.ROI_BOX_HEAD": "PRIOR_PROB CAT_FREQ_PATH EQL_FREQ_CAT EQL_CAT_INFO "
    "HIERARCHY_PATH HIERARCHY_IGNORE HIERARCHY_POS_PARENTS",
    "INPUT": "COLOR_AUG_SSD CROP MASK_FORMAT RANDOM_FLIP ROTATION_ANGLES",
    "TEST": "EXPECTED_RESULTS KEYPOINT_OKS_SIGMAS PRECISE_BN",
}
OTHER_DETECTORS = ("RetinaNet", "ProposalNetwork", "SemanticSegmentor")
READ_ELSEWHERE = (
    "ANCHOR_GENERATOR KEYPOINT_ON MASK_ON PIXEL_MEAN PIXEL_STD PROPOSAL_GENERATOR ROI_BOX_HEAD ROI_HEADS RPN"
)
NOT_FOR_INFERENCE = re.compile(r"(^|_)(TRAIN|TRAINING|LOSS|SEED|PERIOD|DIR|WANDB|MLFLOW|TENSORBOARD)(_|$)")


def is_overlay(tree: dict[str, Any]) -> bool:
    """Return whether a file names no part of the model, which means that code merged it onto another."""
    model = tree.get("MODEL") or {}
    parts = [model.get(group) or {} for group in ("BACKBONE", "ROI_HEADS")]
    if "model" in tree or "META_ARCHITECTURE" in model:
        return False
    return not any("NAME" in part for part in parts)


def read_classic_config(config: Section, custom: CustomBackbone | None) -> ParsedConfig:
    config.one_of("VERSION", [2], 2)
    model = config.section("MODEL")
    if model.find("META_ARCHITECTURE") in OTHER_DETECTORS:
        raise model.unsupported("META_ARCHITECTURE", "it is not an R-CNN")
    model.one_of("META_ARCHITECTURE", ["GeneralizedRCNN", "VLGeneralizedRCNN"], "GeneralizedRCNN")
    model.require(IMAGE_ONLY=True)  # LayoutLMv3's, which can also read text
    model.ignore(*READ_ELSEWHERE.split())
    config.ignore("INPUT", "TEST", "DATASETS")

    levels = model.find("RPN", "IN_FEATURES") or ["res4"]
    settings = values.SETTINGS | read_backbone_and_neck(model, levels, custom)
    settings |= model.attempt(_rpn, model, levels, custom)
    settings |= model.attempt(_second_stage, model, levels, _is_cutler_or_unidet(config, model))
    settings |= model.attempt(_input, config, model, custom)
    settings |= model.attempt(_test, config)
    config.section("AUG", {}).ignore("DETR")  # DiT's, for training
    for section in (config, model):
        _ignore_keys_without_effect(section)
    return values.parsed_config(settings, config.find("DATASETS", "TRAIN"))


def _ignore_keys_without_effect(section: Section) -> None:
    # Any other key was added by a project's own code, which may act on it when it predicts.
    section.ignore(*WITHOUT_EFFECT[section.name].split())
    for key in section.values:
        is_disabled = section.find(key, "ENABLED") is False
        if is_disabled or NOT_FOR_INFERENCE.search(str(key).upper()):
            section.ignore(key)


def _input(config: Section, model: Section, custom: CustomBackbone | None) -> Settings:
    section = config.section("INPUT", {})
    _ignore_keys_without_effect(section)
    mean = model.get("PIXEL_MEAN", [103.53, 116.28, 123.675])
    std = model.get("PIXEL_STD", [1, 1, 1])
    settings = values.size_settings(section.get("MIN_SIZE_TEST", 800), section.get("MAX_SIZE_TEST", 1333))
    constraints = getattr(custom.module, "padding_constraints", {}) if custom else {}
    settings |= values.square_padding(constraints.get("square_size", 0), settings)
    return settings | values.pixel_settings(section, "FORMAT", "BGR", mean, std)


def _test(config: Section) -> Settings:
    test = config.section("TEST", {})
    _ignore_keys_without_effect(test)
    augmentation = test.section("AUG", {})
    augmentation.require(ENABLED=False)
    augmentation.ignore_the_rest()
    return {
        "box_detections_per_img": test.get("DETECTIONS_PER_IMAGE", 100),
        "final_nms_thresh": config.get("NMS_THRESH_CLASS_AGNOSTIC", 1.0),  # deepdoctection's
    }


def _rpn(model: Section, levels: list[str], custom: CustomBackbone | None) -> Settings:
    generator = model.section("PROPOSAL_GENERATOR", {})
    generator.require(NAME="RPN")
    anchors = model.section("ANCHOR_GENERATOR", {})
    anchors.require(NAME="DefaultAnchorGenerator", OFFSET=0)
    anchors.ignore("ANGLES")
    rpn = model.section("RPN", {})
    rpn.require(HEAD_NAME="StandardRPNHead", BBOX_REG_WEIGHTS=[1, 1, 1, 1])
    rpn.ignore(*SAMPLING_KEYS, *BOX_LOSS_KEYS, "IN_FEATURES", "BOUNDARY_THRESH", "LOSS_WEIGHT")
    rpn.ignore("PRE_NMS_TOPK_TRAIN", "POST_NMS_TOPK_TRAIN")
    is_dilated = model.find("RESNETS", "RES5_DILATION") == 2
    strides = values.level_strides(levels, is_dilated, custom)
    sizes = anchors.get("SIZES", [[32, 64, 128, 256, 512]])
    ratios = anchors.get("ASPECT_RATIOS", [[0.5, 1.0, 2.0]])
    return values.anchor_settings_for(sizes, ratios, strides) | {
        "rpn_convs": values.rpn_depth(rpn, "CONV_DIMS", model.find("FPN", "OUT_CHANNELS") or 256),
        "rpn_min_size": rpn_min_size(generator.get("MIN_SIZE", 0)),
        "rpn_pre_nms_top_n_test": rpn.get("PRE_NMS_TOPK_TEST", 6000),
        "rpn_post_nms_top_n_test": rpn.get("POST_NMS_TOPK_TEST", 1000),
        "rpn_nms_thresh": rpn.get("NMS_THRESH", 0.7),
    }


def _is_cutler_or_unidet(config: Section, model: Section) -> bool:
    """Recognise CutLER and UniDet, whose CustomCascadeROIHeads differ from detectron2's only in training.

    Another project's class of that name could do anything.
    """
    markers = [config.find("DATALOADER", "COPY_PASTE"), model.find("ROI_HEADS", "USE_DROPLOSS")]
    return markers != [None, None] or builder_name(model) == "build_p67_resnet_fpn_backbone"


def _second_stage(model: Section, levels: list[str], allow_custom_cascade: bool) -> Settings:
    """Read the RoI heads: the box head or cascade, any further heads, and their poolers."""
    roi_heads = model.section("ROI_HEADS", {})
    kinds = ["StandardROIHeads", "CascadeROIHeads", "Res5ROIHeads", "PointRendROIHeads", "DensePoseROIHeads"]
    if allow_custom_cascade:
        kinds.append("CustomCascadeROIHeads")
    kind = roi_heads.one_of("NAME", kinds, "Res5ROIHeads")
    roi_heads.ignore(*SAMPLING_KEYS)
    _ignore_keys_without_effect(roi_heads)
    is_c4 = kind == "Res5ROIHeads"  # the ResNet's last stage runs on each region, as the head
    settings = {
        "num_classes": roi_heads.get("NUM_CLASSES", 80) + 1,
        "box_score_thresh": roi_heads.get("SCORE_THRESH_TEST", 0.05),
        "box_nms_thresh": roi_heads.get("NMS_THRESH_TEST", 0.5),
        "shared_head": is_c4,
    }
    parts = {"box": model.section("ROI_BOX_HEAD", {})}
    settings |= _box_head(parts["box"], is_c4)
    if kind.endswith("CascadeROIHeads"):
        cascade = model.section("ROI_BOX_CASCADE_HEAD", {})
        weights = cascade.get("BBOX_REG_WEIGHTS", CASCADE_WEIGHTS)
        settings |= cascade_settings(weights, cascade.get("IOUS", [0.5, 0.6, 0.7]))
    channels = model.find("FPN", "OUT_CHANNELS") or 256
    pool_levels = values.level_indices(roi_heads, "IN_FEATURES", levels, ["res4"])
    project_heads = {}  # which read their own poolers
    if kind == "DensePoseROIHeads" and model.get("DENSEPOSE_ON", True):
        project_heads["densepose"] = densepose.read_head(model, levels, pool_levels, channels)
    if model.get("MASK_ON", False) and model.find("ROI_MASK_HEAD", "NAME") in pointrend.HEAD_NAMES:
        project_heads["pointrend"] = pointrend.read_head(model, levels, channels)
    elif model.get("MASK_ON", False):
        parts["mask"] = model.section("ROI_MASK_HEAD", {})
        settings |= _mask_head(parts["mask"])
    if model.get("KEYPOINT_ON", False):
        parts["keypoint"] = model.section("ROI_KEYPOINT_HEAD", {})
        settings |= _keypoint_head(parts["keypoint"])
    settings["heads"] = [name for name in (*parts, *project_heads) if name != "box"]

    for head_settings in project_heads.values():
        settings |= head_settings

    poolers = []
    for name, section in parts.items():  # in a C4 model, the box head's pooler serves all
        section.ignore("POOLER_RESOLUTION", "POOLER_TYPE", "POOLER_SAMPLING_RATIO")
        pooler = _pooler(parts["box"] if is_c4 else section, name)
        poolers.append(pooler | {f"{name}_pool_levels": pool_levels})
    return settings | merge_consistent(poolers, "The heads' poolers")


def _pooler(head: Section, name: str) -> Settings:
    return {
        f"{name}_pool_size": head.get("POOLER_RESOLUTION", 14),
        "roi_aligned": read_choice(head, "POOLER_TYPE", IS_ALIGNED, "ROIAlignV2"),
        f"{name}_sampling_ratio": head.get("POOLER_SAMPLING_RATIO", 0),
    }


def _box_head(head: Section, is_c4: bool) -> Settings:
    head.ignore(*BOX_LOSS_KEYS)
    _ignore_keys_without_effect(head)
    settings = {
        "box_scoring": "sigmoid" if head.get("USE_SIGMOID_CE", False) else "softmax",
        "bbox_reg_weights": head.get("BBOX_REG_WEIGHTS", CASCADE_WEIGHTS[0]),
        "class_agnostic_boxes": head.get("CLS_AGNOSTIC_BBOX_REG", False),
    }
    if is_c4:
        head.ignore("NAME", "CONV_DIM", "NUM_CONV", "FC_DIM", "NUM_FC", "NORM")
        return settings | {"box_fcs": []}
    head.one_of("NAME", ["FastRCNNConvFCHead"], "")
    if head.get("NUM_FC", 0) == 0:
        head.report_unsupported("NUM_FC", "the box head needs a fully connected layer", 0)
    return settings | {
        "box_convs": head.repeated(head.get("CONV_DIM", 256), "NUM_CONV", 0),
        "box_fcs": head.repeated(head.get("FC_DIM", 1024), "NUM_FC", 0),
        "box_norm": read_choice(head, "NORM", HEAD_NORMS, ""),
    }


def _mask_head(head: Section) -> Settings:
    # PointRend's head is read elsewhere. It stands here so that a refusal lists it among the supported ones.
    head.one_of("NAME", ["MaskRCNNConvUpsampleHead", pointrend.HEAD_NAMES[0]], "MaskRCNNConvUpsampleHead")
    width = head.get("CONV_DIM", 256)
    # PointRend's package adds these keys to every configuration, for the heads that it has.
    head.ignore("IN_FEATURES", "FC_DIM", "NUM_FC", "OUTPUT_SIDE_RESOLUTION", "POINT_HEAD_ON")
    return {
        "mask_convs": head.repeated(width, "NUM_CONV", 0),
        "mask_hidden": width,
        "mask_norm": read_choice(head, "NORM", HEAD_NORMS, ""),
        "class_agnostic_masks": head.get("CLS_AGNOSTIC_MASK", False),
    }


def _keypoint_head(head: Section) -> Settings:
    head.require(NAME="KRCNNConvDeconvUpsampleHead")
    head.ignore("MIN_KEYPOINTS_PER_IMAGE", "NORMALIZE_LOSS_BY_VISIBLE_KEYPOINTS", "LOSS_WEIGHT")
    return {
        "keypoint_convs": head.get("CONV_DIMS", [512] * 8),
        "num_keypoints": head.get("NUM_KEYPOINTS", 17),
    }
