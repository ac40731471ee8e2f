"""Giving a model the classes and keypoints of a data set."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import FrozenBatchNorm2d

from ..checkpoints.load_tensors import copy_frozen, counted_layers, load_tensors
from ..data import Dataset
from ..errors import ZooError
from ..nn.rcnn import RCNN
from ..registry.card import Card

# For each setting, how many it must allow for each object of the fullest image.
ROOM_PER_OBJECT = {"box_detections_per_img": 1.25, "rpn_post_nms_top_n_test": 3, "rpn_pre_nms_top_n_test": 3}


def with_labels_of(model: RCNN, dataset: Dataset, fixed: dict[str, Any], chosen: dict[str, Any] | None = None) -> RCNN:
    """A copy with predictors for the data's labels, and room for its fullest image.

    It also takes the `chosen` settings. The `fixed` ones stay.
    """
    old = model._card
    settings = _counts_for(old, dataset)
    for key, count in settings.items():
        if fixed.get(key, count) != count:
            raise ZooError(f"{key} comes from the data, which needs {count}. Leave it out.")
    advised = (chosen or {}) | _advised_settings(model, dataset)
    settings |= {key: value for key, value in advised.items() if key not in fixed}
    spec = old.spec.override(settings)
    labels = dataset.labels if spec.keypoints else replace(dataset.labels, keypoint_names=(), skeleton=())
    new = RCNN(Card(old.name, spec, labels, credit=old.credit, trained_on=old.trained_on, held_out=old.held_out))

    layers = counted_layers(spec)
    state = model.state_dict()
    for key, value in state.items():
        if key.rpartition(".")[0] in layers["num_classes"]:
            state[key] = _rows_for(labels.names, old.labels.names, value)
    same_keypoints = labels.keypoint_names == old.labels.keypoint_names
    load_tensors(new, state, old.name, reset=[] if same_keypoints else layers.get("num_keypoints", []))
    copy_frozen(model, new)
    return new


def _counts_for(card: Card, dataset: Dataset) -> dict[str, Any]:
    counts = {"num_classes": len(dataset.labels.names)}
    if "mask" in card.spec.heads and not dataset.has_masks:
        raise ZooError(f"The data has no masks for {card.name} to learn. Train a model without a mask head on it.")
    if "keypoint" in card.spec.heads:
        if not dataset.num_keypoints:
            raise ZooError(
                f"The data has no keypoints for {card.name} to learn. Train a model without a keypoint head on it."
            )
        counts["num_keypoints"] = dataset.num_keypoints
    return counts


def _advised_settings(model: RCNN, dataset: Dataset) -> dict[str, Any]:
    spec = model._card.spec
    settings: dict[str, Any] = {}
    fullest = max(int((~record.crowd).sum()) for record in dataset.records)
    if fullest > spec.box_detections_per_img:
        for key, room in ROOM_PER_OBJECT.items():
            settings[key] = max(getattr(spec, key), math.ceil(room * fullest / 100) * 100)
    norms = [module for module in model.modules() if isinstance(module, FrozenBatchNorm2d)]
    if norms and not any(map(has_statistics, norms)):
        settings["backbone_norm"] = "batch"  # frozen, they would leave a random backbone with no normalisation at all
    return settings


def has_statistics(norm: Any) -> bool:
    """False for a batch norm that has seen no data."""
    return bool(norm.running_mean.any())


def _rows_for(names: tuple[str, ...], known: tuple[str, ...], values: Tensor) -> Tensor:
    """A known class keeps its rows. A new one starts as the mean object, which learns faster than noise does."""
    rows = values.unflatten(0, (len(known), -1))
    return torch.cat([rows[known.index(name)] if name in known else rows[1:].mean(0) for name in names])
