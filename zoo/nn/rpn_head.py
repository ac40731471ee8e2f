"""The layers of the region proposal network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import conv_stack, initialise
from .part import Part


class RPNHead(Part):
    def __init__(self, channels: int, anchors: int, depth: int, deltas: int = 4) -> None:
        super().__init__()
        self.conv = nn.Sequential(*conv_stack(channels, [channels] * depth))
        self.cls_logits = nn.Conv2d(channels, anchors, 1)
        self.bbox_pred = nn.Conv2d(channels, anchors * deltas, 1)
        initialise(self, std=0.01)

    def forward(self, levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Return each level's objectness logits [B, A, H, W] and box deltas [B, A * 4, H, W], as in torchvision."""
        logits: list[Tensor] = []
        deltas: list[Tensor] = []
        for level in levels:
            hidden = self.conv(level)
            logits.append(self.cls_logits(hidden))
            deltas.append(self.bbox_pred(hidden))
        return logits, deltas

    def at_anchors(self, levels: list[Tensor], image: Tensor, anchor: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the logits [N] and deltas [N, ...] of N anchors from only the patches around their cells.

        `image` [N] is each one's index in the batch, and `anchor` [N] its index among the anchors of all levels.
        """
        per_cell = self.cls_logits.out_channels
        patches, inside = _patches(levels, image, anchor // per_cell, radius=len(self.conv))
        for conv in (layer for layer in self.conv.modules() if isinstance(layer, nn.Conv2d)):
            # The cells beyond a map's border stand for its padding.
            patches = F.conv2d(patches * inside, conv.weight, conv.bias).relu()
            inside = inside[:, :, 1:-1, 1:-1]
        rows = torch.arange(len(anchor), device=anchor.device)
        logits = self.cls_logits(patches).flatten(1)
        deltas = self.bbox_pred(patches).reshape(-1, per_cell, self.bbox_pred.out_channels // per_cell)
        return logits[rows, anchor % per_cell].float(), deltas[rows, anchor % per_cell]


def _patches(levels: list[Tensor], image: Tensor, cell: Tensor, radius: int) -> tuple[Tensor, Tensor]:
    """Return the patches [N, C, S, S] around N cells, and a mask [N, 1, S, S] of what lies inside the feature map.

    `cell` counts through all levels in turn, and S is `2 * radius + 1`.
    """
    steps = torch.arange(-radius, radius + 1, device=cell.device)
    patches, masks, positions = [], [], []
    for level in levels:
        height, width = level.shape[2:]
        on_level = ((cell >= 0) & (cell < height * width)).nonzero()[:, 0]
        y = (cell[on_level] // width)[:, None, None] + steps[:, None]
        x = (cell[on_level] % width)[:, None, None] + steps
        row = image[on_level, None, None] * height + y.clamp(0, height - 1)
        index = row * width + x.clamp(0, width - 1)
        table = level.permute(0, 2, 3, 1).reshape(-1, level.size(1))
        patches.append(table.index_select(0, index.flatten()).unflatten(0, index.shape))
        masks.append((y >= 0) & (y < height) & (x >= 0) & (x < width))
        positions.append(on_level)
        cell = cell - height * width
    order = torch.cat(positions).argsort()
    ordered_patches = torch.cat(patches).index_select(0, order).permute(0, 3, 1, 2)
    return ordered_patches, torch.cat(masks)[order, None]


def works_in_patches(head: nn.Module) -> bool:
    """Return whether `at_anchors` computes the same as the head, which it may not after an edit or a hook."""
    if type(head) is not RPNHead or type(head.conv) is not nn.Sequential:
        return False
    for block in head.conv:
        if type(block) is not nn.Sequential or [type(layer) for layer in block] != [nn.Conv2d, nn.ReLU]:
            return False
        conv = block[0]
        if (conv.kernel_size, conv.padding, conv.groups, conv.padding_mode) != ((3, 3), (1, 1), 1, "zeros"):
            return False
    for layer in (head.cls_logits, head.bbox_pred):
        if type(layer) is not nn.Conv2d or layer.kernel_size != (1, 1):
            return False
    for module in head.modules():
        if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
            return False
    return True
