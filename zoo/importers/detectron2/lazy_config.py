"""The dumps of lazy configurations, in which each part is a class, under `_target_`, and its arguments."""

from typing import Any

from ...checkpoints.state_dicts import State
from ..configs.sections import Section, common
from ..conventions import Configured, OwnBackbone, Settings, cascade_settings, smallest_proposal
from . import values
from .lazy_backbones import backbone_and_neck, check_last_stage
from .lazy_parts import class_of, norm_of, part
from .values import HEAD_NORMS, IS_ALIGNED, chosen

SAMPLING_KEYS = ("batch_size_per_image", "positive_fraction")
LOSS_KEYS = ("loss_weight", "box_reg_loss_type", "smooth_l1_beta")


def read_lazy_config(config: Section, state: State | None, own: OwnBackbone | None) -> Configured:
    """Reads a lazy configuration. `state` shows which norm a lambda stands for, if there is a checkpoint."""
    model = part(config, "model", "GeneralizedRCNN")
    model.ignore("proposal_generator", "roi_heads", "pixel_mean", "pixel_std", "vis_period")
    model.ignore("input_format")  # it serves drawing only: the mapper decides what the model sees
    levels = model.find("proposal_generator", "in_features") or []
    settings = values.SETTINGS | backbone_and_neck(model, levels, state, own)
    settings |= model.attempt(_rpn, model, settings.get("fpn_channels"))
    settings |= model.attempt(_second_stage, model, levels, settings, state)
    settings |= model.attempt(_input, config, model)
    config.ignore_the_rest()  # a lazy configuration also holds the variables of its Python file
    return values.configured(settings, config.find("dataloader", "train", "dataset", "names"))


def _input(config: Section, model: Section) -> Settings:
    test = config.loose(config.get("dataloader"), "dataloader").section("test")
    mapper = test.section("mapper")
    for section in (test, mapper):
        section.ignore_the_rest()
    settings = values.pixel_settings(mapper, "image_format", None, model.get("pixel_mean"), model.get("pixel_std"))
    settings |= _resizing(mapper) if mapper.get("augmentations") else {"resize": False}
    return settings | values.square_padding(model.find("backbone", "square_pad") or 0, settings)


def _resizing(mapper: Section) -> Settings:
    steps = mapper.sections("augmentations")
    if len(steps) != 1:
        raise mapper.refusal("augmentations", "only one ResizeShortestEdge is")
    resize = steps[0]
    class_of(resize, "ResizeShortestEdge")
    resize.ignore("sample_style")
    side = resize.get("short_edge_length")
    if isinstance(side, list) and len(set(side)) > 1:
        resize.refuse("short_edge_length", "only one length is")
    return values.size_settings(side[0] if isinstance(side, list) else side, resize.get("max_size"))


def _rpn(model: Section, channels: int | None) -> Settings:
    rpn = part(model, "proposal_generator", "RPN")
    rpn.get("in_features")
    rpn.ignore(*SAMPLING_KEYS, *LOSS_KEYS, "anchor_matcher", "anchor_boundary_thresh")
    _box_coder(rpn).one_of("weights", [[1, 1, 1, 1]])
    anchors = part(rpn, "anchor_generator", "DefaultAnchorGenerator")
    anchors.one_of("offset", [0], 0.5)
    head = part(rpn, "head", "StandardRPNHead")
    head.require(box_dim=4)
    head.ignore("in_channels", "num_anchors")  # the tensors' shapes are checked
    return values.anchors_for(anchors.get("sizes"), anchors.get("aspect_ratios"), anchors.get("strides")) | {
        "rpn_convs": values.rpn_depth(head, "conv_dims", channels),
        "rpn_min_size": smallest_proposal(rpn.get("min_box_size", 0)),
        "rpn_pre_nms_top_n_test": rpn.get("pre_nms_topk")[1],
        "rpn_post_nms_top_n_test": rpn.get("post_nms_topk")[1],
        "rpn_nms_thresh": rpn.get("nms_thresh", 0.7),
    }


def _box_coder(owner: Section) -> Section:
    return part(owner, "box2box_transform", "Box2BoxTransform")


def _second_stage(model: Section, levels: list[str], earlier: Settings, state: State | None) -> Settings:
    roi_heads = model.section("roi_heads")
    kind = class_of(roi_heads, "StandardROIHeads", "CascadeROIHeads", "Res5ROIHeads")
    is_cascade, is_c4 = kind == "CascadeROIHeads", kind == "Res5ROIHeads"
    roi_heads.ignore(*SAMPLING_KEYS, "num_classes", "proposal_matcher", "proposal_append_gt", "train_on_pred_boxes")
    plural = "s" if is_cascade else ""
    if is_c4:
        check_last_stage(roi_heads, earlier)
        settings: Settings = {"shared_head": True, "box_fcs": []}
    else:
        settings = common(
            [_box_head(each, state) for each in roi_heads.sections(f"box_head{plural}")], "The box stages"
        )
    predictors = roi_heads.sections(f"box_predictor{plural}")
    settings |= common([_box_predictor(each) for each in predictors], "The box stages")
    settings |= [_thresholds(each) for each in predictors][-1]  # only the last stage's are used
    overlaps = [matcher["thresholds"][0] for matcher in roi_heads.get("proposal_matchers")] if is_cascade else []
    settings |= cascade_settings([_box_coder(each).get("weights") for each in predictors], overlaps)

    heads = []
    for name, read in (("mask", _mask_head), ("keypoint", _keypoint_head)):
        if roi_heads.get(f"{name}_head" if is_c4 else f"{name}_in_features", None) is None:
            roi_heads.ignore(f"{name}_pooler", f"{name}_head")
            continue
        heads.append(name)
        settings |= read(roi_heads, state)
    poolers = [_pooler(roi_heads, name, "" if is_c4 else f"{name}_", levels, earlier) for name in ("box", *heads)]
    return settings | common(poolers, "The heads' poolers") | {"heads": heads}


def _pooler(roi_heads: Section, name: str, prefix: str, levels: list[str], earlier: Settings) -> Settings:
    numbers = values.level_numbers(roi_heads, f"{prefix}in_features", levels, None)
    pooler = part(roi_heads, f"{prefix}pooler", "ROIPooler")
    pooler.ignore("scales")
    if strides := earlier.get("anchor_strides"):
        pooler.one_of("scales", [[1 / strides[number] for number in numbers]])
    return {
        f"{name}_pool_size": pooler.side("output_size"),
        "roi_aligned": chosen(pooler, "pooler_type", IS_ALIGNED, None),
        f"{name}_sampling_ratio": pooler.get("sampling_ratio"),
        f"{name}_pool_levels": numbers,
        f"{name}_canonical_scale": pooler.get("canonical_box_size", 224) * 2 ** (4 - pooler.get("canonical_level", 4)),
    }


def _box_head(head: Section, state: State | None) -> Settings:
    class_of(head, "FastRCNNConvFCHead")
    head.ignore("input_shape")
    if not head.get("fc_dims"):
        head.refuse("fc_dims", "the box head needs a fully connected layer")
    return {
        "box_convs": head.get("conv_dims"),
        "box_fcs": head.get("fc_dims"),
        "box_norm": norm_of(head, "conv_norm", HEAD_NORMS, "", state, "roi_heads.box_head."),
    }


def _box_predictor(predictor: Section) -> Settings:
    class_of(predictor, "FastRCNNOutputLayers")
    predictor.ignore(*LOSS_KEYS, "input_shape", "use_fed_loss", "get_fed_loss_cls_weights", "fed_loss_num_classes")
    return {
        "num_classes": predictor.get("num_classes") + 1,
        "box_scoring": "sigmoid" if predictor.get("use_sigmoid_ce", False) else "softmax",
        "class_agnostic_boxes": predictor.get("cls_agnostic_bbox_reg", False),
    }


def _thresholds(predictor: Section) -> Settings:
    return {
        "box_score_thresh": predictor.get("test_score_thresh", 0.0),
        "box_nms_thresh": predictor.get("test_nms_thresh", 0.5),
        "box_detections_per_img": predictor.get("test_topk_per_image", 100),
    }


def _mask_head(roi_heads: Section, state: State | None) -> Settings:
    head = part(roi_heads, "mask_head", "MaskRCNNConvUpsampleHead")
    head.ignore("input_shape", "loss_weight", "vis_period")
    widths: Any = head.get("conv_dims")
    return {
        "mask_convs": widths[:-1],
        "mask_hidden": widths[-1],
        "mask_norm": norm_of(head, "conv_norm", HEAD_NORMS, "", state, "roi_heads.mask_head."),
        "class_agnostic_masks": head.get("num_classes") == 1 and roi_heads.get("num_classes") != 1,
    }


def _keypoint_head(roi_heads: Section, state: State | None) -> Settings:
    head = part(roi_heads, "keypoint_head", "KRCNNConvDeconvUpsampleHead")
    head.ignore("input_shape", "loss_weight", "loss_normalizer")
    return {"keypoint_convs": head.get("conv_dims"), "num_keypoints": head.get("num_keypoints")}
