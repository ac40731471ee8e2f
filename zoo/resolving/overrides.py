"""Apply the keywords of `create_model` to a card."""

import os
import warnings
from pathlib import Path
from typing import Any

from ..checkpoints.class_names import named_by_file, renamed, without_background
from ..errors import ZooError
from ..registry.bounds import with_keywords
from ..registry.card import Card
from ..registry.settings import anchor_settings
from ..registry.spec import Spec

MAX_MIN_SIZE = 8192  # at which one level of a pyramid takes 6 GB


def plain_keywords(overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords without those that only torchvision's builders have."""
    settings = {key: value for key, value in overrides.items() if value is not None}  # torchvision's "not given"
    settings.pop("progress", None)
    if settings.pop("weights_backbone", None) or settings.pop("pretrained_backbone", None):
        raise ZooError(
            "The backbone's weights come with `weights`. To start from ImageNet's, name a YAML file of your own."
        )
    if generator := settings.pop("rpn_anchor_generator", None):
        settings |= anchor_settings(generator.sizes, generator.aspect_ratios)
    return settings


def overridden(card: Card, overrides: dict[str, Any]) -> Card:
    settings = plain_keywords(overrides)
    label_file = settings.pop("labels", None)
    if label_file is not None and (not isinstance(label_file, str | os.PathLike) or "label_names" in settings):
        raise ZooError("labels names a file, and label_names is a list of names. Give one of the two.")
    names = None
    if given_names := settings.pop("label_names", None):
        names = without_background(given_names, settings.get("num_classes", card.spec.num_classes))
        if settings.setdefault("num_classes", len(names) + 1) != len(names) + 1:
            raise ZooError("label_names must be a list of num_classes - 1 names: the background needs none.")
    spec = with_keywords(card.spec, settings)
    if "min_size" in settings or "max_size" in settings:
        _check_size(spec, card.spec, settings)
    card = card.with_spec(spec)
    if names:
        return renamed(card, names)
    return card if label_file is None else named_by_file(card, Path(label_file))


def _check_size(spec: Spec, before: Spec, settings: dict[str, Any]) -> None:
    min_size, max_size = spec.transform.min_size, spec.transform.max_size
    is_changed = (min_size, max_size) != (before.transform.min_size, before.transform.max_size)
    is_overruled = spec.transform.fixed_size or not spec.transform.resize
    if is_changed and is_overruled and not {"fixed_size", "resize"} & set(settings):
        raise ZooError(
            "min_size and max_size would have no effect, since this model has a fixed_size or resize = false."
        )
    if max(min_size) > MAX_MIN_SIZE:
        raise ZooError(f"min_size may be up to {MAX_MIN_SIZE}. To look at a large image in full, use tiles.")
    if min_size[-1] > max_size and "max_size" not in settings:
        warnings.warn(
            f"min_size={min_size[-1]} has no effect, since max_size is {max_size} and decides: the long side is never "
            "resized beyond it. Raise max_size too.",
            stacklevel=2,
        )
