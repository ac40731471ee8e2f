"""Opening a model to run it eagerly, behind the graph contract."""

import copy
from typing import Any

import torch
from torch import nn

from ..building.factory import build
from ..errors import ZooError
from ..inference.devices import choose_device
from ..inference.engine import Options
from ..inference.torch_engines import Eager
from ..nn.rcnn import RCNN
from ..nn.reset_layers import check_trained
from ..registry.documents import KEY
from ..resolving.resolve import ResolvedModel
from .edited_layers import has_custom_forward
from .user_models import as_rcnn


def open_eager(model: Any, options: Options) -> Eager:
    """Open an eager engine for a resolved MODEL argument, or for a user's model, which is not changed."""
    if isinstance(model, ResolvedModel):
        model = _require_trained(build(model), options)
        return Eager(model.to(choose_device(options.device or "cpu")), threads=options.threads)
    if isinstance(model, torch.jit.ScriptModule):
        raise ZooError(f"A loaded TorchScript module has no '{KEY}' description. Pass the path of its file.")
    if not isinstance(model, nn.Module):
        raise ZooError(f"Expected a model, or the name or path of one, not {type(model).__name__}.")
    model = _require_trained(as_rcnn(model), options)
    if has_custom_forward(model):
        raise ZooError(
            "Predictor runs a model's parts, and would leave out its own forward or the hooks on it. Call the model "
            "itself, or remove them."
        )
    if model.training or options.device:
        model = copy.deepcopy(model).eval()
    if options.device:
        model.to(choose_device(options.device))
    return Eager(model, model._describe(), options.threads)


def _require_trained(model: RCNN, options: Options) -> RCNN:
    if not options.allow_untrained:
        check_trained(model, model._metadata.reset_layers)
    return model
