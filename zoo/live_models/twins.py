"""A user's model beside its twin: the model that our settings and its tensors give."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from ..building.load_tensors import freeze_like, load_tensors, trained_parameters
from ..checkpoints.tensor_checks import mismatches, shapes_of
from ..errors import ZooError, first_line
from ..nn.rcnn import RCNN, own_modules_of
from ..nn.roi_heads import present_heads
from ..registry.card import Card
from ..registry.own_modules import PLACES
from ..registry.settings import HEADS
from .edited_layers import first_changed_layer
from .edited_outputs import first_changed_output
from .torchvision_settings import check_is_rcnn, has_known_backbone, torchvision_card, with_our_keys


class Twin(NamedTuple):
    model: RCNN  # private, in float32 and eval mode, on the CPU
    edit: str | None  # the first thing in which the user's model differs. It starts with a module's key, if it can.


def twin_of(model: Any, for_training: bool = False, keeps_modules: bool = True) -> Twin:
    """Builds the twin of a model of ours or of torchvision's.

    Where settings do not describe a part of torchvision's, the twin gets a copy of that part, with `keeps_modules`.
    """
    if hasattr(model, "_describe"):  # through plain data, since torch.hub's copy of this package has its own classes
        described = model._describe()
        card = replace(
            Card.from_dict(described.to_dict()), original_settings=vars(described).get("original_settings", {})
        )
        return _compared(private_copy(model), card, for_training)
    check_is_rcnn(model)
    own = set() if has_known_backbone(model) else {"backbone"}
    if own and not keeps_modules:
        raise ZooError("No setting describes this model's backbone. To keep it, convert with from_torchvision first.")
    own |= _without_layers_of_ours(model) if keeps_modules else set()
    while True:
        given = with_our_keys(private_copy(model), keeps_backbone="backbone" in own)
        twin = _compared(given, torchvision_card(given, own), for_training)
        part = _part_with(twin.edit or "")
        if part is None or part in own or not keeps_modules:
            return twin
        own.add(part)


def _without_layers_of_ours(model: Any) -> set[str]:
    """Gives the parts whose tensors would not even give valid settings."""
    state = model.state_dict()
    needed = {"rpn_head": "conv.0.0.weight", "box_predictor": "cls_score.weight", "keypoint_head": "0.weight"}
    needed |= {"keypoint_predictor": "kps_score_lowres.weight"}
    parts = ("rpn", "box", *present_heads(model.roi_heads))
    return {name for name, key in needed.items() if name.startswith(parts) and f"{PLACES[name]}.{key}" not in state}


def _part_with(edit: str) -> str | None:
    """Gives the keyword of the part that an edit lies in, if that may be a user's module."""
    key = edit.partition(" ")[0] + "."
    places = PLACES | {"backbone": "backbone"}  # with its neck
    return next((name for name, place in places.items() if key.startswith(f"{place}.")), None)


def _compared(given: nn.Module, card: Card, for_training: bool) -> Twin:
    """`given` is a private copy of the user's model, and is used up."""
    with torch.random.fork_rng(devices=[]):
        modules = own_modules_of(private_copy(given), card) if card.spec.own_modules else {}
        twin = RCNN(card, modules=modules).eval()
        edit = first_changed_layer(given, twin, for_training)
        if edit:
            return Twin(twin, edit)
        state = given.state_dict()
        faults = mismatches(shapes_of(twin.state_dict()), shapes_of(state))
        if faults:
            return Twin(twin, faults[0])
        load_tensors(twin, state, "The model")
        freeze_like(twin, trained_parameters(given))
        return Twin(twin, first_changed_output(given, private_copy(twin)))


def private_copy(model: nn.Module) -> Any:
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
