"""Faster, Mask and Keypoint R-CNN that agree in eager PyTorch, TorchScript and validated ONNX.

The public interface is the names in `__all__` and in `zoo.ops`. Each is imported on first use, so that
`import zoo` is quick and needs no torch.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from .errors import ZooError, require

if TYPE_CHECKING:
    from .catalogue.models import list_models
    from .export.exporting import export_model
    from .nn.trunks import register_backbone
    from .registry.building import create_model, load_model, save_model
    from .registry.conversion import from_torchvision
    from .runtime.predictor import Predictor
    from .runtime.result import Result
    from .training.run import train

# ONNX Runtime reads this once, when it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "Predictor",
    "Result",
    "ZooError",
    "create_model",
    "export_model",
    "from_torchvision",
    "list_models",
    "load_model",
    "register_backbone",
    "save_model",
    "train",
]

_HOMES = {
    "Predictor": "runtime.predictor",
    "Result": "runtime.result",
    "create_model": "registry.building",
    "export_model": "export.exporting",
    "from_torchvision": "registry.conversion",
    "list_models": "catalogue.models",
    "load_model": "registry.building",
    "ops": "ops",
    "register_backbone": "nn.trunks",
    "save_model": "registry.building",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not _HOMES[name].startswith(("runtime", "catalogue")):
        require(f"zoo.{name}", "torch", "torch", "torchvision")
    module = importlib.import_module(f".{_HOMES[name]}", __name__)
    return module if name == "ops" else getattr(module, name)


def __dir__() -> list[str]:
    return [*__all__, "ops", "__version__"]
