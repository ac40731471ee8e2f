"""Models that users pass in as objects: ours, perhaps edited; torchvision's; or ours from another release."""

import copy
import os
from typing import Any

import torch
from torch import nn

from ..convert.torchvision import torchvision_card
from ..errors import ZooError, first_line
from ..files import PathLike
from ..nn.rcnn import RCNN
from ..registry.card import Card
from .changed_layers import first_changed_layer
from .changed_outputs import first_changed_output
from .checkpoints import write_checkpoint
from .loading import copy_frozen, load_tensors, mismatches
from .models import build
from .resolve import ResolvedModel, resolve


def from_torchvision(model: nn.Module) -> RCNN:
    """A copy of a torchvision Faster, Mask or Keypoint R-CNN, with its weights, settings, device and mode.

    The trunk must be a ResNet, ResNeXt or MobileNetV3-Large under the usual FPN. Both models are run, and anything
    that we would compute differently is refused by name.
    """
    ours = _proven_twin(model, torchvision_card(model), "This torchvision model cannot be converted: {edit}.")
    return ours.to(next(model.parameters()).device).train(model.training)


def save_model(model: Any, path: PathLike) -> None:
    """Writes a safetensors file that holds the model's weights, settings and labels, for `load_model`.

    The model that the file would give is run beside this one, and an edit that it would lose is refused by name.
    """
    twin = as_checkpoint_holds_it(model, "saved")
    write_checkpoint(path, twin.state_dict(), twin._card)


def as_checkpoint_holds_it(model: Any, purpose: str) -> RCNN:
    """A model built from this one's settings and tensors, on the CPU, and shown to do the same."""
    refusal = f"The model cannot be {purpose}: {{edit}}. A checkpoint holds settings and tensors only."
    if isinstance(model, RCNN):
        refusal += " `export_model` keeps such edits, and so does a training loop of your own."
    return _proven_twin(model, _card_of(model), refusal, for_training=purpose == "trained")


def as_rcnn(model: Any) -> RCNN:
    """Ours as it is. Another is converted, and keeps its device and mode."""
    if isinstance(model, RCNN):
        return model
    ours = _proven_twin(model, _card_of(model), "This model cannot be converted: {edit}.")
    return ours.to(next(model.parameters()).device).train(model.training)


def model_to_export(model: Any) -> tuple[RCNN, str | None]:
    """A private model in float32 and eval mode on the CPU, and the first edit that its settings do not describe."""
    if isinstance(model, str | os.PathLike):
        model = resolve(model)
    if isinstance(model, ResolvedModel):
        return build(model), None
    if not isinstance(model, RCNN):
        return as_rcnn(model).cpu().eval(), None
    card = model._describe()
    private = _private_copy(model)
    private._card = card
    return private, _twin_and_edit(model, card)[1]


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
    """The model that the card and the tensors give, and the first thing in which `model` differs from it."""
    with torch.random.fork_rng(devices=[]):
        twin = RCNN(card).eval()
        edit = first_changed_layer(model, twin, for_training)
        if edit:
            return twin, edit
        state = model.state_dict()
        faults = mismatches(twin.state_dict(), state)
        if faults:
            return twin, faults[0]
        load_tensors(twin, state, "The model")
        return twin, first_changed_output(_private_copy(model), _private_copy(twin))


def _private_copy(model: nn.Module) -> Any:
    try:
        private = copy.deepcopy(model)
    except (TypeError, RuntimeError) as error:
        raise ZooError(f"The model holds something that cannot be copied: {first_line(error)}") from None
    private.zero_grad()
    return private.cpu().float().eval()
