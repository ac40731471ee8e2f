"""Running an ONNX file in ONNX Runtime or OpenVINO."""

import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..catalogue.card import KEY
from ..catalogue.contract import Contract
from ..errors import ZooError, first_line, require

if TYPE_CHECKING:
    import onnx

Arrays = dict[str, np.ndarray]


class Engine(Protocol):
    """Any variant of a model, behind the graph contract."""

    contract: Contract

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays: ...


@dataclass(frozen=True)
class Options:
    runtime: str | None = None  # for ONNX files: "onnxruntime" or "openvino"
    threads: int | None = None
    device: str | None = None
    providers: Sequence[Any] | None = None
    session_options: Any = None


def read_onnx(path: Path) -> tuple["onnx.ModelProto", Contract]:
    require("Reading an ONNX file", "", "onnx")
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise ZooError(f"{path}: the ONNX file is damaged or cut short.") from None
    return model, Contract.from_json(next((each.value for each in model.metadata_props if each.key == KEY), None), path)


class OnnxRuntime:
    def __init__(self, path: Path, options: Options) -> None:
        require("Running an ONNX file", "", "onnxruntime")
        import onnxruntime

        if options.device not in (None, "cpu"):
            raise ZooError("ONNX Runtime chooses its device by provider, such as CUDAExecutionProvider.")
        providers = options.providers or ["CPUExecutionProvider"]
        providers = [providers] if isinstance(providers, str) else list(providers)
        names = [each if isinstance(each, str) else each[0] for each in providers]
        _check_providers(names, onnxruntime.get_available_providers(), "is not in this build of ONNX Runtime")
        settings = options.session_options or onnxruntime.SessionOptions()
        if options.session_options is None:
            # A plan of memory is kept for every input shape ever seen, and never fits the next picture's detections.
            settings.enable_mem_pattern = False
        if options.threads:
            settings.intra_op_num_threads = options.threads
        try:
            self.session = onnxruntime.InferenceSession(path, settings, providers)
        except Exception as error:  # its errors share no other base
            raise ZooError(f"{path}: ONNX Runtime cannot load it: {first_line(error)}") from None
        _check_providers(names, self.session.get_providers(), "did not start")
        self.contract = Contract.from_json(self.session.get_modelmeta().custom_metadata_map.get(KEY), path)

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        names = self.contract.outputs
        return dict(zip(names, self.session.run(names, dict(inputs)), strict=True))


def _check_providers(wanted: list[str], present: list[str], fault: str) -> None:
    for name in wanted:
        if name not in present:
            raise ZooError(f"The provider {name} {fault}. Present: {', '.join(present)}.")


class OpenVino:
    """`session_options` is a dict of OpenVINO's properties."""

    def __init__(self, path: Path, options: Options) -> None:
        if options.providers:
            raise ZooError("Providers belong to ONNX Runtime. Choose OpenVINO's device with `device`.")
        openvino = _import_openvino()
        self.contract = read_onnx(path)[1]
        # Left alone, it computes in bfloat16 where it can, box coordinates included.
        settings: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32"}
        if options.threads:
            settings["INFERENCE_NUM_THREADS"] = options.threads
        try:
            device = (options.device or "cpu").upper()
            self.compiled = openvino.Core().compile_model(path, device, settings | (options.session_options or {}))
        except RuntimeError as error:
            raise ZooError(f"{path}: OpenVINO cannot load it: {' '.join(str(error).split())[-300:]}") from None
        self.lock = threading.Lock()  # calls share one request

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        with self.lock:
            outputs = self.compiled(dict(inputs))
        return {name: outputs[name] for name in self.contract.outputs}


def _import_openvino() -> Any:
    """Importing OpenVINO reports to its makers, unless the telemetry package is missing: then it uses a stub."""
    require("OpenVINO", "openvino", "openvino")
    if hidden := "openvino_telemetry" not in sys.modules:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]
    return openvino
