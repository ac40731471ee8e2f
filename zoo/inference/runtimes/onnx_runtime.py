"""Running an ONNX file in ONNX Runtime."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...errors import ZooError, require
from ..engine import Arrays, Options
from ..file_engine import FileEngine
from ..onnx_copies import prepared

GPU_PROVIDERS = ("CUDAExecutionProvider", "TensorrtExecutionProvider")
GPU_REMEDY = (
    " onnxruntime and onnxruntime-gpu overwrite each other's files. To get the GPU's back, run:"
    " pip install --force-reinstall --no-deps onnxruntime-gpu"
)


class OnnxRuntime(FileEngine):
    title = "ONNX Runtime"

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
        super().__init__(path, options)
        with self.loading(), prepared(path, self.contract, options) as source:
            self.session = onnxruntime.InferenceSession(source, settings, providers)
        _check_providers(names, self.session.get_providers(), "did not start")

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        return dict(zip(names, self.session.run(names, dict(inputs)), strict=True))


def _check_providers(wanted: list[str], present: list[str], fault: str, gpu_remedy: str = "") -> None:
    for name in wanted:
        if name not in present:
            remedy = gpu_remedy if name in GPU_PROVIDERS else ""
            raise ZooError(f"The provider {name} {fault}. Present: {', '.join(present)}.{remedy}")
