"""Inference, as every variant runs it."""

import torch
from torch import Tensor

from .backbone import Backbone
from .part import Part
from .roi_heads import RoIHeads
from .rpn import RPN
from .second_stage import Detections
from .transform import Transform, size_of


class Detector(Part):
    """Inference on a padded batch. The eager model and the exported graphs differ only in what surrounds this."""

    def __init__(self, transform: Transform, backbone: Backbone, rpn: RPN, roi_heads: RoIHeads) -> None:
        super().__init__()
        self.transform = transform
        self.backbone = backbone
        self.rpn = rpn
        self.roi_heads = roi_heads

    def _detect(
        self, batch: Tensor, sizes: Tensor, original_sizes: Tensor, score_threshold: Tensor, nms_threshold: Tensor
    ) -> Detections:
        """Detect objects in a padded batch [B, C, H, W]. Both sizes are [B, 2], as (width, height)."""
        if batch.is_cuda and batch.dtype == torch.float32 and not torch.is_autocast_enabled():
            # With channels last, cuDNN gains nothing in float32, and compiles depthwise kernels for each new size.
            batch = batch.contiguous()
        features = self.backbone(batch)
        proposals, valid = self.rpn(batch, sizes, list(features.values()))
        scale = original_sizes / sizes
        return self.roi_heads(features, proposals, valid, sizes, scale, score_threshold, nms_threshold)


class ListDetector(Detector):
    """What TorchScript compiles in place of a whole model. It is called as torchvision's scripted ones are."""

    def __init__(self, model: Detector) -> None:
        super().__init__(model.transform, model.backbone, model.rpn, model.roi_heads)
        self.thresholds = model.roi_heads.score_thresh, model.roi_heads.nms_thresh
        self.roi_heads = model.roi_heads.new_second_stage()  # type: ignore[assignment]
        self.training = False

    def forward(self, images: list[Tensor]) -> tuple[dict[str, Tensor], list[dict[str, Tensor]]]:
        """Return an empty dict of losses, and one dict of detections for each image."""
        resized = [self.transform(image[None], self.transform.min_size[-1]) for image in images]
        sizes = torch.stack([size_of(image) for image in resized])
        original_sizes = torch.stack([size_of(image) for image in images])
        score_threshold = torch.tensor(self.thresholds[0], device=sizes.device)
        nms_threshold = torch.tensor(self.thresholds[1], device=sizes.device)
        batch = self.transform.batched(resized)
        detections = self._detect(batch, sizes, original_sizes, score_threshold, nms_threshold)
        losses: dict[str, Tensor] = {}
        return losses, self.roi_heads.unpadded(detections, images)  # type: ignore[operator]
