"""The model's results for a probe, as it is and under small perturbations."""

from typing import Any

import numpy as np
import torch

from ..graph.contract import Contract
from ..inference.engine import Arrays, detections_in_row, scalars
from ..inference.torch_engines import Eager, running
from ..media.bands import stored_ranges
from ..nn.rcnn import RCNN
from ..registry.presets import Preset
from .pairing import differences, point_outputs
from .probes import Probe
from .tie_breaking import ties_broken_like
from .torchvision_results import TorchvisionResults

# Standard deviations of the noise, in grey levels: far below what an image can store. They mimic floating-point error.
NOISE_LEVELS = (0.003, 0.01, 0.001, 0.03)
THRESHOLD_SHIFT = 1e-5


class Reference:
    """Run the model on one image at a time, and cache its results."""

    def __init__(self, model: RCNN, preset: Preset | None = None, original: Any = None) -> None:
        """Prepare a model for comparison with a file of this `preset`, whose interface may change the outputs.

        `original` is the torchvision model that `model` was converted from. It is used only for photos, since it orders
        a flat image's equal scores arbitrarily, and fails on a strip.
        """
        self.preset = preset or Preset()
        self.model = model
        self.outputs = model._metadata.spec.head_outputs
        can_use_original = original is not None and self.preset.resizes
        self.original = TorchvisionResults(original, model._metadata.spec.transform) if can_use_original else None
        self.engine = Eager(model, direct=True)
        self.results: dict[tuple, Arrays] = {}

    def __call__(self, probe: Probe, thresholds: dict[str, float], perturbation: int | None = None) -> Arrays:
        """Return the model's detections, optionally under the perturbation with this number.

        Each even perturbation draws new noise, and the odd one after it negates that noise.
        """
        key = probe, tuple(thresholds.values()), perturbation
        if key not in self.results:
            image = probe.image
            if perturbation is not None:
                draw, is_opposite = divmod(perturbation, 2)
                sign = -1 if is_opposite else 1
                noise = np.random.default_rng(draw).standard_normal(image.shape, np.float32)
                noise_level = NOISE_LEVELS[draw % len(NOISE_LEVELS)]
                image = image + sign * noise_level * noise * self._grey_level(image)
                thresholds = {name: value + sign * THRESHOLD_SHIFT for name, value in thresholds.items()}
            self.results[key] = self._run(image, thresholds, probe.is_photo)
        return self.results[key]

    def _grey_level(self, image: np.ndarray) -> np.ndarray:
        """Return 1/255 of its band's range for each value, or 0 for a no-data value, which noise must not change."""
        transform = self.model._metadata.spec.transform
        black, white = stored_ranges(transform).astype(np.float32)
        return (white - black) / 255 * ~np.isin(image, transform.no_data)

    def with_ties_like(
        self, probe: Probe, thresholds: dict[str, float], actual: Arrays, objectness: list[np.ndarray]
    ) -> Arrays:
        """Return the model's detections when it breaks ties as the file did in its detections `actual`."""
        if self.original and probe.is_photo:  # our model can confirm a tie of the original's only where the two agree
            expected = self(probe, thresholds)
            converted = self._run(probe.image, thresholds)
            if any(differences(converted, expected, self.outputs)):
                return expected
        with ties_broken_like(self.model, actual, objectness):
            return self._run(probe.image, thresholds)

    def _run(self, image: np.ndarray, thresholds: dict[str, float], use_original: bool = False) -> Arrays:
        if self.original and use_original:
            outputs = self.original(image, thresholds)
        else:
            inputs = {"images": image[None], **scalars(thresholds)}
            outputs = self.engine.run_all_outputs(inputs, self.preset.resizes)
        ports = Contract(self.model._metadata, self.preset).signature(1, *image.shape[:2])
        detections = detections_in_row({name: outputs[name] for name in ports if name in outputs}, 0)
        if self.preset.interface == "torchvision":  # whose points have no confidence
            for output in point_outputs(self.outputs):
                detections[output.name][..., 2] = 1
        return detections

    def own_forward_changes(self, probe: Probe) -> str | None:
        """Describe how calling the model differs from running its parts, which are all that a file holds."""
        model = self.model
        image = torch.tensor(probe.image.copy()).permute(2, 0, 1).float()
        images = [image if model._metadata.spec.transform.band_ranges else image / 255]
        with running():
            from_call = model(images)
            from_parts = RCNN.forward(model, images)
        try:
            torch.testing.assert_close(from_call, from_parts, atol=1e-5, rtol=0)
        except (AssertionError, TypeError, ValueError) as error:
            return " ".join(str(error).split())[-200:]
        return None
