"""The layers of the region proposal network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import conv_stack, initialise
from .part import Part


class RPNHead(Part):
    def __init__(self, channels: int, anchors: int, depth: int) -> None:
        super().__init__()
        self.conv = nn.Sequential(*conv_stack(channels, [channels] * depth))
        self.cls_logits = nn.Conv2d(channels, anchors, 1)
        self.bbox_pred = nn.Conv2d(channels, anchors * 4, 1)
        initialise(self, std=0.01)

    def forward(self, levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Gives each level's objectness logits [B, A, H, W] and box deltas [B, A * 4, H, W], as torchvision's does."""
        logits: list[Tensor] = []
        deltas: list[Tensor] = []
        for level in levels:
            hidden = self.conv(level)
            logits.append(self.cls_logits(hidden))
            deltas.append(self.bbox_pred(hidden))
        return logits, deltas

    def at_anchors(self, levels: list[Tensor], image: Tensor, anchor: Tensor) -> tuple[Tensor, Tensor]:
        """Gives logits [N] and deltas [N, 4] of some images' anchors, from the patches around their cells alone."""
        shapes = self.cls_logits.out_channels
        patches, inside = _patches(levels, image, anchor // shapes, reach=len(self.conv))
        for conv in (layer for layer in self.conv.modules() if isinstance(layer, nn.Conv2d)):
            # The cells beyond a map's border stand for its padding.
            patches = F.conv2d(patches * inside, conv.weight, conv.bias).relu()
            inside = inside[:, :, 1:-1, 1:-1]
        rows = torch.arange(len(anchor), device=anchor.device)
        logits = self.cls_logits(patches).flatten(1)
        deltas = self.bbox_pred(patches).reshape(-1, shapes, 4)
        return logits[rows, anchor % shapes].float(), deltas[rows, anchor % shapes]


def _patches(levels: list[Tensor], image: Tensor, cell: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    """Gives the squares [N, C, S, S] around cells that are counted through the levels, and which cells exist."""
    steps = torch.arange(-reach, reach + 1, device=cell.device)
    parts, insides, places = [], [], []
    for level in levels:
        height, width = level.shape[2:]
        here = ((cell >= 0) & (cell < height * width)).nonzero()[:, 0]
        y = (cell[here] // width)[:, None, None] + steps[:, None]
        x = (cell[here] % width)[:, None, None] + steps
        index = (image[here, None, None] * height + y.clamp(0, height - 1)) * width + x.clamp(0, width - 1)
        table = level.permute(0, 2, 3, 1).reshape(-1, level.size(1))
        parts.append(table.index_select(0, index.flatten()).unflatten(0, index.shape))
        insides.append((y >= 0) & (y < height) & (x >= 0) & (x < width))
        places.append(here)
        cell = cell - height * width
    order = torch.cat(places).argsort()
    return torch.cat(parts).index_select(0, order).permute(0, 3, 1, 2), torch.cat(insides)[order, None]


def works_in_patches(head: nn.Module) -> bool:
    """Tells whether the head can run on patches, which it cannot if its user has edited or hooked it."""
    if type(head) is not RPNHead or type(head.conv) is not nn.Sequential:
        return False
    for block in head.conv:
        if type(block) is not nn.Sequential or [type(layer) for layer in block] != [nn.Conv2d, nn.ReLU]:
            return False
        conv = block[0]
        if (conv.kernel_size, conv.padding, conv.groups, conv.padding_mode) != ((3, 3), (1, 1), 1, "zeros"):
            return False
    if any(type(layer) is not nn.Conv2d or layer.kernel_size != (1, 1) for layer in (head.cls_logits, head.bbox_pred)):
        return False
    return not any(each._forward_hooks or each._forward_pre_hooks or "forward" in vars(each) for each in head.modules())
