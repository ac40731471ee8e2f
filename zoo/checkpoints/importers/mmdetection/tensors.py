"""mmdetection's tensors under our keys."""

from ....registry.backbone_names import CONVNEXTS, SWINS
from ....registry.spec import Spec
from ...state_dicts import State
from ..conventions import Rule, fc_name, renamed, stage_name, with_background_first

STAGE = r"(?:(\d+)\.)?"
RESNET_RULES: list[Rule] = [(r"backbone\.", "backbone.body."), (r"(backbone\..*)gn(\d)\.", r"\1bn\2.")]
SWIN_RULES: list[Rule] = [
    # There a stage ends by halving its map, and here the next one begins so.
    (r"backbone\.stages\.(\d)\.downsample\.", lambda m: f"backbone.stages.{int(m[1]) + 1}.downsample."),
    (r"backbone\.patch_embed\.", "backbone.stages.0.downsample."),
    (r"backbone\.norm(\d)\.", r"backbone.stages.\1.norm."),
    (r"(backbone\..*)attn\.w_msa\.", r"\1attention."),
    (r"(backbone\..*)ffn\.layers\.0\.0\.", r"\1mlp.0."),
    (r"(backbone\..*)ffn\.layers\.1\.", r"\1mlp.2."),
    (r"backbone\.", "backbone.body."),
]
CONVNEXT_RULES: list[Rule] = [
    (r"backbone\.stages\.(\d)\.", lambda m: f"backbone.body.stages.{2 * int(m[1]) + 1}."),
    (r"backbone\.downsample_layers\.(\d)\.", lambda m: f"backbone.body.stages.{2 * int(m[1])}."),
    (r"backbone\.norm(\d)\.", r"backbone.body.norms.\1."),
    (r"(backbone\..*)\.depthwise_conv\.", r"\1.block.0."),
    (r"(backbone\..*)\.norm\.", r"\1.block.2."),
    (r"(backbone\..*)\.pointwise_conv1\.", r"\1.block.3."),
    (r"(backbone\..*)\.pointwise_conv2\.", r"\1.block.5."),
    (r"(backbone\..*)\.gamma$", r"\1.layer_scale"),
]


def is_theirs(state: State) -> bool:
    return any(key.startswith(("rpn_head.", "roi_head.", "bbox_head.")) for key in state)


def converted(state: State, spec: Spec) -> State:
    # Version 2 keeps a second, averaged copy of the tensors under `ema_`, and swaps the two before it saves.
    needed = [key for key in state if not key.startswith("ema_") and not key.endswith("relative_position_index")]
    state = renamed({key: state[key] for key in needed}, [*_backbone_rules(spec), *_detector_rules(spec)])
    for key, values in state.items():
        if key.endswith(".layer_scale"):
            state[key] = values.reshape(-1, 1, 1)
    return with_background_first(state, spec)


def _backbone_rules(spec: Spec) -> list[Rule]:
    if spec.backbone.name in SWINS:
        return SWIN_RULES
    return CONVNEXT_RULES if spec.backbone.name in CONVNEXTS else RESNET_RULES


def _detector_rules(spec: Spec) -> list[Rule]:
    def branch(index: str | None) -> str:
        return f"{index}." if index and spec.mask.branches > 1 else ""

    box_head = rf"roi_head\.bbox_head\.{STAGE}"
    mask_head = rf"roi_head\.mask_head\.{STAGE}"
    return [
        (r"neck\.lateral_convs\.", "backbone.fpn.inner_blocks."),
        (r"neck\.fpn_convs\.", "backbone.fpn.layer_blocks."),
        (r"rpn_head\.rpn_conv\.(weight|bias)", r"rpn.head.conv.0.0.\1"),
        (r"rpn_head\.rpn_conv\.", "rpn.head.conv."),
        (r"rpn_head\.rpn_cls\.", "rpn.head.cls_logits."),
        (r"rpn_head\.rpn_reg\.", "rpn.head.bbox_pred."),
        (rf"{box_head}shared_convs\.", lambda m: f"roi_heads.{stage_name(m[1])}_head."),
        (rf"{box_head}shared_fcs\.(\d+)\.", lambda m: f"roi_heads.{stage_name(m[1])}_head.{fc_name(int(m[2]), spec)}."),
        (rf"{box_head}fc_cls\.", lambda m: f"roi_heads.{stage_name(m[1])}_predictor.cls_score."),
        (rf"{box_head}fc_reg\.", lambda m: f"roi_heads.{stage_name(m[1])}_predictor.bbox_pred."),
        (rf"{mask_head}convs\.", lambda m: f"roi_heads.mask_head.{branch(m[1])}"),
        (rf"{mask_head}upsample\.", lambda m: f"roi_heads.mask_predictor.{branch(m[1])}conv5_mask."),
        (rf"{mask_head}conv_logits\.", lambda m: f"roi_heads.mask_predictor.{branch(m[1])}mask_fcn_logits."),
        # Their block of a convolution and a norm names the two, and ours numbers them.
        (r"(.*\.\d+)\.conv\.(\w+)$", r"\1.0.\2"),
        (r"(.*\.\d+)\.[bg]n\.(\w+)$", r"\1.1.\2"),
    ]
