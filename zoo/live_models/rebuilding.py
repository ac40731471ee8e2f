"""Comparing a user's model with its rebuilt copy: the model that is built from its settings and tensors."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from ..building.load_tensors import load_tensors, requires_grad_flags, set_requires_grad
from ..checkpoints.tensor_checks import mismatches, shapes_of
from ..errors import ZooError, first_line
from ..nn.rcnn import RCNN, own_modules_of
from ..nn.roi_heads import present_heads
from ..registry.metadata import Metadata
from ..registry.own_modules import PLACES
from ..registry.settings import HEADS
from .edit import Change, Edit
from .edited_layers import first_changed_layer
from .edited_outputs import first_changed_output
from .torchvision_settings import check_is_rcnn, has_known_backbone, torchvision_metadata, with_our_keys

# The tensor from which each part's settings are read.
REQUIRED_KEYS = {
    "rpn_head": "conv.0.0.weight",
    "box_predictor": "cls_score.weight",
    "keypoint_head": "0.weight",
    "keypoint_predictor": "kps_score_lowres.weight",
}


class Rebuilt(NamedTuple):
    model: RCNN  # private, in float32 and eval mode, on the CPU
    edit: Edit | None  # the first thing in which the user's model differs


def rebuild(model: Any, for_training: bool = False, keeps_modules: bool = True) -> Rebuilt:
    """Rebuild a model of ours or of torchvision's from its settings and tensors, and find what that loses.

    This is the only search for edits. Its callers pass on the edit that it returns.

    Args:
        model: The user's model, without wrappers. It is not changed.
        for_training: Also count the edits that act only in training, such as dropout.
        keeps_modules: Copy each part of a torchvision model that no setting describes.
    """
    if hasattr(model, "_describe"):  # through plain data, since torch.hub's copy of this package has its own classes
        described = model._describe()
        original_settings = getattr(described, "original_settings", {})  # that copy may be of another release
        metadata = replace(Metadata.from_dict(described.to_dict()), original_settings=original_settings)
        return _compared(private_copy(model), metadata, for_training)
    check_is_rcnn(model)
    custom_parts = set() if has_known_backbone(model) else {"backbone"}
    if custom_parts and not keeps_modules:
        raise ZooError("No setting describes this model's backbone. To keep it, convert with from_torchvision first.")
    if keeps_modules:
        custom_parts |= _unrecognised_parts(model)
    # One part at a time, since an edited part also makes those after it look different.
    while True:
        private = with_our_keys(private_copy(model), keeps_backbone="backbone" in custom_parts)
        rebuilt = _compared(private, torchvision_metadata(private, custom_parts), for_training)
        part = rebuilt.edit.part if rebuilt.edit else None
        if part is None or part in custom_parts or not keeps_modules:
            return rebuilt
        custom_parts.add(part)


def _unrecognised_parts(model: Any) -> set[str]:
    """Return the parts that lack the tensors from which their settings would be read."""
    state = model.state_dict()
    prefixes = ("rpn", "box", *present_heads(model.roi_heads))
    present_parts = [part for part in REQUIRED_KEYS if part.startswith(prefixes)]
    return {part for part in present_parts if f"{PLACES[part]}.{REQUIRED_KEYS[part]}" not in state}


def _compared(private: nn.Module, metadata: Metadata, for_training: bool) -> Rebuilt:
    """Build the model that the metadata describes, and compare layers, tensors and outputs. `private` is changed."""
    with torch.random.fork_rng(devices=[]):
        modules = own_modules_of(private_copy(private), metadata) if metadata.spec.own_modules else {}
        rebuilt = RCNN(metadata, modules=modules).eval()
        if edit := first_changed_layer(private, rebuilt, for_training):
            return Rebuilt(rebuilt, edit)
        state = private.state_dict()
        for mismatch in mismatches(shapes_of(rebuilt.state_dict()), shapes_of(state)):
            return Rebuilt(rebuilt, Edit(Change.TENSOR, mismatch.key, found=mismatch))
        load_tensors(rebuilt, state, "The model")
        set_requires_grad(rebuilt, requires_grad_flags(private))
        return Rebuilt(rebuilt, first_changed_output(private, private_copy(rebuilt)))


def private_copy(model: nn.Module) -> Any:
    """Copy a model in float32 and eval mode to the CPU, without the layers of a head that is switched off."""
    # What users keep on a model, such as its last losses or a log writer, often cannot be copied, and need not be.
    shared = {}  # deepcopy's memo: it takes these objects as their own copies
    for module in model.modules():
        for name, value in vars(module).items():
            if not name.startswith("_") and not any(callable(leaf) for leaf in tree_leaves(value)):
                shared[id(value)] = value
    try:
        private: Any = copy.deepcopy(model, shared)
    except (TypeError, RuntimeError) as error:
        raise ZooError(f"The model holds something that cannot be copied: {first_line(error)}") from None
    for head in set(HEADS) - set(present_heads(private.roi_heads)):
        for layer in HEADS[head].layers[1:]:  # all but the pooler
            if hasattr(private.roi_heads, f"{head}_{layer}"):  # another release's model may not know the head
                setattr(private.roi_heads, f"{head}_{layer}", None)
    private._allows_untrained = True  # it is run only to be compared
    private.zero_grad()
    return private.cpu().float().eval()
