"""An engine is any variant of a model, opened and ready to run behind the graph contract."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

import numpy as np

from ..boxes.rotated import enclosing_boxes
from ..graph.contract import PER_IMAGE, Contract
from ..registry.checks import Between, Share, checked
from ..registry.outputs import Outputs, Size

MAX_THREADS = 1024
ORIGIN = np.zeros(2, np.float32)

Arrays = dict[str, np.ndarray]


class Engine(Protocol):
    """A callable from `images` [B, H, W, C] and thresholds to the padded outputs of `Contract.signature`.

    An engine ignores a threshold that is fixed in its graph.
    """

    contract: Contract

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays: ...


@dataclass(frozen=True)
class Options:
    """How to open an engine. `Predictor` documents the fields."""

    runtime: str | None = None
    threads: int | None = None
    device: str | None = None
    providers: Sequence[Any] | None = None
    session_options: Any = None
    # The thresholds that the engine will be run with, for a graph that is built on demand.
    score_threshold: float | None = None
    nms_threshold: float | None = None
    allow_untrained: bool = False  # whether a model may predict with layers that were reset
    threshold_input: bool = False  # whether to make a file's fixed score threshold an input, where that saves work

    def __post_init__(self) -> None:
        checked("threads", self.threads, Annotated[int, Between(1, MAX_THREADS)] | None)
        checked("score_threshold", self.score_threshold, Share | None)
        checked("nms_threshold", self.nms_threshold, Share | None)

    @property
    def needs_onnx(self) -> bool:
        return bool(self.runtime not in (None, "torch") or self.providers or self.session_options)

    @property
    def may_rewrite(self) -> bool:
        """Whether the graph may be optimised for the CPU. With providers or session options, it runs as written."""
        return self.runtime in (None, "onnxruntime") and not self.providers and self.session_options is None


def detections_in_row(outputs: Arrays, row: int) -> Arrays:
    """Return one image's detections from an engine's batched outputs, without the padding."""
    count = outputs["num_detections"][row]
    return {name: values[row, :count].copy() for name, values in outputs.items() if name not in PER_IMAGE}


def scalars(thresholds: Mapping[str, float]) -> Arrays:
    """Convert thresholds to the float32 scalars that a tunable engine accepts."""
    return {name: np.array(value, np.float32) for name, value in thresholds.items()}


def transform_detections(
    detections: Arrays, outputs: Outputs, scale: np.ndarray, corner: np.ndarray = ORIGIN
) -> Arrays:
    """Map detections from a view's pixels to the image's. `scale` and the view's `corner` are x and y."""
    boxes = detections["boxes"] * np.tile(scale, 2) + np.tile(corner, 2)
    head_values = {name: output.moved(detections[name], scale, corner) for name, output in outputs.items()}
    return detections | {"boxes": boxes} | head_values


def with_enclosing_boxes(detections: Arrays, size: Size) -> Arrays:
    """Make `boxes` the upright boxes around any rotated ones, clipped to an image of `size`. Drop those outside it."""
    if "rotated_boxes" not in detections:
        return detections
    boxes = enclosing_boxes(detections["rotated_boxes"]).clip(0, np.tile(size[::-1], 2)).astype(np.float32)
    is_inside = (boxes[:, 2:] > boxes[:, :2]).all(1)
    return {name: values[is_inside] for name, values in (detections | {"boxes": boxes}).items()}
