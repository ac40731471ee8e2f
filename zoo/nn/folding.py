"""Merging batch norms into convolutions, for inference."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from torch import nn
from torchvision.models.resnet import BasicBlock, Bottleneck

from .backbones.factory import Stages
from .layers import FrozenNorm


def fold_norms(model: nn.Module) -> None:
    """Merges each batch norm into the convolution that feeds it."""
    for conv_key, norm_key in list(foldable_norms(model)):
        _fold(model.get_submodule(conv_key), model.get_submodule(norm_key))
        model.set_submodule(norm_key, nn.Identity())


def foldable_norms(model: nn.Module) -> Iterator[tuple[str, str]]:
    """The keys of each such convolution and its norm."""
    for parent_key, parent in model.named_modules():
        # Only in these is a norm known to be the one user of the sibling before it.
        if not isinstance(parent, nn.Sequential | Stages | BasicBlock | Bottleneck):
            continue
        for (conv_key, conv), (norm_key, norm) in pairwise(parent.named_children()):
            if _can_fold(conv, norm):
                yield f"{parent_key}.{conv_key}", f"{parent_key}.{norm_key}"


def _can_fold(conv: nn.Module, norm: nn.Module) -> bool:
    has_hooks = conv._forward_hooks or norm._forward_pre_hooks or norm._forward_hooks
    return type(conv) is nn.Conv2d and type(norm) in (FrozenNorm, nn.BatchNorm2d, nn.SyncBatchNorm) and not has_hooks


def _fold(conv: Any, norm: Any) -> None:
    factor = (norm.weight * (norm.running_var + norm.eps).rsqrt()).detach()
    old_bias = 0 if conv.bias is None else conv.bias
    bias = norm.bias + (old_bias - norm.running_mean) * factor
    factor = factor[:, None, None, None]
    conv.weight = nn.Parameter((conv.weight * factor).detach(), requires_grad=False)
    conv.bias = nn.Parameter(bias.detach(), requires_grad=False)
