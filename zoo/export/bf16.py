"""bfloat16 for the layers of a torch program."""

import copy

import torch
from torch import Tensor, nn

from ..nn.detector import Detector

# The last layers cost little, and rounding their outputs would move boxes and make scores equal.
LAST_LAYERS = ("cls_logits", "cls_score", "bbox_pred", "mask_fcn_logits", "kps_score_lowres")


class Cast(nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, values: Tensor) -> Tensor:
        return values.to(self.dtype)


def to_bf16(graph: Detector) -> None:
    """Converts the layers in place. Resizing, boxes and NMS stay in fp32, and pooling always computes in it."""
    heads = [module for name, module in graph.roi_heads.named_children() if not name.endswith("roi_pool")]
    for part in (graph.backbone, graph.rpn.head, *heads):
        exact = {key: copy.deepcopy(each) for key, each in part.named_modules() if key.split(".")[-1] in LAST_LAYERS}
        part.to(torch.bfloat16)
        for key, layer in exact.items():
            part.set_submodule(key, nn.Sequential(Cast(torch.float32), layer))
    graph.backbone.body = nn.Sequential(Cast(torch.bfloat16), graph.backbone.body)
