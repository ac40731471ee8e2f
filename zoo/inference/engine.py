"""An engine is any variant of a model, opened and ready to run behind the graph contract."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..graph.contract import Contract

Arrays = dict[str, np.ndarray]


class Engine(Protocol):
    contract: Contract

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays: ...


@dataclass(frozen=True)
class Options:
    runtime: str | None = None  # for ONNX files: "onnxruntime" or "openvino"
    threads: int | None = None
    device: str | None = None
    providers: Sequence[Any] | None = None
    session_options: Any = None
    # Those that the engine will be run with, for a graph that is made on the spot.
    score_threshold: float | None = None
    nms_threshold: float | None = None
    allow_untrained: bool = False  # whether a model may predict with layers that were reset

    @property
    def ask_for_onnx(self) -> bool:
        return bool(self.runtime or self.providers or self.session_options)

    @property
    def may_rewrite(self) -> bool:
        """Whoever names providers or session options gets the graph as it was written."""
        return self.runtime != "openvino" and not self.providers and self.session_options is None


def detections_in_row(outputs: Arrays, row: int) -> Arrays:
    """One image's detections among an engine's outputs, without the padding."""
    count = outputs["num_detections"][row]
    return {name: values[row, :count].copy() for name, values in outputs.items() if name != "num_detections"}


def scalars(thresholds: Mapping[str, float]) -> Arrays:
    """Thresholds as a tunable engine takes them."""
    return {name: np.array(value, np.float32) for name, value in thresholds.items()}
