"""Scaling stored pixel values, such as 16-bit or multispectral ones, to the model's input channels."""

import torch
from torch import Tensor, nn

from ..registry.settings import SCALED_LIMITS, TransformSettings


class BandScaling(nn.Module):
    """Select bands of floats [B, bands, H, W], and scale black to 0 and white to 1. No-data values become 0."""

    no_data: list[float]

    def __init__(self, settings: TransformSettings) -> None:
        super().__init__()
        self.bands = [band - 1 for band in settings.channel_bands]
        self.blacks = [black for black, _ in settings.band_ranges]
        self.whites = [white for _, white in settings.band_ranges]
        self.no_data = list(settings.no_data)
        self.may_hold_nan = settings.pixel_type == "float32"
        self.lowest, self.highest = SCALED_LIMITS

    def forward(self, images: Tensor) -> Tensor:
        values = images.index_select(1, torch.tensor(self.bands, device=images.device))
        black = torch.tensor(self.blacks, dtype=images.dtype, device=images.device)[:, None, None]
        white = torch.tensor(self.whites, dtype=images.dtype, device=images.device)[:, None, None]
        scaled = ((values - black) / (white - black)).clamp(self.lowest, self.highest)
        if self.may_hold_nan:
            scaled = torch.where(values.abs() < float("inf"), scaled, 0.0)
        for no_data in self.no_data:
            scaled = torch.where(values == no_data, 0.0, scaled)
        return scaled
