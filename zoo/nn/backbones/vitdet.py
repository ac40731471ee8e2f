"""ViTDet's backbone (Li et al., 2022): a plain transformer, most of whose blocks attend within windows."""

import torch
from torch import Tensor, nn

from ...ops.resize import resampled
from ...registry.backbone_names import VITDET_WINDOW, VITDETS, ViTSize, windowed_blocks
from ...registry.settings import BackboneSettings
from ..layers import LAYER_NORM_EPS
from ..transformer_layers import HEADS_AT_ONCE, PATCH_SIZE, Attention, Mlp, PatchEmbedding, new_positions
from ..windows import Windows, partition_windows, windows_of
from . import check_no_download


class RelativeAttention(Attention):
    """Attention with decomposed relative positions: a learnt bias along each axis."""

    def __init__(self, size: ViTSize, side: int, is_windowed: bool) -> None:
        super().__init__(size.channels, size.heads, size.heads if is_windowed else HEADS_AT_ONCE)
        self.is_windowed = is_windowed
        self.rel_pos_h = nn.Parameter(torch.zeros(2 * side - 1, self.head_width))
        self.rel_pos_w = nn.Parameter(torch.zeros(2 * side - 1, self.head_width))

    def _biases(self, queries: Tensor, height: int, width: int) -> list[Tensor]:
        """Compute the biases of queries [B, heads, height * width, C] for each row and each column of keys.

        They are [B, heads, queries * height] and [B, heads, queries * width].
        """
        grid = queries.reshape(-1, height, width, self.head_width)  # [B * heads, height, width, C]
        row_bias = grid @ self._relative_embeddings(self.rel_pos_h, height)
        column_bias = (grid.transpose(1, 2) @ self._relative_embeddings(self.rel_pos_w, width)).transpose(1, 2)
        shape = [queries.size(0), self.heads, -1]
        return [row_bias.reshape(shape), column_bias.reshape(shape)]

    def _relative_embeddings(self, table: Tensor, length: int) -> Tensor:
        """Look up the embedding of each query's offset from each key along one axis, as [queries, C, keys]."""
        if not self.is_windowed:  # the table was learnt for one image size
            table = resampled(table, 2 * length - 1, cubic=False)
        positions = torch.arange(length, device=table.device)
        offsets = positions[:, None] - positions + (length - 1)
        return table[offsets].transpose(1, 2)


class Block(nn.Module):
    def __init__(self, size: ViTSize, side: int, is_windowed: bool) -> None:
        super().__init__()
        self.window = side if is_windowed else 0
        self.norm1 = nn.LayerNorm(size.channels, LAYER_NORM_EPS)
        self.attn = RelativeAttention(size, side, is_windowed)
        self.norm2 = nn.LayerNorm(size.channels, LAYER_NORM_EPS)
        self.mlp = Mlp(size.channels)

    def forward(self, x: Tensor, height: int, width: int, windows: Windows) -> Tensor:
        """Transform tokens [B, height * width, C], with attention within `windows` or over the whole feature map."""
        normed = self.norm1(x)
        if self.window > 0:
            grouped = partition_windows(normed, windows)
            tokens = grouped.view(-1, self.window * self.window, x.size(2))
            attended = self.attn(tokens, self.window, self.window)
            x = x + attended.view(grouped.shape).index_select(1, windows.places)
        else:
            x = x + self.attn(normed, height, width)
        return x + self.mlp(self.norm2(x))


class ViTDet(nn.Module):
    def __init__(self, size: ViTSize, image_size: int) -> None:
        super().__init__()
        self.window = VITDET_WINDOW
        self.patch_embed = PatchEmbedding(size.channels)
        self.pos_embed = new_positions(size.channels)
        self.blocks = nn.ModuleList()
        for index in range(size.depth):
            is_windowed = index in windowed_blocks(size.depth)
            side = VITDET_WINDOW if is_windowed else image_size // PATCH_SIZE
            self.blocks.append(Block(size, side, is_windowed))

    def forward(self, images: Tensor) -> list[Tensor]:
        x = self.patch_embed(images, self.pos_embed)
        height, width = x.size(1), x.size(2)
        windows = windows_of(height, width, self.window, 0, x.device)
        x = x.flatten(1, 2)
        for block in self.blocks:
            x = block(x, height, width, windows)
        return [x.unflatten(1, [height, width]).permute(0, 3, 1, 2)]


def names() -> list[str]:
    return list(VITDETS)


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    if settings.name not in VITDETS:
        return None
    check_no_download(settings.name, pretrained)
    return ViTDet(VITDETS[settings.name], settings.vit_image_size)
