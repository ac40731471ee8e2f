"""The backbone."""

from ...registry.backbone_names import CONVNEXTS, HRNETS, REGNETS
from ..configs.sections import Section
from ..conventions import Settings, convnext_name, deformable_settings, regnet_name, resnet_name, swin_name
from .values import norm_of, type_of

EVERY_STAGE = [0, 1, 2, 3]
REGNET_ARCHS = {name.removeprefix("pycls/"): name for name in REGNETS if "regnetx" in name}


def read_backbone(model: Section) -> Settings:
    """Its `returned_layers` are all the maps that it gives."""
    backbone = model.section("backbone")
    readers = {"ResNet": _resnet, "ResNeXt": _resnet, "RegNet": _regnet, "HRNet": _hrnet}
    readers |= {"SwinTransformer": _swin, "ConvNeXt": _convnext}
    read = readers[type_of(backbone, *readers)]
    backbone.ignore("in_channels", "in_chans", "frozen_stages", "with_cp", "use_checkpoint", "zero_init_residual")
    return {"returned_layers": [1, 2, 3, 4]} | read(backbone)


def _resnet(backbone: Section) -> Settings:
    backbone.require(base_channels=64)
    backbone.one_of("stem_channels", [None, 64], None)
    groups, width = 1, 64
    if str(backbone.get("type")).endswith("ResNeXt"):
        groups, width = backbone.get("groups", 1), backbone.get("base_width", 4)
    depth, count = backbone.get("depth"), backbone.get("num_stages", 4)
    dilations = [[1, 1, 1, 1][:count], *([[1, 1, 1, 2]] if depth >= 50 else [])]
    is_dilated = 2 in backbone.one_of("dilations", dilations, [1, 1, 1, 1])
    backbone.one_of("strides", [[1, 2, 2, 1 if is_dilated else 2][:count]], [1, 2, 2, 2])
    return _residual_stages(backbone, count) | {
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
    return settings | {"backbone": regnet_name(*map(arch.get, ("depth", "w0", "wa", "wm", "group_w")), None)}


def _residual_stages(backbone: Section, count: int) -> Settings:
    """Reads what ResNet and RegNet share."""
    backbone.require(deep_stem=False, avg_down=False, conv_cfg=None, plugins=None)
    maps = [index + 1 for index in backbone.get("out_indices", EVERY_STAGE)]
    if maps[-1] != count:
        backbone.refuse("out_indices", "the last stage must be among them")
    settings = {"returned_layers": maps, "backbone_norm": backbone_norm(backbone)}
    is_deformable = backbone.get("stage_with_dcn", [])
    if backbone.get("dcn", None) is None:
        return settings
    dcn = backbone.section("dcn")
    dcn.require(fallback_on_stride=False)
    dcn.ignore("im2col_step")
    groups = dcn.get_either(("deform_groups", "deformable_groups"), 1)
    return settings | deformable_settings(is_deformable, type_of(dcn, "DCN", "DCNv2") == "DCNv2", groups)


def backbone_norm(owner: Section) -> str:
    norm = norm_of(owner, {"type": "BN"})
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
        backbone.refuse("extra", f"only the widths {', '.join(map(str, HRNETS.values()))} are")
    return {"backbone": f"hrnetv2_w{width}", "backbone_norm": backbone_norm(backbone)}


def _swin(backbone: Section) -> Settings:
    """Reads mmdetection's keys, or those of Swin's first repository."""
    backbone.require(patch_size=4, strides=[4, 2, 2, 2], mlp_ratio=4, out_indices=EVERY_STAGE)
    backbone.require(qkv_bias=True, qk_scale=None, patch_norm=True, use_abs_pos_embed=False, ape=False)
    backbone.require(act_cfg={"type": "GELU"}, norm_cfg={"type": "LN"})
    backbone.ignore("pretrain_img_size", "drop_rate", "attn_drop_rate", "drop_path_rate", "convert_weights")
    channels = backbone.get_either(("embed_dims", "embed_dim"), 96)
    layers = backbone.get("depths", [2, 2, 6, 2]), backbone.get("num_heads", [3, 6, 12, 24])
    return {"backbone": swin_name(channels, *layers, backbone.get("window_size", 7))}


def _convnext(backbone: Section) -> Settings:
    """Reads mmpretrain's keys, or those of ConvNeXt's first repository."""
    backbone.ignore("drop_path_rate")
    if backbone.get("layer_scale_init_value", 1e-6) <= 0:
        backbone.refuse("layer_scale_init_value", "it leaves out the layer scale")
    if "dims" in backbone.values or "depths" in backbone.values:
        backbone.require(out_indices=EVERY_STAGE)
        return {
            "backbone": convnext_name(backbone.get("depths", [3, 3, 9, 3]), backbone.get("dims", [96, 192, 384, 768]))
        }
    backbone.one_of("out_indices", [EVERY_STAGE], -1)
    backbone.one_of("gap_before_final_norm", [False], True)
    backbone.require(stem_patch_size=4, linear_pw_conv=True, use_grn=False)
    backbone.require(act_cfg={"type": "GELU"}, norm_cfg={"type": "LN2d", "eps": 1e-6})
    sizes = {name.rpartition("_")[2]: name for name in CONVNEXTS}
    return {"backbone": sizes[backbone.one_of("arch", list(sizes), "tiny")]}
