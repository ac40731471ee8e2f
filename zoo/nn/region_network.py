"""What box stages and per-box heads have in common."""

from typing import Any

import torch
from torch import Tensor, nn


class RegionNetwork(nn.Module):
    """Pools each region from the levels, and passes it through hidden layers and a predictor."""

    def __init__(self, roi_pool: nn.Module, head: nn.Module, predictor: nn.Module) -> None:
        super().__init__()
        self.roi_pool = roi_pool
        self.head = head
        self.predictor = predictor

    @classmethod
    def new_layers(cls, settings: Any, channels: int) -> tuple[nn.Module, ...]:
        """Build each of `settings.layers` but the pooler, for pooled features of so many channels."""
        raise NotImplementedError

    @classmethod
    def counted_layers(cls, settings: Any) -> dict[str, tuple[str, ...]]:
        """Gives the layers of the predictor whose shapes follow from each of the spec's counts."""
        return {}

    @classmethod
    def predictor_settings(cls, predictor: nn.Module) -> dict[str, int]:
        """Gives the settings that change when a user puts in another predictor."""
        return {}


def rois_at(boxes: Tensor, rows: Tensor) -> Tensor:
    """Gives some rows of the flattened boxes [B, N, 4], each led by its image's index."""
    image = (rows // boxes.size(1))[:, None].float()
    return torch.cat([image, boxes.flatten(0, 1).index_select(0, rows)], 1)
