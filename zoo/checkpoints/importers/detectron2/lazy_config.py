"""The dumps of lazy configurations, in which each part is a class, under `_target_`, and its arguments."""

import warnings
from typing import Any

from ...state_dicts import State
from ..configs.sections import Section, common
from ..configs.trees import Unknown
from ..conventions import STRIDES, Configured, Settings, cascade_settings, normalisation, resnet_name, smallest_proposal
from . import values
from .values import BACKBONE_NORMS, HEAD_NORMS, IS_ALIGNED, chosen

TARGET = "_target_"
SAMPLING_KEYS = ("batch_size_per_image", "positive_fraction")
LOSS_KEYS = ("loss_weight", "box_reg_loss_type", "smooth_l1_beta")


def read_lazy_config(config: Section, state: State) -> Configured:
    """Reads a lazy configuration. `state` shows which norm a lambda stands for, since a dump cannot hold one."""
    model = _part(config, "model", "GeneralizedRCNN")
    model.ignore("vis_period")
    settings = values.SETTINGS | _backbone_and_pyramid(model, state)
    settings |= _rpn(_part(model, "proposal_generator", "RPN"), settings["fpn_channels"])
    settings |= _second_stage(model, state)

    loaders = Section(config.get("dataloader"), "dataloader")
    mapper = loaders.section("test").section("mapper")
    order = mapper.one_of("image_format", ["BGR", "RGB"]).lower()
    model.ignore("input_format")  # it serves drawing only: the mapper decides what the model sees
    settings |= normalisation(model.get("pixel_mean"), model.get("pixel_std"), order)
    settings |= _resizing(mapper)
    config.ignore_the_rest()  # a lazy configuration also holds the variables of its Python file
    return values.configured(settings, loaders.find("train", "dataset", "names"))


def _part(parent: Section, key: str, *classes: str) -> Section:
    section = parent.section(key)
    _class_of(section, *classes)
    return section


def _class_of(section: Section, *supported: str) -> str:
    # A dump gives the shortest path to a class, which differs between releases.
    target = str(section.get(TARGET))
    name = target.rpartition(".")[2]
    if name not in supported or not target.startswith("detectron2.") or ".projects." in target:
        section.refuse(TARGET, f"only detectron2's {' or '.join(supported)} is")
    return name


def _norm(section: Section, key: str, meanings: dict, default: str, state: State, prefix: str) -> str:
    value = section.values.get(key)
    has_statistics = any(name.startswith(prefix) and name.endswith(".running_var") for name in state)
    if isinstance(value, Unknown) and has_statistics:
        section.ignore(key)
        warnings.warn(
            f"{section.path(key)} is code. Its tensors show a batch norm, whose eps is taken as 1e-5.", stacklevel=2
        )
        return "batch"
    return chosen(section, key, meanings, default)


def _resizing(mapper: Section) -> Settings:
    steps = mapper.sections("augmentations")
    if len(steps) != 1:
        mapper.refuse("augmentations", "only one ResizeShortestEdge is")
    resize = steps[0]
    _class_of(resize, "ResizeShortestEdge")
    resize.ignore("sample_style")
    side = resize.get("short_edge_length")
    if isinstance(side, list) and len(set(side)) > 1:
        resize.refuse("short_edge_length", "only one length is")
    settings = {"min_size": side, "max_size": resize.get("max_size")}
    resize.check_all_read()
    return settings


def _backbone_and_pyramid(model: Section, state: State) -> Settings:
    fpn = _part(model, "backbone", "FPN")
    fpn.one_of("in_features", [values.BACKBONE_MAPS])
    fpn.require(fuse_type="sum", square_pad=0)
    _part(fpn, "top_block", "LastLevelMaxPool")
    resnet = _part(fpn, "bottom_up", "ResNet")
    resnet.one_of("out_features", [values.BACKBONE_MAPS])
    resnet.ignore("freeze_at")
    stem = _part(resnet, "stem", "BasicStem")
    stem.require(in_channels=3, out_channels=64)
    stages = _part(resnet, "stages", "make_default_stages")
    stages.require(num_groups=1, dilation=1)
    norms = [_norm(each, "norm", BACKBONE_NORMS, "BN", state, "backbone.bottom_up.") for each in (stem, stages)]
    return common([{"backbone_norm": norm} for norm in norms], "The stem and the stages") | {
        "backbone": resnet_name(stages.get("depth"), 1, 64),
        "stride_in_1x1": stages.get("stride_in_1x1", False),
        "fpn_channels": fpn.get("out_channels"),
        "fpn_norm": _norm(fpn, "norm", HEAD_NORMS, "", state, "backbone.fpn_"),
    }


def _rpn(rpn: Section, channels: int) -> Settings:
    rpn.one_of("in_features", [values.RPN_LEVELS])
    rpn.ignore(*SAMPLING_KEYS, *LOSS_KEYS, "anchor_matcher", "anchor_boundary_thresh")
    _box_coder(rpn).one_of("weights", [[1, 1, 1, 1]])
    anchors = _part(rpn, "anchor_generator", "DefaultAnchorGenerator")
    anchors.one_of("strides", [STRIDES])
    anchors.one_of("offset", [0], 0.5)
    head = _part(rpn, "head", "StandardRPNHead")
    head.require(box_dim=4)
    head.ignore("in_channels", "num_anchors")  # the tensors' shapes are checked
    return values.anchor_settings(anchors.get("sizes"), anchors.get("aspect_ratios")) | {
        "rpn_convs": values.rpn_depth(head, "conv_dims", channels),
        "rpn_min_size": smallest_proposal(rpn.get("min_box_size", 0)),
        "rpn_pre_nms_top_n_test": rpn.get("pre_nms_topk")[1],
        "rpn_post_nms_top_n_test": rpn.get("post_nms_topk")[1],
        "rpn_nms_thresh": rpn.get("nms_thresh", 0.7),
    }


def _box_coder(owner: Section) -> Section:
    return _part(owner, "box2box_transform", "Box2BoxTransform")


def _second_stage(model: Section, state: State) -> Settings:
    roi_heads = model.section("roi_heads")
    is_cascade = _class_of(roi_heads, "StandardROIHeads", "CascadeROIHeads") == "CascadeROIHeads"
    roi_heads.ignore(*SAMPLING_KEYS, "num_classes", "proposal_matcher", "proposal_append_gt", "train_on_pred_boxes")
    plural = "s" if is_cascade else ""
    settings = common([_box_head(each, state) for each in roi_heads.sections(f"box_head{plural}")], "The box stages")
    predictors = roi_heads.sections(f"box_predictor{plural}")
    settings |= common([_box_predictor(each) for each in predictors], "The box stages")
    settings |= [_thresholds(each) for each in predictors][-1]  # only the last stage's are used
    overlaps = [matcher["thresholds"][0] for matcher in roi_heads.get("proposal_matchers")] if is_cascade else []
    settings |= cascade_settings([_box_coder(each).get("weights") for each in predictors], overlaps)

    heads = []
    for name, read in (("mask", _mask_head), ("keypoint", _keypoint_head)):
        if roi_heads.get(f"{name}_in_features", None) is None:
            roi_heads.ignore(f"{name}_pooler", f"{name}_head")
            continue
        heads.append(name)
        settings |= read(roi_heads, state)
    poolers = [_pooler(roi_heads, name) for name in ("box", *heads)]
    return settings | common(poolers, "The heads' poolers") | {"heads": heads}


def _pooler(roi_heads: Section, name: str) -> Settings:
    roi_heads.one_of(f"{name}_in_features", [values.POOLED_LEVELS])
    pooler = _part(roi_heads, f"{name}_pooler", "ROIPooler")
    pooler.one_of("scales", [[1 / stride for stride in STRIDES[:-1]]])
    pooler.require(canonical_box_size=224, canonical_level=4)
    return {
        f"{name}_pool_size": pooler.side("output_size"),
        "roi_aligned": chosen(pooler, "pooler_type", IS_ALIGNED, None),
        "roi_sampling_ratio": pooler.get("sampling_ratio"),
    }


def _box_head(head: Section, state: State) -> Settings:
    _class_of(head, "FastRCNNConvFCHead")
    head.ignore("input_shape")
    return {
        "box_convs": head.get("conv_dims"),
        "box_fcs": head.get("fc_dims"),
        "box_norm": _norm(head, "conv_norm", HEAD_NORMS, "", state, "roi_heads.box_head."),
    }


def _box_predictor(predictor: Section) -> Settings:
    _class_of(predictor, "FastRCNNOutputLayers")
    predictor.require(use_sigmoid_ce=False)
    predictor.ignore(*LOSS_KEYS, "input_shape", "use_fed_loss", "get_fed_loss_cls_weights", "fed_loss_num_classes")
    return {
        "num_classes": predictor.get("num_classes") + 1,
        "class_agnostic_boxes": predictor.get("cls_agnostic_bbox_reg", False),
    }


def _thresholds(predictor: Section) -> Settings:
    return {
        "box_score_thresh": predictor.get("test_score_thresh", 0.0),
        "box_nms_thresh": predictor.get("test_nms_thresh", 0.5),
        "box_detections_per_img": predictor.get("test_topk_per_image", 100),
    }


def _mask_head(roi_heads: Section, state: State) -> Settings:
    head = _part(roi_heads, "mask_head", "MaskRCNNConvUpsampleHead")
    head.ignore("input_shape", "loss_weight", "vis_period")
    widths: Any = head.get("conv_dims")
    return {
        "mask_convs": widths[:-1],
        "mask_hidden": widths[-1],
        "mask_norm": _norm(head, "conv_norm", HEAD_NORMS, "", state, "roi_heads.mask_head."),
        "class_agnostic_masks": head.get("num_classes") == 1 and roi_heads.get("num_classes") != 1,
    }


def _keypoint_head(roi_heads: Section, state: State) -> Settings:
    head = _part(roi_heads, "keypoint_head", "KRCNNConvDeconvUpsampleHead")
    head.ignore("input_shape", "loss_weight", "loss_normalizer")
    return {"keypoint_convs": head.get("conv_dims"), "num_keypoints": head.get("num_keypoints")}
