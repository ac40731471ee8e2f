"""The backbone and the pyramid in a configuration with keys in capitals."""

from collections.abc import Callable

from ...registry.backbone_names import DOCUMENT_VIT_TAPS, DOCUMENT_VITS
from ..configs.sections import Section
from ..conventions import (
    OWN_BACKBONE,
    OwnBackbone,
    Settings,
    convnext_name,
    deformable_settings,
    resnet_name,
    swin_name,
)
from . import values
from .values import BACKBONE_NORMS, HEAD_NORMS, RESNET_MAPS, chosen, returned_layers

GROUPS = ("BACKBONE", "FPN", "RESNETS", "SWINT", "CONVNEXT", "VIT")  # only the chosen builder's have an effect
VITS = {"dit_base_patch16": "dit_base", "dit_large_patch16": "dit_large"}
VITS |= {name: name for name in DOCUMENT_VITS if name.startswith("layoutlmv3")}


def builder_of(model: Section) -> str:
    return str(model.find("BACKBONE", "NAME") or "build_resnet_backbone")


def backbone_and_neck(model: Section, levels: list[str], own: OwnBackbone | None) -> Settings:
    """`levels` are those that the RPN reads."""
    model.ignore(*GROUPS)
    if own or builder_of(model) not in BUILDERS:  # detectron2's own parts read no group that a project has added
        model.ignore(*(key for key, value in model.values.items() if isinstance(value, dict)))
    if own and own.has_neck:
        return OWN_BACKBONE | values.own_neck(levels, own)
    _, top = BUILDERS.get(builder_of(model), (None, "pool"))
    maps = (model.find("FPN", "IN_FEATURES") or []) if top else levels
    settings = OWN_BACKBONE | {"backbone_maps": list(map(str, maps))}
    if not own:
        settings = model.attempt(_backbone, model, maps, is_backbone=True)
    if own or builder_of(model) in BUILDERS:
        settings |= model.attempt(_neck, model, maps, levels, top, is_backbone=True)
    return settings


def _backbone(model: Section, maps: list[str]) -> Settings:
    backbone = model.section("BACKBONE", {})
    backbone.ignore("NAME", "FREEZE_AT")
    if builder_of(model) not in BUILDERS:
        raise backbone.refusal("NAME", f"only {' or '.join(BUILDERS)} is")
    return BUILDERS[builder_of(model)][0](model, maps)


def _neck(model: Section, maps: list[str], levels: list[str], top: str) -> Settings:
    if not top:
        if len(levels) > 1:
            raise model.loose({}, "MODEL.RPN").refusal("IN_FEATURES", "without a pyramid, only one map is", levels)
        return {"neck": "none", "size_divisible": 1}
    fpn = model.section("FPN", {})
    fpn.require(FUSE_TYPE="sum")
    fpn.ignore("IN_FEATURES", "TOP_LEVELS")  # the second is for one-stage detectors
    settings = {"fpn_channels": fpn.get("OUT_CHANNELS", 256), "fpn_norm": chosen(fpn, "NORM", HEAD_NORMS, "")}
    return settings | values.top_levels(maps, levels, top)


def _resnet(model: Section, maps: list[str]) -> Settings:
    resnet = model.section("RESNETS", {})
    resnet.require(STEM_OUT_CHANNELS=64, RADIX=1, DEEP_STEM=False, AVD=False, AVG_DOWN=False)
    resnet.ignore("BOTTLENECK_WIDTH")  # of a ResNeSt
    depth = resnet.get("DEPTH", 50)
    resnet.one_of("RES2_OUT_CHANNELS", [256 if depth >= 50 else 64], 256)
    settings = returned_layers(maps, RESNET_MAPS, resnet.get("OUT_FEATURES", ["res4"]))
    is_dilated = resnet.one_of("RES5_DILATION", [1, 2] if depth >= 50 else [1], 1) == 2
    is_deformable = resnet.get("DEFORM_ON_PER_STAGE", [])[: settings["returned_layers"][-1]]
    deformation = resnet.get("DEFORM_MODULATED", False), resnet.get("DEFORM_NUM_GROUPS", 1)
    return (
        settings
        | deformable_settings(is_deformable, *deformation)
        | {
            "backbone_norm": chosen(resnet, "NORM", BACKBONE_NORMS, "FrozenBN"),
            "stride_in_1x1": resnet.get("STRIDE_IN_1X1", True),
            "dilated_last_stage": is_dilated and maps[-1] == "res5",
            "backbone": resnet_name(depth, resnet.get("NUM_GROUPS", 1), resnet.get("WIDTH_PER_GROUP", 64)),
        }
    )


def _swin(model: Section, maps: list[str]) -> Settings:
    """Reads the keys of xiaohu2015/SwinT_detectron2."""
    swin = model.section("SWINT", {})
    stages = ["stage2", "stage3", "stage4", "stage5"]
    swin.require(OUT_FEATURES=stages, MLP_RATIO=4, APE=False)
    swin.ignore("DROP_PATH_RATE")
    layers = swin.get("EMBED_DIM", 96), swin.get("DEPTHS", [2, 2, 6, 2]), swin.get("NUM_HEADS", [3, 6, 12, 24])
    return {"backbone": swin_name(*layers, swin.get("WINDOW_SIZE", 7))} | returned_layers(maps, stages, stages)


def _convnext(model: Section, maps: list) -> Settings:
    """Reads the keys with which projects wrap ConvNeXt's first repository."""
    convnext = model.section("CONVNEXT", {})
    stages = [0, 1, 2, 3]
    convnext.require(OUT_FEATURES=stages)
    convnext.ignore("DROP_PATH_RATE", "LAYER_SCALE_INIT_VALUE")
    name = convnext_name(convnext.get("DEPTHS", [3, 3, 9, 3]), convnext.get("DIMS", [96, 192, 384, 768]))
    return {"backbone": name} | returned_layers(maps, stages, stages)


def _document_vit(model: Section, maps: list[str]) -> Settings:
    """Reads the keys of DiT and LayoutLMv3."""
    vit = model.section("VIT", {})
    name = chosen(vit, "NAME", VITS, "")
    taps = [f"layer{index}" for index in DOCUMENT_VIT_TAPS[DOCUMENT_VITS[name].depth]]
    vit.one_of("OUT_FEATURES", [taps], ["layer3", "layer5", "layer7", "layer11"])
    vit.ignore("DROP_PATH")
    if name.startswith("dit"):
        vit.one_of("POS_TYPE", ["abs"], "shared_rel")
        vit.require(IMG_SIZE=[224, 224], MODEL_KWARGS="{}")
    else:
        vit.ignore("POS_TYPE", "IMG_SIZE", "MODEL_KWARGS")
    return {"backbone": name} | returned_layers(maps, taps, taps)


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
