"""One module for each runtime but torch. Each imports its library only when a file is opened."""

from pathlib import Path

from ...checkpoints.headers import format_of
from ...errors import ZooError
from ...registry.presets import EDGE_FORMATS, ONNX_RUNTIMES
from ..engine import Options
from ..file_engine import FileEngine
from .core_ml import CoreML
from .executorch import ExecuTorch
from .litert import LiteRT
from .onnx_runtime import OnnxRuntime
from .opencv import OpenCV
from .openvino import OpenVino

ENGINES: dict[str, type[FileEngine]] = {
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "opencv": OpenCV,
    "litert": LiteRT,
    "executorch": ExecuTorch,
    "coreml": CoreML,
}


def runtime_for(format: str, runtime: str | None, source: object) -> str:
    """Gives the runtime in which a file of this format runs: the one that is asked for, or else its usual one."""
    choices = ONNX_RUNTIMES if format == "onnx" else (EDGE_FORMATS[format],)
    if runtime not in (None, *choices):
        advice = " For torch, name its checkpoint." if runtime == "torch" else ""
        raise ZooError(f"{source}: such a file runs in {' or '.join(choices)}, not in {runtime}.{advice}")
    return runtime or choices[0]


def open_file(path: Path, options: Options) -> FileEngine:
    return ENGINES[runtime_for(format_of(path), options.runtime, path)](path, options)
