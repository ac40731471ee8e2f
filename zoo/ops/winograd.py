"""3×3 convolutions as Winograd's matrix products, in blocks that fit the cache. For inference on a CPU."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..graph.cpu.winograd_matrices import FILTERS, INPUTS, MIN_AREA, MIN_CHANNELS, OUTPUTS

SUPPORTED_CONV = ((1, 1), (1, 1), (1, 1), 1)  # stride, padding, dilation and groups


def winograd_transforms() -> list[Tensor]:
    return [torch.from_numpy(matrix) for matrix in (INPUTS, FILTERS, OUTPUTS)]


def is_winograd_faster(
    maps: Tensor, weight: Tensor, min_channels: int = MIN_CHANNELS, min_area: int = MIN_AREA
) -> bool:
    """Return whether Winograd's algorithm beats the direct convolution. TorchScript needs the limits as arguments."""
    if maps.dim() != 4 or not maps.is_cpu or maps.dtype != torch.float32:
        return False
    if list(weight.shape[2:]) != [3, 3]:
        return False
    channels = min(weight.size(0), weight.size(1))
    area = maps.size(2) * maps.size(3)
    if channels >= min_channels and area >= min_area:
        return True
    return channels >= 2 * min_channels and area * maps.size(0) >= min_area


def winograd_conv(maps: Tensor, weight: Tensor, bias: Tensor | None, transforms: list[Tensor]) -> Tensor:
    """Compute `F.conv2d` with a padding of 1, in channels-last memory. `transforms` are `winograd_transforms()`."""
    input_transform, filter_transform, output_transform = transforms
    batch, in_channels, height, width = maps.shape
    out_channels = weight.size(0)
    cells = input_transform.size(0)  # of a 7×7 input patch, which yields a 5×5 output tile
    filters = filter_transform @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    filters = filters.view(cells, in_channels, out_channels)

    pixels = batch * height * width
    rows = maps.permute(0, 2, 3, 1).reshape(pixels, in_channels)
    result = maps.new_empty([pixels + 1, out_channels])  # outputs beyond the map are written to the last row
    for block in _patch_indices(batch, height, width):
        index = block.flatten()
        patches = rows.index_select(0, index.clamp(max=pixels - 1))
        patches.index_fill_(0, (index == pixels).nonzero()[:, 0], 0)
        patches = input_transform @ patches.view(cells, -1)
        products = patches.view(cells, -1, in_channels) @ filters  # [cells, patches, out_channels]
        tiles = (output_transform @ products.view(cells, -1)).view(-1, out_channels)
        if bias is not None:
            tiles += bias
        result.index_copy_(0, block[1:-1, 1:-1].flatten(), tiles)
    return result[:pixels].view(batch, height, width, out_channels).permute(0, 3, 1, 2)


def _patch_indices(batch: int, height: int, width: int, tile: int = 5, per_block: int = 160) -> list[Tensor]:
    """Return the flat pixel indices [7, 7, tiles] of each block of patches. One past the last pixel marks padding."""
    pixels = batch * height * width
    padding = [1, 1 + -width % tile, 1, 1 + -height % tile]
    index = torch.arange(pixels).view(batch, height, width)
    index = F.pad(index, padding, value=float(pixels))
    patches = index.unfold(1, tile + 2, tile).unfold(2, tile + 2, tile)
    patches = patches.flatten(0, 2).permute(1, 2, 0)
    num_blocks = (patches.size(2) + per_block - 1) // per_block
    return list(patches.tensor_split(num_blocks, 2))


def is_plain_inference() -> bool:
    """Return whether this runs without gradients, autocast, tracing or compiling."""
    is_captured = torch.jit.is_tracing() or torch.compiler.is_compiling()
    return not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or is_captured)


class WinogradMode(TorchFunctionMode):
    """A context in which this thread uses Winograd's algorithm where it is faster. The layers stay `nn.Conv2d`."""

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        # `nn.Conv2d` passes input, weight, bias, stride, padding, dilation and groups, all by position.
        is_supported = function is torch.conv2d and not kwargs and args[3:] == SUPPORTED_CONV
        if is_supported and is_winograd_faster(args[0], args[1]):
            return winograd_conv(args[0], args[1], args[2], winograd_transforms())
        return function(*args, **(kwargs or {}))


class WinogradConv(nn.Module):
    """A convolution that uses Winograd's algorithm where it is faster. It replaces `WinogradMode` in TorchScript."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.transforms = winograd_transforms()

    def forward(self, maps: Tensor) -> Tensor:
        if is_winograd_faster(maps, self.conv.weight):
            return winograd_conv(maps, self.conv.weight, self.conv.bias, self.transforms)
        return self.conv(maps)


def use_winograd_layers(model: nn.Module) -> None:
    """Wrap each plain 3×3 convolution that has no hooks in a `WinogradConv`, in place."""
    for key, layer in list(model.named_modules()):
        if type(layer) is not nn.Conv2d or layer.padding_mode != "zeros" or layer.kernel_size != (3, 3):
            continue
        is_hooked = layer._forward_hooks or layer._forward_pre_hooks
        if (layer.stride, layer.padding, layer.dilation, layer.groups) == SUPPORTED_CONV and not is_hooked:
            model.set_submodule(key, WinogradConv(layer))
