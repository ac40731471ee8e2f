"""What every head does."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..media.output_kinds import Points
from .inputs import TargetReader
from .loss_options import LossOptions
from .region_network import RegionNetwork
from .sampler import Positives


class Regions(NamedTuple):
    """What a head sees of R boxes: the detections, or in training the regions that hold an object."""

    features: dict[str, Tensor]  # the neck's maps [B, C, H, W], by level
    rois: Tensor  # [R, 5]: the image's index, and the box in the resized pixels
    labels: Tensor  # [R]
    earlier: dict[str, Tensor]  # the outputs [R, ...] of earlier heads, by name; at least those in its `reads`


class Head(RegionNetwork):
    """Adds outputs to each detection. A head writes `new_layers`, `decode` and `loss`, and the rest if it needs to."""

    points: list[str]  # those of its outputs that are `Points`

    def __init__(self, settings: Any, *layers: nn.Module) -> None:
        """Keep the layers under the names in `settings.layers`."""
        super().__init__(*layers[:3])
        for name, layer in zip(settings.layers[3:], layers[3:], strict=True):
            self.add_module(name, layer)
        self.settings = settings  # which TorchScript cannot read: `predict` and `decode` need plain attributes
        self.points = [output.name for output in settings.outputs if isinstance(output, Points)]

    def forward(self, regions: Regions) -> dict[str, Tensor]:
        return self.decode(self.predict(regions), regions)

    def predict(self, regions: Regions) -> Tensor:
        """Run the layers, and return what both `decode` and `loss` read, [R, ...]."""
        return self.predictor(self.head(self.roi_pool(regions.features, regions.rois)))

    def decode(self, predictions: Tensor, regions: Regions) -> dict[str, Tensor]:
        """Return the declared outputs [R, ...] by name. Positions are in the resized pixels."""
        raise NotImplementedError

    def to_original_pixels(self, outputs: dict[str, Tensor], scale: Tensor) -> dict[str, Tensor]:
        """Rescale positions in outputs [B, D, ...] by `scale` [B, 2]. A kind other than `Points` adds its own rule."""
        for name in self.points:
            factors = torch.cat([scale, torch.ones_like(scale[:, :1])], 1)  # x, y and the confidence
            outputs[name] = outputs[name] * factors[:, None, None]
        return outputs

    def break_ties(
        self, outputs: dict[str, Tensor], found: dict[str, Tensor], predictions: Tensor, regions: Regions
    ) -> dict[str, Tensor]:
        """For validation, take the choices in a file's outputs `found` wherever the predictions tie with `outputs`."""
        return outputs

    def eager_result(self, result: dict[str, Tensor], image_size: tuple[int, int]) -> dict[str, Tensor]:
        """Return the entries of one image's result that torchvision lays out otherwise than the graph contract."""
        return {}

    def read_target(self, target: TargetReader) -> dict[str, Tensor]:
        """Return what the loss needs of one image that has objects. It comes back as `GroundTruth.head_targets`."""
        return {}

    def loss(
        self, predictions: Tensor, regions: Regions, positives: list[Positives], loss_options: LossOptions
    ) -> dict[str, Tensor]:
        """Return the losses by name. The rows are those of each image's `positives`, in order."""
        raise NotImplementedError
