"""Matching a model's classes to a dataset's."""

import warnings

from ..data.classes import has_placeholder_names, pair_classes
from ..errors import ZooError
from ..registry.labels import Labels
from ..text import plural

MAX_LISTED = 8  # classes in a message


def match_classes(model: Labels, data: Labels) -> dict[int, int]:
    """Map each of the model's labels to the data's label for the same class, where the data has one.

    Classes are matched by name. Those of a model without names are matched by position, or else by category id.
    """
    count = len(model.names)
    if not model.are_placeholders:
        pairs = pair_classes(model, data) or _pair_unnamed_data(model, data)
    elif count == len(data.names):
        pairs = {label: label for label in range(1, count)}
    elif model.ids[1] != 0 and all(key in model.ids for key in data.ids[1:]):  # ids from 0 are only indices
        pairs = {model.ids.index(key): label for label, key in enumerate(data.ids[1:], 1)}
    else:
        raise ZooError(
            f"The model has {plural(count - 1, 'class', 'classes')} and the data has {len(data.names) - 1}. The "
            "model's classes have no names, and their ids are not the data's. Name them with --labels, or "
            "label_names in Python."
        )
    if not pairs:
        raise ZooError(
            f"The model and the data share no class. The model has {_first_names(model)}; "
            f"the data has {_first_names(data)}."
        )
    if model.are_placeholders and not data.are_placeholders and len(pairs) > 1:
        first_pairs = list(pairs.items())[:MAX_LISTED]
        mapping = ", ".join(f"row {row} as {data.names[label]}" for row, label in first_pairs)
        warnings.warn(
            f"The model's classes have no names, so it is scored with {mapping}. "
            "Name them with --labels, or label_names in Python.",
            stacklevel=2,
        )
    return pairs


def _pair_unnamed_data(model: Labels, data: Labels) -> dict[int, int]:
    """Pair the classes of data without names: a lone one with a lone one, and several if they have the same ids."""
    is_lone = len(model.names) == len(data.names) == 2
    if not has_placeholder_names(data) or not (is_lone or model.ids == data.ids):
        return {}
    warnings.warn(f"The data's classes have no names, so they are scored as {_first_names(model)}.", stacklevel=3)
    return {label: label for label in range(1, len(model.names))}


def _first_names(labels: Labels) -> str:
    names = labels.names[1:]
    listed = ", ".join(names[:MAX_LISTED])
    return f"{listed} and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else listed
