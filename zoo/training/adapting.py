"""Giving a model the classes and joints of a data set."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import FrozenBatchNorm2d

from ..catalogue.card import Card
from ..data import Dataset
from ..errors import ZooError
from ..nn.rcnn import RCNN
from ..registry.fitting import PREDICTORS, copy_frozen, fit


def adapted(model: RCNN, dataset: Dataset, fixed: dict[str, Any]) -> RCNN:
    """A copy with predictors for the data's labels, and room for its fullest picture. `fixed` settings stay."""
    card, labels = model._describe(), dataset.labels
    if card.spec.family == "mask" and not dataset.has_masks:
        raise ZooError(f"The data has no masks for {card.name} to learn. Train a fasterrcnn model on it.")
    if card.spec.family == "keypoint" and not dataset.num_keypoints:
        raise ZooError(f"The data has no keypoints for {card.name} to learn. Train a fasterrcnn model on it.")
    settings: dict[str, Any] = {"num_classes": len(labels.names)} | (
        {"num_keypoints": dataset.num_keypoints} if card.spec.joints else {}
    )
    for key, count in settings.items():
        if fixed.get(key, count) != count:
            raise ZooError(f"{key} comes from the data, which needs {count}. Leave it out.")
    fullest = max(int((~record.crowd).sum()) for record in dataset.records)
    for key, share in (("box_detections_per_img", 1.25), ("rpn_post_nms_top_n_test", 3), ("rpn_pre_nms_top_n_test", 3)):
        if key not in fixed and fullest > card.spec.box_detections_per_img:
            settings[key] = max(getattr(card.spec, key), math.ceil(share * fullest / 100) * 100)
    norms = [module for module in model.modules() if isinstance(module, FrozenBatchNorm2d)]
    if norms and not any(map(has_statistics, norms)) and "backbone_norm" not in fixed:
        settings["backbone_norm"] = "batch"  # frozen, they would leave a random trunk with no normalisation at all
    spec = card.spec.override(settings)
    if not spec.joints:
        labels = replace(labels, keypoint_names=(), skeleton=())

    new, state = RCNN(Card(card.name, spec, labels)), model.state_dict()
    for key, value in state.items():
        if key.startswith(PREDICTORS["num_classes"]):
            state[key] = _rows_for(labels.names, card.labels.names, value)
    same_joints = labels.keypoint_names == card.labels.keypoint_names
    fit(new, state, card.name, [] if same_joints else ["num_keypoints"])
    copy_frozen(model, new)
    return new


def has_statistics(norm: Any) -> bool:
    """False for a batch norm that has seen no data."""
    return bool(norm.running_mean.any())


def _rows_for(names: tuple[str, ...], known: tuple[str, ...], values: Tensor) -> Tensor:
    """A known class keeps its rows. A new one starts as the mean object, which learns faster than noise does."""
    rows = values.unflatten(0, (len(known), -1))
    return torch.cat([rows[known.index(name)] if name in known else rows[1:].mean(0) for name in names])
