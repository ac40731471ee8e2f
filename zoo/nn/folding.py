"""Folding batch norms into convolutions, for inference."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from torch import nn
from torchvision.models.resnet import BasicBlock, Bottleneck

from ..graph.norm_folding import folded
from .layers import DeformConv2d, FrozenNorm, Stages


def fold_norms(model: nn.Module) -> None:
    """Fold each batch norm into the convolution that feeds it, in place."""
    for conv_key, norm_key in list(foldable_norms(model)):
        conv: Any = model.get_submodule(conv_key)
        norm: Any = model.get_submodule(norm_key)
        weight, bias = folded(conv.weight, conv.bias, norm.state_dict(), norm.eps)
        conv.weight = nn.Parameter(weight.detach(), requires_grad=False)
        conv.bias = nn.Parameter(bias.detach(), requires_grad=False)
        model.set_submodule(norm_key, nn.Identity())


def foldable_norms(model: nn.Module) -> Iterator[tuple[str, str]]:
    """Yield the module names of each convolution and the batch norm that can be folded into it."""
    for parent_key, parent in model.named_modules():
        # Only in these is a norm known to be the only consumer of the sibling before it.
        if not isinstance(parent, nn.Sequential | Stages | BasicBlock | Bottleneck):
            continue
        for (conv_key, conv), (norm_key, norm) in pairwise(parent.named_children()):
            if _can_fold(conv, norm):
                yield f"{parent_key}.{conv_key}", f"{parent_key}.{norm_key}"


def _can_fold(conv: nn.Module, norm: nn.Module) -> bool:
    has_hooks = conv._forward_hooks or norm._forward_pre_hooks or norm._forward_hooks
    is_batch_norm = type(norm) in (FrozenNorm, nn.BatchNorm2d, nn.SyncBatchNorm)
    return type(conv) in (nn.Conv2d, DeformConv2d) and is_batch_norm and not has_hooks
