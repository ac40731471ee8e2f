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

HEATMAP_TOLERANCE = 2e-4  # how far a runtime's rounding may move a logit. The manual has the measured figures.


@dataclass(frozen=True)
class KeypointSettings(HeadSettings):
    order = 1
    hub_task = "keypoint-detection"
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
    """Define the half of this file that needs torch. `deferred` calls it on first use."""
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
            """Convert features [R, C, S, S] to heatmap logits [R, K, 4 * S, 4 * S]."""
            logits = self.kps_score_lowres(x).float()
            return F.interpolate(logits, scale_factor=2.0, mode="bilinear", align_corners=False)

    class KeypointHead(Head):
        @classmethod
        def new_layers(cls, settings: KeypointSettings, channels: int) -> tuple[nn.Module, nn.Module]:
            blocks = conv_stack(channels, settings.convs)
            hidden = nn.Sequential(*chain.from_iterable(blocks))  # torchvision numbers these layers in one run
            return hidden, KeypointPredictor(settings.convs[-1], settings.num_keypoints)

        @classmethod
        def count_dependent_layers(cls, settings: KeypointSettings) -> dict[str, tuple[str, ...]]:
            return {"num_keypoints": ("kps_score_lowres",)}

        @classmethod
        def predictor_settings(cls, predictor: Any) -> dict[str, int]:
            return {"num_keypoints": predictor.kps_score_lowres.out_channels}

        def decode(self, predictions: Tensor, regions: Regions) -> dict[str, Tensor]:
            keypoints, logits = decode_keypoints(predictions, regions.rois[:, 1:])
            return {"keypoints": keypoints, "keypoints_scores": logits}

        def break_ties(
            self, outputs: dict[str, Tensor], file_outputs: dict[str, Tensor], predictions: Tensor, regions: Regions
        ) -> dict[str, Tensor]:
            """Use the pixel that the file chose, wherever the heatmap is as high there as at its peak."""
            boxes = regions.rois[:, 1:]
            sides = (boxes[:, None, 2:] - boxes[:, None, :2]).clamp(min=1.0)
            pixels = sides.ceil()  # [R, 1, 2]: the size to which the decoder resizes each heatmap
            offsets = file_outputs["keypoints"][..., :2] - boxes[:, None, :2]
            file_pixel = (offsets / sides * pixels).floor().clamp(min=0).minimum(pixels - 1)
            fractions = (file_pixel + 0.5) / pixels
            is_tied = _logits_at(predictions, fractions) >= outputs["keypoints_scores"] - HEATMAP_TOLERANCE
            tied = keypoints_at(predictions, boxes, sides, fractions)
            return outputs | {"keypoints": torch.where(is_tied[:, :, None], tied, outputs["keypoints"])}

        def eager_result(self, result: dict[str, Tensor], image_size: tuple[int, int]) -> dict[str, Tensor]:
            """Return the keypoints with a constant 1 in place of the confidence."""
            points = result["keypoints"][..., :2]
            return {"keypoints": torch.cat([points, torch.ones_like(points[..., :1])], 2)}

        def read_target(self, target: TargetReader) -> dict[str, Tensor]:
            layer = getattr(self.predictor, "kps_score_lowres", None)  # the user may have swapped the predictor
            count = getattr(layer, "out_channels", self.settings.num_keypoints)
            keypoints = target.tensor("keypoints", target.count, count, 3)[target.rows].float()
            points = keypoints[..., :2] * target.scale
            visibility = keypoints[..., 2:]
            return {"keypoints": torch.cat([points, visibility], 2)}

        def loss(
            self, predictions: Tensor, regions: Regions, positives: list[Positives], loss_options: LossOptions
        ) -> dict[str, Tensor]:
            """Return the cross-entropy over the heatmaps' cells [R, K, S, S], for each region's labelled keypoints."""
            per_image = [predictions.new_zeros(0, predictions.size(1), 3)]  # so that `cat` works without positives
            for _, matched_idxs, truth in positives:
                if len(matched_idxs):
                    per_image.append(truth.head_targets["keypoints"][matched_idxs])
            keypoints = torch.cat(per_image)
            points = keypoints[..., :2]
            top_left = regions.rois[:, None, 1:3]
            bottom_right = regions.rois[:, None, 3:]

            side = predictions.size(-1)
            position = (points - top_left) * (side / (bottom_right - top_left))
            cell = torch.where(points == bottom_right, side - 1, position.floor().long())
            in_box = ((cell >= 0) & (cell < side)).all(2)
            is_labelled = keypoints[..., 2] > 0
            usable = in_box & is_labelled
            if loss_options.keypoint_sigma:
                targets = _gaussians(position[usable], side, loss_options.keypoint_sigma)
            else:
                targets = (cell[..., 1] * side + cell[..., 0])[usable]
            total = F.cross_entropy(predictions.flatten(2)[usable].float(), targets, reduction="sum")
            return {"loss_keypoint": total / max(len(targets), 1)}

    def _logits_at(heatmaps: Tensor, fractions: Tensor) -> Tensor:
        """Sample each heatmap [N, K, S, S] bicubically at one point [N, K, 2], given in fractions of its side."""
        grid = fractions.flatten(0, 1)[:, None, None] * 2 - 1
        single_maps = heatmaps.flatten(0, 1)[:, None]
        values = F.grid_sample(single_maps, grid, "bicubic", "border", align_corners=False)
        return values.reshape(fractions.shape[:2])

    def _gaussians(centres: Tensor, side: int, sigma: float) -> Tensor:
        """Return flat Gaussian heatmaps [N, side * side] that each sum to 1, around `centres` [N, 2] in cells."""
        distances = (torch.arange(side, device=centres.device) + 0.5 - centres[..., None]) / sigma
        along_x, along_y = (distances.square() / -2).softmax(2).unbind(1)
        return (along_y[:, :, None] * along_x[:, None, :]).flatten(1)

    return locals()


__getattr__ = deferred(_with_torch)
