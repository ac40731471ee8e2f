"""Running an ONNX file in ONNX Runtime or OpenVINO."""

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoints.readers.headers import read_contract
from ..errors import ZooError, first_line, require
from .engine import Arrays, Engine, Options
from .onnx_copies import prepared

GPU_PROVIDERS = ("CUDAExecutionProvider", "TensorrtExecutionProvider")
GPU_REMEDY = (
    " onnxruntime and onnxruntime-gpu overwrite each other's files. To get the GPU's back, run:"
    " pip install --force-reinstall --no-deps onnxruntime-gpu"
)


def open_onnx(path: Path, options: Options) -> Engine:
    if options.runtime == "torch":
        raise ZooError(f"{path}: an ONNX file runs in onnxruntime or openvino. For torch, name its checkpoint.")
    return OpenVino(path, options) if options.runtime == "openvino" else OnnxRuntime(path, options)


class OnnxRuntime:
    def __init__(self, path: Path, options: Options) -> None:
        require("Running an ONNX file", "", "onnxruntime")
        import onnxruntime

        if options.device not in (None, "cpu"):
            raise ZooError("ONNX Runtime chooses its device by provider, such as CUDAExecutionProvider.")
        providers = options.providers or ["CPUExecutionProvider"]
        providers = [providers] if isinstance(providers, str) else list(providers)
        names = [each if isinstance(each, str) else each[0] for each in providers]
        _check_providers(
            names, onnxruntime.get_available_providers(), "is not in this build of ONNX Runtime", GPU_REMEDY
        )
        settings = options.session_options or onnxruntime.SessionOptions()
        if options.session_options is None:
            # A plan of memory is kept for every input shape ever seen, and never fits the next image's detections.
            settings.enable_mem_pattern = False
        if options.threads:
            settings.intra_op_num_threads = options.threads
        self.options = options
        self.contract = read_contract(path)
        try:
            with prepared(path, self.contract, options) as source:
                self.session = onnxruntime.InferenceSession(source, settings, providers)
        except (ZooError, OSError):
            raise
        except Exception as error:  # its errors share no other base
            raise ZooError(f"{path}: ONNX Runtime cannot load it: {first_line(error)}") from None
        _check_providers(names, self.session.get_providers(), "did not start")

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        return self.run(self.contract.outputs, inputs)

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        return dict(zip(names, self.session.run(names, dict(inputs)), strict=True))


def _check_providers(wanted: list[str], present: list[str], fault: str, gpu_remedy: str = "") -> None:
    for name in wanted:
        if name not in present:
            remedy = gpu_remedy if name in GPU_PROVIDERS else ""
            raise ZooError(f"The provider {name} {fault}. Present: {', '.join(present)}.{remedy}")


class OpenVino:
    """`session_options` is a dict of OpenVINO's properties."""

    def __init__(self, path: Path, options: Options) -> None:
        if options.providers:
            raise ZooError("Providers belong to ONNX Runtime. Choose OpenVINO's device with `device`.")
        openvino = _import_openvino()
        self.options = options
        self.contract = read_contract(path)
        # Left alone, it computes in bfloat16 where it can, box coordinates included.
        settings: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32"}
        if options.threads:
            settings["INFERENCE_NUM_THREADS"] = options.threads
        try:
            device = (options.device or "cpu").upper()
            settings |= options.session_options or {}
            with prepared(path, self.contract, options) as source:
                self.compiled = openvino.Core().compile_model(source, device, settings)
        except RuntimeError as error:
            raise ZooError(f"{path}: OpenVINO cannot load it: {' '.join(str(error).split())[-300:]}") from None
        self.lock = threading.Lock()  # calls share one request
        self.process = os.getpid()

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        return self.run(self.contract.outputs, inputs)

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        if os.getpid() != self.process:
            raise ZooError("OpenVINO's threads do not survive a fork. Make the Predictor in the worker process.")
        with self.lock:
            outputs = self.compiled(dict(inputs))
        return {name: outputs[name] for name in names}


def _import_openvino() -> Any:
    # Importing OpenVINO reports to its makers, unless the telemetry package is missing: then it uses a stub.
    require("OpenVINO", "openvino", "openvino")
    hidden = "openvino_telemetry" not in sys.modules
    if hidden:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]
    return openvino
