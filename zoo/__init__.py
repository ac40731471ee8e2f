"""Faster, Mask and Keypoint R-CNN that agree in eager PyTorch, TorchScript and validated ONNX.

The public interface is the names in `__all__` and in `zoo.ops`. Each is imported on first use, so that
`import zoo` is fast and needs no torch.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from .errors import TORCH_TO_EXPORT, TORCH_TO_RUN, ZooError, require_torch
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .building.factory import create_model, load_model
    from .checking import check
    from .evaluating import evaluate
    from .export.export_model import export_model
    from .inference.line_counter import LineCounter
    from .inference.result import Result, to_pandas
    from .live_models.user_models import from_torchvision, save_model
    from .media.addresses import address_name
    from .nn.backbones.registered import register_backbone
    from .predictor import Predictor
    from .registry.catalogue import list_models
    from .training.run import train

# ONNX Runtime reads this once, when it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "LineCounter",
    "Predictor",
    "Result",
    "ZooError",
    "address_name",
    "check",
    "create_model",
    "evaluate",
    "export_model",
    "from_torchvision",
    "list_models",
    "load_model",
    "register_backbone",
    "save_model",
    "to_pandas",
    "train",
]

_MODULES = {
    "LineCounter": "inference.line_counter",
    "Predictor": "predictor",
    "Result": "inference.result",
    "address_name": "media.addresses",
    "check": "checking",
    "create_model": "building.factory",
    "evaluate": "evaluating",
    "export_model": "export.export_model",
    "from_torchvision": "live_models.user_models",
    "list_models": "registry.catalogue",
    "load_model": "building.factory",
    "ops": "ops",
    "register_backbone": "nn.backbones.registered",
    "save_model": "live_models.user_models",
    "to_pandas": "inference.result",
    "train": "training.run",
}
_WITHOUT_TORCH = ("LineCounter", "Predictor", "Result", "address_name", "check", "evaluate", "list_models", "to_pandas")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in _WITHOUT_TORCH:
        oldest_torch = TORCH_TO_EXPORT if name in ("export_model", "train") else TORCH_TO_RUN
        require_torch(f"zoo.{name}", oldest_torch)
    module = importlib.import_module(f".{_MODULES[name]}", __name__)
    return module if name == "ops" else getattr(module, name)


def __dir__() -> list[str]:
    return [*__all__, "ops", "__version__"]
