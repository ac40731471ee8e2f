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
from ..building.load_tensors import requires_grad_flags
from ..checkpoints.saving import write_checkpoint
from ..earlier import FileGuard, hashes_of
from ..errors import ZooError
from ..files import PathLike
from ..markers import Written
from ..nn.rcnn import RCNN, own_modules_of
from ..registry.thresholds import metadata_to_store
from ..resolving.resolve import ResolvedModel, resolve
from .edit import Edit
from .rebuilding import private_copy, rebuild
from .torchvision_settings import check_is_rcnn

WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel, torch.optim.swa_utils.AveragedModel)
CHECKPOINT_ADVICE = "A checkpoint holds settings and tensors only. `export_model` keeps edited layers."

# The hash of what each model object last saved to each path.
_saved_files: WeakKeyDictionary[nn.Module, dict[Path, Written]] = WeakKeyDictionary()


def from_torchvision(model: nn.Module) -> RCNN:
    """Convert a torchvision Faster, Mask or Keypoint R-CNN to an rcnn-zoo model.

    A backbone, head or predictor that no setting describes is copied as it is. Both models are then run and compared,
    so no difference goes unnoticed.

    Args:
        model: The torchvision model, which is not changed. It may be compiled with `torch.compile`, or wrapped in
            `DataParallel`, `DistributedDataParallel` or `AveragedModel`.

    Returns:
        A copy with the same weights, settings, device and training mode.

    Raises:
        ZooError: If `model` is not an R-CNN, or has a part that the copy would compute differently, such as a custom
            transform, RPN or `forward`. The message names the part.

    Example:
        ```python
        import torchvision
        import zoo

        original = torchvision.models.detection.maskrcnn_resnet50_fpn_v2(weights=None, num_classes=3)
        model = zoo.from_torchvision(original)
        original.load_state_dict(model.state_dict())  # the keys are the same
        ```
    """
    model = unwrapped(model)
    check_is_rcnn(model)
    return as_rcnn(model)


def save_model(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Save a model's weights, settings and class names as one safetensors file, for `load_model`.

    The model that the file would load as is first run beside this one, so that no edit is lost unnoticed.

    Saving the same model object to the same path again, as a training loop does, replaces its file. Any other file at
    `path` moves to the folder `earlier` beside it.

    Args:
        model: An rcnn-zoo or torchvision model, which is not changed. It may be compiled with `torch.compile`, or
            wrapped in `DataParallel`, `DistributedDataParallel` or `AveragedModel`.
        path: The file to write, such as `model.safetensors`.
        overwrite: Also replace a file that `save_model` wrote from another model, instead of moving it.

    Raises:
        ZooError: If the model has an edit that settings and weights cannot describe, such as a replaced layer or a
            hook that changes an output. The message names the module. `export_model` keeps edited layers.

    Warns:
        UserWarning: If the model has custom modules. The file holds no code, so `load_model` will need them again.

    Example:
        ```python
        import zoo

        model = zoo.create_model("fasterrcnn_resnet18_fpn_lite")
        model.roi_heads.score_thresh = 0.5  # this is saved too
        zoo.save_model(model, "model.safetensors")
        ```
    """
    rebuilt, edit = rebuild(unwrapped(model), keeps_modules=False)
    if edit:
        raise ZooError(f"The model cannot be saved: {edit}. {CHECKPOINT_ADVICE}")
    if custom_parts := rebuilt._metadata.spec.own_modules:
        names = " and ".join(custom_parts)
        warnings.warn(f"{path} holds no code, so load_model will need your {names} again.", stacklevel=2)
    path = Path(path)
    saved = _saved_files.setdefault(model, {})
    guard = FileGuard(path.parent, overwrite=True)
    if not overwrite:
        guard.last_run = saved.get(path.absolute(), {})
    with guard.writing(path) as draft:
        write_checkpoint(draft, rebuilt.state_dict(), metadata_to_store(rebuilt._metadata))
    saved[path.absolute()] = hashes_of(path, path.name)


def model_to_train(model: Any) -> ResolvedModel:
    """Return a copy of the model's settings and tensors, once they are shown to describe all that it does."""
    rebuilt, edit = rebuild(unwrapped(model), for_training=True)
    if edit:
        raise ZooError(f"The model cannot be trained: {edit}. {CHECKPOINT_ADVICE}")
    return ResolvedModel(
        rebuilt._metadata,
        rebuilt.state_dict(),
        "The model",
        trained=requires_grad_flags(rebuilt),
        modules=own_modules_of(rebuilt, rebuilt._metadata),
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
    captured: RCNN  # the rebuilt copy, free of hooks that only watch, if it computes the same; or else `reference`
    edit: Edit | None = None  # the first one that the settings do not describe
    original: nn.Module | None = None  # the user's torchvision model, of which both are a conversion


def model_to_export(model: Any) -> ModelToExport:
    """Prepare whatever `export_model` accepts, and find its edit."""
    if isinstance(model, str | os.PathLike):
        model = resolve(model)
    model = unwrapped(model)
    if isinstance(model, ResolvedModel):
        built = build(model)
        return ModelToExport(built, built)
    if not isinstance(model, RCNN):
        built = _converted(model)
        is_from_hub = hasattr(model, "_describe")
        return ModelToExport(built, built, original=None if is_from_hub else private_copy(model))
    rebuilt, edit = rebuild(model)
    reference = private_copy(model)
    reference._metadata = rebuilt._metadata
    return ModelToExport(reference, reference if edit else rebuilt, edit)


def unwrapped(model: Any) -> Any:
    """Remove the wrappers that compile, distribute or average a model or its parts. The model is not changed."""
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
