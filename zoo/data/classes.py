"""Class and keypoint names: making labels, pairing two sets of them, and joining data sets."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..catalogue.labels import BACKGROUND, Labels
from ..errors import ZooError
from .building import number
from .records import Dataset, Record
from .text import fold

SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def make_labels(
    names: Mapping[int, str], keypoint_names: Sequence[str] = (), skeleton: Sequence[tuple[int, int]] = ()
) -> Labels:
    """Classes in order of id."""
    ids = sorted(names)
    return Labels((BACKGROUND, *(names[i] for i in ids)), (None, *ids), tuple(keypoint_names), tuple(skeleton))


def flip_from_names(names: Sequence[str]) -> tuple[int, ...] | None:
    """Pairs `left_eye` with `right_eye`, and `LHip` with `RHip`. None if there is no pair, or a side lacks its twin."""
    keys = [re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name).lower() for name in names]
    twins = [SIDE.sub(lambda side: OTHER_SIDE[side[0]], key) for key in keys]
    if twins == keys or len(set(keys)) < len(keys) or set(twins) != set(keys):
        return None
    return tuple(keys.index(twin) for twin in twins)


def checked_sigmas(file: Path, values: Any, count: int) -> tuple[float, ...] | None:
    if not values or not count:
        return None
    sigmas = tuple(map(number, values)) if isinstance(values, list) else ()
    if len(sigmas) != count or not all(sigma > 0 for sigma in sigmas):
        raise ZooError(f"{file}: the keypoint sigmas must be {count} positive numbers.")
    return sigmas


def pair_classes(source: Labels, target: Labels) -> dict[int, int]:
    """`source`'s labels as `target`'s, by name. Where a name is used twice, its exact spelling or its id decides."""
    groups: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, labels in enumerate((source, target)):
        for label, name in enumerate(labels.names[1:], 1):
            groups[fold(name)][side].append(label)
    pairs = {}
    for ours, theirs in groups.values():
        spelt_apart = all(
            len({x.names[i] for i in found}) == len(found) for x, found in ((source, ours), (target, theirs))
        )
        for a in ours:
            for b in theirs:
                same = source.names[a] == target.names[b] if spelt_apart else source.ids[a] == target.ids[b]
                if same or len(ours) == len(theirs) == 1:
                    pairs[a] = b
    return pairs


def keypoint_order(source: Labels, target: Labels) -> list[int] | None:
    """The index in `source` of each of `target`'s joints: by name, or else by position. None if the counts differ."""
    ours, theirs = ([fold(name) for name in labels.keypoint_names] for labels in (source, target))
    if len(ours) != len(theirs):
        return None
    by_name = set(ours) == set(theirs) and len(set(ours)) == len(ours)
    return [ours.index(name) for name in theirs] if by_name else list(range(len(ours)))


def join(base: Dataset, other: Dataset, origin: Path) -> Dataset:
    """Both, under `base`'s labels. Classes that only `other`, read from `origin`, uses are added at the end."""
    pairs, names, ids = pair_classes(other.labels, base.labels), list(base.labels.names), list(base.labels.ids)
    for label in sorted({label for record in other.records for label in record.labels.tolist()} - set(pairs)):
        pairs[label] = len(names)
        names.append(other.labels.names[label])
        ids.append(max(i or 0 for i in ids) + 1 if other.labels.ids[label] in ids else other.labels.ids[label])
    table = np.array([pairs.get(label, 0) for label in range(len(other.labels.names))], np.int64)

    order = keypoint_order(other.labels, base.labels)
    if order is None and base.num_keypoints and other.num_keypoints:
        raise ZooError(f"{origin}: has {other.num_keypoints} keypoints, but the rest has {base.num_keypoints}.")

    def relabel(record: Record) -> Record:
        keypoints = np.zeros((len(record.labels), base.num_keypoints, 3), np.float32) if base.num_keypoints else None
        sigmas = None
        if order and record.keypoints is not None:
            keypoints = record.keypoints[:, order]
            sigmas = record.sigmas and tuple(record.sigmas[index] for index in order)
        return replace(record, labels=table[record.labels], keypoints=keypoints, sigmas=sigmas)

    splits = dict(base.splits)
    for split, records in other.splits.items():
        splits[split] = splits.get(split, []) + [relabel(record) for record in records]
    return Dataset(
        replace(base.labels, names=tuple(names), ids=tuple(ids)), splits, base.faults + other.faults, base.flip
    )
