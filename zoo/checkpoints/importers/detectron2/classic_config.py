"""The configurations with keys in capitals. A key that is left out has detectron2's default."""

import re

from ..configs.sections import Section, common
from ..conventions import Configured, Settings, cascade_settings, normalisation, resnet_name, smallest_proposal
from . import values
from .values import BACKBONE_NORMS, HEAD_NORMS, IS_ALIGNED, chosen

SAMPLING_KEYS = ("IOU_THRESHOLDS", "IOU_LABELS", "BATCH_SIZE_PER_IMAGE", "POSITIVE_FRACTION")
BOX_LOSS_KEYS = ("BBOX_REG_LOSS_TYPE", "BBOX_REG_LOSS_WEIGHT", "SMOOTH_L1_BETA")
CASCADE_WEIGHTS = [[10.0, 10.0, 5.0, 5.0], [20.0, 20.0, 10.0, 10.0], [30.0, 30.0, 15.0, 15.0]]
# For each group, the keys of detectron2 and of its own projects that serve training, or parts that were not chosen.
WITHOUT_EFFECT = {
    "": "CUDNN_BENCHMARK DATALOADER FLOAT32_PRECISION GLOBAL SOLVER",
    "MODEL": "DEVICE LOAD_PROPOSALS PANOPTIC_FPN POINT_HEAD RETINANET SEM_SEG_HEAD WEIGHTS "
    "ROI_BOX_CASCADE_HEAD ROI_KEYPOINT_HEAD ROI_MASK_HEAD",
    "INPUT": "COLOR_AUG_SSD CROP MASK_FORMAT RANDOM_FLIP",
    "TEST": "EXPECTED_RESULTS KEYPOINT_OKS_SIGMAS PRECISE_BN",
}
NOT_FOR_INFERENCE = re.compile(r"(^|_)(TRAIN|TRAINING|LOSS|SEED|PERIOD|DIR|WANDB|MLFLOW|TENSORBOARD)(_|$)")


def read_classic_config(config: Section) -> Configured:
    config.one_of("VERSION", [2], 2)
    model = config.section("MODEL")
    model.require(META_ARCHITECTURE="GeneralizedRCNN")
    settings = values.SETTINGS | _backbone_and_pyramid(model)
    settings |= _rpn(model, settings["fpn_channels"])
    settings |= _second_stage(model)
    settings |= _input(config.section("INPUT", {}), model)

    test = config.section("TEST", {})
    settings["box_detections_per_img"] = test.get("DETECTIONS_PER_IMAGE", 100)
    augmentation = test.section("AUG", {})
    augmentation.require(ENABLED=False)
    datasets = config.section("DATASETS", {})
    for section in (augmentation, datasets):
        section.ignore_the_rest()
    for section in (config, model, test):
        _ignore_keys_without_effect(section)
    return values.configured(settings, datasets.values.get("TRAIN"))


def _ignore_keys_without_effect(section: Section) -> None:
    # Any other key was added by a project's own code, which may act on it when it predicts.
    section.ignore(*WITHOUT_EFFECT[section.name].split())
    section.ignore(*(key for key in section.values if NOT_FOR_INFERENCE.search(str(key).upper())))


def _input(section: Section, model: Section) -> Settings:
    order = section.one_of("FORMAT", ["BGR", "RGB"], "BGR").lower()
    settings = normalisation(
        model.get("PIXEL_MEAN", [103.53, 116.28, 123.675]), model.get("PIXEL_STD", [1, 1, 1]), order
    )
    settings["min_size"] = section.get("MIN_SIZE_TEST", 800)
    if settings["min_size"] == 0:
        section.refuse("MIN_SIZE_TEST", "give the short side that your images have")
    settings["max_size"] = section.get("MAX_SIZE_TEST", 1333)
    _ignore_keys_without_effect(section)
    return settings


def _backbone_and_pyramid(model: Section) -> Settings:
    backbone = model.section("BACKBONE", {})
    if backbone.get("NAME", "build_resnet_backbone") == "build_resnet_backbone":
        backbone.refuse("NAME", "it makes a C4 or DC5 model, without an FPN", "build_resnet_backbone")
    backbone.require(NAME="build_resnet_fpn_backbone")
    backbone.ignore("FREEZE_AT")

    resnet = model.section("RESNETS", {})
    if any(resnet.get("DEFORM_ON_PER_STAGE", [])):
        resnet.refuse("DEFORM_ON_PER_STAGE", "it asks for deformable convolutions")
    resnet.ignore("DEFORM_MODULATED", "DEFORM_NUM_GROUPS")
    resnet.one_of("OUT_FEATURES", [values.BACKBONE_MAPS], ["res4"])
    resnet.require(RES5_DILATION=1, STEM_OUT_CHANNELS=64)
    depth = resnet.get("DEPTH", 50)
    resnet.one_of("RES2_OUT_CHANNELS", [256 if depth >= 50 else 64], 256)

    fpn = model.section("FPN", {})
    fpn.one_of("IN_FEATURES", [values.BACKBONE_MAPS], [])
    fpn.require(FUSE_TYPE="sum")
    return {
        "backbone": resnet_name(depth, resnet.get("NUM_GROUPS", 1), resnet.get("WIDTH_PER_GROUP", 64)),
        "backbone_norm": chosen(resnet, "NORM", BACKBONE_NORMS, "FrozenBN"),
        "stride_in_1x1": resnet.get("STRIDE_IN_1X1", True),
        "fpn_channels": fpn.get("OUT_CHANNELS", 256),
        "fpn_norm": chosen(fpn, "NORM", HEAD_NORMS, ""),
    }


def _rpn(model: Section, channels: int) -> Settings:
    generator = model.section("PROPOSAL_GENERATOR", {})
    generator.require(NAME="RPN")
    anchors = model.section("ANCHOR_GENERATOR", {})
    anchors.require(NAME="DefaultAnchorGenerator", OFFSET=0)
    anchors.ignore("ANGLES")
    rpn = model.section("RPN", {})
    rpn.require(HEAD_NAME="StandardRPNHead", BBOX_REG_WEIGHTS=[1, 1, 1, 1])
    rpn.one_of("IN_FEATURES", [values.RPN_LEVELS], ["res4"])
    rpn.ignore(*SAMPLING_KEYS, *BOX_LOSS_KEYS, "BOUNDARY_THRESH", "LOSS_WEIGHT")
    rpn.ignore("PRE_NMS_TOPK_TRAIN", "POST_NMS_TOPK_TRAIN")
    sizes = anchors.get("SIZES", [[32, 64, 128, 256, 512]])
    return values.anchor_settings(sizes, anchors.get("ASPECT_RATIOS", [[0.5, 1.0, 2.0]])) | {
        "rpn_convs": values.rpn_depth(rpn, "CONV_DIMS", channels),
        "rpn_min_size": smallest_proposal(generator.get("MIN_SIZE", 0)),
        "rpn_pre_nms_top_n_test": rpn.get("PRE_NMS_TOPK_TEST", 6000),
        "rpn_post_nms_top_n_test": rpn.get("POST_NMS_TOPK_TEST", 1000),
        "rpn_nms_thresh": rpn.get("NMS_THRESH", 0.7),
    }


def _second_stage(model: Section) -> Settings:
    roi_heads = model.section("ROI_HEADS", {})
    kind = roi_heads.one_of("NAME", ["StandardROIHeads", "CascadeROIHeads"], "Res5ROIHeads")
    roi_heads.one_of("IN_FEATURES", [values.POOLED_LEVELS], ["res4"])
    roi_heads.ignore(*SAMPLING_KEYS, "PROPOSAL_APPEND_GT")
    settings = {
        "num_classes": roi_heads.get("NUM_CLASSES", 80) + 1,
        "box_score_thresh": roi_heads.get("SCORE_THRESH_TEST", 0.05),
        "box_nms_thresh": roi_heads.get("NMS_THRESH_TEST", 0.5),
    }
    parts = {"box": model.section("ROI_BOX_HEAD", {})}
    settings |= _box_head(parts["box"])
    if kind == "CascadeROIHeads":
        cascade = model.section("ROI_BOX_CASCADE_HEAD", {})
        weights = cascade.get("BBOX_REG_WEIGHTS", CASCADE_WEIGHTS)
        settings |= cascade_settings(weights, cascade.get("IOUS", [0.5, 0.6, 0.7]))
    if model.get("MASK_ON", False):
        parts["mask"] = model.section("ROI_MASK_HEAD", {})
        settings |= _mask_head(parts["mask"])
    if model.get("KEYPOINT_ON", False):
        parts["keypoint"] = model.section("ROI_KEYPOINT_HEAD", {})
        settings |= _keypoint_head(parts["keypoint"])
    settings["heads"] = [name for name in parts if name != "box"]
    return settings | common([_pooler(section, name) for name, section in parts.items()], "The heads' poolers")


def _pooler(head: Section, name: str) -> Settings:
    return {
        f"{name}_pool_size": head.get("POOLER_RESOLUTION", 14),
        "roi_aligned": chosen(head, "POOLER_TYPE", IS_ALIGNED, "ROIAlignV2"),
        "roi_sampling_ratio": head.get("POOLER_SAMPLING_RATIO", 0),
    }


def _box_head(head: Section) -> Settings:
    head.one_of("NAME", ["FastRCNNConvFCHead"], "")
    head.require(USE_SIGMOID_CE=False)
    head.ignore(*BOX_LOSS_KEYS, "TRAIN_ON_PRED_BOXES")
    head.ignore("USE_FED_LOSS", "FED_LOSS_FREQ_WEIGHT_POWER", "FED_LOSS_NUM_CLASSES")
    return {
        "box_convs": head.repeated(head.get("CONV_DIM", 256), "NUM_CONV", 0),
        "box_fcs": head.repeated(head.get("FC_DIM", 1024), "NUM_FC", 0),
        "box_norm": chosen(head, "NORM", HEAD_NORMS, ""),
        "bbox_reg_weights": head.get("BBOX_REG_WEIGHTS", CASCADE_WEIGHTS[0]),
        "class_agnostic_boxes": head.get("CLS_AGNOSTIC_BBOX_REG", False),
    }


def _mask_head(head: Section) -> Settings:
    head.require(NAME="MaskRCNNConvUpsampleHead")
    width = head.get("CONV_DIM", 256)
    # PointRend's package adds these keys to every configuration, for the heads that it has.
    head.ignore("IN_FEATURES", "FC_DIM", "NUM_FC", "OUTPUT_SIDE_RESOLUTION", "POINT_HEAD_ON")
    return {
        "mask_convs": head.repeated(width, "NUM_CONV", 0),
        "mask_hidden": width,
        "mask_norm": chosen(head, "NORM", HEAD_NORMS, ""),
        "class_agnostic_masks": head.get("CLS_AGNOSTIC_MASK", False),
    }


def _keypoint_head(head: Section) -> Settings:
    head.require(NAME="KRCNNConvDeconvUpsampleHead")
    head.ignore("MIN_KEYPOINTS_PER_IMAGE", "NORMALIZE_LOSS_BY_VISIBLE_KEYPOINTS", "LOSS_WEIGHT")
    return {"keypoint_convs": head.get("CONV_DIMS", [512] * 8), "num_keypoints": head.get("NUM_KEYPOINTS", 17)}
