"""Models that users pass in as objects: ours, perhaps edited; torchvision's; or ours from torch.hub."""

import copy
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import nn

from ..building.factory import build
from ..building.load_tensors import trained_parameters
from ..checkpoints.saving import write_checkpoint
from ..earlier import FileGuard, hashes_of
from ..errors import ZooError
from ..files import PathLike
from ..markers import Written
from ..nn.rcnn import RCNN, own_modules_of
from ..registry.thresholds import card_to_store
from ..resolving.resolve import ResolvedModel, resolve
from .edit import Edit
from .rebuilding import private_copy, rebuild
from .torchvision_settings import check_is_rcnn

WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel, torch.optim.swa_utils.AveragedModel)
CHECKPOINT_ADVICE = "A checkpoint holds settings and tensors only. `export_model` keeps edited layers."

# The hash of what each model object last saved to each path.
_saved_files: WeakKeyDictionary[nn.Module, dict[Path, Written]] = WeakKeyDictionary()


def from_torchvision(model: nn.Module) -> RCNN:
    """Return a copy of a torchvision Faster, Mask or Keypoint R-CNN, with its weights, settings, device and mode.

    A backbone, head or predictor that no setting describes is copied as it is. Both models are run, and anything else
    that we would compute differently is refused by name.
    """
    model = unwrapped(model)
    check_is_rcnn(model)
    return as_rcnn(model)


def save_model(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a safetensors file that holds the model's weights, settings and labels, for `load_model`.

    The model that the file would give is run beside this one, and an edit that it would lose is refused by name.
    Saving one model object to one path again, as a training loop does, replaces its own file. Any other file that is
    in the way moves to `earlier`. With `overwrite`, one that `save_model` wrote from another model is replaced too.
    """
    rebuilt, edit = rebuild(unwrapped(model), keeps_modules=False)
    if edit:
        raise ZooError(f"The model cannot be saved: {edit}. {CHECKPOINT_ADVICE}")
    if names := rebuilt._card.spec.own_modules:
        warnings.warn(f"{path} holds no code, so load_model will need your {' and '.join(names)} again.", stacklevel=2)
    path = Path(path)
    saved = _saved_files.setdefault(model, {})
    guard = FileGuard(path.parent, overwrite=True)
    if not overwrite:
        guard.last_run = saved.get(path.absolute(), {})
    with guard.writing(path) as draft:
        write_checkpoint(draft, rebuilt.state_dict(), card_to_store(rebuilt._card))
    saved[path.absolute()] = hashes_of(path, path.name)


def model_to_train(model: Any) -> ResolvedModel:
    """Return a copy of the model's settings and tensors, once they are shown to describe all that it does."""
    rebuilt, edit = rebuild(unwrapped(model), for_training=True)
    if edit:
        raise ZooError(f"The model cannot be trained: {edit}. {CHECKPOINT_ADVICE}")
    return ResolvedModel(
        rebuilt._card,
        rebuilt.state_dict(),
        "The model",
        trained=trained_parameters(rebuilt),
        modules=own_modules_of(rebuilt, rebuilt._card),
    )


def as_rcnn(model: Any) -> RCNN:
    """Return a model of ours as it is, and convert any other, keeping its device and mode."""
    model = unwrapped(model)
    if isinstance(model, RCNN):
        return model
    return _converted(model).to(next(model.parameters()).device).train(model.training)


class ModelToExport(NamedTuple):
    """Both models are private, in float32 and eval mode, on the CPU."""

    reference: RCNN  # what the file must agree with
    captured: RCNN  # the same; or its rebuilt copy, free of hooks that only watch, if that is shown to do the same
    edit: Edit | None = None  # the first one that the settings do not describe
    original: nn.Module | None = None  # the user's torchvision model, of which both are a conversion


def model_to_export(model: Any) -> ModelToExport:
    """Prepare whatever `export_model` accepts, and find its edit."""
    if isinstance(model, str | os.PathLike):
        model = resolve(model)
    model = unwrapped(model)
    if isinstance(model, ResolvedModel):
        ours = build(model)
        return ModelToExport(ours, ours)
    if not isinstance(model, RCNN):
        ours = _converted(model)
        return ModelToExport(ours, ours, original=None if hasattr(model, "_describe") else private_copy(model))
    rebuilt, edit = rebuild(model)
    reference = private_copy(model)
    reference._card = rebuilt._card
    return ModelToExport(reference, reference if edit else rebuilt, edit)


def unwrapped(model: Any) -> Any:
    """Take off the wrappers that compile, distribute or average a model or its parts. The model stays as it is."""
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


def _converted(model: nn.Module) -> RCNN:
    """Return our model for torchvision's or torch.hub's, once it is shown to compute the same."""
    rebuilt, edit = rebuild(model)
    if edit:
        raise ZooError(f"This model cannot be converted: {edit}.")
    return rebuilt
