"""What the necks with several levels have in common."""

from torch import Tensor, nn

from ...errors import ZooError
from ...registry.settings import NeckSettings
from ..part import Part
from . import Levels


class Pyramid(Part):
    """The skipped levels are not computed. They keep their layers, so that the state dict stays the same."""

    read_only = ("channels", "strides", "skipped")
    subsampled: list[str]

    def __init__(self, settings: NeckSettings, strides: list[int]) -> None:
        super().__init__()
        if settings.skipped_levels >= len(strides):
            raise ZooError(f"skipped_levels must be under {len(strides)}, the number of this backbone's maps.")
        self.channels = settings.channels
        self.strides = strides
        self.skipped = settings.skipped_levels

    def _add_extra_levels(self, settings: NeckSettings, backbone_channels: int) -> None:
        """Builds the levels on top, which by default serve the RPN alone. They have torchvision's names."""
        self.extra_reads_backbone = settings.extra_source == "backbone"
        self.extra_relu = settings.extra_relu
        self.subsampled = []
        self.extra_blocks = nn.ModuleDict()
        for index in range(settings.extra_levels):
            if settings.extra_source == "pool":
                self.subsampled.append(f"pool{index + 1}" if index else "pool")
            else:
                inputs = backbone_channels if self.extra_reads_backbone and not index else self.channels
                self.extra_blocks[f"p{6 + index}"] = nn.Conv2d(inputs, self.channels, 3, 2, 1)

    def _initialise(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, a=1)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def levels(self) -> Levels:
        pooled = {str(i): stride for i, stride in enumerate(self.strides) if i >= self.skipped}
        return Levels(self.channels, [*pooled, *self.subsampled, *self.extra_blocks], pooled)

    def _with_extra_levels(self, levels: dict[str, Tensor], last_map: Tensor) -> dict[str, Tensor]:
        x = last_map if self.extra_reads_backbone else levels[str(len(self.strides) - 1)]
        for name in self.subsampled:
            x = x[:, :, ::2, ::2]
            levels[name] = x
        for name, conv in self.extra_blocks.items():
            x = conv(x.relu() if self.extra_relu and name != "p6" else x)
            levels[name] = x
        return levels
