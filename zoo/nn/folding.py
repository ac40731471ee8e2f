"""Merging batch norms into convolutions, for inference."""

from itertools import pairwise
from typing import Any

from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, Bottleneck

from .layers import FrozenNorm
from .trunks import Stages


def fold_norms(model: nn.Module) -> dict[str, Tensor]:
    """Merges each batch norm into the convolution that feeds it. Gives the factors, by the key of the weight."""
    factors = {}
    for parent_key, parent in list(model.named_modules()):
        # Only in these is a norm known to be the one user of the sibling before it.
        if not isinstance(parent, nn.Sequential | Stages | BasicBlock | Bottleneck):
            continue
        children: list[tuple[str, Any]] = list(parent.named_children())
        for (conv_key, conv), (norm_key, norm) in pairwise(children):
            if _can_fold(conv, norm):
                factors[f"{parent_key}.{conv_key}.weight"] = _fold(conv, norm)
                setattr(parent, norm_key, nn.Identity())
    return factors


def _can_fold(conv: nn.Module, norm: nn.Module) -> bool:
    has_hooks = conv._forward_hooks or norm._forward_pre_hooks or norm._forward_hooks
    return type(conv) is nn.Conv2d and type(norm) in (FrozenNorm, nn.BatchNorm2d, nn.SyncBatchNorm) and not has_hooks


def _fold(conv: Any, norm: Any) -> Tensor:
    factor = (norm.weight * (norm.running_var + norm.eps).rsqrt()).detach()
    old_bias = 0 if conv.bias is None else conv.bias
    bias = norm.bias + (old_bias - norm.running_mean) * factor
    factor = factor[:, None, None, None]
    conv.weight = nn.Parameter((conv.weight * factor).detach(), requires_grad=False)
    conv.bias = nn.Parameter(bias.detach(), requires_grad=False)
    return factor
