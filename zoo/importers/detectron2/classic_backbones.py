"""Read the backbone and the FPN of a classic (yacs) configuration, whose keys are in capitals."""

from collections.abc import Callable

from ...registry.backbone_names import DOCUMENT_VIT_OUT_BLOCKS, DOCUMENT_VITS
from ..configs.sections import Section
from ..conventions import (
    CUSTOM_BACKBONE,
    CustomBackbone,
    Settings,
    convnext_name,
    deformable_settings,
    resnet_name,
    swin_name,
)
from . import values
from .values import BACKBONE_NORMS, HEAD_NORMS, RESNET_FEATURES, read_choice, returned_layers

GROUPS = ("BACKBONE", "FPN", "RESNETS", "SWINT", "CONVNEXT", "VIT")  # only the chosen builder's have an effect
VITS = {"dit_base_patch16": "dit_base", "dit_large_patch16": "dit_large"}
VITS |= {name: name for name in DOCUMENT_VITS if name.startswith("layoutlmv3")}


def builder_name(model: Section) -> str:
    return str(model.find("BACKBONE", "NAME") or "build_resnet_backbone")


def read_backbone_and_neck(model: Section, levels: list[str], custom: CustomBackbone | None) -> Settings:
    """Read the backbone and neck settings. `levels` names the feature levels that the RPN reads, such as "p2".

    The `features` that the readers below receive name the backbone's outputs that are used, such as "res2".
    """
    builder = builder_name(model)
    model.ignore(*GROUPS)
    if custom or builder not in BUILDERS:  # detectron2's own parts read no group that a project has added
        groups = [key for key, value in model.values.items() if isinstance(value, dict)]
        model.ignore(*groups)
    if custom and custom.has_neck:
        return CUSTOM_BACKBONE | values.custom_neck_settings(levels, custom)

    _, top_source = BUILDERS.get(builder, (None, "pool"))
    features = (model.find("FPN", "IN_FEATURES") or []) if top_source else levels
    settings = CUSTOM_BACKBONE | {"backbone_maps": list(map(str, features))}
    if not custom:
        settings = model.attempt(_backbone, model, features, is_backbone=True)
    if custom or builder in BUILDERS:
        settings |= model.attempt(_neck, model, features, levels, top_source, is_backbone=True)
    return settings


def _backbone(model: Section, features: list[str]) -> Settings:
    backbone = model.section("BACKBONE", {})
    backbone.ignore("NAME", "FREEZE_AT")
    if builder_name(model) not in BUILDERS:
        raise backbone.unsupported("NAME", f"only {' or '.join(BUILDERS)} is")
    read, _ = BUILDERS[builder_name(model)]
    return read(model, features)


def _neck(model: Section, features: list[str], levels: list[str], top_source: str) -> Settings:
    """Read the FPN between the backbone's `features` and the RPN's `levels`. An empty `top_source` means no FPN."""
    if not top_source:
        if len(levels) > 1:
            rpn = model.unchecked_section({}, "MODEL.RPN")
            raise rpn.unsupported("IN_FEATURES", "without a pyramid, only one feature map is", levels)
        return {"neck": "none", "size_divisible": 1}
    fpn = model.section("FPN", {})
    fpn.require(FUSE_TYPE="sum")
    fpn.ignore("IN_FEATURES", "TOP_LEVELS")  # the second is for one-stage detectors
    settings = {
        "fpn_channels": fpn.get("OUT_CHANNELS", 256),
        "fpn_norm": read_choice(fpn, "NORM", HEAD_NORMS, ""),
    }
    return settings | values.top_levels(features, levels, top_source)


def _resnet(model: Section, features: list[str]) -> Settings:
    resnet = model.section("RESNETS", {})
    resnet.require(STEM_OUT_CHANNELS=64, RADIX=1, DEEP_STEM=False, AVD=False, AVG_DOWN=False)
    resnet.ignore("BOTTLENECK_WIDTH")  # of a ResNeSt
    depth = resnet.get("DEPTH", 50)
    has_bottlenecks = depth >= 50
    resnet.one_of("RES2_OUT_CHANNELS", [256 if has_bottlenecks else 64], 256)
    settings = returned_layers(features, RESNET_FEATURES, resnet.get("OUT_FEATURES", ["res4"]))
    dilation = resnet.one_of("RES5_DILATION", [1, 2] if has_bottlenecks else [1], 1)

    last_stage = settings["returned_layers"][-1]
    deform_per_stage = resnet.get("DEFORM_ON_PER_STAGE", [])[:last_stage]
    is_modulated = resnet.get("DEFORM_MODULATED", False)
    settings |= deformable_settings(deform_per_stage, is_modulated, resnet.get("DEFORM_NUM_GROUPS", 1))
    return settings | {
        "backbone_norm": read_choice(resnet, "NORM", BACKBONE_NORMS, "FrozenBN"),
        "stride_in_1x1": resnet.get("STRIDE_IN_1X1", True),
        "dilated_last_stage": dilation == 2 and features[-1] == "res5",
        "backbone": resnet_name(depth, resnet.get("NUM_GROUPS", 1), resnet.get("WIDTH_PER_GROUP", 64)),
    }


def _swin(model: Section, features: list[str]) -> Settings:
    """Read the keys of xiaohu2015/SwinT_detectron2."""
    swin = model.section("SWINT", {})
    stages = ["stage2", "stage3", "stage4", "stage5"]
    swin.require(OUT_FEATURES=stages, MLP_RATIO=4, APE=False)
    swin.ignore("DROP_PATH_RATE")
    name = swin_name(
        channels=swin.get("EMBED_DIM", 96),
        depths=swin.get("DEPTHS", [2, 2, 6, 2]),
        heads=swin.get("NUM_HEADS", [3, 6, 12, 24]),
        window=swin.get("WINDOW_SIZE", 7),
    )
    return {"backbone": name} | returned_layers(features, stages, stages)


def _convnext(model: Section, features: list) -> Settings:
    """Read the keys with which projects wrap the original ConvNeXt repository."""
    convnext = model.section("CONVNEXT", {})
    stages = [0, 1, 2, 3]
    convnext.require(OUT_FEATURES=stages)
    convnext.ignore("DROP_PATH_RATE", "LAYER_SCALE_INIT_VALUE")
    depths = convnext.get("DEPTHS", [3, 3, 9, 3])
    widths = convnext.get("DIMS", [96, 192, 384, 768])
    return {"backbone": convnext_name(depths, widths)} | returned_layers(features, stages, stages)


def _document_vit(model: Section, features: list[str]) -> Settings:
    """Read the keys of DiT and LayoutLMv3."""
    vit = model.section("VIT", {})
    name = read_choice(vit, "NAME", VITS, "")
    out_features = [f"layer{index}" for index in DOCUMENT_VIT_OUT_BLOCKS[DOCUMENT_VITS[name].depth]]
    vit.one_of("OUT_FEATURES", [out_features], ["layer3", "layer5", "layer7", "layer11"])
    vit.ignore("DROP_PATH")
    if name.startswith("dit"):
        vit.one_of("POS_TYPE", ["abs"], "shared_rel")
        vit.require(IMG_SIZE=[224, 224], MODEL_KWARGS="{}")
    else:
        vit.ignore("POS_TYPE", "IMG_SIZE", "MODEL_KWARGS")
    return {"backbone": name} | returned_layers(features, out_features, out_features)


# For each builder: its backbone's reader, and the source of its pyramid's top levels, if it has a pyramid.
BUILDERS: dict[str, tuple[Callable[[Section, list], Settings], str]] = {
    "build_resnet_fpn_backbone": (_resnet, "pool"),
    "build_resnet_backbone": (_resnet, ""),
    "build_retinanet_resnet_fpn_backbone": (_resnet, "backbone"),
    "build_p67_resnet_fpn_backbone": (_resnet, "pyramid"),
    "build_swint_fpn_backbone": (_swin, "pool"),
    "build_convnext_fpn_backbone": (_convnext, "pool"),
    "build_vit_fpn_backbone": (_document_vit, "pool"),
}
