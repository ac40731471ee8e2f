"""What box stages and per-box heads have in common."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from ..ops import MultiScaleRoIAlign
from ..registry.spec import Spec


class RegionNetwork(nn.Module):
    """Pools each region from the pyramid, and passes it through hidden layers and a predictor."""

    pool_size: ClassVar[int]

    def __init__(self, roi_pool: nn.Module, head: nn.Module, predictor: nn.Module) -> None:
        super().__init__()
        self.roi_pool = roi_pool
        self.head = head
        self.predictor = predictor

    @classmethod
    def new_pooler(cls, spec: Spec, strides: list[int]) -> nn.Module:
        levels = [str(level) for level in range(spec.skipped_levels, len(strides))]
        strides = strides[spec.skipped_levels :]
        return MultiScaleRoIAlign(
            levels, cls.pool_size, spec.roi_sampling_ratio, strides=strides, aligned=spec.roi_aligned
        )

    @classmethod
    def new_layers(cls, spec: Spec) -> tuple[nn.Module, nn.Module]:
        """The hidden layers and the predictor, with random weights."""
        raise NotImplementedError

    @classmethod
    def counted_layers(cls, spec: Spec) -> dict[str, tuple[str, ...]]:
        """For each count among the settings, the layers of the predictor whose shapes follow from it."""
        return {}

    @classmethod
    def predictor_settings(cls, predictor: nn.Module) -> dict[str, int]:
        """The settings that change when a user puts in another predictor."""
        return {}


def rois_at(boxes: Tensor, rows: Tensor) -> Tensor:
    """Some rows of the flattened boxes [B, N, 4], each led by its image's index."""
    image = (rows // boxes.size(1))[:, None].float()
    return torch.cat([image, boxes.flatten(0, 1).index_select(0, rows)], 1)
