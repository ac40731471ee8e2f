"""Read the dump of a lazy configuration, in which each part is a class, under `_target_`, and its arguments."""

from typing import Any

from ...checkpoints.state_dicts import State
from ..configs.sections import Section, merge_consistent
from ..conventions import CustomBackbone, ParsedConfig, Settings, cascade_settings, rpn_min_size
from . import values
from .lazy_backbones import check_last_stage, read_backbone_and_neck
from .lazy_parts import read_class, read_norm, read_part
from .values import HEAD_NORMS, IS_ALIGNED, read_choice

SAMPLING_KEYS = ("batch_size_per_image", "positive_fraction")
LOSS_KEYS = ("loss_weight", "box_reg_loss_type", "smooth_l1_beta")


def read_lazy_config(config: Section, state: State | None, custom: CustomBackbone | None) -> ParsedConfig:
    """Read a lazy configuration. The checkpoint's `state`, if there is one, shows which norm a lambda built."""
    model = read_part(config, "model", "GeneralizedRCNN")
    model.ignore("proposal_generator", "roi_heads", "pixel_mean", "pixel_std", "vis_period")
    model.ignore("input_format")  # it serves drawing only: the mapper decides what the model sees
    levels = model.find("proposal_generator", "in_features") or []
    settings = values.SETTINGS | read_backbone_and_neck(model, levels, state, custom)
    settings |= model.attempt(_rpn, model, settings.get("fpn_channels"))
    settings |= model.attempt(_second_stage, model, levels, settings, state)
    settings |= model.attempt(_input, config, model)
    config.ignore_the_rest()  # a lazy configuration also holds the variables of its Python file
    return values.parsed_config(settings, config.find("dataloader", "train", "dataset", "names"))


def _input(config: Section, model: Section) -> Settings:
    test = config.unchecked_section(config.get("dataloader"), "dataloader").section("test")
    mapper = test.section("mapper")
    for section in (test, mapper):
        section.ignore_the_rest()
    mean, std = model.get("pixel_mean"), model.get("pixel_std")
    settings = values.pixel_settings(mapper, "image_format", None, mean, std)
    settings |= _resizing(mapper) if mapper.get("augmentations") else {"resize": False}
    return settings | values.square_padding(model.find("backbone", "square_pad") or 0, settings)


def _resizing(mapper: Section) -> Settings:
    steps = mapper.sections("augmentations")
    if len(steps) != 1:
        raise mapper.unsupported("augmentations", "only one ResizeShortestEdge is")
    resize = steps[0]
    read_class(resize, "ResizeShortestEdge")
    resize.ignore("sample_style")
    side = resize.get("short_edge_length")
    if isinstance(side, list) and len(set(side)) > 1:
        resize.report_unsupported("short_edge_length", "only one length is")
    min_size = side[0] if isinstance(side, list) else side
    return values.size_settings(min_size, resize.get("max_size"))


def _rpn(model: Section, channels: int | None) -> Settings:
    rpn = read_part(model, "proposal_generator", "RPN")
    rpn.get("in_features")
    rpn.ignore(*SAMPLING_KEYS, *LOSS_KEYS, "anchor_matcher", "anchor_boundary_thresh")
    _box_coder(rpn).one_of("weights", [[1, 1, 1, 1]])
    anchors = read_part(rpn, "anchor_generator", "DefaultAnchorGenerator")
    anchors.one_of("offset", [0], 0.5)
    head = read_part(rpn, "head", "StandardRPNHead")
    head.require(box_dim=4)
    head.ignore("in_channels", "num_anchors")  # the tensors' shapes are checked
    sizes, ratios = anchors.get("sizes"), anchors.get("aspect_ratios")
    return values.anchor_settings_for(sizes, ratios, anchors.get("strides")) | {
        "rpn_convs": values.rpn_depth(head, "conv_dims", channels),
        "rpn_min_size": rpn_min_size(rpn.get("min_box_size", 0)),
        "rpn_pre_nms_top_n_test": rpn.get("pre_nms_topk")[1],  # each pair is for training and for testing
        "rpn_post_nms_top_n_test": rpn.get("post_nms_topk")[1],
        "rpn_nms_thresh": rpn.get("nms_thresh", 0.7),
    }


def _box_coder(owner: Section) -> Section:
    return read_part(owner, "box2box_transform", "Box2BoxTransform")


def _second_stage(model: Section, levels: list[str], settings_so_far: Settings, state: State | None) -> Settings:
    """Read the RoI heads: the box head or cascade, any mask and keypoint heads, and their poolers."""
    roi_heads = model.section("roi_heads")
    kind = read_class(roi_heads, "StandardROIHeads", "CascadeROIHeads", "Res5ROIHeads")
    is_cascade, is_c4 = kind == "CascadeROIHeads", kind == "Res5ROIHeads"
    roi_heads.ignore(*SAMPLING_KEYS, "num_classes", "proposal_matcher", "proposal_append_gt", "train_on_pred_boxes")
    if is_c4:
        check_last_stage(roi_heads, settings_so_far)
        settings: Settings = {"shared_head": True, "box_fcs": []}
    else:
        box_heads = roi_heads.sections("box_heads" if is_cascade else "box_head")
        settings = merge_consistent([_box_head(head, state) for head in box_heads], "The box stages")

    predictors = roi_heads.sections("box_predictors" if is_cascade else "box_predictor")
    settings |= merge_consistent([_box_predictor(predictor) for predictor in predictors], "The box stages")
    for predictor in predictors:
        settings |= _thresholds(predictor)  # only the last stage's are used
    matchers = roi_heads.get("proposal_matchers") if is_cascade else []
    iou_thresholds = [matcher["thresholds"][0] for matcher in matchers]
    reg_weights = [_box_coder(predictor).get("weights") for predictor in predictors]
    settings |= cascade_settings(reg_weights, iou_thresholds)

    heads = []
    for name, read in (("mask", _mask_head), ("keypoint", _keypoint_head)):
        enabling_key = f"{name}_head" if is_c4 else f"{name}_in_features"
        if roi_heads.get(enabling_key, None) is None:
            roi_heads.ignore(f"{name}_pooler", f"{name}_head")
            continue
        heads.append(name)
        settings |= read(roi_heads, state)
    poolers = []
    for name in ("box", *heads):
        prefix = "" if is_c4 else f"{name}_"  # a C4 model's heads share one pooler
        poolers.append(_pooler(roi_heads, name, prefix, levels, settings_so_far))
    return settings | merge_consistent(poolers, "The heads' poolers") | {"heads": heads}


def _pooler(roi_heads: Section, name: str, prefix: str, levels: list[str], settings_so_far: Settings) -> Settings:
    """Read the pooler of the head `name`, whose keys in `roi_heads` start with `prefix`, such as "mask_"."""
    indices = values.level_indices(roi_heads, f"{prefix}in_features", levels, None)
    pooler = read_part(roi_heads, f"{prefix}pooler", "ROIPooler")
    pooler.ignore("scales")
    if strides := settings_so_far.get("anchor_strides"):
        pooler.one_of("scales", [[1 / strides[index] for index in indices]])
    return {
        f"{name}_pool_size": pooler.side("output_size"),
        "roi_aligned": read_choice(pooler, "pooler_type", IS_ALIGNED, None),
        f"{name}_sampling_ratio": pooler.get("sampling_ratio"),
        f"{name}_pool_levels": indices,
        f"{name}_canonical_scale": _canonical_scale(pooler),
    }


def _canonical_scale(pooler: Section) -> float:
    """Return the box size that is pooled from level 4, which is our fixed canonical level."""
    box_size = pooler.get("canonical_box_size", 224)
    level = pooler.get("canonical_level", 4)
    return box_size * 2 ** (4 - level)


def _box_head(head: Section, state: State | None) -> Settings:
    read_class(head, "FastRCNNConvFCHead")
    head.ignore("input_shape")
    if not head.get("fc_dims"):
        head.report_unsupported("fc_dims", "the box head needs a fully connected layer")
    return {
        "box_convs": head.get("conv_dims"),
        "box_fcs": head.get("fc_dims"),
        "box_norm": read_norm(head, "conv_norm", HEAD_NORMS, "", state, "roi_heads.box_head."),
    }


def _box_predictor(predictor: Section) -> Settings:
    read_class(predictor, "FastRCNNOutputLayers")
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
    head = read_part(roi_heads, "mask_head", "MaskRCNNConvUpsampleHead")
    head.ignore("input_shape", "loss_weight", "vis_period")
    widths: Any = head.get("conv_dims")
    return {
        "mask_convs": widths[:-1],
        "mask_hidden": widths[-1],
        "mask_norm": read_norm(head, "conv_norm", HEAD_NORMS, "", state, "roi_heads.mask_head."),
        "class_agnostic_masks": head.get("num_classes") == 1 and roi_heads.get("num_classes") != 1,
    }


def _keypoint_head(roi_heads: Section, state: State | None) -> Settings:
    head = read_part(roi_heads, "keypoint_head", "KRCNNConvDeconvUpsampleHead")
    head.ignore("input_shape", "loss_weight", "loss_normalizer")
    return {"keypoint_convs": head.get("conv_dims"), "num_keypoints": head.get("num_keypoints")}
