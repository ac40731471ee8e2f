"""Class and keypoint names: making labels, pairing two sets of them, and joining data sets."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError
from ..registry.labels import BACKGROUND, Labels
from .records import Dataset, Record
from .values import name_key, to_number

MAX_KEYPOINTS = 1000
UNNAMED = "object"  # the class of labels that name none
WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")  # as in leftEye and LHip
SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def make_labels(
    names: Mapping[int, str], keypoint_names: Sequence[str] = (), skeleton: Sequence[tuple[int, int]] = ()
) -> Labels:
    """Gives the labels for these classes, in order of id."""
    ids = sorted(names)
    class_names = [names[class_id] for class_id in ids]
    return Labels((BACKGROUND, *class_names), (None, *ids), tuple(keypoint_names), tuple(skeleton))


def flip_from_names(names: Sequence[str]) -> tuple[int, ...] | None:
    """Pairs `left_eye` with `right_eye`, and `LHip` with `RHip`. None if there is no pair, or a side lacks its twin."""
    keys = [WORD_BREAK.sub(" ", name).lower() for name in names]
    twins = [SIDE.sub(lambda side: OTHER_SIDE[side[0]], key) for key in keys]
    if twins == keys or _has_repeats(keys) or set(twins) != set(keys):
        return None
    return tuple(keys.index(twin) for twin in twins)


def checked_sigmas(file: Path, values: Any, count: int) -> tuple[float, ...] | None:
    if not values or not count:
        return None
    sigmas = [to_number(value) for value in values] if isinstance(values, list) else []
    if len(sigmas) != count or not all(sigma > 0 for sigma in sigmas):
        raise ZooError(f"{file}: the keypoint sigmas must be {count} positive numbers.")
    return tuple(sigmas)


def pair_classes(source: Labels, target: Labels) -> dict[int, int]:
    """Pairs the labels of `source` with those of `target` by name. For a repeated name, spelling or id decides."""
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
    """Gives the index in `source` of each keypoint of `target`, by name or position. None if the counts differ."""
    source_names = [name_key(name) for name in source.keypoint_names]
    target_names = [name_key(name) for name in target.keypoint_names]
    if len(source_names) != len(target_names):
        return None
    if set(source_names) == set(target_names) and not _has_repeats(source_names):
        return [source_names.index(name) for name in target_names]
    return list(range(len(source_names)))


def join_datasets(base: Dataset, other: Dataset, origin: Path) -> Dataset:
    """Joins two data sets under the labels of `base`. Classes that only `other` uses are added at the end."""
    labels, new_label_of = _joined_labels(base, other)
    order = keypoint_order(other.labels, base.labels)
    if order is None and base.num_keypoints and other.num_keypoints:
        raise ZooError(f"{origin}: has {other.num_keypoints} keypoints, but the rest has {base.num_keypoints}.")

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


def has_stand_in_names(labels: Labels) -> bool:
    """Tell whether a data set's classes are only numbered, or are the one class of labels that name none."""
    names = labels.names[1:]
    return names == (UNNAMED,) or all(re.fullmatch(r"(class_)?\d+", name) for name in names)


def with_class_names(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Give these names to the classes of a data set that has as many, and only stand-in names for them."""
    own = dataset.labels.names[1:]
    if not has_stand_in_names(dataset.labels) or len(own) != len(names) or set(own) == set(names):
        return dataset
    by_number = sorted(own, key=lambda name: (len(name), name))  # as text, 10 comes before 2
    name_of = dict(zip(by_number, names, strict=True))
    return replace(dataset, labels=replace(dataset.labels, names=(BACKGROUND, *(name_of[name] for name in own))))


def _joined_labels(base: Dataset, other: Dataset) -> tuple[Labels, np.ndarray]:
    """Gives the classes of both, and what each of `other`'s labels becomes among them."""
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
    new_label_of = np.array([pairs.get(label, 0) for label in range(len(other.labels.names))], np.int64)
    return replace(base.labels, names=tuple(names), ids=tuple(ids)), new_label_of
