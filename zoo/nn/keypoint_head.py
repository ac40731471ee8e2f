"""A heatmap for each joint of each region (He et al., 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..catalogue.spec import Spec
from .layers import conv_stack, initialise

POOL_SIZE = 14


def keypoint_head(spec: Spec) -> nn.Sequential:
    return nn.Sequential(*(layer for block in conv_stack(spec.fpn_channels, spec.keypoint_convs) for layer in block))


class KeypointPredictor(nn.Module):
    def __init__(self, inputs: int, num_keypoints: int) -> None:
        super().__init__()
        self.kps_score_lowres = nn.ConvTranspose2d(inputs, num_keypoints, 4, stride=2, padding=1)
        initialise(self, std=0.001)

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(self.kps_score_lowres(x).float(), scale_factor=2.0, mode="bilinear", align_corners=False)


def keypoint_loss(heatmaps: Tensor, regions: Tensor, keypoints: Tensor) -> Tensor:
    """Cross-entropy over the cells of heatmaps [R, K, S, S], for each labelled joint [R, K, 3] inside its region."""
    side, low, high = heatmaps.size(-1), regions[:, None, :2], regions[:, None, 2:]
    cell = ((keypoints[..., :2] - low) * (side / (high - low))).floor().long()
    cell = torch.where(keypoints[..., :2] == high, side - 1, cell)
    usable = ((cell >= 0) & (cell < side)).all(2) & (keypoints[..., 2] > 0)
    wanted = (cell[..., 1] * side + cell[..., 0])[usable]
    return F.cross_entropy(heatmaps.flatten(2)[usable].float(), wanted, reduction="sum") / max(len(wanted), 1)
