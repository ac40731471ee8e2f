"""Build a model from its settings and tensors."""

import copy
from dataclasses import replace
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import ZooError
from ..files import PathLike
from ..nn.rcnn import RCNN
from ..nn.reset_layers import layer_hashes
from ..nn.second_stage import named_outputs
from ..registry.own_modules import Modules
from ..resolving.first_use import Unchecked, check_first_use
from ..resolving.locate import Location, locate_file
from ..resolving.resolve import ResolvedModel, resolve
from .load_tensors import as_tensor, counted_layers, freeze_like, load_tensors

COUNTING_PARTS = {
    "anchors_per_cell": ["rpn_head"],
    "num_classes": ["box_predictor", "mask_predictor"],
    "num_keypoints": ["keypoint_predictor"],
}
ASKING_FOR_NEW_LAYERS = ("num_classes", "num_keypoints", "anchor_sizes", "aspect_ratios", "rpn_anchor_generator")

_modules_in_models: WeakSet[nn.Module] = WeakSet()


def create_model(name: PathLike, weights: PathLike | None = "default", **overrides: Any) -> RCNN:
    """Build a model in eval mode from a catalogue name, a YAML file, a checkpoint or `hf://owner/repo`.

    `weights` is "default", a tag, a file, `hf://owner/repo`, or None for random ones. Overrides are the keys of a
    model's YAML file, which include torchvision's keywords, and `label_names`, with or without `__background__` in
    front. A changed number of classes, keypoints or anchors gives new predictors on the otherwise trained weights.
    If `label_names` alone changed that number, the model refuses to predict until it is trained, unless
    `allow_untrained=True`. `config` and `labels` are files, as for `load_model`.
    """
    return model_for_user(name, weights, **overrides)


def load_model(source: PathLike, **overrides: Any) -> RCNN:
    """Build the model that a checkpoint or `hf://owner/repo` describes, in eval mode.

    The checkpoint is ours, detectron2's or mmdetection's. `config` names its configuration, if that is neither inside
    it nor a `config.yaml` beside it. `labels` names a file of class names: one on each line, or COCO annotations.
    `backbone` is a module of yours to take the feature maps from, with or without the neck. It gets its tensors from
    the checkpoint, and becomes a part of the model. A module that is a part of an earlier model is copied first.
    """
    return model_for_user(locate_file(source, "safetensors"), **overrides)


def model_for_user(
    model: PathLike | Location, weights: Any = "default", allow_untrained: bool = False, **overrides: Any
) -> RCNN:
    """Build an eager model. Whoever asks for new predictors by number may try them, as training loops do at first."""
    built = build(resolve(model, weights, **overrides))
    built._allows_untrained = allow_untrained or any(overrides.get(key) is not None for key in ASKING_FOR_NEW_LAYERS)
    return built


def build(resolved: ResolvedModel) -> RCNN:
    """Build the model in eval mode, and note in its card which layers were given new values.

    With other classes, a class that the tensors know by name keeps its rows, and a new one starts as their mean. With
    other keypoints or anchors, the layers that predict them start at random.
    """
    check_first_use(resolved.unchecked, _detect_eagerly)
    model = RCNN(resolved.card, resolved.pretrained_backbone, _unshared(resolved.modules))
    _check_counts_can_change(resolved)
    layers = counted_layers(resolved.card.spec)
    changed = [layer for count in resolved.changed_counts for layer in layers.get(count, ())]
    if resolved.tensors:
        rows = {
            key: _rows_for(resolved.card.labels.names, resolved.row_names, values)
            for key, values in resolved.tensors.items()
            if resolved.row_names and key.rpartition(".")[0] in layers["num_classes"]
        }
        at_random = [layer for layer in changed if f"{layer}.weight" not in rows]
        load_tensors(model, resolved.tensors | rows, resolved.source, at_random, resolved.misfit_hint)
    freeze_like(model, resolved.trained)
    hashes = {layer: layer_hashes(model, layer) for layer in changed}
    model._card = replace(resolved.card, reset_layers=resolved.card.reset_layers | hashes)
    _modules_in_models.update(model.modules())
    return model.eval()


def _unshared(modules: Modules) -> Modules:
    """Return the user's modules, or copies if one has a layer of an earlier model, which loading would change."""
    is_shared = any(layer in _modules_in_models for module in modules.values() for layer in module.modules())
    return copy.deepcopy(dict(modules)) if is_shared else modules


@torch.no_grad()
def _detect_eagerly(unchecked: Unchecked, image: np.ndarray) -> dict[str, np.ndarray]:
    with torch.random.fork_rng(devices=[]):  # so that a seeded program draws the same numbers on its first run
        model = build(ResolvedModel(unchecked.card, unchecked.tensors, unchecked.card.name))
    found = model._detections([torch.from_numpy(image).permute(2, 0, 1) / 255])
    return {name: values.numpy() for name, values in named_outputs(found).items()}


def _check_counts_can_change(resolved: ResolvedModel) -> None:
    for count in resolved.changed_counts:
        for name in set(COUNTING_PARTS[count]) & set(resolved.card.spec.own_modules):
            wanted = resolved.card.spec.counts[count]
            raise ZooError(f"{name} is your own module, so it cannot be made anew for {count} = {wanted}. Build it so.")


def _rows_for(names: tuple[str, ...], known: tuple[str, ...], values: Any) -> Tensor:
    """Return a layer's rows for these classes. From the mean object, a new class learns faster than from noise."""
    values = as_tensor(values).float()
    if len(values) % len(known):  # loading will say that it does not fit
        return values
    rows = values.unflatten(0, (len(known), -1))
    return torch.cat([rows[known.index(name)] if name in known else rows[1:].mean(0) for name in names])


def with_every_tensor(resolved: ResolvedModel) -> ResolvedModel:
    """Draw the random tensors now, so that all the files and models that are made from the result agree."""
    model = build(resolved)
    return ResolvedModel(model._card, model.state_dict(), resolved.source, modules=resolved.modules)
