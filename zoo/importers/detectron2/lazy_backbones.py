"""The backbone and the neck in a lazy configuration."""

from ...checkpoints.state_dicts import State
from ...registry.backbone_names import VITDET_WINDOW, VITDETS, windowed_blocks
from ..configs.sections import Section, common
from ..conventions import OWN_BACKBONE, OwnBackbone, Settings, regnet_name, resnet_name, swin_name
from . import values
from .lazy_parts import TARGET, class_of, norm_of, part
from .values import BACKBONE_NORMS, HEAD_NORMS, RESNET_MAPS, returned_layers

LAYER_NORM = {"_partial_": "torch.nn.modules.normalization.LayerNorm", "eps": 1e-6}


def backbone_and_neck(model: Section, levels: list[str], state: State | None, own: OwnBackbone | None) -> Settings:
    """`levels` are those that the RPN reads."""
    model.ignore("backbone")
    if own and own.has_neck:
        return OWN_BACKBONE | values.own_neck(levels, own)
    outer = model.loose(model.get("backbone"), model.path("backbone"))
    inner = next((key for key in ("bottom_up", "net") if key in outer.values), None)
    if inner is None:
        settings = model.attempt(_backbone, model, "backbone", levels, state, is_backbone=True)
        return settings | {"neck": "none", "size_divisible": 1}
    maps = outer.find("in_features") or [outer.find("in_feature")]
    settings = OWN_BACKBONE | {"backbone_maps": maps}
    if not own:
        settings = model.attempt(_backbone, outer, inner, maps, state, is_backbone=True)
    return settings | model.attempt(_neck, model, inner, levels, state, is_backbone=True)


def _neck(model: Section, inner: str, levels: list[str], state: State | None) -> Settings:
    neck = model.section("backbone")
    neck.ignore(inner, "square_pad")
    if class_of(neck, "FPN" if inner == "bottom_up" else "SimpleFeaturePyramid") == "FPN":
        neck.require(fuse_type="sum")
        maps = neck.get("in_features")
        settings = {"fpn_norm": norm_of(neck, "norm", HEAD_NORMS, "", state, "backbone.fpn_")}
    else:
        maps = neck.one_of("scale_factors", [[4, 2, 1, 0.5]])
        neck.ignore("in_feature")
        if not neck.find("square_pad"):
            neck.refuse("square_pad", "without it, detectron2 does not pad this pyramid's images at all", 0)
        settings = {"neck": "simple", "fpn_norm": norm_of(neck, "norm", HEAD_NORMS, "LN", state, "backbone.simfp_")}
    source = "pool"
    if neck.get("top_block", None) is not None:
        top = neck.section("top_block")
        if class_of(top, "LastLevelMaxPool", "LastLevelP6P7") == "LastLevelP6P7":
            top.ignore("in_channels", "out_channels")
            source = "pyramid" if top.one_of("in_feature", [maps[-1], "p5"], "res5") == "p5" else "backbone"
    return settings | {"fpn_channels": neck.get("out_channels")} | values.top_levels(maps, levels, source)


def _backbone(parent: Section, key: str, maps: list[str], state: State | None) -> Settings:
    backbone = parent.section(key)
    readers = {"ResNet": _resnet, "RegNet": _regnet, "SwinTransformer": _swin, "ViT": _vit}
    return readers[class_of(backbone, *readers)](backbone, maps, state)


def _resnet(resnet: Section, maps: list[str], state: State | None) -> Settings:
    resnet.ignore("freeze_at")
    stem = part(resnet, "stem", "BasicStem")
    stem.require(out_channels=64)
    stem.ignore("in_channels")  # the pixels' means show them
    stages = part(resnet, "stages", "make_default_stages")
    stages.require(num_groups=1, dilation=1)
    norms = [norm_of(each, "norm", BACKBONE_NORMS, "BN", state, "backbone.") for each in (stem, stages)]
    settings = common([{"backbone_norm": norm} for norm in norms], "The stem and the stages")
    settings["stride_in_1x1"] = stages.get("stride_in_1x1", False)
    settings["backbone"] = resnet_name(stages.get("depth"), 1, 64)
    return settings | returned_layers(maps, RESNET_MAPS, resnet.get("out_features"))


def check_last_stage(roi_heads: Section, backbone: Settings) -> None:
    """Refuses a C4 model's `res5` unless it is the last stage of its ResNet."""
    stage = part(roi_heads, "res5", "make_stage")
    _named_class(stage, "block_class", "BottleneckBlock")
    stage.require(num_blocks=3, stride_per_block=[2, 1, 1], in_channels=1024, bottleneck_channels=512)
    stage.require(out_channels=2048)
    stage.one_of("stride_in_1x1", [backbone.get("stride_in_1x1", True)], False)
    stage.one_of(
        "norm", [name for name, kind in BACKBONE_NORMS.items() if kind == backbone.get("backbone_norm", kind)], "BN"
    )


def _regnet(regnet: Section, maps: list[str], state: State | None) -> Settings:
    _named_class(regnet, "stem_class", "SimpleStem")
    _named_class(regnet, "block_class", "ResBottleneckBlock")
    regnet.require(stem_width=32, stride=2, bottleneck_ratio=1, activation_class=None)
    regnet.ignore("freeze_at")
    size = [regnet.get(key) for key in ("depth", "w_0", "w_a", "w_m", "group_width")]
    return returned_layers(maps, ["s1", "s2", "s3", "s4"], regnet.get("out_features")) | {
        "backbone_norm": norm_of(regnet, "norm", BACKBONE_NORMS, "BN", state, "backbone."),
        "backbone": regnet_name(*size, regnet.get("se_ratio", 0) or None),
    }


def _named_class(section: Section, key: str, name: str) -> None:
    class_of(section.loose({TARGET: section.get(key)}, section.path(key)), name)


def _swin(swin: Section, maps: list[str], state: State | None) -> Settings:
    swin.require(patch_size=4, mlp_ratio=4, qkv_bias=True, qk_scale=None, ape=False, patch_norm=True)
    swin.require(out_indices=[0, 1, 2, 3])
    swin.ignore("pretrain_img_size", "in_chans", "drop_rate", "attn_drop_rate", "drop_path_rate")
    swin.ignore("frozen_stages", "use_checkpoint")
    layers = swin.get("embed_dim", 96), swin.get("depths", [2, 2, 6, 2]), swin.get("num_heads", [3, 6, 12, 24])
    stages = ["p0", "p1", "p2", "p3"]
    return {"backbone": swin_name(*layers, swin.get("window_size", 7))} | returned_layers(maps, stages, stages)


def _vit(vit: Section, maps: list[str], state: State | None) -> Settings:
    vit.require(patch_size=16, mlp_ratio=4, qkv_bias=True, use_abs_pos=True, residual_block_indexes=[])
    vit.require(pretrain_img_size=224, pretrain_use_cls_token=True)
    vit.one_of("use_rel_pos", [True], False)
    vit.one_of("window_size", [VITDET_WINDOW], 0)
    vit.one_of("norm_layer", [LAYER_NORM], None)
    vit.ignore("in_chans", "drop_path_rate", "rel_pos_zero_init", "use_act_checkpoint", "out_feature")
    size = vit.get("embed_dim", 768), vit.get("depth", 12), vit.get("num_heads", 12)
    name = next((name for name, known in VITDETS.items() if known == size), None)
    if name is None:
        raise vit.refusal("embed_dim", f"with its depth and heads, {size} is none of ViT's sizes", size[0])
    vit.one_of("window_block_indexes", [windowed_blocks(size[1])], [])
    return {"backbone": name, "vit_image_size": vit.get("img_size", 1024)}
