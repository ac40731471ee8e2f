"""A whole configuration: the detector's kind, its RPN and its second stage."""

from ..configs.sections import Section, common
from ..conventions import SHARED_SETTINGS, STRIDES, Configured, Settings, cascade_settings, smallest_proposal
from .backbone_config import backbone_and_pyramid
from .pipeline_config import configured, input_settings
from .values import norm_of, part, type_of

SETTINGS = SHARED_SETTINGS | {"limit_shrinking": True}
# The convolutions and fully connected layers that each kind of box head has. ConvFCBBoxHead says so itself.
BOX_HEADS = {"Shared2FCBBoxHead": (0, 2), "Shared4Conv1FCBBoxHead": (4, 1), "ConvFCBBoxHead": (0, 0)}
CLASS_LOSSES = ("CrossEntropyLoss", "FocalLoss")  # any other may bring its own way of scoring
COPIED_WHEN_BUILT = ("train_cfg", "test_cfg")  # the model overwrites its parts' with its own


def read_config(config: Section) -> Configured:
    model = part(config, "model", "FasterRCNN", "MaskRCNN", "CascadeRCNN")
    settings = SETTINGS | backbone_and_pyramid(model)
    # Early releases of version 2 keep these two beside the model.
    test = (model if "test_cfg" in model.values else config).section("test_cfg")
    stages = (model if "train_cfg" in model.values else config).find("train_cfg", "rcnn")
    model.ignore("train_cfg")
    settings |= _rpn(part(model, "rpn_head", "RPNHead"), test.section("rpn"), settings["fpn_channels"])
    settings |= _second_stage(model.section("roi_head"), stages)
    settings |= _thresholds(test.section("rcnn"))
    settings |= input_settings(config, model)
    if "RFSearchHook" in str(config.find("custom_hooks")):
        config.refuse("custom_hooks", "RFSearchHook changes the model's convolutions")
    config.ignore_the_rest()
    return configured(settings, config)


def _rpn(head: Section, test: Section, channels: int) -> Settings:
    head.one_of("feat_channels", [channels], 256)
    head.ignore("in_channels", "loss_bbox", "reg_decoded_bbox", "num_classes", *COPIED_WHEN_BUILT)
    _check_class_loss(head, use_sigmoid=True)
    if _box_weights(head, [1, 1, 1, 1]) != [1, 1, 1, 1]:
        head.refuse("bbox_coder", "the RPN's target_stds must be 1")
    anchors = part(head, "anchor_generator", "AnchorGenerator")
    anchors.one_of("strides", [STRIDES])
    anchors.require(scale_major=True, centers=None, center_offset=0, octave_base_scale=None, scales_per_octave=None)
    anchors.ignore("use_box_type")
    bases = anchors.get("base_sizes", None) or STRIDES

    test.require(nms_across_levels=False)
    proposals = test.get_either(("max_per_img", "max_num"))
    if test.get("nms_post", proposals) < proposals:  # early releases also cut each level's list
        test.refuse("nms_post", "it must not be below max_num")
    return {
        "anchor_sizes": [[float(base) * scale for scale in anchors.get("scales")] for base in bases],
        "aspect_ratios": anchors.get("ratios"),
        "rpn_convs": head.get("num_convs", 1),
        "rpn_min_size": smallest_proposal(test.get("min_bbox_size", 0)),
        "rpn_pre_nms_top_n_test": test.get("nms_pre"),
        "rpn_post_nms_top_n_test": proposals,
        "rpn_nms_thresh": test.get("nms_thr") if "nms" not in test.values else _nms_threshold(test),
    }


def _nms_threshold(test: Section) -> float:
    test.ignore("nms_thr")
    nms = test.section("nms")
    type_of(nms, "nms", default="nms")
    nms.require(class_agnostic=False)
    nms.ignore("split_thr")
    return nms.get_either(("iou_threshold", "iou_thr"))


def _thresholds(test: Section) -> Settings:
    test.require(mask_thr_binary=0.5)
    return {
        "box_score_thresh": test.get("score_thr"),
        "box_nms_thresh": _nms_threshold(test),
        "box_detections_per_img": test.get("max_per_img"),
    }


def _check_class_loss(head: Section, use_sigmoid: bool) -> None:
    loss = head.section("loss_cls", {"type": CLASS_LOSSES[0], "use_sigmoid": use_sigmoid})
    kind = type_of(loss, *CLASS_LOSSES)
    loss.one_of("use_sigmoid", [use_sigmoid], kind == "FocalLoss")
    loss.ignore_the_rest()


def _box_weights(head: Section, default_stds: list[float]) -> list[float]:
    coder = head.section("bbox_coder", {"type": "DeltaXYWHBBoxCoder", "target_stds": default_stds})
    type_of(coder, "DeltaXYWHBBoxCoder")
    coder.require(target_means=[0, 0, 0, 0], clip_border=True, add_ctr_clamp=False)
    coder.ignore("ctr_clamp", "use_box_type")
    return [1 / std for std in coder.get("target_stds", [1, 1, 1, 1])]


def _second_stage(roi_head: Section, training_stages: object) -> Settings:
    is_cascade = type_of(roi_head, "StandardRoIHead", "CascadeRoIHead") == "CascadeRoIHead"
    roi_head.require(shared_head=None)
    roi_head.ignore("stage_loss_weights", *COPIED_WHEN_BUILT)
    count = roi_head.get("num_stages") if is_cascade else 1
    stages = _for_each_stage(roi_head, "bbox_head", count)
    settings = common([_box_head(stage) for stage in stages], "The box stages")
    weights = [_box_weights(stage, [0.1, 0.1, 0.2, 0.2]) for stage in stages]
    settings |= cascade_settings(weights, _overlaps(training_stages, count))
    if count > 1:
        settings["cascade_average"] = "logits"

    poolers = [_pooler(each, "box") for each in roi_head.sections("bbox_roi_extractor")]
    settings["heads"] = []
    if roi_head.get("mask_head", None) is None:
        roi_head.ignore("mask_roi_extractor")
    else:
        branches = _for_each_stage(roi_head, "mask_head", count)
        settings |= common([_mask_head(branch) for branch in branches], "The mask heads")
        settings |= {"heads": ["mask"], "mask_branches": count}
        poolers += [_pooler(each, "mask") for each in roi_head.sections("mask_roi_extractor")]
    return settings | common(poolers, "The heads' poolers")


def _for_each_stage(roi_head: Section, key: str, count: int) -> list[Section]:
    sections = roi_head.sections(key)
    if len(sections) == 1 and "num_stages" in roi_head.values:
        return roi_head.repeated(sections[0], "num_stages")
    if len(sections) != count:
        roi_head.refuse(key, f"there must be one for each of the {count} stages")
    return sections


def _overlaps(training_stages: object, count: int) -> list[float]:
    # They matter only for fine-tuning, so the paper's serve where a configuration has none.
    if isinstance(training_stages, list) and len(training_stages) == count:
        found = [Section(stage, "train_cfg.rcnn").find("assigner", "pos_iou_thr") for stage in training_stages]
        if all(isinstance(overlap, float) for overlap in found):
            return found
    return [round(0.5 + 0.1 * stage, 1) for stage in range(count)]


def _pooler(extractor: Section, name: str) -> Settings:
    type_of(extractor, "SingleRoIExtractor")
    extractor.one_of("featmap_strides", [STRIDES[:-1]])
    extractor.require(finest_scale=56)
    extractor.ignore("out_channels")
    layer = part(extractor, "roi_layer", "RoIAlign")
    side = layer.side("out_size" if "out_size" in layer.values else "output_size")
    layer.require(pool_mode="avg")
    layer.ignore("use_torchvision")
    ratio = layer.get_either(("sampling_ratio", "sample_num"), 0)
    return {f"{name}_pool_size": side, "roi_aligned": layer.get("aligned", True), "roi_sampling_ratio": ratio}


def _box_head(head: Section) -> Settings:
    convs, fcs = BOX_HEADS[type_of(head, *BOX_HEADS)]
    head.require(num_cls_convs=0, num_cls_fcs=0, num_reg_convs=0, num_reg_fcs=0, conv_cfg=None)
    head.require(with_avg_pool=False, with_cls=True, with_reg=True, predict_box_type="hbox")
    head.ignore("roi_feat_size")  # the pooler has it too
    head.require(reg_predictor_cfg={"type": "Linear"}, cls_predictor_cfg={"type": "Linear"})
    head.ignore("in_channels", "loss_bbox", "reg_decoded_bbox")
    _check_class_loss(head, use_sigmoid=False)
    return {
        "num_classes": head.get("num_classes", 80) + 1,
        "box_convs": head.repeated(head.get("conv_out_channels", 256), "num_shared_convs", convs),
        "box_fcs": head.repeated(head.get("fc_out_channels", 1024), "num_shared_fcs", fcs),
        "box_norm": norm_of(head),
        "class_agnostic_boxes": head.get("reg_class_agnostic", False),
    }


def _mask_head(head: Section) -> Settings:
    type_of(head, "FCNMaskHead")
    head.require(conv_kernel_size=3, conv_cfg=None, predictor_cfg={"type": "Conv"})
    head.ignore("roi_feat_size")
    head.require(upsample_cfg={"type": "deconv", "scale_factor": 2})
    head.ignore("in_channels", "num_classes", "loss_mask")
    width = head.get("conv_out_channels", 256)
    return {
        "mask_convs": head.repeated(width, "num_convs", 4),
        "mask_hidden": width,
        "mask_norm": norm_of(head),
        "class_agnostic_masks": head.get("class_agnostic", False),
    }
