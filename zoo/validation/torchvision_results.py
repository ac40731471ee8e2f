"""The results of the user's own torchvision model, in the layout of the graph contract."""

from typing import Any

import numpy as np
import torch

from ..inference.engine import Arrays
from ..inference.torch_engines import running
from ..ops import decode_keypoints
from ..registry.settings import TransformSettings


class TorchvisionResults:
    """Run a torchvision model as it is, except for two of the differences that docs/torchvision.md lists.

    Where its float arithmetic rounds a resized side to another pixel than our integer arithmetic, it gets our size.
    And its keypoints are decoded from its heatmaps by our `decode_keypoints`.
    """

    def __init__(self, model: Any, transform: TransformSettings) -> None:
        """Wrap a private copy of the model, which is modified. `transform` holds the settings of our conversion."""
        self.model = model
        self.transform = transform
        self.fixed_size = model.transform.fixed_size
        for module in model.modules():
            if hasattr(module, "map_levels"):  # a pooler keeps the scales of the first image that it saw
                module.scales = None

    def __call__(self, image: np.ndarray, thresholds: dict[str, float]) -> Arrays:
        """Return the outputs for one image [H, W, 3], as a batch of one."""
        roi_heads = self.model.roi_heads
        roi_heads.score_thresh, roi_heads.nms_thresh = thresholds["score_threshold"], thresholds["nms_threshold"]
        pixels = torch.tensor(image.copy()).permute(2, 0, 1).float() / 255
        intermediate: dict[str, Any] = {}  # before the model scales the boxes back and pastes the masks

        def record_detections(module: Any, inputs: tuple, output: tuple) -> None:
            detections, _losses = output
            intermediate.update(detections[0])

        def record_heatmaps(module: Any, inputs: tuple, heatmaps: torch.Tensor) -> None:
            intermediate["heatmaps"] = heatmaps

        hooks = [roi_heads.register_forward_hook(record_detections)]
        if roi_heads.has_keypoint():
            hooks.append(roi_heads.keypoint_predictor.register_forward_hook(record_heatmaps))
        try:
            with running():
                resized_height, resized_width = self._match_resized_size(pixels)
                (result,) = self.model([pixels])
        finally:
            for hook in hooks:
                hook.remove()

        outputs = {name: result[name] for name in ("boxes", "scores", "labels")}
        if "masks" in intermediate:
            outputs["masks"] = intermediate["masks"][:, 0]
        if "heatmaps" in intermediate:
            keypoints, outputs["keypoints_scores"] = decode_keypoints(intermediate["heatmaps"], intermediate["boxes"])
            height, width = image.shape[:2]
            outputs["keypoints"] = keypoints * torch.tensor([width / resized_width, height / resized_height, 1])
        outputs["num_detections"] = torch.tensor(len(result["scores"]))
        return {name: values[None].numpy() for name, values in outputs.items()}

    def _match_resized_size(self, pixels: torch.Tensor) -> list[int]:
        """Force our resized size on the model if its own differs by one pixel, and return the size that it will use."""
        transform = self.model.transform
        transform.fixed_size = self.fixed_size
        image_list, _ = transform([pixels])
        torchvision_size = list(image_list.image_sizes[0])
        our_size = self.transform.resized(pixels.size(1), pixels.size(2))
        if np.abs(np.subtract(our_size, torchvision_size)).max() != 1:
            return torchvision_size
        transform.fixed_size = our_size[1], our_size[0]
        return our_size
