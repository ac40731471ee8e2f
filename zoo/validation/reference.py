"""What the user's model gives for a probe, as it is and under a nudge."""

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

# The spreads of the noise, in grey levels: far less than any image can hold. They stand for a runtime's rounding.
NOISE_LEVELS = (0.003, 0.01, 0.001, 0.03)
THRESHOLD_SHIFT = 1e-5


class Reference:
    """It sees each image alone, and keeps its results."""

    def __init__(self, model: RCNN, preset: Preset | None = None, original: Any = None) -> None:
        """Takes the preset of the file, whose interface may ask for other results than the graph contract.

        `original` is the torchvision model that `model` was converted from. It gives the results for photos. In a flat
        image it orders equal scores at will, and it cannot take a strip.
        """
        self.preset = preset or Preset()
        self.model = model
        self.outputs = model._card.spec.head_outputs
        is_comparable = original is not None and self.preset.resizes
        self.original = TorchvisionResults(original, model._card.spec.transform) if is_comparable else None
        self.engine = Eager(model, direct=True)
        self.results: dict[tuple, Arrays] = {}

    def __call__(self, probe: Probe, thresholds: dict[str, float], nudge: int | None = None) -> Arrays:
        """Gives the model's result. Each even nudge draws new noise, and the odd one after it goes the opposite way."""
        key = probe, tuple(thresholds.values()), nudge
        if key not in self.results:
            image = probe.image
            if nudge is not None:
                draw, is_opposite = divmod(nudge, 2)
                sign = -1 if is_opposite else 1
                noise = np.random.default_rng(draw).standard_normal(image.shape, np.float32)
                image = image + sign * NOISE_LEVELS[draw % len(NOISE_LEVELS)] * noise * self._grey_level(image)
                thresholds = {name: value + sign * THRESHOLD_SHIFT for name, value in thresholds.items()}
            self.results[key] = self._run(image, thresholds, probe.is_photo)
        return self.results[key]

    def _grey_level(self, image: np.ndarray) -> np.ndarray:
        """Gives a 255th of each value's range. A value that stands for no data gets 0, and so stays one."""
        transform = self.model._card.spec.transform
        black, white = stored_ranges(transform).astype(np.float32)
        return (white - black) / 255 * ~np.isin(image, transform.no_data)

    def with_ties_like(
        self, probe: Probe, thresholds: dict[str, float], found: Arrays, objectness: list[np.ndarray]
    ) -> Arrays:
        """Gives the model's result when it breaks its ties as a file did."""
        if self.original and probe.is_photo:  # our model shows a tie of the original's only where the two agree
            expected = self(probe, thresholds)
            if any(differences(self._run(probe.image, thresholds), expected, self.outputs)):
                return expected
        with ties_broken_like(self.model, found, objectness):
            return self._run(probe.image, thresholds)

    def _run(self, image: np.ndarray, thresholds: dict[str, float], asks_original: bool = False) -> Arrays:
        if self.original and asks_original:
            outputs = self.original(image, thresholds)
        else:
            outputs = self.engine.every_output({"images": image[None], **scalars(thresholds)}, self.preset.resizes)
        ports = Contract(self.model._card, self.preset).signature(1, *image.shape[:2])
        found = detections_in_row({name: outputs[name] for name in ports if name in outputs}, 0)
        if self.preset.interface == "torchvision":  # whose points have no confidence
            for output in point_outputs(self.outputs):
                found[output.name][..., 2] = 1
        return found

    def own_forward_changes(self, probe: Probe) -> str | None:
        """Says how calling the model differs from running its parts, which are all that a file holds."""
        model = self.model
        image = torch.tensor(probe.image.copy()).permute(2, 0, 1).float()
        images = [image if model._card.spec.transform.band_ranges else image / 255]
        with running():
            called = model(images)
            plain = RCNN.forward(model, images)
        try:
            torch.testing.assert_close(called, plain, atol=1e-5, rtol=0)
        except (AssertionError, TypeError, ValueError) as error:
            return " ".join(str(error).split())[-200:]
        return None
