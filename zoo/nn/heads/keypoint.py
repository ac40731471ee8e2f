"""A heatmap for each keypoint of each region (He et al., 2017)."""

# ruff: noqa: RUF009 (`setting` returns a field)

from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

from ...registry.checks import Between, Count
from ...registry.settings import BELOW_FP16, MAX_POOL_SIZE, Counts, Fp32Layers, HeadSettings, setting
from . import deferred

if TYPE_CHECKING:
    from ...registry.outputs import Output

HEATMAP_ROUNDING = 2e-4  # how far a runtime may move a logit. docs/validation.md has the measured figures.


@dataclass(frozen=True)
class KeypointSettings(HeadSettings):
    order = 1
    is_always_stored = True
    needs_fp32_first_stage = True  # its error makes rival boxes swap, and their keypoints with them

    pool_size: Annotated[int, Between(2, MAX_POOL_SIZE)] = setting(14, "keypoint_pool_size")
    convs: Counts = setting((512,) * 8, "keypoint_convs")
    num_keypoints: Count = 17

    @property
    def outputs(self) -> list["Output"]:
        from ...media.output_kinds import Points

        heatmaps = "roi_heads.keypoint_predictor.kps_score_lowres"
        return [Points("keypoints", (self.num_keypoints, 3), heatmaps=heatmaps)]

    @property
    def fp32_layers(self) -> Fp32Layers:
        return {"predictor": ("int8",), "predictor.*kps_score_lowres": BELOW_FP16}


def _with_torch() -> dict[str, Any]:
    import torch
    import torch.nn.functional as F
    from torch import Tensor, nn

    from ...ops.keypoints import decode_keypoints, keypoints_at
    from ..head import Head, Regions
    from ..inputs import TargetReader
    from ..layers import conv_stack, initialise
    from ..loss_options import LossOptions
    from ..part import Part
    from ..sampler import Positives

    class KeypointPredictor(Part):
        def __init__(self, inputs: int, num_keypoints: int) -> None:
            super().__init__()
            self.kps_score_lowres = nn.ConvTranspose2d(inputs, num_keypoints, 4, stride=2, padding=1)
            initialise(self, std=0.001)

        def forward(self, x: Tensor) -> Tensor:
            return F.interpolate(
                self.kps_score_lowres(x).float(), scale_factor=2.0, mode="bilinear", align_corners=False
            )

    class KeypointHead(Head):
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

        def decode(self, predictions: Tensor, regions: Regions) -> dict[str, Tensor]:
            keypoints, logits = decode_keypoints(predictions, regions.rois[:, 1:])
            return {"keypoints": keypoints, "keypoints_scores": logits}

        def break_ties(
            self, outputs: dict[str, Tensor], found: dict[str, Tensor], predictions: Tensor, regions: Regions
        ) -> dict[str, Tensor]:
            """Take the pixel that the file chose, where the heatmap is as high there as at its peak."""
            boxes = regions.rois[:, 1:]
            sides = (boxes[:, None, 2:] - boxes[:, None, :2]).clamp(min=1.0)
            pixels = sides.ceil()
            places = (found["keypoints"][..., :2] - boxes[:, None, :2]) / sides * pixels
            shares = (places.floor().clamp(min=0).minimum(pixels - 1) + 0.5) / pixels
            is_tied = _logits_at(predictions, shares) >= outputs["keypoints_scores"] - HEATMAP_ROUNDING
            tied = keypoints_at(predictions, boxes, sides, shares)
            return outputs | {"keypoints": torch.where(is_tied[:, :, None], tied, outputs["keypoints"])}

        def eager_result(self, result: dict[str, Tensor], image_size: tuple[int, int]) -> dict[str, Tensor]:
            """Return the keypoints with a constant 1 in place of the confidence."""
            points = result["keypoints"][..., :2]
            return {"keypoints": torch.cat([points, torch.ones_like(points[..., :1])], 2)}

        def read_target(self, target: TargetReader) -> dict[str, Tensor]:
            layer = getattr(self.predictor, "kps_score_lowres", None)  # the user may have swapped the predictor
            count = getattr(layer, "out_channels", self.settings.num_keypoints)
            keypoints = target.tensor("keypoints", target.count, count, 3)[target.rows].float()
            return {"keypoints": torch.cat([keypoints[..., :2] * target.scale, keypoints[..., 2:]], 2)}

        def loss(
            self, predictions: Tensor, regions: Regions, positives: list[Positives], loss_options: LossOptions
        ) -> dict[str, Tensor]:
            """Return the cross-entropy over the heatmaps' cells [R, K, S, S], for each region's labelled keypoints."""
            per_image = [predictions.new_zeros(0, predictions.size(1), 3)]
            per_image += [
                each.truth.head_targets["keypoints"][each.matched_idxs] for each in positives if len(each.matched_idxs)
            ]
            keypoints = torch.cat(per_image)
            points = keypoints[..., :2]
            low = regions.rois[:, None, 1:3]
            high = regions.rois[:, None, 3:]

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

    def _logits_at(heatmaps: Tensor, shares: Tensor) -> Tensor:
        """Return the bicubic resize of heatmaps [N, K, S, S] at one place in each [N, K, 2], as shares of the side."""
        places = shares.flatten(0, 1)[:, None, None] * 2 - 1
        values = F.grid_sample(heatmaps.flatten(0, 1)[:, None], places, "bicubic", "border", align_corners=False)
        return values.reshape(shares.shape[:2])

    def _gaussians(places: Tensor, side: int, sigma: float) -> Tensor:
        """Turn places [N, 2], in cells, into flat maps [N, side * side] that each sum to 1."""
        distances = (torch.arange(side, device=places.device) + 0.5 - places[..., None]) / sigma
        along_x, along_y = (distances.square() / -2).softmax(2).unbind(1)
        return (along_y[:, :, None] * along_x[:, None, :]).flatten(1)

    return locals()


__getattr__ = deferred(_with_torch)
