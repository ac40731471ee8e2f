"""Apply the keywords of `create_model` to a model's metadata."""

import os
import warnings
from pathlib import Path
from typing import Any

from ..checkpoints.class_names import strip_background, with_class_names, with_label_file
from ..errors import ZooError
from ..registry.bounds import override_with_bounds
from ..registry.metadata import Metadata
from ..registry.settings import anchor_settings
from ..registry.spec import Spec

MAX_MIN_SIZE = 8192  # at which one level of a pyramid takes 6 GB


def normalise_keywords(overrides: dict[str, Any]) -> dict[str, Any]:
    """Drop or translate the keywords that only torchvision's model builders have."""
    settings = {key: value for key, value in overrides.items() if value is not None}  # torchvision's "not given"
    settings.pop("progress", None)
    if settings.pop("weights_backbone", None) or settings.pop("pretrained_backbone", None):
        raise ZooError(
            "weights_backbone and pretrained_backbone are not supported: `weights` includes the backbone's. To start "
            "from ImageNet weights, describe the architecture in a YAML file, and pass that as the model."
        )
    if generator := settings.pop("rpn_anchor_generator", None):
        settings |= anchor_settings(generator.sizes, generator.aspect_ratios)
    return settings


def overridden(metadata: Metadata, overrides: dict[str, Any]) -> Metadata:
    """Return the metadata with the user's settings, and with the class names from `labels` or `label_names`."""
    settings = normalise_keywords(overrides)
    label_file = settings.pop("labels", None)
    if label_file is not None:
        if not isinstance(label_file, str | os.PathLike) or "label_names" in settings:
            raise ZooError("labels names a file, and label_names is a list of names. Give one of the two.")
    names = None
    if label_names := settings.pop("label_names", None):
        names = strip_background(label_names, settings.get("num_classes", metadata.spec.num_classes))
        settings.setdefault("num_classes", len(names) + 1)
        if settings["num_classes"] != len(names) + 1:
            raise ZooError("label_names must be a list of num_classes - 1 names: the background needs none.")

    spec = override_with_bounds(metadata.spec, settings)
    if "min_size" in settings or "max_size" in settings:
        _check_size(spec, metadata.spec, settings)
    metadata = metadata.with_spec(spec)
    if names:
        return with_class_names(metadata, names)
    if label_file is not None:
        return with_label_file(metadata, Path(label_file))
    return metadata


def _check_size(spec: Spec, old_spec: Spec, settings: dict[str, Any]) -> None:
    """Reject or warn about a `min_size` or `max_size` in the user's `settings` that is too large or has no effect."""
    min_size, max_size = spec.transform.min_size, spec.transform.max_size
    is_changed = (min_size, max_size) != (old_spec.transform.min_size, old_spec.transform.max_size)
    is_overruled = spec.transform.fixed_size or not spec.transform.resize
    sets_resize_mode = "fixed_size" in settings or "resize" in settings
    if is_changed and is_overruled and not sets_resize_mode:
        raise ZooError(
            "min_size and max_size would have no effect, since this model has a fixed_size or resize = false."
        )
    if max(min_size) > MAX_MIN_SIZE:
        raise ZooError(f"min_size may be up to {MAX_MIN_SIZE}. To look at a large image in full, use --tile or tile=.")
    if min_size[-1] > max_size and "max_size" not in settings:
        warnings.warn(
            f"min_size={min_size[-1]} has no effect, since max_size is {max_size} and decides: the long side is never "
            "resized beyond it. Raise max_size too.",
            stacklevel=2,
        )
