"""Class and keypoint names: making labels, matching two sets of them, and joining datasets."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError
from ..registry.labels import BACKGROUND, Labels
from ..text import plural
from .records import Dataset, Record
from .values import name_key, to_number

MAX_KEYPOINTS = 1000
UNNAMED = "object"  # the class of annotations that name none
WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")  # as in leftEye and LHip
SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def make_labels(
    names: Mapping[int, str], keypoint_names: Sequence[str] = (), skeleton: Sequence[tuple[int, int]] = ()
) -> Labels:
    """Build `Labels` from class names by id, in order of id after the background."""
    ids = sorted(names)
    class_names = [names[class_id] for class_id in ids]
    return Labels((BACKGROUND, *class_names), (None, *ids), tuple(keypoint_names), tuple(skeleton))


def flip_from_names(names: Sequence[str]) -> tuple[int, ...] | None:
    """Return the index of each keypoint's mirror image, pairing `left_eye` with `right_eye` and `LHip` with `RHip`.

    Return None if there is no pair, or if a keypoint lacks its other side.
    """
    keys = [WORD_BREAK.sub(" ", name).lower() for name in names]
    mirrored = [SIDE.sub(lambda side: OTHER_SIDE[side[0]], key) for key in keys]
    if mirrored == keys or _has_repeats(keys) or set(mirrored) != set(keys):
        return None
    return tuple(keys.index(key) for key in mirrored)


def checked_sigmas(file: Path, values: Any, count: int) -> tuple[float, ...] | None:
    """Validate the OKS sigmas that a file states for `count` keypoints. Return None if it states none."""
    if not values or not count:
        return None
    sigmas = [to_number(value) for value in values] if isinstance(values, list) else []
    if len(sigmas) != count or not all(sigma > 0 for sigma in sigmas):
        raise ZooError(f"{file}: the keypoint sigmas must be {plural(count, 'positive number')}.")
    return tuple(sigmas)


def pair_classes(source: Labels, target: Labels) -> dict[int, int]:
    """Map the labels of `source` to those of `target` by name. For a repeated name, spelling or id decides."""
    target_labels_by_name = _labels_by_name(target)
    pairs = {}
    for name, source_labels in _labels_by_name(source).items():
        target_labels = target_labels_by_name.get(name, [])
        if len(source_labels) == 1 and len(target_labels) == 1:
            pairs[source_labels[0]] = target_labels[0]
            continue
        source_spellings = [source.names[label] for label in source_labels]
        target_spellings = [target.names[label] for label in target_labels]
        spelling_decides = not _has_repeats(source_spellings) and not _has_repeats(target_spellings)
        for source_label in source_labels:
            for target_label in target_labels:
                if spelling_decides:
                    same = source.names[source_label] == target.names[target_label]
                else:
                    same = source.ids[source_label] == target.ids[target_label]
                if same:
                    pairs[source_label] = target_label
    return pairs


def _labels_by_name(labels: Labels) -> dict[str, list[int]]:
    by_name = defaultdict(list)
    for label, name in enumerate(labels.names[1:], 1):
        by_name[name_key(name)].append(label)
    return by_name


def _has_repeats(names: Sequence[str]) -> bool:
    return len(set(names)) < len(names)


def keypoint_order(source: Labels, target: Labels) -> list[int] | None:
    """Return the index in `source` of each keypoint of `target`, by name or position. None if the counts differ."""
    source_names = [name_key(name) for name in source.keypoint_names]
    target_names = [name_key(name) for name in target.keypoint_names]
    if len(source_names) != len(target_names):
        return None
    if set(source_names) == set(target_names) and not _has_repeats(source_names):
        return [source_names.index(name) for name in target_names]
    return list(range(len(source_names)))


def join_datasets(base: Dataset, other: Dataset, origin: Path) -> Dataset:
    """Join two datasets under the labels of `base`, appending the classes that only `other` uses.

    `origin` is the file or folder of `other`, for messages.
    """
    labels, new_label_of = _joined_labels(base, other)
    order = keypoint_order(other.labels, base.labels)
    if order is None and base.num_keypoints and other.num_keypoints:
        count = plural(other.num_keypoints, "keypoint")
        raise ZooError(f"{origin}: has {count}, but the rest of the data has {base.num_keypoints}.")

    def relabel(record: Record) -> Record:
        keypoints = None
        sigmas = None
        if order and record.keypoints is not None:
            keypoints = record.keypoints[:, order]
            if record.sigmas:
                sigmas = tuple(record.sigmas[index] for index in order)
        elif base.num_keypoints:
            keypoints = np.zeros((len(record.labels), base.num_keypoints, 3), np.float32)
        return replace(record, labels=new_label_of[record.labels], keypoints=keypoints, sigmas=sigmas)

    splits = dict(base.splits)
    for split, records in other.splits.items():
        splits[split] = splits.get(split, []) + [relabel(record) for record in records]
    formats = tuple(dict.fromkeys(base.formats + other.formats))
    unlabelled = base.unlabelled + other.unlabelled
    label_files = base.label_files | other.label_files
    return Dataset(labels, splits, base.faults + other.faults, base.flip, formats, unlabelled, label_files)


def has_placeholder_names(labels: Labels) -> bool:
    """Return whether the class names are placeholders: only numbers, or the one class of unnamed objects."""
    names = labels.names[1:]
    return names == (UNNAMED,) or all(re.fullmatch(r"(class_)?\d+", name) for name in names)


def with_class_names(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Replace a dataset's placeholder class names with `names`, if there are as many."""
    old_names = dataset.labels.names[1:]
    if not has_placeholder_names(dataset.labels):
        return dataset
    if len(old_names) != len(names) or set(old_names) == set(names):
        return dataset
    by_number = sorted(old_names, key=lambda name: (len(name), name))  # as text, 10 comes before 2
    new_name_of = dict(zip(by_number, names, strict=True))
    new_names = [new_name_of[name] for name in old_names]
    return replace(dataset, labels=replace(dataset.labels, names=(BACKGROUND, *new_names)))


def _joined_labels(base: Dataset, other: Dataset) -> tuple[Labels, np.ndarray]:
    """Return the classes of both datasets, and a lookup table from `other`'s labels to theirs."""
    pairs = pair_classes(other.labels, base.labels)
    used_labels = set()
    for record in other.records:
        used_labels.update(record.labels.tolist())

    names = list(base.labels.names)
    ids = list(base.labels.ids)
    for label in sorted(used_labels - set(pairs)):
        class_id = other.labels.ids[label]
        if class_id in ids:
            class_id = max(taken or 0 for taken in ids) + 1  # the background's is None
        pairs[label] = len(names)
        names.append(other.labels.names[label])
        ids.append(class_id)
    old_labels = range(len(other.labels.names))
    new_label_of = np.array([pairs.get(label, 0) for label in old_labels], np.int64)
    return replace(base.labels, names=tuple(names), ids=tuple(ids)), new_label_of
