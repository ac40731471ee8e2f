"""From pixels as they are stored to the channels that a model reads."""

import torch
from torch import Tensor, nn

from ..registry.settings import SCALED_LIMITS, TransformSettings


class BandScaling(nn.Module):
    """Takes floats [B, bands, H, W]. In its output black is 0, as is a value without data, and white is 1."""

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
