"""What the plain vision transformers share (Dosovitskiy et al., 2021)."""

import torch
from torch import Tensor, nn

from ..ops.resize import resampled
from .layers import initialise

PATCH = 16
TRAINED_SIDE = 14  # in patches, of the images for which the table of positions was learnt
HEADS_AT_ONCE = 4  # the logits of one head take 67 MB for an image of 1024 px


class PatchEmbedding(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(3, channels, PATCH, PATCH)

    def forward(self, images: Tensor, positions: Tensor) -> Tensor:
        """Gives the patches [B, H, W, C], with their `positions` added. The table's first row is the class token's."""
        patches = self.proj(images).permute(0, 2, 3, 1)
        side = int((positions.size(1) - 1) ** 0.5)
        table = resampled(positions[0, 1:].reshape(side, -1), patches.size(1), cubic=True)
        return patches + resampled(table.unflatten(1, [side, patches.size(3)]), patches.size(2), cubic=True)


def new_positions(channels: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(1, 1 + TRAINED_SIDE**2, channels) * 0.02)


class Attention(nn.Module):
    def __init__(self, channels: int, heads: int, heads_at_once: int = HEADS_AT_ONCE) -> None:
        super().__init__()
        self.heads = heads
        self.head_width = channels // heads
        self.heads_at_once = heads_at_once
        self.qkv = nn.Linear(channels, 3 * channels)
        self.proj = nn.Linear(channels, channels)
        initialise(self, std=0.02)

    def forward(self, x: Tensor, height: int, width: int) -> Tensor:
        """Mixes the tokens of `x` [B, N, C]. Among them are the cells of a map with these sides."""
        batch, count = x.size(0), x.size(1)
        qkv = self.qkv(x.flatten(0, 1)).view(batch, count, 3, self.heads, self.head_width)
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4).unbind(0)  # each [B, heads, N, width]
        biases = self._biases(queries, height, width)
        queries = queries * self.head_width**-0.5
        mixed: list[Tensor] = []
        for first in range(0, self.heads, self.heads_at_once):
            last = first + self.heads_at_once
            logits = queries[:, first:last] @ keys[:, first:last].transpose(2, 3)
            if len(biases) > 0:
                by_row, by_column = biases[0][:, first:last], biases[1][:, first:last]
                grid = logits.reshape(-1, height, width) + by_row.reshape(-1, height, 1)
                logits = (grid + by_column.reshape(-1, 1, width)).view(logits.shape)
            mixed.append(logits.softmax(3).to(values.dtype) @ values[:, first:last])
        return self.proj(torch.cat(mixed, 1).transpose(1, 2).reshape(batch * count, x.size(2))).view(x.shape)

    def _biases(self, queries: Tensor, height: int, width: int) -> list[Tensor]:
        """Gives what each query adds to its logits for each row and each column of keys, if anything."""
        return []


class Mlp(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(channels, 4 * channels)
        self.gelu = nn.GELU()
        self.fc2 = nn.Linear(4 * channels, channels)
        initialise(self, std=0.02)

    def forward(self, x: Tensor) -> Tensor:
        # On a matrix, a linear layer exports as Gemm, which the lower precisions take.
        return self.fc2(self.gelu(self.fc1(x.flatten(0, 1)))).view(x.shape)
