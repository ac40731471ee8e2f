"""Convert a backbone's state dict from the layout of detectron2, mmdetection or its original repository."""

import re

import numpy as np

from ..checkpoints.state_dicts import State
from ..registry.backbone_names import CONVNEXTS, DOCUMENT_VITS, REGNETS, SWINS
from .conventions import Rule, rename_keys

DERIVED_BUFFERS = ("relative_position_index", "attn_mask")

RESNET_RULES: list[Rule] = [  # which also serve HRNet
    (r"stem\.", ""),
    (r"res(\d)\.", lambda m: f"layer{int(m[1]) - 1}."),
    # In detectron2 a norm is a child of its convolution. Here it is the next layer.
    (r"(.*)conv(\d)\.norm\.", r"\1bn\2."),
    (r"(.*)shortcut\.norm\.", r"\1downsample.1."),
    (r"(.*)shortcut\.", r"\1downsample.0."),
    (r"(.*)gn(\d)\.", r"\1bn\2."),
    (r"(.*)conv2_offset\.", r"\1conv2.conv_offset."),
]
REGNET_RULES: list[Rule] = [
    # mmdetection's
    (r"conv1\.", "stem.0."),
    (r"[bg]n1\.", "stem.1."),
    (r"layer(\d)\.(\d+)\.", r"block\1.block\1-\2."),
    (r"(.*)\.conv(\d)\.", lambda m: f"{m[1]}.f.{'abc'[int(m[2]) - 1]}.0."),
    (r"(.*)\.[bg]n(\d)\.", lambda m: f"{m[1]}.f.{'abc'[int(m[2]) - 1]}.1."),
    (r"(.*)\.downsample\.", r"\1.proj."),
    # detectron2's
    (r"stem\.conv\.", "stem.0."),
    (r"stem\.bn\.", "stem.1."),
    (r"(s\d\.b\d+\.(?:proj|f\.[abc]))\.", r"\1.0."),
    (r"(s\d\.b\d+\.f\.[abc])_bn\.", r"\1.1."),
    (r"(s\d\.b\d+)\.bn\.", r"\1.proj.1."),
    (r"(.*)\.f_ex\.([02])\.", lambda m: f"{m[1]}.fc{int(m[2]) // 2 + 1}."),
    (r"s(\d)\.b(\d+)\.", lambda m: f"block{m[1]}.block{m[1]}-{int(m[2]) - 1}."),
]
SWIN_RULES: list[Rule] = [
    (r"layers\.", "stages."),
    # Their stages end by downsampling, and ours begin with it.
    (r"stages\.(\d)\.downsample\.", lambda m: f"stages.{int(m[1]) + 1}.downsample."),
    (r"patch_embed\.proj\.", "patch_embed.projection."),
    (r"patch_embed\.", "stages.0.downsample."),
    (r"norm(\d)\.", r"stages.\1.norm."),
    (r"(.*)attn\.(?:w_msa\.)?", r"\1attention."),
    (r"(.*)(?:ffn\.layers\.0\.0|mlp\.fc1)\.", r"\1mlp.0."),
    (r"(.*)(?:ffn\.layers\.1|mlp\.fc2)\.", r"\1mlp.2."),
]
CONVNEXT_RULES: list[Rule] = [
    (r"stages\.(\d)\.", lambda m: f"stages.{2 * int(m[1]) + 1}."),
    (r"downsample_layers\.(\d)\.", lambda m: f"stages.{2 * int(m[1])}."),
    (r"norm(\d)\.", r"norms.\1."),
    (r"(.*)\.(?:depthwise_conv|dwconv)\.", r"\1.block.0."),
    (r"(.*)\.norm\.", r"\1.block.2."),
    (r"(.*)\.(?:pointwise_conv|pwconv)1\.", r"\1.block.3."),
    (r"(.*)\.(?:pointwise_conv|pwconv)2\.", r"\1.block.5."),
    (r"(.*)\.gamma$", r"\1.layer_scale"),
]
DOCUMENT_VIT_RULES: list[Rule] = [
    (r"backbone\.", ""),
    # LayoutLMv3's
    (r"encoder\.layer\.", "blocks."),
    (r"encoder\.", ""),
    (r"norm\.", "norms.0."),
    (r"LayerNorm\.", "norms.1."),
    (r"(.*)\.attention\.self\.", r"\1.attn."),
    (r"(.*)\.attention\.output\.dense\.", r"\1.attn.proj."),
    (r"(.*)\.attention\.output\.LayerNorm\.", r"\1.norm1."),
    (r"(.*)\.intermediate\.dense\.", r"\1.mlp.fc1."),
    (r"(.*)\.output\.dense\.", r"\1.mlp.fc2."),
    (r"(.*)\.output\.LayerNorm\.", r"\1.norm2."),
]


def convert_backbone(state: State, name: str) -> State:
    """Convert a state dict whose keys are relative to the backbone. Tensors that do not fit are reported later."""
    state = {key: values for key, values in state.items() if not key.endswith(DERIVED_BUFFERS)}
    if name in SWINS:
        return rename_keys(_reorder_patch_merging(state), SWIN_RULES)
    if name in CONVNEXTS:
        state = rename_keys(state, CONVNEXT_RULES)
        for key, values in state.items():
            if key.endswith(".layer_scale"):
                state[key] = values.reshape(-1, 1, 1)
        return state
    if name in DOCUMENT_VITS:
        return _fuse_qkv(rename_keys(state, DOCUMENT_VIT_RULES))
    return rename_keys(state, REGNET_RULES if name in REGNETS else RESNET_RULES)


def _reorder_patch_merging(state: State) -> State:
    """Reorder the 4 * C inputs of Swin's patch merging from the original (column, row, C) to our (C, row, column)."""
    result = dict(state)
    for key, values in state.items():
        is_patch_merging = re.match(r"layers\.\d\.downsample\.", key)
        if is_patch_merging and values.ndim and values.shape[-1] % 4 == 0:
            by_cell = values.reshape(*values.shape[:-1], 4, -1)  # [..., 4, C]
            row_major = by_cell[..., [0, 2, 1, 3], :]
            result[key] = row_major.swapaxes(-1, -2).reshape(values.shape)
    return result


def _fuse_qkv(state: State) -> State:
    """Concatenate each attention's query, key and value projections into one layer. DiT's key has no bias."""
    attentions = {key.partition(".attn.")[0] + ".attn" for key in state if ".attn." in key}
    for attention in attentions:
        if f"{attention}.q_bias" in state:
            state[f"{attention}.k_bias"] = np.zeros_like(state[f"{attention}.q_bias"])
        for fused, parts in (
            ("qkv.bias", ("q_bias", "k_bias", "v_bias")),
            ("qkv.bias", ("query.bias", "key.bias", "value.bias")),
            ("qkv.weight", ("query.weight", "key.weight", "value.weight")),
        ):
            keys = [f"{attention}.{part}" for part in parts]
            if all(key in state for key in keys):
                state[f"{attention}.{fused}"] = np.concatenate([state.pop(key) for key in keys])
    return state
