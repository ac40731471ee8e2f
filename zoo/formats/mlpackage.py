"""The .mlpackage format of Core ML, a folder. Linux can write it, but only macOS can run it, which is untested."""

import sys
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError, require
from ..graph.contract import Contract
from ..graph.protobuf_fields import read_fields, read_map_value
from ..inference.engine import Arrays, Options
from ..inference.file_engine import FileEngine
from ..library_warnings import quiet
from ..registry.documents import KEY
from ._edge import EdgeBackend

SPECIFICATION = "Data/com.apple.CoreML/model.mlmodel"
DESCRIPTION, METADATA, USER_DEFINED = 2, 100, 100  # field numbers in Core ML's Model.proto


class CoreML(FileEngine):
    title = "Core ML"

    def __init__(self, path: Path, contract: Contract, options: Options) -> None:
        require("Running an .mlpackage", "coreml", "coremltools")
        super().__init__(path, contract, options)
        self.refuse_options("device", "providers", "session_options", "threads")
        with self.loading(), quiet():
            import coremltools

            # The Neural Engine computes in fp16, in which a box's area overflows.
            self.package = coremltools.models.MLModel(str(path), compute_units=coremltools.ComputeUnit.CPU_AND_GPU)

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        outputs = self.package.predict({name: np.atleast_1d(values) for name, values in inputs.items()})
        return {name: outputs[name] for name in names}


class MlPackage(EdgeBackend):
    name = "mlpackage"
    suffix = ".mlpackage"
    is_folder = True
    runtimes = {"coreml": CoreML}
    extra = "coreml"
    packages = ("coremltools",)
    other_types = {"int64": "int32", "uint8": "float32", "bool": "float32"}

    def recognises(self, path: Path, start: bytes) -> bool:
        return path.suffix.lower() == self.suffix

    def convert(self, graph: Any, inputs: dict[str, Any]) -> Any:
        import coremltools
        import torch

        exported = torch.export.export(graph, tuple(inputs.values()))
        return coremltools.convert(
            exported.run_decompositions({}),
            outputs=[coremltools.TensorType(name) for name in graph.output_names],
            minimum_deployment_target=coremltools.target.iOS16,
            compute_precision=coremltools.precision.FLOAT32,  # in fp16, areas overflow and indices are not exact
            skip_model_load=True,
        )

    def save(self, converted: Any, contract: Contract, path: Path) -> None:
        converted.user_defined_metadata[KEY] = contract.to_json()
        converted.save(str(path))

    def read_contract(self, path: Path) -> Contract:
        try:
            message = (path / SPECIFICATION).read_bytes()
            for number in (DESCRIPTION, METADATA):  # descend to Model.description.metadata
                message = b"".join(read_fields(BytesIO(message), number))
            text = read_map_value(BytesIO(message), USER_DEFINED, KEY)
        except (ValueError, FileNotFoundError):
            raise ZooError(f"{path}: the package is damaged or cut short.") from None
        return Contract.from_json(text, path)

    def runs_here(self) -> bool:
        return sys.platform == "darwin"

    def open(self, path: Path, options: Options) -> FileEngine:
        if not self.runs_here():
            raise ZooError(f"{path}: Core ML runs only on macOS. Run this command on a Mac.")
        return super().open(path, options)


BACKEND = MlPackage()
