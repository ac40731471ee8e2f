"""PointRend's masks, which are refined at the points where they are least certain (Kirillov et al., 2020)."""

# ruff: noqa: RUF009 (`setting` returns a field)

from collections import OrderedDict
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

from ...errors import ZooError
from ...registry.checks import Between, Count, CountOrZero
from ...registry.settings import (
    BELOW_FP16,
    MAX_POOL_SIZE,
    CountsOrEmpty,
    Fp32Layers,
    HeadSettings,
    NumClasses,
    PoolSize,
    setting,
)
from . import deferred

if TYPE_CHECKING:
    from ...registry.outputs import Output
    from ...registry.spec import Spec

MAX_MASK_SIZE = 896
# Of a mask's cells. Two points tie for the last place in a round now and then, and the cells around both then differ.
TIED_SHARE = 0.005
PROBABILITY_TOLERANCE = 0.005  # for the others. At the usual 0.02, a step that refined nothing could pass as a tie.
# In training, as in the paper: of the candidates, the least certain are taken, and some points at random.
CANDIDATES, UNCERTAIN_POINTS, RANDOM_POINTS = 588, 147, 49


@dataclass(frozen=True)
class PointrendSettings(HeadSettings):
    title = "PointRend"
    order = 2
    hub_task = "image-segmentation"
    implies = (("mask_aligned", True),)  # torchvision's pasting would round the box, and so move the outline
    has_edge_form = False

    pool_size: Annotated[int, Between(2, MAX_POOL_SIZE)] = setting(14, "pointrend_pool_size")
    # By default the widths follow the pyramid's, which for 256 channels gives the paper's.
    conv: CountOrZero = setting(0, "pointrend_conv")
    fcs: CountsOrEmpty = setting((), "pointrend_fcs")
    point_fcs: CountsOrEmpty = setting((), "pointrend_point_fcs")
    coarse_size: PoolSize = setting(7, "pointrend_coarse_size")
    steps: Annotated[int, Between(1, 9)] = setting(5, "pointrend_steps")  # each doubles the mask's side
    points: Count = setting(784, "pointrend_points")  # that a step predicts anew
    num_classes: NumClasses = 91

    @property
    def size(self) -> int:
        """The side of a mask, in cells."""
        return self.coarse_size * 2**self.steps

    @property
    def outputs(self) -> list["Output"]:
        from ...media.output_kinds import Masks

        tolerances: dict[str, Any] = {"probability_tolerance": PROBABILITY_TOLERANCE, "tied_share": TIED_SHARE}
        return [Masks("masks", (self.size, self.size), pastes_aligned=True, **tolerances)]

    @property
    def fp32_layers(self) -> Fp32Layers:
        return {"predictor.*_logits": BELOW_FP16}

    def check(self, spec: "Spec") -> None:
        if self.shared_head:
            raise ZooError("PointRend samples the feature map itself, so it cannot follow a shared_head.")
        if self.size > MAX_MASK_SIZE:
            raise ZooError(f"pointrend_steps gives masks of {self.size} cells a side. The limit is {MAX_MASK_SIZE}.")
        fewest, most = 4 * self.coarse_size**2, 4 * self.size**2 - 1
        if not fewest <= self.points <= most:
            raise ZooError(f"pointrend_points must be from {fewest} to {most} for masks of this size.")


def _with_torch() -> dict[str, Any]:
    """Define the half of this file that needs torch. `deferred` calls it on first use."""
    import torch
    import torch.nn.functional as F
    from torch import Tensor, nn

    from ...ops.point_sampling import point_sample, sample_small_maps
    from ...ops.selection import batched_gather, padded_topk
    from ..head import Regions
    from ..layers import initialise
    from ..loss_options import LossOptions
    from ..mask_targets import BaseMaskHead, TrueMasks, mask_loss
    from ..part import Part
    from ..sampler import Positives

    class PointPredictor(Part):
        """The coarse masks' last layer, and the point head.

        Each layer of the point head also reads every class's coarse logit. It does so through weights of their own, so
        that the classes can be changed.
        """

        def __init__(self, settings: PointrendSettings, hidden: int, channels: int) -> None:
            super().__init__()
            classes = settings.num_classes
            widths = settings.point_fcs or (channels,) * 3
            self.coarse_logits = nn.Linear(hidden, classes * settings.coarse_size**2)
            self.fcs = nn.ModuleList(nn.Linear(*pair) for pair in pairwise([channels, *widths]))
            self.coarse_to_fcs = nn.ModuleList(nn.Linear(classes, width, bias=False) for width in widths)
            self.point_logits = nn.Linear(widths[-1], classes)
            self.coarse_to_logits = nn.Linear(classes, classes, bias=False)
            for layer in self.coarse_to_fcs:
                vars(layer)["count_axes"] = (1,)
            vars(self.coarse_to_logits)["count_axes"] = (0, 1)
            initialise(self, std=0.001)
            initialise(self.fcs)
            nn.init.eye_(self.coarse_to_logits.weight)  # so a new point head starts from the coarse mask

        def forward(self, x: Tensor, coarse: Tensor) -> Tensor:
            """Return the logits [N, C] of N points, from their features [N, channels] and coarse logits [N, C]."""
            rounded_coarse = coarse.to(x.dtype)
            for fc, from_coarse in zip(self.fcs, self.coarse_to_fcs):  # noqa: B905 (TorchScript has no `strict`)
                x = (fc(x) + from_coarse(rounded_coarse)).relu()
            return self.point_logits(x) + self.coarse_to_logits(coarse)

    class PointrendHead(BaseMaskHead):
        """Its pooler is never called. It only names the finest level, which is sampled at points."""

        def __init__(self, settings: PointrendSettings, roi_pool: Any, *layers: nn.Module) -> None:
            super().__init__(settings, roi_pool, *layers, aligned=True)
            self.level = roi_pool.featmap_names[0]
            self.stride = roi_pool.strides[0]
            self.pool_size = roi_pool.output_size[0]
            self.coarse_size = settings.coarse_size
            self.num_points = settings.points
            sides = [settings.coarse_size * 2**step for step in range(1, settings.steps + 1)]
            # Of the first steps, which have so few cells that they predict all, only the last has any effect.
            self.sides = [side for side in sides if 4 * side**2 > settings.points]

        @classmethod
        def new_layers(cls, settings: PointrendSettings, channels: int) -> tuple[nn.Module, nn.Module]:
            conv = nn.Conv2d(channels, settings.conv or channels, 2, stride=2)
            initialise(conv)
            layers: dict[str, nn.Module] = {"conv": conv, "relu": nn.ReLU(inplace=True), "flatten": nn.Flatten()}
            widths = [conv.out_channels * (settings.pool_size // 2) ** 2, *(settings.fcs or (4 * channels,) * 2)]
            for number, pair in enumerate(pairwise(widths), 1):
                layers |= {f"fc{number}": nn.Linear(*pair), f"relu{number}": nn.ReLU(inplace=True)}
            return nn.Sequential(OrderedDict(layers)), PointPredictor(settings, widths[-1], channels)

        @classmethod
        def count_dependent_layers(cls, settings: PointrendSettings) -> dict[str, tuple[str, ...]]:
            inputs = [f"coarse_to_fcs.{index}" for index in range(len(settings.point_fcs) or 3)]
            return {"num_classes": ("coarse_logits", *inputs, "point_logits", "coarse_to_logits")}

        def predict(self, regions: Regions) -> Tensor:
            """Return each class's coarse mask, as logits [R, C, S, S]."""
            count, side = regions.rois.size(0), self.pool_size
            x, y = _cell_centres(_all_cells(regions.rois, side), side)
            pooled = self._features_at(regions, x, y).unflatten(0, [count, side, side]).permute(0, 3, 1, 2)
            logits = self.predictor.coarse_logits(self.head(pooled)).float()  # type: ignore[operator]
            return logits.unflatten(1, [-1, self.coarse_size, self.coarse_size])

        def decode(self, predictions: Tensor, regions: Regions) -> dict[str, Tensor]:
            """Predict a first grid whole. Then double it in steps, and predict its least certain cells anew."""
            side = self.sides[0]
            x, y = _cell_centres(_all_cells(regions.rois, side), side)
            logits = self._logits_at(predictions, regions, x, y)  # [R, side * side]
            for side in self.sides[1:]:
                grid = logits.reshape(-1, 1, side // 2, side // 2)
                logits = F.interpolate(grid, scale_factor=2.0, mode="bilinear", align_corners=False).flatten(1)
                _, cells = padded_topk(-logits.abs(), self.num_points)
                x, y = _cell_centres(cells, side)
                logits = logits.scatter(1, cells, self._logits_at(predictions, regions, x, y))
            return {"masks": logits.sigmoid().reshape(-1, self.sides[-1], self.sides[-1])}

        def _features_at(self, regions: Regions, x: Tensor, y: Tensor) -> Tensor:
            """Return the features [R * P, channels] at points [R, P], given as shares of their boxes."""
            x, y = _in_pixels(regions.rois[:, 1:], x, y)
            return point_sample(regions.features[self.level], regions.rois[:, 0], x / self.stride, y / self.stride)

        def _logits_at(self, coarse: Tensor, regions: Regions, x: Tensor, y: Tensor) -> Tensor:
            """Return the point head's logits [R, P] for each region's class."""
            coarse_logits = sample_small_maps(coarse, x, y).flatten(0, 1)
            logits = self.predictor(self._features_at(regions, x, y), coarse_logits).float()
            by_region = logits.reshape(x.size(0), x.size(1), logits.size(1))
            return by_region.gather(2, regions.labels[:, None, None].expand(-1, x.size(1), 1))[:, :, 0]

        def loss(
            self, predictions: Tensor, regions: Regions, positives: list[Positives], loss_options: LossOptions
        ) -> dict[str, Tensor]:
            """Return the cross-entropy of the coarse masks, and that at points which favour the uncertain places."""
            coarse = batched_gather(predictions, regions.labels[:, None])  # [R, 1, S, S]
            x, y = _training_points(coarse.detach(), self.training)
            truth = TrueMasks(positives)
            coarse_targets = truth.cropped(self.coarse_size, self.aligned)
            targets = truth.at(*_in_pixels(regions.rois[:, 1:], x, y))
            return {
                "loss_mask": mask_loss(coarse, coarse_targets, truth.has_mask),
                "loss_mask_point": mask_loss(self._logits_at(predictions, regions, x, y), targets, truth.has_mask),
            }

    def _all_cells(rois: Tensor, side: int) -> Tensor:
        return torch.arange(side * side, device=rois.device).expand(rois.size(0), -1)

    def _cell_centres(cells: Tensor, side: int) -> tuple[Tensor, Tensor]:
        """Return the x and y, from 0 to 1, of cells that are numbered along the rows of a square grid."""
        centres = cells.float() + 0.5
        rows = (centres / side).floor()
        return (centres - rows * side) / side, (rows + 0.5) / side

    def _in_pixels(boxes: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        sides = boxes[:, 2:] - boxes[:, :2]
        return boxes[:, :1] + x * sides[:, :1], boxes[:, 1:2] + y * sides[:, 1:]

    def _training_points(coarse: Tensor, is_training: bool) -> tuple[Tensor, Tensor]:
        """Draw x and y [R, P] for logits [R, 1, S, S]. A validation loss always gets the same numbers."""
        generator = None if is_training else torch.Generator().manual_seed(0)
        points = torch.rand(2, len(coarse), CANDIDATES + RANDOM_POINTS, generator=generator).to(coarse.device)
        candidates, at_random = points.split([CANDIDATES, RANDOM_POINTS], 2)
        certainty = sample_small_maps(coarse, *candidates)[:, :, 0].abs()
        least_certain = certainty.topk(UNCERTAIN_POINTS, largest=False).indices
        x, y = torch.cat([candidates.gather(2, least_certain.expand(2, -1, -1)), at_random], 2)
        return x, y

    return locals()


__getattr__ = deferred(_with_torch)
