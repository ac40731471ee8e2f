"""The labels of a checkpoint from another project. Our label is always its class number plus one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..registry.catalogue import find_labels
from ..registry.labels import BACKGROUND, Labels
from ..registry.spec import Spec
from .label_files import read_label_file


def labels_named(names: Any, spec: Spec) -> Labels | None:
    """None unless there is a name for each class. COCO's classes get COCO's ids, and others their class numbers."""
    if isinstance(names, str):  # ("cat") was meant to be a tuple
        names = [names]
    if not isinstance(names, list | tuple) or len(names) != spec.num_classes - 1:
        return None
    if not all(isinstance(name, str) for name in names):
        return None
    for known in (find_labels("coco80"), find_labels("person")):
        if tuple(name.replace("_", " ") for name in names) == known.names[1:]:
            return known.resized(spec.num_classes, spec.joints)
    return replace(unnamed_labels(spec), names=(BACKGROUND, *names))


def unnamed_labels(spec: Spec) -> Labels:
    return replace(Labels.numbered(spec.num_classes, spec.joints), ids=(None, *range(spec.num_classes - 1)))


def labels_from_file(path: Path, own: Labels, spec: Spec) -> Labels:
    """If the checkpoint's `own` names are all in the file, they keep their order, and take their ids from it."""
    given = read_label_file(path)
    if sorted(given.names) == sorted(own.names) and len(set(own.names)) == len(own.names):
        ids = tuple(given.ids[given.names.index(name)] for name in own.names)
        given = replace(given, names=own.names, ids=ids)
    if len(given.names) != spec.num_classes:
        raise ZooError(f"{path}: names {len(given.names) - 1} classes, but the model has {spec.num_classes - 1}.")
    if len(given.keypoint_names) != spec.joints:
        return replace(given, keypoint_names=own.keypoint_names, skeleton=own.skeleton)
    return given
