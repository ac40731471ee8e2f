"""DiT (Li et al., 2022) and the image path of LayoutLMv3 (Huang et al., 2022).

Both are plain transformers. The outputs of four blocks are resized to the strides of a feature pyramid.
"""

import torch
from torch import Tensor, nn

from ...registry.backbone_names import DOCUMENT_VIT_OUT_BLOCKS, DOCUMENT_VITS, ViTSize
from ...registry.settings import BackboneSettings
from ..layers import LAYER_NORM_EPS
from ..transformer_layers import Attention, Mlp, PatchEmbedding, new_positions
from . import check_no_download


class DiTBlock(nn.Module):
    """A pre-norm block on tokens [B, N, C], with a learnt scale for each channel of its two branches."""

    def __init__(self, size: ViTSize) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(size.channels, LAYER_NORM_EPS)
        self.attn = Attention(size.channels, size.heads)
        self.gamma_1 = nn.Parameter(torch.full([size.channels], 0.1))
        self.norm2 = nn.LayerNorm(size.channels, LAYER_NORM_EPS)
        self.mlp = Mlp(size.channels)
        self.gamma_2 = nn.Parameter(torch.full([size.channels], 0.1))

    def forward(self, x: Tensor, height: int, width: int) -> Tensor:
        x = x + self.gamma_1 * self.attn(self.norm1(x), height, width)
        return x + self.gamma_2 * self.mlp(self.norm2(x))


class LayoutLMBlock(nn.Module):
    """As in BERT, the norms come after the residual sums."""

    def __init__(self, size: ViTSize) -> None:
        super().__init__()
        self.attn = Attention(size.channels, size.heads)
        self.norm1 = nn.LayerNorm(size.channels)
        self.mlp = Mlp(size.channels)
        self.norm2 = nn.LayerNorm(size.channels)

    def forward(self, x: Tensor, height: int, width: int) -> Tensor:
        x = self.norm1(x + self.attn(x, height, width))
        return self.norm2(x + self.mlp(x))


class DocumentViT(nn.Module):
    def __init__(self, size: ViTSize, is_dit: bool) -> None:
        super().__init__()
        channels = size.channels
        self.taps = list(DOCUMENT_VIT_OUT_BLOCKS[size.depth])
        self.patch_embed = PatchEmbedding(channels)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, channels))
        self.pos_embed = new_positions(channels)
        first_norms = [] if is_dit else [nn.LayerNorm(channels, LAYER_NORM_EPS), nn.LayerNorm(channels)]
        self.norms = nn.Sequential(*first_norms)
        self.blocks = nn.ModuleList(DiTBlock(size) if is_dit else LayoutLMBlock(size) for _ in range(size.depth))

        def upsample() -> nn.Module:
            return nn.ConvTranspose2d(channels, channels, 2, 2)

        self.fpn1 = nn.Sequential(upsample(), nn.BatchNorm2d(channels), nn.GELU(), upsample())
        self.fpn2 = nn.Sequential(upsample())
        self.fpn4 = nn.MaxPool2d(2)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return four feature maps [B, C, H, W], at strides 4, 8, 16 and 32."""
        patches = self.patch_embed(images, self.pos_embed)
        height, width = patches.size(1), patches.size(2)
        class_token = (self.cls_token + self.pos_embed[:, :1]).expand(patches.size(0), -1, -1)
        x = self.norms(torch.cat([class_token, patches.flatten(1, 2)], 1))  # [B, 1 + height * width, C]
        maps: list[Tensor] = []
        for index, block in enumerate(self.blocks):
            x = block(x, height, width)
            if index in self.taps:
                patch_tokens = x[:, 1:].unflatten(1, [height, width])
                maps.append(patch_tokens.permute(0, 3, 1, 2))
        return [self.fpn1(maps[0]), self.fpn2(maps[1]), maps[2], self.fpn4(maps[3])]


def names() -> list[str]:
    return list(DOCUMENT_VITS)


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    if settings.name not in DOCUMENT_VITS:
        return None
    check_no_download(settings.name, pretrained)
    return DocumentViT(DOCUMENT_VITS[settings.name], is_dit=settings.name.startswith("dit"))
