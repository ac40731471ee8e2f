"""A small mask for each region (He et al., 2017)."""

# ruff: noqa: RUF009 (`setting` returns a field)

from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from ...registry.checks import Between, Count, CountOrZero
from ...registry.settings import (
    BELOW_FP16,
    MAX_BOX_STAGES,
    CountsOrEmpty,
    Fp32Layers,
    HeadSettings,
    NormSettings,
    NumClasses,
    PartNorm,
    PoolSize,
    setting,
)
from . import deferred

if TYPE_CHECKING:
    from ...registry.outputs import Output


@dataclass(frozen=True)
class MaskSettings(HeadSettings, NormSettings):
    order = 0
    hub_task = "image-segmentation"
    is_always_stored = True

    pool_size: PoolSize = setting(14, "mask_pool_size")
    convs: CountsOrEmpty = setting((256,) * 4, "mask_convs")
    own_size: CountOrZero = setting(0, "mask_size")  # needed only with a custom head or predictor
    hidden: Count = setting(256, "mask_hidden")
    own_norm: PartNorm = setting("head_norm", "mask_norm")
    num_classes: NumClasses = 91
    is_class_agnostic: bool = setting(False, "class_agnostic_masks")
    branches: Annotated[int, Between(1, MAX_BOX_STAGES)] = setting(1, "mask_branches")
    pastes_aligned: bool = setting(False, "mask_aligned")

    @property
    def size(self) -> int:
        """Return the side of a mask, in cells. The predictor doubles that of the pooled features."""
        return self.own_size or 2 * self.side

    @property
    def outputs(self) -> list["Output"]:
        from ...media.output_kinds import Masks

        return [Masks("masks", (self.size, self.size), pastes_aligned=self.pastes_aligned)]

    @property
    def fp32_layers(self) -> Fp32Layers:
        return {"predictor": ("int8",), "predictor.*mask_fcn_logits": BELOW_FP16}


def _with_torch() -> dict[str, Any]:
    """Define the half of this file that needs torch. `deferred` calls it on first use."""
    import torch
    from torch import Tensor, nn

    from ...ops.selection import batched_gather
    from ..head import Regions
    from ..layers import conv_stack, initialise
    from ..loss_options import LossOptions
    from ..mask_targets import BaseMaskHead, TrueMasks, mask_loss
    from ..sampler import Positives

    class HiddenBranches(nn.ModuleList):
        """The hidden layers of several mask branches, whose masks are averaged. mmdetection's cascades have three."""

        def forward(self, x: Tensor) -> list[Tensor]:
            return [branch(x) for branch in self]

    class PredictorBranches(nn.ModuleList):
        def forward(self, hidden: list[Tensor]) -> Tensor:
            """Return the branches' logits, one after another along the channels."""
            logits: list[Tensor] = []
            for index, branch in enumerate(self):
                logits.append(branch(hidden[index]))
            return torch.cat(logits, 1)

    class MaskHead(BaseMaskHead):
        def __init__(self, settings: MaskSettings, *layers: nn.Module) -> None:
            super().__init__(settings, *layers, aligned=settings.pastes_aligned)
            self.branches = settings.branches
            self.is_class_agnostic = settings.is_class_agnostic

        @classmethod
        def new_layers(cls, settings: MaskSettings, channels: int) -> tuple[nn.Module, nn.Module]:
            branches = [_new_branch(settings, channels) for _ in range(settings.branches)]
            hidden, predictors = zip(*branches, strict=True)
            if settings.branches == 1:
                return hidden[0], predictors[0]
            return HiddenBranches(hidden), PredictorBranches(predictors)

        @classmethod
        def count_dependent_layers(cls, settings: MaskSettings) -> dict[str, tuple[str, ...]]:
            if settings.is_class_agnostic:
                return {}
            if settings.branches == 1:
                return {"num_classes": ("mask_fcn_logits",)}
            return {"num_classes": tuple(f"{branch}.mask_fcn_logits" for branch in range(settings.branches))}

        @classmethod
        def predictor_settings(cls, predictor: Any) -> dict[str, int]:
            return {"mask_hidden": predictor.conv5_mask.out_channels}

        def decode(self, predictions: Tensor, regions: Regions) -> dict[str, Tensor]:
            return {"masks": self._select_class(predictions, regions.labels).sigmoid().mean(1)}

        def _select_class(self, logits: Tensor, labels: Tensor) -> Tensor:
            """Select the logits [R, branches, M, M] of each region's class from [R, branches * C, M, M]."""
            if self.is_class_agnostic:
                return logits.float()
            starts = torch.arange(self.branches, device=labels.device) * (logits.size(1) // self.branches)
            return batched_gather(logits, labels[:, None] + starts).float()

        def loss(
            self, predictions: Tensor, regions: Regions, positives: list[Positives], loss_options: LossOptions
        ) -> dict[str, Tensor]:
            """Return the cross-entropy against each region's object. One with an empty mask counts for nothing."""
            truth = TrueMasks(positives)
            targets = truth.cropped(predictions.size(-1), self.aligned)
            return {"loss_mask": mask_loss(self._select_class(predictions, regions.labels), targets, truth.has_mask)}

    def _new_branch(settings: MaskSettings, channels: int) -> tuple[nn.Module, nn.Module]:
        hidden = nn.Sequential(*conv_stack(channels, settings.convs, settings.norm))
        in_channels = settings.convs[-1] if settings.convs else channels
        num_masks = 1 if settings.is_class_agnostic else settings.num_classes
        upsample = nn.ConvTranspose2d(in_channels, settings.hidden, 2, stride=2)
        logits = nn.Conv2d(settings.hidden, num_masks, 1)
        initialise(upsample)
        initialise(logits, std=0.001)
        predictor = OrderedDict(conv5_mask=upsample, relu=nn.ReLU(inplace=True), mask_fcn_logits=logits)
        return hidden, nn.Sequential(predictor)

    return locals()


__getattr__ = deferred(_with_torch)
