"""Models that users pass in as objects: ours, perhaps edited; torchvision's; or ours from another release."""

import copy
import os
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from ..errors import ZooError, first_line
from ..files import PathLike
from ..nn.rcnn import RCNN
from ..nn.roi_heads import present_heads
from ..registry.card import Card
from ..registry.settings import HEADS
from .edited_layers import first_changed_layer
from .edited_outputs import first_changed_output
from .factory import build
from .importers.torchvision import torchvision_card
from .load_tensors import copy_frozen, load_tensors
from .readers.headers import check_replaceable
from .resolve import ResolvedModel, resolve
from .saving import write_checkpoint
from .tensor_checks import mismatches, shapes_of

WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel, torch.optim.swa_utils.AveragedModel)
CHECKPOINT_ADVICE = "A checkpoint holds settings and tensors only. `export_model` keeps the edits to a model of ours."


def from_torchvision(model: nn.Module) -> RCNN:
    """Gives a copy of a torchvision Faster, Mask or Keypoint R-CNN, with its weights, settings, device and mode.

    The backbone must be a ResNet, ResNeXt or MobileNetV3-Large under the usual FPN. Both models are run, and anything
    that we would compute differently is refused by name.
    """
    model = unwrapped(model)
    ours = _proven_twin(model, torchvision_card(model), "This torchvision model cannot be converted: {edit}.")
    return ours.to(next(model.parameters()).device).train(model.training)


def save_model(model: Any, path: PathLike) -> None:
    """Writes a safetensors file that holds the model's weights, settings and labels, for `load_model`.

    The model that the file would give is run beside this one, and an edit that it would lose is refused by name.
    """
    check_replaceable(Path(path), "checkpoint")
    model = unwrapped(model)
    twin = _proven_twin(model, _card_of(model), f"The model cannot be saved: {{edit}}. {CHECKPOINT_ADVICE}")
    write_checkpoint(path, twin.state_dict(), twin._card)


def model_to_train(model: Any) -> ResolvedModel:
    """Gives a copy of the model's settings and tensors, once they are shown to describe all that it does."""
    model = unwrapped(model)
    refusal = f"The model cannot be trained: {{edit}}. {CHECKPOINT_ADVICE}"
    twin = _proven_twin(model, _card_of(model), refusal, for_training=True)
    return ResolvedModel(twin._card, twin.state_dict(), "The model")


def as_rcnn(model: Any) -> RCNN:
    """Ours as it is. Another is converted, and keeps its device and mode."""
    model = unwrapped(model)
    if isinstance(model, RCNN):
        return model
    ours = _proven_twin(model, _card_of(model), "This model cannot be converted: {edit}.")
    return ours.to(next(model.parameters()).device).train(model.training)


class ModelToExport(NamedTuple):
    """Both models are private, in float32 and eval mode, on the CPU."""

    reference: RCNN  # what the file must agree with
    captured: RCNN  # the same; or its twin, free of hooks that only watch, if that is shown to do the same
    edit: str | None = None  # the first one that the settings do not describe


def model_to_export(model: Any) -> ModelToExport:
    if isinstance(model, str | os.PathLike):
        model = resolve(model)
    model = unwrapped(model)
    if not isinstance(model, RCNN):
        ours = build(model) if isinstance(model, ResolvedModel) else as_rcnn(model).cpu().eval()
        return ModelToExport(ours, ours)
    card = model._describe()
    twin, edit = _twin_and_edit(model, card)
    reference = _private_copy(model)
    reference._card = card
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


def _card_of(model: Any) -> Card:
    if hasattr(model, "_describe"):  # through plain data, since torch.hub's copy of this package has its own classes
        return Card.from_dict(model._describe().to_dict())
    return torchvision_card(model)


def _proven_twin(model: nn.Module, card: Card, refusal: str, for_training: bool = False) -> RCNN:
    twin, edit = _twin_and_edit(model, card, for_training)
    if edit:
        raise ZooError(refusal.format(edit=edit))
    copy_frozen(model, twin)
    return twin


def _twin_and_edit(model: nn.Module, card: Card, for_training: bool = False) -> tuple[RCNN, str | None]:
    """Gives the model that the card and the tensors give, and the first thing in which `model` differs from it."""
    with torch.random.fork_rng(devices=[]):
        twin = RCNN(card).eval()
        given = _private_copy(model)
        edit = first_changed_layer(given, twin, for_training)
        if edit:
            return twin, edit
        state = given.state_dict()
        faults = mismatches(shapes_of(twin.state_dict()), shapes_of(state))
        if faults:
            return twin, faults[0]
        load_tensors(twin, state, "The model")
        return twin, first_changed_output(given, _private_copy(twin))


def _private_copy(model: nn.Module) -> Any:
    """Copies a model in float32 and eval mode to the CPU, without the layers of a head that is switched off."""
    # What users keep on a model, such as its last losses or a log writer, often cannot be copied, and need not be.
    shared = {}
    for module in model.modules():
        for name, value in vars(module).items():
            if not name.startswith("_") and not any(callable(each) for each in tree_leaves(value)):
                shared[id(value)] = value
    try:
        private: Any = copy.deepcopy(model, shared)
    except (TypeError, RuntimeError) as error:
        raise ZooError(f"The model holds something that cannot be copied: {first_line(error)}") from None
    for head in set(HEADS) - set(present_heads(private.roi_heads)):
        setattr(private.roi_heads, f"{head}_head", None)
        setattr(private.roi_heads, f"{head}_predictor", None)
    private._allows_untrained = True  # it is run only to be compared
    private.zero_grad()
    return private.cpu().float().eval()
