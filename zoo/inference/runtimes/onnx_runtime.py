"""Running an ONNX file in ONNX Runtime."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import ZooError, require
from ...graph.contract import Contract
from ...registry.presets import ALIGNED_OPSET
from ..engine import Arrays, Options
from ..file_engine import FileEngine
from ..onnx_copies import prepared

CUDA = "CUDAExecutionProvider"
GPU_PROVIDERS = (CUDA, "TensorrtExecutionProvider")
OPEN_ENDED = 2**31 - 1  # the last version of a kernel that names none
GPU_REMEDY = (
    " onnxruntime and onnxruntime-gpu overwrite each other's files. To get the GPU's back, run:"
    " pip install --force-reinstall --no-deps onnxruntime-gpu"
)


class OnnxRuntime(FileEngine):
    title = "ONNX Runtime"

    def __init__(self, path: Path, contract: Contract, options: Options) -> None:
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
        if set(names) & set(GPU_PROVIDERS):
            onnxruntime.preload_dlls()  # CUDA and cuDNN from pip lie where the system's loader does not look
        settings = options.session_options or onnxruntime.SessionOptions()
        if options.session_options is None:
            # A plan of memory is kept for every input shape ever seen, and never fits the next image's detections.
            settings.enable_mem_pattern = False
        if options.threads:
            settings.intra_op_num_threads = options.threads
        super().__init__(path, contract, options)
        with self.loading(), prepared(path, self.contract, options) as source:
            self.session = onnxruntime.InferenceSession(source, settings, providers)
        _check_providers(names, self.session.get_providers(), "did not start")
        if names[0] == CUDA and self.contract.preset.target not in ("cpu", "edge"):
            _note_pooling_on_cpu(self.contract.preset.opset or 0, onnxruntime)

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        return dict(zip(names, self.session.run(names, dict(inputs)), strict=True))


def _check_providers(wanted: list[str], present: list[str], fault: str, gpu_remedy: str = "") -> None:
    for name in wanted:
        if name not in present:
            remedy = gpu_remedy if name in GPU_PROVIDERS else ""
            raise ZooError(f"The provider {name} {fault}. Present: {', '.join(present)}.{remedy}")


def _note_pooling_on_cpu(opset: int, onnxruntime: Any) -> None:
    """A kernel serves an operator's version if it begins there, or if it ends at a later one."""
    version = ALIGNED_OPSET if opset >= ALIGNED_OPSET else 10
    kernels = onnxruntime.capi._pybind_state.get_all_opkernel_def()
    ranges = [each.version_range for each in kernels if (each.provider, each.op_name) == (CUDA, "RoiAlign")]
    if not any(first == version or first < version <= last < OPEN_ENDED for first, last in ranges):
        warnings.warn(
            f"This ONNX Runtime has no RoiAlign-{version} for CUDA, so the feature maps are copied to the CPU for "
            "pooling, which is slow. Upgrade it, or export with --opset 15 or --target edge.",
            stacklevel=2,
        )
