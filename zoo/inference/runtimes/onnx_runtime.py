"""Running an ONNX file in ONNX Runtime."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import ZooError, require
from ...graph.contract import Contract
from ..engine import Arrays, Options
from ..file_engine import FileEngine
from ..onnx_copies import optimised_copy

CUDA = "CUDAExecutionProvider"
GPU_PROVIDERS = (CUDA, "TensorrtExecutionProvider")
CUDA_OPTIONS = {
    "use_tf32": 0,  # it rounds a layer's inputs to ten bits, so results would differ from the validated ones
    "cudnn_conv_algo_search": "HEURISTIC",  # the full search starts anew whenever the number of detections changes
}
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
            raise ZooError(
                f"ONNX Runtime chooses its device by provider, so it cannot use the device {options.device}. "
                f'For a GPU, pass --provider {CUDA} instead (providers=["{CUDA}"] in Python).'
            )
        providers = _with_options(options.providers or ["CPUExecutionProvider"])
        names = [name for name, _ in providers]
        available = onnxruntime.get_available_providers()
        _check_providers(names, available, "is not in this build of ONNX Runtime", GPU_REMEDY)
        if set(names) & set(GPU_PROVIDERS):
            onnxruntime.preload_dlls()  # CUDA and cuDNN from pip lie where the system's loader does not look
        settings = options.session_options or default_session_options()
        if options.threads:
            settings.intra_op_num_threads = options.threads
        super().__init__(path, contract, options)
        with self.loading(), optimised_copy(path, self.contract, options) as source:
            self.session = onnxruntime.InferenceSession(source, settings, providers)
        self.input_names = [port.name for port in self.session.get_inputs()]
        _check_providers(names, self.session.get_providers(), "did not start")

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        return dict(zip(names, self.session.run(names, dict(inputs)), strict=True))


def default_session_options() -> Any:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    # A memory pattern is kept for every input shape ever seen, and never fits the next image's detections.
    settings.enable_mem_pattern = False
    # Its threads would spin for 60 ms after each call, on cores that decoding, drawing or another model need.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    return settings


def _with_options(providers: Sequence[Any]) -> list[tuple[str, dict[str, Any]]]:
    """Pair each provider's name with its options. A provider is given as a name, or as such a pair."""
    pairs = []
    for provider in [providers] if isinstance(providers, str) else providers:
        name, own_options = (provider, {}) if isinstance(provider, str) else provider
        defaults = CUDA_OPTIONS if name == CUDA else {}
        pairs.append((name, defaults | own_options))
    return pairs


def _check_providers(requested: list[str], available: list[str], problem: str, gpu_remedy: str = "") -> None:
    for name in requested:
        if name not in available:
            remedy = gpu_remedy if name in GPU_PROVIDERS else ""
            raise ZooError(f"The provider {name} {problem}. Present: {', '.join(available)}.{remedy}")
