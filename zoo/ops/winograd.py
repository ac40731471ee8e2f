"""3×3 convolutions as Winograd's matrix products, in blocks that fit the cache. For inference on a processor."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..graph.cpu.winograd_matrices import FILTERS, INPUTS, MIN_AREA, MIN_CHANNELS, OUTPUTS

PLAIN = ((1, 1), (1, 1), (1, 1), 1)  # stride, padding, dilation and groups


def matrices() -> list[Tensor]:
    return [torch.from_numpy(matrix) for matrix in (INPUTS, FILTERS, OUTPUTS)]


def is_quicker(maps: Tensor, weight: Tensor, min_channels: int = MIN_CHANNELS, min_area: int = MIN_AREA) -> bool:
    """Tells whether Winograd's form beats the direct one. TorchScript needs the limits as arguments."""
    if maps.dim() != 4 or not maps.is_cpu or maps.dtype != torch.float32 or list(weight.shape[2:]) != [3, 3]:
        return False
    channels = min(weight.size(0), weight.size(1))
    area = maps.size(2) * maps.size(3)
    return (channels >= min_channels and area >= min_area) or (
        channels >= 2 * min_channels and area * maps.size(0) >= min_area
    )


def winograd_conv(maps: Tensor, weight: Tensor, bias: Tensor | None, transforms: list[Tensor]) -> Tensor:
    """Convolves as `F.conv2d` does with a padding of 1, with the channels last. `transforms` are `matrices()`."""
    of_inputs, of_filters, of_outputs = transforms
    batch, inputs, height, width = maps.shape
    outputs = weight.size(0)
    cells = of_inputs.size(0)
    filters = (of_filters @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(cells, inputs, outputs)

    pixels = batch * height * width
    rows = maps.permute(0, 2, 3, 1).reshape(pixels, inputs)
    result = maps.new_empty([pixels + 1, outputs])  # the last row takes what lies beyond the map
    for block in _patch_places(batch, height, width):
        read = block.flatten()
        patches = rows.index_select(0, read.clamp(max=pixels - 1))
        patches.index_fill_(0, (read == pixels).nonzero()[:, 0], 0)
        patches = of_inputs @ patches.view(cells, -1)
        products = patches.view(cells, -1, inputs) @ filters
        tiles = (of_outputs @ products.view(cells, -1)).view(-1, outputs)
        if bias is not None:
            tiles += bias
        result.index_copy_(0, block[1:-1, 1:-1].flatten(), tiles)
    return result[:pixels].view(batch, height, width, outputs).permute(0, 3, 1, 2)


def _patch_places(batch: int, height: int, width: int, tile: int = 5, per_block: int = 160) -> list[Tensor]:
    """Gives each block's patches' pixels [7, 7, tiles]. The number after the last pixel's stands for padding."""
    pixels = batch * height * width
    padding = [1, 1 + -width % tile, 1, 1 + -height % tile]
    places = F.pad(torch.arange(pixels).view(batch, height, width), padding, value=float(pixels))
    places = places.unfold(1, tile + 2, tile).unfold(2, tile + 2, tile).flatten(0, 2).permute(1, 2, 0)
    return list(places.tensor_split((places.size(2) + per_block - 1) // per_block, 2))


def is_plain_inference() -> bool:
    """Tells whether this runs with no gradients, no autocast, and nothing that captures the calls."""
    is_captured = torch.jit.is_tracing() or torch.compiler.is_compiling()
    return not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or is_captured)


class WinogradMode(TorchFunctionMode):
    """Within it, this thread's convolutions take the quicker form. So the layers can stay plain `nn.Conv2d`."""

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if function is torch.conv2d and not kwargs and args[3:] == PLAIN and is_quicker(args[0], args[1]):
            return winograd_conv(args[0], args[1], args[2], matrices())
        return function(*args, **(kwargs or {}))


class WinogradConv(nn.Module):
    """The same choice for one layer of a TorchScript file."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.transforms = matrices()

    def forward(self, maps: Tensor) -> Tensor:
        if is_quicker(maps, self.conv.weight):
            return winograd_conv(maps, self.conv.weight, self.conv.bias, self.transforms)
        return self.conv(maps)


def use_winograd_layers(model: nn.Module) -> None:
    for key, layer in list(model.named_modules()):
        if type(layer) is not nn.Conv2d or layer.padding_mode != "zeros" or layer.kernel_size != (3, 3):
            continue
        is_hooked = layer._forward_hooks or layer._forward_pre_hooks
        if (layer.stride, layer.padding, layer.dilation, layer.groups) == PLAIN and not is_hooked:
            model.set_submodule(key, WinogradConv(layer))
