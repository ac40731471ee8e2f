"""Building a model from its settings and tensors."""

from dataclasses import replace
from typing import Any

import torch

from ..files import PathLike
from ..hub.locate import locate_file
from ..nn.rcnn import RCNN
from .checkpoints import state_hash
from .loading import counted_layers, load_tensors
from .resolve import ResolvedModel, resolve


def create_model(name: PathLike, weights: PathLike | None = "default", **overrides: Any) -> RCNN:
    """A model in eval mode, from a catalogue name, a YAML file, a checkpoint or `hf://owner/repo`.

    `weights` is "default", a tag, a file, `hf://owner/repo`, or None for random ones. Overrides are the keys of a
    model's YAML file, which include torchvision's keywords, and `label_names`, with or without `__background__` in
    front. A changed number of classes, keypoints or anchors gives new predictors on the otherwise trained weights.
    `config` and `labels` are files, as for `load_model`.
    """
    return build(resolve(name, weights, **overrides))


def load_model(source: PathLike, **overrides: Any) -> RCNN:
    """The model that a checkpoint or `hf://owner/repo` describes, in eval mode.

    The checkpoint is ours, detectron2's or mmdetection's. `config` names its configuration, if that is neither inside
    it nor a `config.yaml` beside it. `labels` names a file of class names: one on each line, or COCO annotations.
    """
    return build(resolve(locate_file(source, "safetensors"), **overrides))


def build(resolved: ResolvedModel) -> RCNN:
    model = RCNN(resolved.card, resolved.pretrained_trunk)
    layers = counted_layers(resolved.card.spec)
    reset = [layer for count in resolved.changed_counts for layer in layers.get(count, ())]
    if resolved.tensors:
        load_tensors(model, resolved.tensors, resolved.source, reset, resolved.misfit_hint)
    if reset:
        hashes = {layer: _layer_hashes(model, layer) for layer in reset}
        model._card = replace(resolved.card, reset_layers=resolved.card.reset_layers | hashes)
    return model.eval()


def with_every_tensor(resolved: ResolvedModel) -> ResolvedModel:
    """Draws the random tensors now, so that all the files and models that are made from the result agree."""
    model = build(resolved)
    return ResolvedModel(model._card, model.state_dict(), resolved.source)


def untrained_layers(model: RCNN) -> list[str]:
    """The layers that were reset, here or before the model was saved, and still have those values."""
    untrained = []
    for layer, hashes in model._card.reset_layers.items():
        if set(hashes.split()) & set(_layer_hashes(model, layer).split()):
            untrained.append(layer)
    return untrained


def _layer_hashes(model: RCNN, layer: str) -> str:
    """One for each half precision, so that a cast to either does not pass for training."""
    state = {key: value for key, value in model.state_dict().items() if key.startswith(f"{layer}.")}
    hashes = []
    for dtype in (torch.float16, torch.bfloat16):
        hashes.append(state_hash({key: value.to(dtype) for key, value in state.items()})[:16])
    return " ".join(hashes)
