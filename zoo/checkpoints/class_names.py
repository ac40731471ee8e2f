"""The one place that decides which name and id each of a model's output rows has. Row 0 is the background.

detectron2 and mmdetection give their n-th class the n-th row after it. With torchvision, the user's own Dataset chose
the rows: a category's id, or its place in the list. So there a file may allow two readings, and is then refused.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..registry.card import Card
from ..registry.catalogue import find_labels
from ..registry.labels import BACKGROUND, UNUSED_CLASS, Labels
from ..registry.spec import Spec
from .label_files import LabelFile, read_label_file

SPARE_CLASSES = 1  # many configurations count the background, which then is a class that is never found
# These may also be real classes, so they are the background only where the number of rows says so.
OTHER_BACKGROUND_NAMES = ("background", "_background_", "bg", "unlabeled", "n/a")
ROWS_SHOWN = 3
Reading = dict[int, tuple[str, int]]  # a name and an id for each row that has them


def imported_card(card: Card, stored: Sequence[Any], implied: Sequence[str] = (), implied_by: str = "") -> Card:
    """Gives an imported model its labels.

    `stored` are the lists of names that its checkpoint and configuration hold, the likeliest first. `implied` are those
    of the public data set that the configuration mentions, which people often leave in when they train on their own.
    """
    classes = card.spec.num_classes - 1
    for names in stored:
        names = [names] if isinstance(names, str) else names  # ("cat") was meant to be a tuple
        if isinstance(names, list | tuple) and 0 < len(names) <= classes and all(type(each) is str for each in names):
            return replace(card, labels=_counted_from_0(names, card.spec))
    if implied and 0 <= classes - len(implied) <= SPARE_CLASSES:
        return replace(card, labels=_counted_from_0(implied, card.spec), names_from=implied_by)
    return replace(card, labels=replace(card.labels, ids=(None, *range(classes))))


def without_background(given: Any, num_classes: int) -> list[str]:
    """Gives the names without the background, which torchvision's users list first and others leave out."""
    if isinstance(given, str):
        raise ZooError("label_names must be a list of names.")
    names = [str(name) for name in given]
    first = names[0].lower() if names else ""
    if first == BACKGROUND or (first in OTHER_BACKGROUND_NAMES and len(names) == num_classes):
        return names[1:]
    return names


def renamed(card: Card, names: Sequence[str]) -> Card:
    """Gives the rows after the background these names, in order."""
    return _with_reading(card, _in_order(card, names))


def named_by_file(card: Card, path: Path) -> Card:
    """Gives the card the names, and any ids and keypoint names, of a `--labels` file."""
    file = read_label_file(path)
    if file.ids is None:
        if (
            card.origin != "torchvision"
            and file.names[:1] == [BACKGROUND]
            and len(file.names) == card.spec.num_classes - 1
        ):
            raise ZooError(
                f"{path}: row 1 could be its {BACKGROUND}, trained as a class, or the name after that, with a spare "
                f"row at the end. For the first, write {UNUSED_CLASS} in its place. For the second, delete it."
            )
        file = file._replace(names=without_background(file.names, card.spec.num_classes))
    if not file.names:
        raise ZooError(f"{path}: names no classes.")
    card = _named_by_list(card, file.names, path) if file.ids is None else _named_by_categories(card, file, path)
    if len(file.keypoint_names) == card.spec.num_keypoints:
        card = replace(card, labels=replace(card.labels, keypoint_names=file.keypoint_names, skeleton=file.skeleton))
    return card


def _named_by_list(card: Card, names: list[str], path: Path) -> Card:
    if names == [name for name, _ in _known_rows(card).values()]:
        return card
    _check_count(card, len(names), path)
    in_order = _in_order(card, names)
    if len(names) < card.spec.num_classes - 1 and card.origin == "torchvision":
        _check_against_public_order(card, in_order, path)
        raise _two_readings(card, path, f"in order ({_shown(in_order, {})})", "with unused rows between them")
    return _with_checked_reading(card, in_order, path)


def _named_by_categories(card: Card, file: LabelFile, path: Path) -> Card:
    assert file.ids is not None
    categories = list(zip(file.names, file.ids, strict=True))
    known = _known_rows(card)
    own_names = set(_names(known).values())
    covers_own_names = bool(known) and own_names <= set(file.names)
    if card.origin == "mmdetection" and covers_own_names:
        # It trains on those of the file's categories that it was told of, but in the file's order and not in its own.
        reading = dict(enumerate([each for each in categories if each[0] in own_names], 1))
        _check_count(card, len(reading), path)
        if _names(reading) != _names(known):
            note = f"{path} orders the classes differently from the checkpoint. Its order is used."
            warnings.warn(note, stacklevel=2)
        return _with_reading(card, reading)
    if (covers_own_names or own_names >= set(file.names)) and len(set(file.names)) == len(file.names):
        return _with_ids(card, dict(categories))

    if card.origin != "mmdetection":
        categories.sort(key=lambda category: category[1])
    in_order = dict(enumerate(categories, 1))
    rows = card.spec.num_classes
    by_id = {key: (name, key) for name, key in categories if key}
    fits_by_id = by_id and 0 <= min(file.ids) <= max(file.ids) < rows and not file.has_objects_of_id_0
    if card.origin != "torchvision" or not fits_by_id:
        _check_count(card, len(in_order), path)
        return _with_checked_reading(card, in_order, path)
    if max(by_id) < rows - 1 and by_id != in_order:
        readings = f"in order ({_shown(in_order, by_id)})", f"by their ids ({_shown(by_id, in_order)})"
        raise _two_readings(card, path, *readings)
    if max(by_id) < rows - 1:
        _check_against_public_order(card, by_id, path)
    unused = {row: (UNUSED_CLASS, row) for row in range(1, rows)}
    return _with_checked_reading(card, unused | by_id, path)


def _known_rows(card: Card) -> Reading:
    """Gives the rows whose names are facts: neither stand-ins nor assumed."""
    if card.names_from:
        return {}
    stand_ins = Labels.numbered(card.spec.num_classes).names
    rows = enumerate(zip(card.labels.names, card.labels.ids, strict=True))
    named = {row: (name, key) for row, (name, key) in rows if key is not None and name != stand_ins[row]}
    return {row: entry for row, entry in named.items() if entry[0] != UNUSED_CLASS}


def _in_order(card: Card, names: Sequence[str]) -> Reading:
    """Reads a plain list. The rows keep their ids, unless those were only assumed."""
    ids = card.labels.ids
    if card.origin != "torchvision" and not _known_rows(card):
        ids = _counted_from_0(names, card.spec).ids
    return {row: (name, ids[row] or 0) for row, name in enumerate(names, 1)}


def _counted_from_0(names: Sequence[str], spec: Spec) -> Labels:
    # COCO's and LVIS's classes get their ids there, and others their class numbers.
    for known in map(find_labels, ("coco80", "person", "lvis")):
        if tuple(name.replace("_", " ") for name in names) == known.names[1:]:
            return _filled_up(known, spec)
    return _filled_up(Labels((BACKGROUND, *names), (None, *range(len(names)))), spec)


def _filled_up(labels: Labels, spec: Spec) -> Labels:
    """Adds stand-in names, and unused ids, for the rows beyond those that are named."""
    names = Labels.numbered(spec.num_classes).names[len(labels.names) :]
    first = max(key for key in labels.ids if key is not None) + 1
    filled = replace(labels, names=labels.names + names, ids=(*labels.ids, *range(first, first + len(names))))
    return filled.resized(spec.num_classes, spec.num_keypoints)


def _check_count(card: Card, named: int, path: Path) -> None:
    if named >= card.spec.num_classes:
        raise ZooError(f"{path}: names {named} classes, but the model has {card.spec.num_classes - 1}.")


def _check_against_public_order(card: Card, reading: Reading, path: Path) -> None:
    """Refuses a file that leaves rows unnamed if its classes are COCO's, since they may be in COCO's rows."""
    public = find_labels("coco" if card.origin == "torchvision" else "coco80").names
    if len(public) == card.spec.num_classes and set(_names(reading).values()) <= set(public):
        other = {public.index(name): (name, 0) for name, _ in reading.values()}
        if _names(other) != _names(reading):
            readings = f"in order ({_shown(reading, other)})", f"by COCO's ids ({_shown(other, reading)})"
            raise _two_readings(card, path, *readings)


def _with_checked_reading(card: Card, reading: Reading, path: Path) -> Card:
    # A file may rename the classes. It may not move a name that the checkpoint has to another row.
    known = _known_rows(card)
    own_names = set(_names(known).values())
    if any(name in own_names and _names(known).get(row) != name for row, name in _names(reading).items()):
        raise ZooError(
            f"{path} and the checkpoint disagree. The file says {_shown(reading, known)}, and the checkpoint "
            f"{_shown(known, reading)}. Leave out the file. Or, if the checkpoint is wrong, give label_names."
        )
    classes = card.spec.num_classes - 1
    if len(reading) < classes:
        _check_against_public_order(card, reading, path)
        note = f"{path} names {len(reading)} classes, and the model has {classes}. The rest are numbered."
        warnings.warn(note, stacklevel=2)
    return _with_reading(card, reading)


def _with_reading(card: Card, reading: Reading) -> Card:
    # The rows that the reading leaves out get stand-in names, and ids that no other row has.
    spare_ids = count(max(key for _, key in reading.values()) + 1)
    stand_ins = Labels.numbered(card.spec.num_classes).names
    rows = [reading.get(row) or (stand_ins[row], next(spare_ids)) for row in range(1, len(stand_ins))]
    names, ids = zip((BACKGROUND, None), *rows, strict=True)
    return replace(card, labels=replace(card.labels, names=names, ids=ids), names_from="")


def _with_ids(card: Card, ids: dict[str, int]) -> Card:
    # The classes keep their names and rows. One that `ids` lacks keeps its id too, unless that is now another's.
    own_ids = [key or 0 for key in card.labels.ids]
    spare_ids = count(max(*own_ids, *ids.values()) + 1)
    reading = {}
    for row, name in enumerate(card.labels.names[1:], 1):
        own = next(spare_ids) if name not in ids and own_ids[row] in ids.values() else own_ids[row]
        reading[row] = name, ids.get(name, own)
    return _with_reading(card, reading)


def _names(reading: Reading) -> dict[int, str]:
    return {row: name for row, (name, _) in reading.items()}


def _shown(reading: Reading, other: Reading) -> str:
    """Gives the first few rows in which one reading differs from another."""
    differing = [(row, name) for row, name in sorted(_names(reading).items()) if _names(other).get(row) != name]
    return ", ".join(f"row {row} is {name}" for row, name in differing[:ROWS_SHOWN]) or "no more than that"


def _two_readings(card: Card, path: Path, first: str, second: str) -> ZooError:
    classes = card.spec.num_classes - 1
    return ZooError(
        f"{path}: the model has {classes} rows beside the background, and the file's classes could fill them {first}, "
        f"or {second}. Give a text file of {classes} lines, with {UNUSED_CLASS} for each unused row."
    )
