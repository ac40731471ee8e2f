"""Writing the edge graph in the formats of LiteRT, ExecuTorch and Core ML, each through its makers' converter."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from ...errors import require
from ...graph.contract import Contract
from ...library_warnings import quiet
from ...nn.rcnn import RCNN
from ..converted_graph import ConvertedGraph
from ..graph_module import example_inputs
from . import core_ml, executorch, litert

CONVERTERS: dict[str, Any] = {"litert": litert, "executorch": executorch, "coreml": core_ml}


def converter_versions(runtime: str) -> dict[str, str]:
    """Gives the versions of a converter's packages, or names the extra that brings them."""
    converter = CONVERTERS[runtime]
    require(f"Exporting for {runtime}", converter.EXTRA, *(name.replace("-", "_") for name in converter.PACKAGES))
    return {name: metadata.version(name) for name in converter.PACKAGES}


class Converter:
    """Writes one model's files. A conversion is slow, and serves all files that differ in precision or report."""

    def __init__(self, model: RCNN) -> None:
        self.model = model
        self.converted: dict[tuple, Any] = {}

    def write(self, contract: Contract, path: Path) -> None:
        assert contract.runtime is not None
        converter_versions(contract.runtime)
        converter = CONVERTERS[contract.runtime]
        key = replace(contract.preset, precision="fp32"), *contract.thresholds.values()
        with quiet(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # they print every step
            if key not in self.converted:
                inputs = dict(zip(contract.inputs, example_inputs(contract)[0], strict=True))
                self.converted[key] = converter.convert(ConvertedGraph(self.model, contract), inputs)
            converter.write(self.converted[key], contract, path)
