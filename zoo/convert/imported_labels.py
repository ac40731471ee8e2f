"""The labels of a checkpoint from another project. Our label is always its class number plus one."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..registry.catalogue import find_labels
from ..registry.labels import BACKGROUND, Labels
from ..registry.spec import Spec
from .label_files import read_label_file

SPARE_CLASSES = 1  # many configurations count the background, which then is a class that is never found


def labels_named(names: Any, spec: Spec) -> Labels | None:
    """None unless the names fit. COCO's classes get COCO's ids, and others their class numbers."""
    if isinstance(names, str):  # ("cat") was meant to be a tuple
        names = [names]
    if not isinstance(names, list | tuple) or not 0 < spec.num_classes - len(names) <= 1 + SPARE_CLASSES:
        return None
    if not names or not all(isinstance(name, str) for name in names):
        return None
    for known in (find_labels("coco80"), find_labels("person")):
        if tuple(name.replace("_", " ") for name in names) == known.names[1:]:
            return _filled_up(known, spec)
    return _filled_up(Labels((BACKGROUND, *names), (None, *range(len(names)))), spec)


def unnamed_labels(spec: Spec) -> Labels:
    return replace(Labels.numbered(spec.num_classes, spec.joints), ids=(None, *range(spec.num_classes - 1)))


def labels_from_file(path: Path, own: Labels, spec: Spec) -> Labels:
    """`own` are the checkpoint's. A file may name fewer classes than the model has, but not more."""
    given = read_label_file(path, keep_order=spec.limit_shrinking, only=own.names)
    count, needed = len(given.names) - 1, spec.num_classes - 1
    if not 0 < count <= needed:
        raise ZooError(f"{path}: names {count} classes, but the model has {needed}.")
    if count < needed:
        warnings.warn(f"{path} names {count} classes, and the model has {needed}. The rest are numbered.", stacklevel=2)
    if set(given.names) == set(own.names) and given.names != own.names:
        warnings.warn(f"{path} orders the classes differently from the checkpoint. Its order is used.", stacklevel=2)
    if len(given.keypoint_names) != spec.joints:
        given = replace(given, keypoint_names=own.keypoint_names, skeleton=own.skeleton)
    return _filled_up(given, spec)


def _filled_up(labels: Labels, spec: Spec) -> Labels:
    """With stand-in names, and unused ids, for the classes beyond those that are named."""
    names = Labels.numbered(spec.num_classes).names[len(labels.names) :]
    first = max(key for key in labels.ids if key is not None) + 1
    filled = replace(labels, names=labels.names + names, ids=(*labels.ids, *range(first, first + len(names))))
    return filled.resized(spec.num_classes, spec.joints)
