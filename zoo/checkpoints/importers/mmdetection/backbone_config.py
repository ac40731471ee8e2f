"""The backbone and the pyramid."""

from ....registry.backbone_names import CONVNEXTS, SWINS, SwinSize
from ..configs.sections import Section
from ..conventions import Settings, resnet_name
from .values import norm_of, part, type_of

EVERY_STAGE = [0, 1, 2, 3]


def backbone_and_pyramid(model: Section) -> Settings:
    backbone = model.section("backbone")
    kind = type_of(backbone, "ResNet", "ResNeXt", "SwinTransformer", "ConvNeXt")
    if model.get("neck", None) is None:
        model.refuse("neck", "it makes a C4 or DC5 model, without an FPN")
    backbone.require(in_channels=3)
    backbone.ignore("frozen_stages", "with_cp")
    if kind == "SwinTransformer":
        settings = _swin(backbone)
    elif kind == "ConvNeXt":
        settings = _convnext(backbone)
    else:
        settings = _resnet(backbone, kind)

    neck = part(model, "neck", "FPN")
    neck.one_of("num_outs", [5])
    neck.one_of("end_level", [-1, 3], -1)
    neck.require(start_level=0, add_extra_convs=False, no_norm_on_lateral=False, conv_cfg=None, act_cfg=None)
    neck.require(upsample_cfg={"mode": "nearest"})
    neck.ignore("in_channels", "relu_before_extra_convs")
    return settings | {"fpn_channels": neck.get("out_channels"), "fpn_norm": norm_of(neck)}


def _resnet(backbone: Section, kind: str) -> Settings:
    if backbone.get("dcn", None) is not None:
        backbone.refuse("dcn", "it asks for deformable convolutions")
    backbone.require(num_stages=4, out_indices=EVERY_STAGE, strides=[1, 2, 2, 2], dilations=[1, 1, 1, 1])
    backbone.require(base_channels=64, deep_stem=False, avg_down=False, conv_cfg=None, plugins=None)
    backbone.one_of("stem_channels", [None, 64], None)
    backbone.ignore("stage_with_dcn", "zero_init_residual")
    groups, width = 1, 64
    if kind == "ResNeXt":
        groups, width = backbone.get("groups", 1), backbone.get("base_width", 4)
    norm = norm_of(backbone, {"type": "BN"})
    is_frozen = backbone.get("norm_eval", True) and norm == "batch"
    return {
        "backbone": resnet_name(backbone.get("depth"), groups, width if groups > 1 else 64),
        "backbone_norm": "frozen" if is_frozen else norm,
        "stride_in_1x1": backbone.one_of("style", ["pytorch", "caffe"], "pytorch") == "caffe",
    }


def _swin(backbone: Section) -> Settings:
    backbone.require(patch_size=4, strides=[4, 2, 2, 2], mlp_ratio=4, out_indices=EVERY_STAGE)
    backbone.require(qkv_bias=True, qk_scale=None, patch_norm=True, use_abs_pos_embed=False)
    backbone.require(act_cfg={"type": "GELU"}, norm_cfg={"type": "LN"})
    backbone.ignore("pretrain_img_size", "drop_rate", "attn_drop_rate", "drop_path_rate", "convert_weights")
    depths = tuple(backbone.get("depths", [2, 2, 6, 2]))
    size = SwinSize(backbone.get("embed_dims", 96), depths, backbone.get("window_size", 7))
    name = next((name for name, known in SWINS.items() if known == size), None)
    if name is None:
        backbone.refuse("embed_dims", f"{size} is none of Swin's four sizes", size.channels)
    backbone.one_of("num_heads", [[size.channels // 32 * 2**stage for stage in EVERY_STAGE]], [3, 6, 12, 24])
    return {"backbone": name}


def _convnext(backbone: Section) -> Settings:
    backbone.one_of("out_indices", [EVERY_STAGE], -1)
    backbone.one_of("gap_before_final_norm", [False], True)
    backbone.require(stem_patch_size=4, linear_pw_conv=True, use_grn=False)
    backbone.require(act_cfg={"type": "GELU"}, norm_cfg={"type": "LN2d", "eps": 1e-6})
    backbone.ignore("drop_path_rate")
    if backbone.get("layer_scale_init_value", 1e-6) <= 0:
        backbone.refuse("layer_scale_init_value", "it leaves out the layer scale")
    sizes = {name.rpartition("_")[2]: name for name in CONVNEXTS}
    return {"backbone": sizes[backbone.one_of("arch", list(sizes), "tiny")]}
