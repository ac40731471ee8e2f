"""What the necks with several levels have in common."""

from torch import Tensor, nn

from ...errors import ZooError
from ...registry.settings import NeckSettings
from ..part import Part
from . import Levels


class Pyramid(Part):
    """The base class of a neck with several levels.

    A subclass builds its layers and then calls `_add_extra_levels`. Its `forward` accepts the backbone's feature maps,
    computes the levels "0", "1" and so on, and returns them through `_with_extra_levels`. It does not compute the first
    `self.skipped` levels, but keeps their layers, so that the state dict stays the same.

    Args:
        settings: The neck's settings.
        strides: The stride of each level, fine to coarse, without the extra ones.

    Raises:
        ZooError: If `skipped_levels` would leave no level.

    Example:
        ```python
        from torch import Tensor, nn

        from zoo.nn.necks._pyramid import Pyramid


        class Neck(Pyramid):
            def __init__(self, settings, maps):
                super().__init__(settings, [shape.stride for shape in maps])
                self.convs = nn.ModuleList(nn.Conv2d(shape.channels, settings.channels, 1) for shape in maps)
                self._add_extra_levels(settings, maps[-1].channels)

            def forward(self, maps: list[Tensor]) -> dict[str, Tensor]:
                levels: dict[str, Tensor] = {}
                for i, conv in enumerate(self.convs):
                    if i >= self.skipped:
                        levels[str(i)] = conv(maps[i])
                return self._with_extra_levels(levels, maps[-1])
        ```
    """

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
        """Build the extra levels on top, which by default serve the RPN alone. They have torchvision's names."""
        self.extra_reads_backbone = settings.extra_source == "backbone"
        self.extra_relu = settings.extra_relu
        self.subsampled = []
        self.extra_blocks = nn.ModuleDict()
        for index in range(settings.extra_levels):
            if settings.extra_source == "pool":
                self.subsampled.append(f"pool{index + 1}" if index else "pool")
            else:
                reads_backbone = self.extra_reads_backbone and index == 0
                in_channels = backbone_channels if reads_backbone else self.channels
                self.extra_blocks[f"p{6 + index}"] = nn.Conv2d(in_channels, self.channels, 3, stride=2, padding=1)

    def _initialise(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, a=1)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def levels(self) -> Levels:
        """Describe the neck's output.

        Returns:
            The channels and names of all levels, and the strides of those that regions are pooled from.
        """
        pooled = {str(i): stride for i, stride in enumerate(self.strides) if i >= self.skipped}
        return Levels(self.channels, [*pooled, *self.subsampled, *self.extra_blocks], pooled)

    def _with_extra_levels(self, levels: dict[str, Tensor], last_map: Tensor) -> dict[str, Tensor]:
        """Add the extra levels to `levels`, starting from its coarsest or from the backbone's `last_map`."""
        x = last_map if self.extra_reads_backbone else levels[str(len(self.strides) - 1)]
        for name in self.subsampled:
            x = x[:, :, ::2, ::2]
            levels[name] = x
        for name, conv in self.extra_blocks.items():
            x = conv(x.relu() if self.extra_relu and name != "p6" else x)
            levels[name] = x
        return levels
