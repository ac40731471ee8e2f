"""What the plain vision transformers share (Dosovitskiy et al., 2021)."""

import torch
from torch import Tensor, nn

from ..ops.resize import resampled
from .layers import initialise

PATCH_SIZE = 16
TRAINED_SIDE = 14  # in patches, of the images for which the position embeddings were learnt
HEADS_AT_ONCE = 4  # the logits of one head take 67 MB for an image of 1024 px


class PatchEmbedding(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(3, channels, PATCH_SIZE, PATCH_SIZE)

    def forward(self, images: Tensor, positions: Tensor) -> Tensor:
        """Embed patches as [B, H, W, C], and add the resized `positions`, whose first row is the class token's."""
        patches = self.proj(images).permute(0, 2, 3, 1)
        side = int((positions.size(1) - 1) ** 0.5)
        table = positions[0, 1:].reshape(side, -1)
        table = resampled(table, patches.size(1), cubic=True)  # [H, side * C]
        table = table.unflatten(1, [side, patches.size(3)])
        return patches + resampled(table, patches.size(2), cubic=True)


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
        """Apply self-attention to tokens [B, N, C], which include the cells of a `height` × `width` feature map."""
        batch, num_tokens = x.size(0), x.size(1)
        qkv = self.qkv(x.flatten(0, 1)).view(batch, num_tokens, 3, self.heads, self.head_width)
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4).unbind(0)  # each [B, heads, N, width]
        biases = self._biases(queries, height, width)
        queries = queries * self.head_width**-0.5
        attended: list[Tensor] = []
        for start in range(0, self.heads, self.heads_at_once):
            stop = start + self.heads_at_once
            logits = queries[:, start:stop] @ keys[:, start:stop].transpose(2, 3)
            if len(biases) > 0:  # each query's logits form a grid [height, width] of keys
                row_bias = biases[0][:, start:stop]
                column_bias = biases[1][:, start:stop]
                grid = logits.reshape(-1, height, width) + row_bias.reshape(-1, height, 1)
                logits = (grid + column_bias.reshape(-1, 1, width)).view(logits.shape)
            attended.append(logits.softmax(3).to(values.dtype) @ values[:, start:stop])
        tokens = torch.cat(attended, 1).transpose(1, 2).reshape(batch * num_tokens, x.size(2))
        return self.proj(tokens).view(x.shape)

    def _biases(self, queries: Tensor, height: int, width: int) -> list[Tensor]:
        """Return each query's attention bias for each row and for each column of keys, or an empty list for none."""
        return []


class Mlp(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(channels, 4 * channels)
        self.gelu = nn.GELU()
        self.fc2 = nn.Linear(4 * channels, channels)
        initialise(self, std=0.02)

    def forward(self, x: Tensor) -> Tensor:
        # On a matrix, a linear layer exports as Gemm, which can run in reduced precision.
        return self.fc2(self.gelu(self.fc1(x.flatten(0, 1)))).view(x.shape)
