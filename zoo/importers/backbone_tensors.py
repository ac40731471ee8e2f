"""A backbone's tensors under our keys, in whichever project's or first repository's layout they come."""

import re

import numpy as np

from ..checkpoints.state_dicts import State
from ..registry.backbone_names import CONVNEXTS, DOCUMENT_VITS, REGNETS, SWINS
from .conventions import Rule, renamed

DERIVED = ("relative_position_index", "attn_mask")

RESNET_RULES: list[Rule] = [  # which also serve HRNet
    (r"stem\.", ""),
    (r"res(\d)\.", lambda m: f"layer{int(m[1]) - 1}."),
    # In detectron2 a norm lies inside its convolution, and here after it.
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
    # There a stage ends by halving its map, and here the next one begins so.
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


def converted_backbone(state: State, name: str) -> State:
    """Takes and gives keys that start inside the backbone. A tensor that does not fit is left to be named later."""
    state = {key: values for key, values in state.items() if not key.endswith(DERIVED)}
    if name in SWINS:
        return renamed(_with_our_merging_order(state), SWIN_RULES)
    if name in CONVNEXTS:
        state = renamed(state, CONVNEXT_RULES)
        return state | {key: values.reshape(-1, 1, 1) for key, values in state.items() if key.endswith(".layer_scale")}
    if name in DOCUMENT_VITS:
        return _with_joined_projections(renamed(state, DOCUMENT_VIT_RULES))
    return renamed(state, REGNET_RULES if name in REGNETS else RESNET_RULES)


def _with_our_merging_order(state: State) -> State:
    """The first Swin lists a 2×2 patch cell by cell, down its columns. Ours lists it channel by channel, in rows."""
    result = dict(state)
    for key, values in state.items():
        if re.match(r"layers\.\d\.downsample\.", key) and values.ndim and not values.shape[-1] % 4:
            by_cell = values.reshape(*values.shape[:-1], 4, -1)[..., [0, 2, 1, 3], :]
            result[key] = by_cell.swapaxes(-1, -2).reshape(values.shape)
    return result


def _with_joined_projections(state: State) -> State:
    """Gives each attention one layer for its queries, keys and values. DiT's keys have no bias."""
    for attention in {key.partition(".attn.")[0] + ".attn" for key in state if ".attn." in key}:
        if f"{attention}.q_bias" in state:
            state[f"{attention}.k_bias"] = np.zeros_like(state[f"{attention}.q_bias"])
        for joined, parts in (
            ("qkv.bias", ("q_bias", "k_bias", "v_bias")),
            ("qkv.bias", ("query.bias", "key.bias", "value.bias")),
            ("qkv.weight", ("query.weight", "key.weight", "value.weight")),
        ):
            if all(f"{attention}.{part}" in state for part in parts):
                state[f"{attention}.{joined}"] = np.concatenate([state.pop(f"{attention}.{part}") for part in parts])
    return state
