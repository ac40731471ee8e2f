"""What the user's own torchvision model gives, in the layout of the graph contract."""

from typing import Any

import numpy as np
import torch

from ..inference.engine import Arrays
from ..inference.torch_engines import running
from ..ops import decode_keypoints
from ..registry.settings import TransformSettings


class TorchvisionResults:
    """It is run as it is, but for the two differences that docs/torchvision.md gives.

    Where its floats round a resized side to another pixel than our integers do, it is given ours. And the peaks of its
    heatmaps are found by our search.
    """

    def __init__(self, model: Any, transform: TransformSettings) -> None:
        """Takes a private copy of the model, and the settings of ours."""
        self.model = model
        self.transform = transform
        self.fixed_size = model.transform.fixed_size
        for module in model.modules():
            if hasattr(module, "map_levels"):  # a pooler keeps the scales of the first image that it saw
                module.scales = None

    def __call__(self, image: np.ndarray, thresholds: dict[str, float]) -> Arrays:
        """Gives the outputs for a batch of this one image."""
        roi_heads = self.model.roi_heads
        roi_heads.score_thresh, roi_heads.nms_thresh = thresholds["score_threshold"], thresholds["nms_threshold"]
        pixels = torch.tensor(image.copy()).permute(2, 0, 1).float() / 255
        inner: dict[str, Any] = {}  # before the model scales the boxes back and pastes the masks
        hooks = [roi_heads.register_forward_hook(lambda _, __, output: inner.update(output[0][0]))]
        if roi_heads.has_keypoint():
            hooks.append(roi_heads.keypoint_predictor.register_forward_hook(lambda _, __, x: inner.update(heatmaps=x)))
        try:
            with running():
                size = self._agree_on_size(pixels)
                (result,) = self.model([pixels])
        finally:
            for hook in hooks:
                hook.remove()

        outputs = {name: result[name] for name in ("boxes", "scores", "labels")}
        if "masks" in inner:
            outputs["masks"] = inner["masks"][:, 0]
        if "heatmaps" in inner:
            keypoints, outputs["keypoints_scores"] = decode_keypoints(inner["heatmaps"], inner["boxes"])
            outputs["keypoints"] = keypoints * torch.tensor([image.shape[1] / size[1], image.shape[0] / size[0], 1])
        outputs["num_detections"] = torch.tensor(len(result["scores"]))
        return {name: values[None].numpy() for name, values in outputs.items()}

    def _agree_on_size(self, pixels: torch.Tensor) -> list[int]:
        transform = self.model.transform
        transform.fixed_size = self.fixed_size
        theirs = list(transform([pixels])[0].image_sizes[0])
        ours = self.transform.resized(pixels.size(1), pixels.size(2))
        if np.abs(np.subtract(ours, theirs)).max() != 1:
            return theirs
        transform.fixed_size = ours[1], ours[0]
        return ours
