"""Read the backbone of an mmdetection configuration."""

from ...registry.backbone_names import CONVNEXTS, HRNETS, REGNETS
from ..configs.sections import Section
from ..conventions import Settings, convnext_name, deformable_settings, regnet_name, resnet_name, swin_name
from .values import read_norm, read_type

ALL_STAGES = [0, 1, 2, 3]
REGNET_ARCHS = {name.removeprefix("pycls/"): name for name in REGNETS if "regnetx" in name}


def read_backbone(model: Section) -> Settings:
    """Read the backbone's settings. `returned_layers` lists every stage that it returns, before the neck selects."""
    backbone = model.section("backbone")
    readers = {"ResNet": _resnet, "ResNeXt": _resnet, "RegNet": _regnet, "HRNet": _hrnet}
    readers |= {"SwinTransformer": _swin, "ConvNeXt": _convnext}
    read = readers[read_type(backbone, *readers)]
    backbone.ignore("in_channels", "in_chans", "frozen_stages", "with_cp", "use_checkpoint", "zero_init_residual")
    return {"returned_layers": [1, 2, 3, 4]} | read(backbone)


def _resnet(backbone: Section) -> Settings:
    backbone.require(base_channels=64)
    backbone.one_of("stem_channels", [None, 64], None)
    groups, width = 1, 64
    if str(backbone.get("type")).endswith("ResNeXt"):
        groups, width = backbone.get("groups", 1), backbone.get("base_width", 4)
    depth, num_stages = backbone.get("depth"), backbone.get("num_stages", 4)
    supported_dilations = [[1, 1, 1, 1][:num_stages]]
    if depth >= 50:
        supported_dilations.append([1, 1, 1, 2])
    is_dilated = 2 in backbone.one_of("dilations", supported_dilations, [1, 1, 1, 1])
    strides = [1, 2, 2, 1 if is_dilated else 2]
    backbone.one_of("strides", [strides[:num_stages]], [1, 2, 2, 2])
    return _residual_stages(backbone, num_stages) | {
        "stride_in_1x1": backbone.one_of("style", ["pytorch", "caffe"], "pytorch") == "caffe",
        "dilated_last_stage": is_dilated,
        "backbone": resnet_name(depth, groups, width if groups > 1 else 64),
    }


def _regnet(backbone: Section) -> Settings:
    backbone.require(stem_channels=32, base_channels=32, strides=[2, 2, 2, 2], dilations=[1, 1, 1, 1], style="pytorch")
    settings = _residual_stages(backbone, 4)
    if not isinstance(backbone.get("arch"), dict):
        return settings | {"backbone": REGNET_ARCHS[backbone.one_of("arch", list(REGNET_ARCHS))]}
    arch = backbone.section("arch")
    arch.require(bot_mul=1)
    size = [arch.get(key) for key in ("depth", "w0", "wa", "wm", "group_w")]
    return settings | {"backbone": regnet_name(*size, None)}  # a RegNetX, without squeeze-and-excitation


def _residual_stages(backbone: Section, num_stages: int) -> Settings:
    """Read the settings that ResNet and RegNet share."""
    backbone.require(deep_stem=False, avg_down=False, conv_cfg=None, plugins=None)
    stages = [index + 1 for index in backbone.get("out_indices", ALL_STAGES)]
    if stages[-1] != num_stages:
        backbone.report_unsupported("out_indices", "the last stage must be among them")
    settings = {"returned_layers": stages, "backbone_norm": backbone_norm(backbone)}
    deform_per_stage = backbone.get("stage_with_dcn", [])
    if backbone.get("dcn", None) is None:
        return settings
    dcn = backbone.section("dcn")
    dcn.require(fallback_on_stride=False)
    dcn.ignore("im2col_step")
    groups = dcn.get_either(("deform_groups", "deformable_groups"), 1)
    is_modulated = read_type(dcn, "DCN", "DCNv2") == "DCNv2"
    return settings | deformable_settings(deform_per_stage, is_modulated, groups)


def backbone_norm(owner: Section) -> str:
    norm = read_norm(owner, {"type": "BN"})
    return "frozen" if owner.get("norm_eval", True) and norm == "batch" else norm


def _hrnet(backbone: Section) -> Settings:
    backbone.require(conv_cfg=None, multiscale_output=True)
    extra = backbone.section("extra")
    first = extra.section("stage1")
    first.require(num_modules=1, num_branches=1, block="BOTTLENECK", num_blocks=[4], num_channels=[64])
    width = extra.find("stage2", "num_channels")[0]
    for branches, modules in ((2, 1), (3, 4), (4, 3)):
        stage = extra.section(f"stage{branches}")
        stage.require(num_modules=modules, num_branches=branches, block="BASIC", num_blocks=[4] * branches)
        stage.require(num_channels=[width * 2**index for index in range(branches)])
    if f"hrnetv2_w{width}" not in HRNETS:
        backbone.report_unsupported("extra", f"only the widths {', '.join(map(str, HRNETS.values()))} are")
    return {"backbone": f"hrnetv2_w{width}", "backbone_norm": backbone_norm(backbone)}


def _swin(backbone: Section) -> Settings:
    """Read the keys of mmdetection's Swin, or those of the original Swin repository."""
    backbone.require(patch_size=4, strides=[4, 2, 2, 2], mlp_ratio=4, out_indices=ALL_STAGES)
    backbone.require(qkv_bias=True, qk_scale=None, patch_norm=True, use_abs_pos_embed=False, ape=False)
    backbone.require(act_cfg={"type": "GELU"}, norm_cfg={"type": "LN"})
    backbone.ignore("pretrain_img_size", "drop_rate", "attn_drop_rate", "drop_path_rate", "convert_weights")
    name = swin_name(
        channels=backbone.get_either(("embed_dims", "embed_dim"), 96),
        depths=backbone.get("depths", [2, 2, 6, 2]),
        heads=backbone.get("num_heads", [3, 6, 12, 24]),
        window=backbone.get("window_size", 7),
    )
    return {"backbone": name}


def _convnext(backbone: Section) -> Settings:
    """Read the keys of mmpretrain's ConvNeXt, or those of the original ConvNeXt repository."""
    backbone.ignore("drop_path_rate")
    if backbone.get("layer_scale_init_value", 1e-6) <= 0:
        backbone.report_unsupported("layer_scale_init_value", "it leaves out the layer scale")
    if "dims" in backbone.values or "depths" in backbone.values:
        backbone.require(out_indices=ALL_STAGES)
        depths = backbone.get("depths", [3, 3, 9, 3])
        widths = backbone.get("dims", [96, 192, 384, 768])
        return {"backbone": convnext_name(depths, widths)}
    backbone.one_of("out_indices", [ALL_STAGES], -1)
    backbone.one_of("gap_before_final_norm", [False], True)
    backbone.require(stem_patch_size=4, linear_pw_conv=True, use_grn=False)
    backbone.require(act_cfg={"type": "GELU"}, norm_cfg={"type": "LN2d", "eps": 1e-6})
    sizes = {name.rpartition("_")[2]: name for name in CONVNEXTS}
    return {"backbone": sizes[backbone.one_of("arch", list(sizes), "tiny")]}
