"""An engine is any variant of a model, opened and ready to run behind the graph contract."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

import numpy as np

from ..graph.contract import PER_IMAGE, Contract
from ..registry.checks import Between, Share, checked
from ..registry.outputs import Outputs

MAX_THREADS = 1024
ORIGIN = np.zeros(2, np.float32)

Arrays = dict[str, np.ndarray]


class Engine(Protocol):
    contract: Contract

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays: ...


@dataclass(frozen=True)
class Options:
    runtime: str | None = None
    threads: int | None = None
    device: str | None = None
    providers: Sequence[Any] | None = None
    session_options: Any = None
    # Those that the engine will be run with, for a graph that is made on the spot.
    score_threshold: float | None = None
    nms_threshold: float | None = None
    allow_untrained: bool = False  # whether a model may predict with layers that were reset

    def __post_init__(self) -> None:
        checked("threads", self.threads, Annotated[int, Between(1, MAX_THREADS)] | None)
        checked("score_threshold", self.score_threshold, Share | None)
        checked("nms_threshold", self.nms_threshold, Share | None)

    @property
    def ask_for_onnx(self) -> bool:
        return bool(self.runtime not in (None, "torch") or self.providers or self.session_options)

    @property
    def may_rewrite(self) -> bool:
        """Tells whether the CPU graph may run. With providers or session options, the file runs as it was written."""
        return self.runtime in (None, "onnxruntime") and not self.providers and self.session_options is None


def detections_in_row(outputs: Arrays, row: int) -> Arrays:
    """Gives one image's detections among an engine's outputs, without the padding."""
    count = outputs["num_detections"][row]
    return {name: values[row, :count].copy() for name, values in outputs.items() if name not in PER_IMAGE}


def scalars(thresholds: Mapping[str, float]) -> Arrays:
    """Gives the thresholds as a tunable engine takes them."""
    return {name: np.array(value, np.float32) for name, value in thresholds.items()}


def moved(found: Arrays, outputs: Outputs, scale: np.ndarray, corner: np.ndarray = ORIGIN) -> Arrays:
    """Map detections from a view's pixels to the image's. `scale` and the view's `corner` are x and y."""
    boxes = found["boxes"] * np.tile(scale, 2) + np.tile(corner, 2)
    return found | {"boxes": boxes} | {name: each.moved(found[name], scale, corner) for name, each in outputs.items()}
