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
        width, norm, half, quarter = settings.channels, settings.norm, channels // 2, channels // 4

        def doubling(inputs: int, outputs: int) -> nn.Module:
            return nn.ConvTranspose2d(inputs, outputs, 2, 2)

        def level(inputs: int, *resizing: nn.Module) -> nn.Module:
            convs = conv_block(inputs, width, 1, norm, relu=False), conv_block(width, width, 3, norm, relu=False)
            return nn.Sequential(*resizing, *convs)

        between = nn.Sequential(*norm_layers(norm, half))
        self.blocks = nn.ModuleList()
        self.blocks.append(level(quarter, doubling(channels, half), between, nn.GELU(), doubling(half, quarter)))
        self.blocks.append(level(half, doubling(channels, half)))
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
