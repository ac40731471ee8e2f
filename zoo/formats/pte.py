"""The .pte format of ExecuTorch. Every operator that XNNPACK supports is delegated to it."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import require
from ..graph.contract import Contract
from ..inference.engine import Arrays, Options
from ..inference.file_engine import FileEngine
from ..library_warnings import quiet
from ._edge import EdgeBackend


class ExecuTorch(FileEngine):
    title = "ExecuTorch"

    def __init__(self, path: Path, contract: Contract, options: Options) -> None:
        require("Running a .pte file", "executorch", "executorch")
        super().__init__(path, contract, options)
        self.refuse_options("device", "providers", "session_options", "threads")
        with self.loading(), quiet():
            from executorch.runtime import Runtime

            self.program = Runtime.get().load_program(path.read_bytes())
            self.method = self.program.load_method("forward")
        self.lock = threading.Lock()

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        import torch

        self.refuse_fork()
        with self.lock:
            values = self.method.execute([torch.tensor(inputs[name]) for name in self.contract.inputs])
            outputs = dict(zip(self.contract.outputs, values, strict=True))
            return {name: outputs[name].numpy().copy() for name in names}


class Pte(EdgeBackend):
    name = "pte"
    suffix = ".pte"
    runtimes = {"executorch": ExecuTorch}
    extra = "executorch"
    packages = ("executorch",)

    def recognises(self, path: Path, start: bytes) -> bool:
        return start[4:8] == b"ET12"  # a flatbuffer's root offset, then its file identifier

    def convert(self, graph: Any, inputs: dict[str, Any]) -> bytes:
        import torch
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
        from executorch.exir import to_edge_transform_and_lower

        exported = torch.export.export(graph, tuple(inputs.values()))
        lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
        return lowered.to_executorch().buffer


BACKEND = Pte()
