"""Running an ONNX file in OpenVINO."""

import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import ZooError, require
from ...graph.contract import Contract
from ..engine import Arrays, Options
from ..file_engine import FileEngine
from ..onnx_copies import optimised_copy


class OpenVino(FileEngine):
    """The engine for OpenVINO. Its `session_options` are a dict of OpenVINO's properties."""

    title = "OpenVINO"

    def __init__(self, path: Path, contract: Contract, options: Options) -> None:
        if options.providers:
            raise ZooError("Providers belong to ONNX Runtime. Choose OpenVINO's device with `device`.")
        openvino = _import_openvino()
        super().__init__(path, contract, options)
        # By default it computes in bfloat16 where it can, box coordinates included.
        settings: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32"}
        if options.threads:
            settings["INFERENCE_NUM_THREADS"] = options.threads
        device = (options.device or "cpu").upper()
        with self.loading(), optimised_copy(path, self.contract, options) as source:
            self.compiled = openvino.Core().compile_model(source, device, settings | (options.session_options or {}))
        self.input_names = {name for port in self.compiled.inputs for name in port.get_names()}
        self.lock = threading.Lock()  # calls share one request

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        self.refuse_fork()
        with self.lock:
            outputs = self.compiled(dict(inputs))
        return {name: outputs[name] for name in names}

    def summarise_error(self, error: Exception) -> str:
        return " ".join(str(error).split())[-300:]


def _import_openvino() -> Any:
    # Importing OpenVINO reports to its makers, unless the telemetry package is missing: then it uses a stub.
    require("OpenVINO", "openvino", "openvino")
    hides_telemetry = "openvino_telemetry" not in sys.modules
    if hides_telemetry:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hides_telemetry:
            del sys.modules["openvino_telemetry"]
    return openvino
