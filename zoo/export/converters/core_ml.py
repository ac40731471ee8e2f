"""An .mlpackage. It can be written on Linux and macOS, and run on macOS alone."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...graph.contract import Contract
from ...registry.documents import KEY
from ..converted_graph import ConvertedGraph

EXTRA = "coreml"
PACKAGES = ("coremltools",)


def convert(graph: ConvertedGraph, inputs: dict[str, Tensor]) -> Any:
    import coremltools

    return coremltools.convert(
        torch.export.export(graph, tuple(inputs.values())).run_decompositions({}),
        outputs=[coremltools.TensorType(name) for name in graph.output_names],
        minimum_deployment_target=coremltools.target.iOS16,
        compute_precision=coremltools.precision.FLOAT32,  # in fp16, areas overflow and indices are not exact
        skip_model_load=True,
    )


def write(converted: Any, contract: Contract, path: Path) -> None:
    converted.user_defined_metadata[KEY] = contract.to_json()
    converted.save(str(path))
