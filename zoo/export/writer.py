"""Write a model in any format, before it is validated."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError, first_line
from ..formats import Backend
from ..graph.contract import Contract
from ..live_models.edit import Edit
from ..nn.rcnn import RCNN
from ..registry.presets import Preset
from ..validation.probes import Probe
from .converted_graph import ConvertedGraph
from .culprits import culprit_of
from .graph_module import example_inputs
from .torch_graphs import scripted, torch_graph


@dataclass
class Writer:
    """Write one model's files in one format. This is the `Source` that the backend gets the model from."""

    model: RCNN
    backend: Backend
    edit: Edit | None = None  # the first difference between the model and one rebuilt from its settings
    probes: list[Probe] = field(default_factory=list)  # to calibrate on
    exact_weights: list[np.ndarray] | None = field(default=None, init=False)  # of an ONNX file, before quantisation
    conversions: dict[tuple, Any] = field(default_factory=dict, init=False)

    def write(self, contract: Contract, path: Path) -> None:
        try:
            self.backend.write(self, contract, path)
        except (ZooError, OSError):
            raise
        except Exception as error:  # the exporters' errors share no other base
            cause = f"The model is edited: {self.edit}. " if self.edit else ""
            cause += culprit_of(error, self.model)
            exporter = contract.runtime or "torch"
            detail = first_line(error.__cause__ or error)
            message = f"{exporter} cannot capture this model as {self.backend.name}. {cause}It says: {detail}"
            raise ZooError(message) from error

    def module(self, preset: Preset) -> Any:
        return torch_graph(self.model, preset)

    def example_inputs(self, contract: Contract) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        return example_inputs(contract)

    def scripted(self, preset: Preset) -> Any:
        return scripted(self.model, preset)

    def converted(self, contract: Contract, convert: Callable[[Any, dict[str, Any]], Any]) -> Any:
        key = replace(contract.preset, precision="fp32"), *contract.thresholds.values()
        if key not in self.conversions:
            graph = ConvertedGraph(self.model, contract, self.backend.topk_orders_ties)
            examples, _ = example_inputs(contract)
            inputs = dict(zip(contract.inputs, examples, strict=True))
            self.conversions[key] = convert(graph, inputs)
        return self.conversions[key]

    def write_onnx(self, contract: Contract, path: Path) -> None:
        from .onnx_presets import write_model_as_onnx

        self.exact_weights = write_model_as_onnx(self.model, contract, path, self.probes, bool(self.edit))
