"""The implementation of torch.hub's entry points."""

import os
from pathlib import Path
from typing import Any

import torch

from .building.factory import build, model_for_user
from .errors import ZooError, require, unknown
from .export.torch_graphs import scripted
from .files import PathLike
from .hub.hugging_face import is_address
from .nn.reset_layers import check_trained
from .ops.full_precision import full_precision
from .predictor import Predictor
from .registry.presets import Preset
from .resolving.locate import CatalogueModel, Location, locate_file
from .resolving.resolve import resolve

VARIANTS = ("eager", "torchscript", "onnx")


class _FullPrecisionScript(torch.jit.RecursiveScriptModule):
    """A TorchScript module that is called without TF32. A graph cannot change that setting, and accepts no hooks."""

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        with full_precision(next(self.parameters()).device):
            return super().__call__(*inputs, **keywords)


def load_named(name: str, *, weights: Any = "default", pretrained: bool | None = None, **arguments: Any) -> Any:
    """Load a catalogue model. `_USAGE` in hubconf.py documents the arguments, for `torch.hub.help`."""
    if pretrained is not None and weights != "default":
        raise ZooError("Give weights or pretrained, not both.")
    return _load_variant(CatalogueModel(name), weights=None if pretrained is False else weights, **arguments)


def load_custom(path: PathLike, *, variant: str = "eager", **arguments: Any) -> Any:
    """Load a folder, a file or a Hub address. `custom` in hubconf.py documents the arguments."""
    if not isinstance(path, str | os.PathLike):
        raise ZooError(f"path must name a run's folder, a checkpoint or hf://owner/repo, not {path!r}.")
    _check_variant(variant)  # before any download
    if variant == "onnx":  # Predictor chooses the file, and ONNX Runtime opens no TorchScript
        return _load_variant(path if is_address(path) else Path(path), variant=variant, **arguments)
    file = locate_file(path, "safetensors", trust=True)  # an exported file is refused here, and never run
    if file.backend:
        advice = 'Pass variant="onnx", or name' if file.backend.holds_onnx else "Name"
        raise ZooError(f"{path}: an exported {file.format} file, not a checkpoint. {advice} its run or checkpoint.")
    return _load_variant(file, variant=variant, **arguments)


def _check_variant(variant: str) -> None:
    if variant not in VARIANTS:
        raise unknown("variant", variant, VARIANTS)


def _load_variant(
    model: PathLike | Location,
    *,
    weights: Any = "default",
    variant: str = "eager",
    allow_untrained: bool = False,
    **overrides: Any,
) -> Any:
    """Load a model as an eager module, a TorchScript module or a Predictor."""
    _check_variant(variant)
    if variant == "eager":
        return model_for_user(model, weights, allow_untrained, **overrides)
    if variant == "torchscript":
        eager = build(resolve(model, weights, **overrides))
        if not allow_untrained:
            check_trained(eager, eager._metadata.reset_layers)
        module = scripted(eager, Preset())
        module.__class__ = _FullPrecisionScript
        return module
    require('variant="onnx"', "", "onnx", "onnxruntime")
    return Predictor(model, runtime="onnxruntime", allow_untrained=allow_untrained, weights=weights, **overrides)
