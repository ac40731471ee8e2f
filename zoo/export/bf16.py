"""Conversion to bfloat16, for TorchScript and `torch.export` files."""

import copy
from fnmatch import fnmatchcase

import torch
from torch import Tensor, nn

from ..nn.detector import Detector
from ..registry.spec import Spec


class Cast(nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, values: Tensor) -> Tensor:
        return values.to(self.dtype)


def to_bf16(graph: Detector, spec: Spec) -> None:
    """Convert the layers in place. Resizing, boxes and NMS stay in fp32, and pooling always computes in it."""
    patterns = spec.fp32_layers("bf16")
    fp32_modules: dict[str, nn.Module] = {}  # copied now and put back later, since bf16 loses the weights' digits
    for key, module in graph.named_modules():
        is_inside_another = any(key.startswith(f"{outer}.") for outer in fp32_modules)
        if not is_inside_another and any(fnmatchcase(key, pattern) for pattern in patterns):
            fp32_modules[key] = copy.deepcopy(module)
    heads = [module for name, module in graph.roi_heads.named_children() if not name.endswith("roi_pool")]
    for part in (graph.backbone, graph.rpn.head, *heads):
        part.to(torch.bfloat16)
    for key, module in fp32_modules.items():
        graph.set_submodule(key, nn.Sequential(Cast(torch.float32), module))
    graph.backbone.body = nn.Sequential(Cast(torch.bfloat16), graph.backbone.body)
