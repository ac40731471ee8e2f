"""Adapting a model to the classes and keypoints of a dataset."""

from dataclasses import replace
from typing import Any

from torchvision.ops import FrozenBatchNorm2d

from ..building.factory import build
from ..data import Dataset
from ..errors import ZooError
from ..nn.rcnn import RCNN
from ..registry.metadata import Metadata
from ..resolving.resolve import ResolvedModel


def build_for_data(start: ResolvedModel, dataset: Dataset, fixed: dict[str, Any], chosen: dict[str, Any]) -> RCNN:
    """Build the model with the data's labels and the `chosen` settings. The user's `fixed` settings win."""
    old = start.metadata
    counts = _counts_for(old, dataset)
    for key, count in counts.items():
        if fixed.get(key, count) != count:
            raise ZooError(f"{key} comes from the data, which needs {count}. Leave it out.")
    defaults = {key: value for key, value in chosen.items() if key not in fixed}
    spec = old.spec.override(counts | defaults)
    labels = dataset.labels if spec.num_keypoints else replace(dataset.labels, keypoint_names=(), skeleton=())
    metadata = Metadata(old.name, spec, labels, credit=old.credit, trained_on=old.trained_on, held_out=old.held_out)
    changed = start.changed_counts
    changed += tuple(key for key, count in counts.items() if count != old.spec.counts[key])
    if labels.keypoint_names != old.labels.keypoint_names and not spec.own_modules_with("num_keypoints"):
        changed += ("num_keypoints",)
    # A predictor of the user's own keeps its rows, so the other predictor's must stay in the same order.
    keeps_rows = spec.own_modules_with("num_classes")
    row_names = () if keeps_rows else (start.row_names or old.labels.names)
    model = build(replace(start, metadata=metadata, changed_counts=changed, row_names=row_names))

    # Frozen, they would leave a random backbone with no normalisation at all. Only the built model shows that.
    norms = [module for module in model.modules() if isinstance(module, FrozenBatchNorm2d)]
    if norms and not any(map(has_statistics, norms)) and "backbone_norm" not in fixed | chosen:
        return build_for_data(start, dataset, fixed, chosen | {"backbone_norm": "batch"})
    model._metadata = metadata  # the run trains the layers that have new values
    return model


def _counts_for(metadata: Metadata, dataset: Dataset) -> dict[str, Any]:
    """Return the data's numbers of classes and keypoints, after checking that it has labels for every head."""
    counts = {"num_classes": len(dataset.labels.names)}
    if metadata.spec.has_masks and not dataset.has_masks:
        raise ZooError(f"The data has no masks for {metadata.name} to learn. Train a model without a mask head on it.")
    if metadata.spec.geometry.is_rotated and not dataset.has_orientations:
        raise ZooError(
            f"The data has only upright boxes, so {metadata.name} cannot learn angles from it. "
            "Label rotated boxes, polygons or masks, or train a Faster R-CNN on it."
        )
    if "keypoint" in metadata.spec.heads:
        if not dataset.num_keypoints:
            raise ZooError(
                f"The data has no keypoints for {metadata.name} to learn. Train a model without a keypoint head on it."
            )
        counts["num_keypoints"] = dataset.num_keypoints
    return counts


def has_statistics(norm: Any) -> bool:
    """Return whether a batch norm has seen any data. Caffe's ResNets, and so detectron2's, keep that in the bias."""
    return bool(norm.running_mean.any() or (norm.bias is not None and norm.bias.any()))
