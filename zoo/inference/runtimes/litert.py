"""Running a .tflite file in LiteRT."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...errors import require
from ..engine import Arrays, Options
from ..file_engine import FileEngine


class LiteRT(FileEngine):
    title = "LiteRT"

    def __init__(self, path: Path, options: Options) -> None:
        require("Running a .tflite file", "litert", "ai_edge_litert")
        from ai_edge_litert.interpreter import Interpreter

        super().__init__(path, options)
        self.refuse_options("device", "providers", "session_options")
        with self.loading():
            interpreter = Interpreter(model_content=path.read_bytes(), num_threads=options.threads or os.cpu_count())
            self.runner = interpreter.get_signature_runner()
        self.lock = threading.Lock()

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        self.refuse_fork()
        with self.lock:
            outputs = self.runner(**inputs)
        return {name: outputs[name] for name in names}
