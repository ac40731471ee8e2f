"""Running a .pte file in ExecuTorch."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...errors import require
from ...library_warnings import quiet
from ..engine import Arrays, Options
from ..file_engine import FileEngine


class ExecuTorch(FileEngine):
    title = "ExecuTorch"

    def __init__(self, path: Path, options: Options) -> None:
        require("Running a .pte file", "executorch", "executorch")
        super().__init__(path, options)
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
