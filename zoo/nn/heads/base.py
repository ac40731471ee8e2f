"""What every per-box head does."""

from typing import Any

from torch import Tensor, nn

from ...ops.selection import scatter_rows, valid_rows
from ..inputs import TargetReader
from ..loss_options import LossOptions
from ..region_network import RegionNetwork, rois_at
from ..sampler import Positives


class Head(RegionNetwork):
    """Adds outputs to each detection. A head writes `new_layers`, `decode` and `loss`, and the rest if it needs to."""

    def __init__(self, roi_pool: nn.Module, head: nn.Module, predictor: nn.Module, settings: Any) -> None:
        """Takes the layers, and the settings for a head that reads any while it runs."""
        super().__init__(roi_pool, head, predictor)

    def forward(
        self, features: dict[str, Tensor], boxes: Tensor, labels: Tensor, valid: Tensor, scale: Tensor
    ) -> dict[str, Tensor]:
        """Gives the outputs [B, D, ...] by name. The layers see valid rows only, and the padding is put back after."""
        rows = valid_rows(valid)
        rois = rois_at(boxes, rows)
        decoded = self.decode(self.predict(features, rois), rois[:, 1:], labels.flatten().index_select(0, rows))
        padded = {name: scatter_rows(values, valid) for name, values in decoded.items()}
        return self.to_original_pixels(padded, scale)

    def predict(self, features: dict[str, Tensor], regions: Tensor | list[Tensor]) -> Tensor:
        return self.predictor(self.head(self.roi_pool(features, regions)))

    def decode(self, predictions: Tensor, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Turns the predictor's output for R boxes into the outputs [R, ...] by name."""
        raise NotImplementedError

    def to_original_pixels(self, outputs: dict[str, Tensor], scale: Tensor) -> dict[str, Tensor]:
        """Rescales outputs that hold positions. `scale` [B, 2] is the original size over the resized one."""
        return outputs

    def eager_result(self, result: dict[str, Tensor], image_size: tuple[int, int]) -> dict[str, Tensor]:
        """Gives the entries of one image's result that torchvision lays out in another way than the graph contract."""
        return {}

    def read_target(self, target: TargetReader) -> dict[str, Tensor]:
        """Gives what the loss needs of one image that has objects. It comes back as `GroundTruth.head_targets`."""
        return {}

    def loss(self, predictions: Tensor, positives: list[Positives], loss_options: LossOptions) -> dict[str, Tensor]:
        """Gives the losses by name. `predictions` has a row for each of the images' positive regions, in order."""
        raise NotImplementedError
