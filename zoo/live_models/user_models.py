"""Models that users pass in as objects: ours, perhaps edited; torchvision's; or ours from another release."""

import copy
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from ..building.factory import build
from ..building.load_tensors import trained_parameters
from ..checkpoints.headers import check_replaceable
from ..checkpoints.saving import write_checkpoint
from ..errors import ZooError
from ..files import PathLike
from ..nn.rcnn import RCNN, own_modules_of
from ..registry.thresholds import card_to_store
from ..resolving.resolve import ResolvedModel, resolve
from .torchvision_settings import check_is_rcnn
from .twins import private_copy, twin_of

WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel, torch.optim.swa_utils.AveragedModel)
CANNOT_CONVERT = "This model cannot be converted: {edit}."
CHECKPOINT_ADVICE = "A checkpoint holds settings and tensors only. `export_model` keeps edited layers."


def from_torchvision(model: nn.Module) -> RCNN:
    """Gives a copy of a torchvision Faster, Mask or Keypoint R-CNN, with its weights, settings, device and mode.

    A backbone, head or predictor that no setting describes is copied as it is. Both models are run, and anything else
    that we would compute differently is refused by name.
    """
    model = unwrapped(model)
    check_is_rcnn(model)
    ours = _proven_twin(model, "This torchvision model cannot be converted: {edit}.")
    return ours.to(next(model.parameters()).device).train(model.training)


def save_model(model: Any, path: PathLike) -> None:
    """Writes a safetensors file that holds the model's weights, settings and labels, for `load_model`.

    The model that the file would give is run beside this one, and an edit that it would lose is refused by name.
    """
    check_replaceable(Path(path), "checkpoint")
    model = unwrapped(model)
    twin = _proven_twin(model, f"The model cannot be saved: {{edit}}. {CHECKPOINT_ADVICE}", keeps_modules=False)
    if names := twin._card.spec.own_modules:
        warnings.warn(f"{path} holds no code, so load_model will need your {' and '.join(names)} again.", stacklevel=2)
    write_checkpoint(path, twin.state_dict(), card_to_store(twin._card))


def model_to_train(model: Any) -> ResolvedModel:
    """Gives a copy of the model's settings and tensors, once they are shown to describe all that it does."""
    model = unwrapped(model)
    refusal = f"The model cannot be trained: {{edit}}. {CHECKPOINT_ADVICE}"
    twin = _proven_twin(model, refusal, for_training=True)
    return ResolvedModel(
        twin._card,
        twin.state_dict(),
        "The model",
        trained=trained_parameters(twin),
        modules=own_modules_of(twin, twin._card),
    )


def as_rcnn(model: Any) -> RCNN:
    """Ours as it is. Another is converted, and keeps its device and mode."""
    model = unwrapped(model)
    if isinstance(model, RCNN):
        return model
    ours = _proven_twin(model, CANNOT_CONVERT)
    return ours.to(next(model.parameters()).device).train(model.training)


class ModelToExport(NamedTuple):
    """Both models are private, in float32 and eval mode, on the CPU."""

    reference: RCNN  # what the file must agree with
    captured: RCNN  # the same; or its twin, free of hooks that only watch, if that is shown to do the same
    edit: str | None = None  # the first one that the settings do not describe
    original: nn.Module | None = None  # the user's torchvision model, of which both are a conversion


def model_to_export(model: Any) -> ModelToExport:
    if isinstance(model, str | os.PathLike):
        model = resolve(model)
    model = unwrapped(model)
    if isinstance(model, ResolvedModel):
        ours = build(model)
        return ModelToExport(ours, ours)
    if not isinstance(model, RCNN):
        ours = _proven_twin(model, CANNOT_CONVERT)
        return ModelToExport(ours, ours, original=None if hasattr(model, "_describe") else private_copy(model))
    twin, edit = twin_of(model)
    reference = private_copy(model)
    reference._card = twin._card
    return ModelToExport(reference, reference if edit else twin, edit)


def unwrapped(model: Any) -> Any:
    """Takes off the wrappers that compile, distribute or average a model or its parts. The model stays as it is."""
    if not isinstance(model, nn.Module):
        return model
    if isinstance(model, WRAPPERS):
        return unwrapped(model.module)
    if "_orig_mod" in model._modules:  # torch.compile's
        return unwrapped(model._orig_mod)
    children = {name: unwrapped(child) for name, child in model._modules.items()}
    if all(children[name] is child for name, child in model._modules.items()):
        return model
    plain = copy.copy(model)
    plain._modules = children
    return plain


def _proven_twin(model: nn.Module, refusal: str, for_training: bool = False, keeps_modules: bool = True) -> RCNN:
    twin, edit = twin_of(model, for_training, keeps_modules)
    if edit:
        raise ZooError(refusal.format(edit=edit))
    return twin
