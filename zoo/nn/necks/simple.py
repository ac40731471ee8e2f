"""ViTDet's simple pyramid (Li et al., 2022): every level is made from the backbone's last map alone."""

from torch import Tensor, nn

from ...errors import ZooError
from ...registry.settings import NeckSettings
from ..layers import conv_block, norm_layers
from . import MapShape
from ._pyramid import Pyramid


class Neck(Pyramid):
    def __init__(self, settings: NeckSettings, maps: list[MapShape]) -> None:
        channels, stride, _ = maps[-1]
        if stride != 16:
            raise ZooError(f"neck = simple needs a last map with a stride of 16, not {stride}.")
        super().__init__(settings, [4, 8, 16, 32])
        width, norm = settings.channels, settings.norm
        half, quarter = channels // 2, channels // 4

        def upsample(in_channels: int, out_channels: int) -> nn.Module:
            return nn.ConvTranspose2d(in_channels, out_channels, 2, 2)

        def level(in_channels: int, *resizing: nn.Module) -> nn.Module:
            lateral_conv = conv_block(in_channels, width, 1, norm, relu=False)
            output_conv = conv_block(width, width, 3, norm, relu=False)
            return nn.Sequential(*resizing, lateral_conv, output_conv)

        middle_norm = nn.Sequential(*norm_layers(norm, half))
        self.blocks = nn.ModuleList()
        self.blocks.append(level(quarter, upsample(channels, half), middle_norm, nn.GELU(), upsample(half, quarter)))
        self.blocks.append(level(half, upsample(channels, half)))
        self.blocks.append(level(channels))
        self.blocks.append(level(channels, nn.MaxPool2d(2)))
        self._add_extra_levels(settings, channels)
        self._initialise()
        self.blocks[: self.skipped].requires_grad_(False)

    def forward(self, maps: list[Tensor]) -> dict[str, Tensor]:
        levels: dict[str, Tensor] = {}
        for i, block in enumerate(self.blocks):
            if i >= self.skipped:
                levels[str(i)] = block(maps[-1])
        return self._with_extra_levels(levels, maps[-1])
