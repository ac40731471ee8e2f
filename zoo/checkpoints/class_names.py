"""Decide the class name and category id of each row of a model's classifier. Row 0 is the background.

detectron2 and mmdetection put their n-th class in the n-th row after the background. With torchvision, the user's own
Dataset chose the rows: by category id, or by position in the list. A label file may then fit in two ways, and is
rejected as ambiguous.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..registry.catalogue import find_labels
from ..registry.labels import BACKGROUND, UNUSED_CLASS, Labels
from ..registry.metadata import Metadata
from ..registry.spec import Spec
from ..text import plural
from .label_files import LabelFile, read_label_file

SPARE_CLASSES = 1  # many configurations count the background, which then is a class that is never detected
# These may also be real classes, so they are the background only where the number of rows says so.
OTHER_BACKGROUND_NAMES = ("background", "_background_", "bg", "unlabeled", "n/a")
ROWS_SHOWN = 3
RowMapping = dict[int, tuple[str, int]]  # row -> (class name, category id)


def with_imported_labels(
    metadata: Metadata, stored: Sequence[Any], implied: Sequence[str] = (), implied_by: str = ""
) -> Metadata:
    """Return the metadata of an imported model with its class names and ids.

    `stored` holds the lists of names from its checkpoint and configuration, the most reliable first. `implied` holds
    the classes of the public dataset `implied_by`, which people often leave in a configuration for their own data.
    """
    num_foreground = metadata.spec.num_classes - 1
    for names in stored:
        if isinstance(names, str):  # ("cat") was meant to be a tuple
            names = [names]
        is_name_list = isinstance(names, list | tuple) and all(type(name) is str for name in names)
        if is_name_list and 0 < len(names) <= num_foreground:
            return replace(metadata, labels=_zero_based_labels(names, metadata.spec))
    if implied and 0 <= num_foreground - len(implied) <= SPARE_CLASSES:
        return replace(metadata, labels=_zero_based_labels(implied, metadata.spec), names_from=implied_by)
    ids = (None, *range(num_foreground))
    return replace(metadata, labels=replace(metadata.labels, ids=ids))


def strip_background(label_names: Any, num_classes: int) -> list[str]:
    """Return the names without the background, which torchvision's users list first and others leave out."""
    if isinstance(label_names, str):
        raise ZooError("label_names must be a list of names.")
    names = [str(name) for name in label_names]
    first = names[0].lower() if names else ""
    if first == BACKGROUND or (first in OTHER_BACKGROUND_NAMES and len(names) == num_classes):
        return names[1:]
    return names


def with_class_names(metadata: Metadata, names: Sequence[str]) -> Metadata:
    """Return the metadata with these names for the rows after the background, in order."""
    return _apply_mapping(metadata, _map_in_order(metadata, names))


def with_label_file(metadata: Metadata, path: Path) -> Metadata:
    """Return the metadata with the class names of a `--labels` file, and with its ids and keypoint names, if any."""
    file = read_label_file(path)
    num_classes = metadata.spec.num_classes
    if file.ids is None:
        may_be_trained_class = file.names[:1] == [BACKGROUND] and len(file.names) == num_classes - 1
        if may_be_trained_class and metadata.origin != "torchvision":
            raise ZooError(
                f"{path}: row 1 could be its {BACKGROUND}, trained as a class, or the name after that, with a spare "
                f"row at the end. For the first, write {UNUSED_CLASS} in its place. For the second, delete it."
            )
        file = file._replace(names=strip_background(file.names, num_classes))
    if not file.names:
        raise ZooError(f"{path}: names no classes.")

    if file.ids is None:
        metadata = _with_name_list(metadata, file.names, path)
    else:
        metadata = _with_categories(metadata, file, path)
    if len(file.keypoint_names) == metadata.spec.num_keypoints:
        labels = replace(metadata.labels, keypoint_names=file.keypoint_names, skeleton=file.skeleton)
        metadata = replace(metadata, labels=labels)
    return metadata


def _with_name_list(metadata: Metadata, names: list[str], path: Path) -> Metadata:
    """Assign a plain list of names to the rows in order, unless a list that is too short could fit in other ways."""
    if names == [name for name, _ in _known_rows(metadata).values()]:
        return metadata
    _check_count(metadata, len(names), path)
    in_order = _map_in_order(metadata, names)
    if len(names) < metadata.spec.num_classes - 1 and metadata.origin == "torchvision":
        _check_against_coco_order(metadata, in_order, path)
        first_rows = _describe_difference(in_order, {})
        raise _ambiguity_error(metadata, path, f"in order ({first_rows})", "with unused rows between them")
    return _check_and_apply_mapping(metadata, in_order, path)


def _with_categories(metadata: Metadata, file: LabelFile, path: Path) -> Metadata:
    """Assign a file's categories to rows: by name if the checkpoint has names, otherwise in order or by id."""
    assert file.ids is not None
    categories = list(zip(file.names, file.ids, strict=True))
    known = _known_rows(metadata)
    known_names = set(_names(known).values())
    file_names = set(file.names)
    has_all_known_names = bool(known) and known_names <= file_names
    if metadata.origin == "mmdetection" and has_all_known_names:
        # mmdetection trains on the categories that its configuration lists, but in the annotation file's order.
        trained = [(name, category_id) for name, category_id in categories if name in known_names]
        mapping = dict(enumerate(trained, 1))
        _check_count(metadata, len(mapping), path)
        if _names(mapping) != _names(known):
            message = f"{path} orders the classes differently from the checkpoint. Its order is used."
            warnings.warn(message, stacklevel=2)
        return _apply_mapping(metadata, mapping)
    has_unique_names = len(file_names) == len(file.names)
    if has_unique_names and (has_all_known_names or file_names <= known_names):
        return _with_ids(metadata, dict(categories))

    # Names do not decide. The other projects number the rows in order, and torchvision's users may also use the ids.
    if metadata.origin != "mmdetection":
        categories.sort(key=lambda category: category[1])
    num_rows = metadata.spec.num_classes
    in_order = dict(enumerate(categories, 1))
    by_id = {category_id: (name, category_id) for name, category_id in categories if category_id}
    ids_are_rows = min(file.ids) >= 0 and max(file.ids) < num_rows
    fits_by_id = by_id and ids_are_rows and not file.has_objects_of_id_0
    if metadata.origin != "torchvision" or not fits_by_id:
        _check_count(metadata, len(in_order), path)
        return _check_and_apply_mapping(metadata, in_order, path)

    if max(by_id) < num_rows - 1:  # the last row is unused, so the ids may not be what chose the rows
        if by_id != in_order:
            first = f"in order ({_describe_difference(in_order, by_id)})"
            second = f"by their ids ({_describe_difference(by_id, in_order)})"
            raise _ambiguity_error(metadata, path, first, second)
        _check_against_coco_order(metadata, by_id, path)
    unused = {row: (UNUSED_CLASS, row) for row in range(1, num_rows)}
    return _check_and_apply_mapping(metadata, unused | by_id, path)


def _known_rows(metadata: Metadata) -> RowMapping:
    """Return the rows whose names are certain: neither placeholders nor assumed from a dataset's name."""
    if metadata.names_from:
        return {}
    labels = metadata.labels
    placeholders = Labels.numbered(metadata.spec.num_classes).names
    known = {}
    for row, (name, category_id) in enumerate(zip(labels.names, labels.ids, strict=True)):
        if category_id is not None and name not in (placeholders[row], UNUSED_CLASS):
            known[row] = name, category_id
    return known


def _map_in_order(metadata: Metadata, names: Sequence[str]) -> RowMapping:
    """Assign names to rows 1, 2 and so on. The rows keep their ids, unless those were only assumed."""
    ids = metadata.labels.ids
    if metadata.origin != "torchvision" and not _known_rows(metadata):
        ids = _zero_based_labels(names, metadata.spec).ids
    return {row: (name, ids[row] or 0) for row, name in enumerate(names, 1)}


def _zero_based_labels(names: Sequence[str], spec: Spec) -> Labels:
    """Return labels with ids that count from 0, or with the official ids if the classes are COCO's or LVIS's."""
    spaced_names = tuple(name.replace("_", " ") for name in names)
    for public in map(find_labels, ("coco80", "person", "lvis")):
        if spaced_names == public.names[1:]:
            return _pad_labels(public, spec)
    labels = Labels((BACKGROUND, *names), (None, *range(len(names))))
    return _pad_labels(labels, spec)


def _pad_labels(labels: Labels, spec: Spec) -> Labels:
    """Add placeholder names and unused ids for the rows after the named ones."""
    placeholders = Labels.numbered(spec.num_classes).names[len(labels.names) :]
    first_id = max(category_id for category_id in labels.ids if category_id is not None) + 1
    spare_ids = range(first_id, first_id + len(placeholders))
    padded = replace(labels, names=labels.names + placeholders, ids=(*labels.ids, *spare_ids))
    return padded.resized(spec.num_classes, spec.num_keypoints)


def _check_count(metadata: Metadata, num_names: int, path: Path) -> None:
    num_foreground = metadata.spec.num_classes - 1
    if num_names > num_foreground:
        raise ZooError(f"{path}: names {plural(num_names, 'class', 'classes')}, but the model has {num_foreground:,}.")


def _check_against_coco_order(metadata: Metadata, mapping: RowMapping, path: Path) -> None:
    """Reject a file that leaves rows unnamed if its classes are COCO's, since they may be in COCO's rows."""
    coco_names = find_labels("coco" if metadata.origin == "torchvision" else "coco80").names
    names = _names(mapping)
    if len(coco_names) != metadata.spec.num_classes or not set(names.values()) <= set(coco_names):
        return
    as_in_coco = {coco_names.index(name): (name, 0) for name in names.values()}
    if _names(as_in_coco) != names:
        first = f"in order ({_describe_difference(mapping, as_in_coco)})"
        second = f"by COCO's ids ({_describe_difference(as_in_coco, mapping)})"
        raise _ambiguity_error(metadata, path, first, second)


def _check_and_apply_mapping(metadata: Metadata, mapping: RowMapping, path: Path) -> Metadata:
    """Apply a file's mapping, and warn if it leaves rows unnamed.

    A file may rename the classes. It may not move a name that the checkpoint has to another row.
    """
    known = _known_rows(metadata)
    name_by_row = _names(known)
    known_names = set(name_by_row.values())
    for row, name in _names(mapping).items():
        if name in known_names and name_by_row.get(row) != name:
            raise ZooError(
                f"{path} and the checkpoint disagree. The file says {_describe_difference(mapping, known)}, and the "
                f"checkpoint {_describe_difference(known, mapping)}. Leave out the file. Or, if the checkpoint is "
                "wrong, list the names with label_names= or --set label_names=[...]."
            )
    num_foreground = metadata.spec.num_classes - 1
    if len(mapping) < num_foreground:
        _check_against_coco_order(metadata, mapping, path)
        named = plural(len(mapping), "class", "classes")
        warnings.warn(
            f"{path} names {named}, and the model has {num_foreground:,}. The rest are numbered.", stacklevel=2
        )
    return _apply_mapping(metadata, mapping)


def _apply_mapping(metadata: Metadata, mapping: RowMapping) -> Metadata:
    # The rows that the mapping leaves out get placeholder names, and ids that no other row has.
    spare_ids = count(max(category_id for _, category_id in mapping.values()) + 1)
    placeholders = Labels.numbered(metadata.spec.num_classes).names
    rows = []
    for row in range(1, len(placeholders)):
        rows.append(mapping.get(row) or (placeholders[row], next(spare_ids)))
    names, ids = zip((BACKGROUND, None), *rows, strict=True)
    labels = replace(metadata.labels, names=names, ids=ids)
    return replace(metadata, labels=labels, names_from="")


def _with_ids(metadata: Metadata, id_by_name: dict[str, int]) -> Metadata:
    """Change only the ids. A class that `id_by_name` lacks keeps its id, unless another class now has it."""
    old_ids = [category_id or 0 for category_id in metadata.labels.ids]
    spare_ids = count(max(*old_ids, *id_by_name.values()) + 1)
    mapping = {}
    for row, name in enumerate(metadata.labels.names[1:], 1):
        if name in id_by_name:
            mapping[row] = name, id_by_name[name]
        elif old_ids[row] in id_by_name.values():
            mapping[row] = name, next(spare_ids)
        else:
            mapping[row] = name, old_ids[row]
    return _apply_mapping(metadata, mapping)


def _names(mapping: RowMapping) -> dict[int, str]:
    return {row: name for row, (name, _) in mapping.items()}


def _describe_difference(mapping: RowMapping, other: RowMapping) -> str:
    """Describe the first few rows in which `mapping` differs from `other`, as in "row 1 is cat, row 2 is dog"."""
    other_names = _names(other)
    rows = sorted(_names(mapping).items())
    differences = [f"row {row} is {name}" for row, name in rows if other_names.get(row) != name]
    return ", ".join(differences[:ROWS_SHOWN]) or "no more than that"


def _ambiguity_error(metadata: Metadata, path: Path, first: str, second: str) -> ZooError:
    """Return the error for a file that fits the rows in two ways, which `first` and `second` describe."""
    num_foreground = metadata.spec.num_classes - 1
    return ZooError(
        f"{path}: the model has {plural(num_foreground, 'output row')} besides the background, and the file's classes "
        f"could fill them {first}, or {second}. Give a text file of {plural(num_foreground, 'line')}, with "
        f"{UNUSED_CLASS} for each unused row."
    )
