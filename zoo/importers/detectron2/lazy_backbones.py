"""Read the backbone and the neck of a lazy configuration."""

from ...checkpoints.state_dicts import State
from ...registry.backbone_names import VITDET_WINDOW, VITDETS, windowed_blocks
from ..configs.sections import Section, merge_consistent
from ..conventions import CUSTOM_BACKBONE, CustomBackbone, Settings, regnet_name, resnet_name, swin_name
from . import values
from .lazy_parts import TARGET, read_class, read_norm, read_part
from .values import BACKBONE_NORMS, HEAD_NORMS, RESNET_FEATURES, returned_layers

LAYER_NORM = {"_partial_": "torch.nn.modules.normalization.LayerNorm", "eps": 1e-6}


def read_backbone_and_neck(
    model: Section, levels: list[str], state: State | None, custom: CustomBackbone | None
) -> Settings:
    """Read the backbone and neck settings. `levels` names the feature levels that the RPN reads."""
    model.ignore("backbone")
    if custom and custom.has_neck:
        return CUSTOM_BACKBONE | values.custom_neck_settings(levels, custom)
    outer = model.unchecked_section(model.get("backbone"), model.path("backbone"))
    body_key = next((key for key in ("bottom_up", "net") if key in outer.values), None)
    if body_key is None:  # there is no neck around the backbone
        settings = model.attempt(_backbone, model, "backbone", levels, state, is_backbone=True)
        return settings | {"neck": "none", "size_divisible": 1}
    features = outer.find("in_features") or [outer.find("in_feature")]
    settings = CUSTOM_BACKBONE | {"backbone_maps": features}
    if not custom:
        settings = model.attempt(_backbone, outer, body_key, features, state, is_backbone=True)
    return settings | model.attempt(_neck, model, body_key, levels, state, is_backbone=True)


def _neck(model: Section, body_key: str, levels: list[str], state: State | None) -> Settings:
    """Read an FPN, or ViTDet's simple pyramid. `body_key` is the key under which the neck holds its backbone."""
    neck = model.section("backbone")
    neck.ignore(body_key, "square_pad")
    expected_class = "FPN" if body_key == "bottom_up" else "SimpleFeaturePyramid"
    if read_class(neck, expected_class) == "FPN":
        neck.require(fuse_type="sum")
        features = neck.get("in_features")
        settings = {"fpn_norm": read_norm(neck, "norm", HEAD_NORMS, "", state, "backbone.fpn_")}
    else:
        features = neck.one_of("scale_factors", [[4, 2, 1, 0.5]])
        neck.ignore("in_feature")
        if not neck.find("square_pad"):
            neck.report_unsupported("square_pad", "without it, detectron2 does not pad this pyramid's images at all", 0)
        settings = {"neck": "simple", "fpn_norm": read_norm(neck, "norm", HEAD_NORMS, "LN", state, "backbone.simfp_")}
    source = "pool"
    if neck.get("top_block", None) is not None:
        top = neck.section("top_block")
        if read_class(top, "LastLevelMaxPool", "LastLevelP6P7") == "LastLevelP6P7":
            top.ignore("in_channels", "out_channels")
            in_feature = top.one_of("in_feature", [features[-1], "p5"], "res5")
            source = "pyramid" if in_feature == "p5" else "backbone"
    settings["fpn_channels"] = neck.get("out_channels")
    return settings | values.top_levels(features, levels, source)


def _backbone(parent: Section, key: str, features: list[str], state: State | None) -> Settings:
    backbone = parent.section(key)
    readers = {"ResNet": _resnet, "RegNet": _regnet, "SwinTransformer": _swin, "ViT": _vit}
    read = readers[read_class(backbone, *readers)]
    return read(backbone, features, state)


def _resnet(resnet: Section, features: list[str], state: State | None) -> Settings:
    resnet.ignore("freeze_at")
    stem = read_part(resnet, "stem", "BasicStem")
    stem.require(out_channels=64)
    stem.ignore("in_channels")  # the length of pixel_mean shows them
    stages = read_part(resnet, "stages", "make_default_stages")
    stages.require(num_groups=1, dilation=1)
    norms = [read_norm(part, "norm", BACKBONE_NORMS, "BN", state, "backbone.") for part in (stem, stages)]
    settings = merge_consistent([{"backbone_norm": norm} for norm in norms], "The stem and the stages")
    settings["stride_in_1x1"] = stages.get("stride_in_1x1", False)
    settings["backbone"] = resnet_name(stages.get("depth"), 1, 64)
    return settings | returned_layers(features, RESNET_FEATURES, resnet.get("out_features"))


def check_last_stage(roi_heads: Section, backbone: Settings) -> None:
    """Reject a C4 model's `res5` unless it is the last stage of its ResNet."""
    stage = read_part(roi_heads, "res5", "make_stage")
    _require_class(stage, "block_class", "BottleneckBlock")
    stage.require(num_blocks=3, stride_per_block=[2, 1, 1], in_channels=1024, bottleneck_channels=512)
    stage.require(out_channels=2048)
    stage.one_of("stride_in_1x1", [backbone.get("stride_in_1x1", True)], False)
    backbone_norm = backbone.get("backbone_norm")  # None if the backbone could not be read
    matching_norms = [name for name, kind in BACKBONE_NORMS.items() if backbone_norm in (None, kind)]
    stage.one_of("norm", matching_norms, "BN")


def _regnet(regnet: Section, features: list[str], state: State | None) -> Settings:
    _require_class(regnet, "stem_class", "SimpleStem")
    _require_class(regnet, "block_class", "ResBottleneckBlock")
    regnet.require(stem_width=32, stride=2, bottleneck_ratio=1, activation_class=None)
    regnet.ignore("freeze_at")
    size = [regnet.get(key) for key in ("depth", "w_0", "w_a", "w_m", "group_width")]
    return returned_layers(features, ["s1", "s2", "s3", "s4"], regnet.get("out_features")) | {
        "backbone_norm": read_norm(regnet, "norm", BACKBONE_NORMS, "BN", state, "backbone."),
        "backbone": regnet_name(*size, regnet.get("se_ratio", 0) or None),
    }


def _require_class(section: Section, key: str, name: str) -> None:
    read_class(section.unchecked_section({TARGET: section.get(key)}, section.path(key)), name)


def _swin(swin: Section, features: list[str], state: State | None) -> Settings:
    swin.require(patch_size=4, mlp_ratio=4, qkv_bias=True, qk_scale=None, ape=False, patch_norm=True)
    swin.require(out_indices=[0, 1, 2, 3])
    swin.ignore("pretrain_img_size", "in_chans", "drop_rate", "attn_drop_rate", "drop_path_rate")
    swin.ignore("frozen_stages", "use_checkpoint")
    name = swin_name(
        channels=swin.get("embed_dim", 96),
        depths=swin.get("depths", [2, 2, 6, 2]),
        heads=swin.get("num_heads", [3, 6, 12, 24]),
        window=swin.get("window_size", 7),
    )
    stages = ["p0", "p1", "p2", "p3"]
    return {"backbone": name} | returned_layers(features, stages, stages)


def _vit(vit: Section, features: list[str], state: State | None) -> Settings:
    vit.require(patch_size=16, mlp_ratio=4, qkv_bias=True, use_abs_pos=True, residual_block_indexes=[])
    vit.require(pretrain_img_size=224, pretrain_use_cls_token=True)
    vit.one_of("use_rel_pos", [True], False)
    vit.one_of("window_size", [VITDET_WINDOW], 0)
    vit.one_of("norm_layer", [LAYER_NORM], None)
    vit.ignore("in_chans", "drop_path_rate", "rel_pos_zero_init", "use_act_checkpoint", "out_feature")
    width, depth = vit.get("embed_dim", 768), vit.get("depth", 12)
    size = width, depth, vit.get("num_heads", 12)
    name = next((name for name, candidate in VITDETS.items() if candidate == size), None)
    if name is None:
        raise vit.unsupported("embed_dim", f"with its depth and heads, {size} is none of ViT's sizes", width)
    vit.one_of("window_block_indexes", [windowed_blocks(depth)], [])
    return {"backbone": name, "vit_image_size": vit.get("img_size", 1024)}
