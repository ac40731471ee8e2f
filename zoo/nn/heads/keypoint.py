"""A heatmap for each keypoint of each region (He et al., 2017)."""

from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import decode_keypoints
from ...registry.settings import KeypointSettings
from ..inputs import TargetReader
from ..layers import conv_stack, initialise
from ..loss_options import LossOptions
from ..part import Part
from ..sampler import Positives
from .base import Head


class KeypointPredictor(Part):
    def __init__(self, inputs: int, num_keypoints: int) -> None:
        super().__init__()
        self.kps_score_lowres = nn.ConvTranspose2d(inputs, num_keypoints, 4, stride=2, padding=1)
        initialise(self, std=0.001)

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(self.kps_score_lowres(x).float(), scale_factor=2.0, mode="bilinear", align_corners=False)


class KeypointHead(Head):
    def __init__(self, roi_pool: nn.Module, head: nn.Module, predictor: nn.Module, settings: KeypointSettings) -> None:
        super().__init__(roi_pool, head, predictor, settings)
        layer = getattr(predictor, "kps_score_lowres", None)  # the user may have swapped the predictor
        self.count = getattr(layer, "out_channels", settings.num_keypoints)

    @classmethod
    def new_layers(cls, settings: KeypointSettings, channels: int) -> tuple[nn.Module, nn.Module]:
        blocks = conv_stack(channels, settings.convs)
        hidden = nn.Sequential(*chain.from_iterable(blocks))  # torchvision numbers these layers in one run
        return hidden, KeypointPredictor(settings.convs[-1], settings.num_keypoints)

    @classmethod
    def counted_layers(cls, settings: KeypointSettings) -> dict[str, tuple[str, ...]]:
        return {"num_keypoints": ("kps_score_lowres",)}

    @classmethod
    def predictor_settings(cls, predictor: Any) -> dict[str, int]:
        return {"num_keypoints": predictor.kps_score_lowres.out_channels}

    def decode(self, predictions: Tensor, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        keypoints, logits = decode_keypoints(predictions, boxes)
        return {"keypoints": keypoints, "keypoints_scores": logits}

    def to_original_pixels(self, outputs: dict[str, Tensor], scale: Tensor) -> dict[str, Tensor]:
        factors = torch.cat([scale, torch.ones_like(scale[:, :1])], 1)  # x, y and the confidence
        outputs["keypoints"] = outputs["keypoints"] * factors[:, None, None]
        return outputs

    def eager_result(self, result: dict[str, Tensor], image_size: tuple[int, int]) -> dict[str, Tensor]:
        """Gives the keypoints with a constant 1 in place of the confidence."""
        points = result["keypoints"][..., :2]
        return {"keypoints": torch.cat([points, torch.ones_like(points[..., :1])], 2)}

    def read_target(self, target: TargetReader) -> dict[str, Tensor]:
        keypoints = target.tensor("keypoints", target.count, self.count, 3)[target.rows].float()
        return {"keypoints": torch.cat([keypoints[..., :2] * target.scale, keypoints[..., 2:]], 2)}

    def loss(self, predictions: Tensor, positives: list[Positives], loss_options: LossOptions) -> dict[str, Tensor]:
        """Gives the cross-entropy over the heatmaps' cells [R, K, S, S], for the labelled keypoints in each region."""
        per_image = [predictions.new_zeros(0, predictions.size(1), 3)]
        per_image += [
            each.truth.head_targets["keypoints"][each.matched_idxs] for each in positives if len(each.matched_idxs)
        ]
        keypoints = torch.cat(per_image)
        points = keypoints[..., :2]
        regions = torch.cat([each.regions for each in positives])
        low = regions[:, None, :2]
        high = regions[:, None, 2:]

        side = predictions.size(-1)
        place = (points - low) * (side / (high - low))
        cell = torch.where(points == high, side - 1, place.floor().long())
        usable = ((cell >= 0) & (cell < side)).all(2) & (keypoints[..., 2] > 0)
        if loss_options.keypoint_sigma:
            wanted = _gaussians(place[usable], side, loss_options.keypoint_sigma)
        else:
            wanted = (cell[..., 1] * side + cell[..., 0])[usable]
        total = F.cross_entropy(predictions.flatten(2)[usable].float(), wanted, reduction="sum")
        return {"loss_keypoint": total / max(len(wanted), 1)}


def _gaussians(places: Tensor, side: int, sigma: float) -> Tensor:
    """Turns places [N, 2], in cells, into flat maps [N, side * side] that each sum to 1."""
    distances = (torch.arange(side, device=places.device) + 0.5 - places[..., None]) / sigma
    along_x, along_y = (distances.square() / -2).softmax(2).unbind(1)
    return (along_y[:, :, None] * along_x[:, None, :]).flatten(1)
