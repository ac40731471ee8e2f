"""Infer the model for a state dict in torchvision's layout, which has no metadata."""

import warnings
from typing import Any

from ..checkpoints.layouts import (
    count_levels,
    infer_counts,
    layout_of,
    matching_models,
    suggest_model,
    with_inferred_counts,
)
from ..checkpoints.state_dicts import NUM_BATCHES_TRACKED, State
from ..errors import ZooError
from ..registry.metadata import Metadata
from ..registry.settings import AnchorSettings
from ..registry.spec import Spec
from ..text import plural

# By (levels, anchors per cell): torchvision's default sizes, and those of its tutorial for a single feature map.
DEFAULT_ANCHORS = {(5, 3): AnchorSettings.sizes, (1, 15): ((32, 64, 128, 256, 512),)}
NOT_INFERABLE = ("anchor_sizes", "aspect_ratios", "aspect_ratios_by_level", "image_mean", "image_std")


def infer_metadata(state: State, source: str, named: Metadata | None, overrides: dict[str, Any]) -> Metadata:
    """Infer the layers from the tensors. The `named` model and the user's `overrides` supply the other settings."""
    layout = layout_of(state)
    is_outside_catalogue = layout["backbone"] is not None and not matching_models(state)
    if named is None and not is_outside_catalogue:
        raise ZooError(
            f"{source} holds bare weights, which do not say what model they are for. {suggest_model(state)} "
            "Name it: create_model(NAME, weights=FILE), or NAME --weights FILE."
        )
    if named is not None and not (is_outside_catalogue and _may_be_variant_of(named.spec, layout)):
        _warn_about_assumptions(named.spec, source, named, overrides)
        return Metadata.unlabelled(named.name, with_inferred_counts(state, named.spec))

    settings = named.spec.to_dict() if named else _torchvision_defaults(state, layout)
    settings.pop("family", None)
    settings |= layout
    if named:
        settings["heads"] = named.spec.heads
        settings["rotated_boxes"] = named.spec.geometry.is_rotated
    anchors_fit = len(settings.get("anchor_sizes", ())) == count_levels(state)
    if not anchors_fit and "anchor_sizes" not in overrides:
        settings["anchor_sizes"] = _default_anchors(state, source)
    settings |= {key: overrides[key] for key in NOT_INFERABLE if key in overrides}
    try:
        spec = with_inferred_counts(state, Spec.from_dict(settings))
    except ZooError as error:
        raise ZooError(f"{source}: {error}") from None
    _warn_about_assumptions(spec, source, named, overrides)
    suffix = "_fpn" if spec.neck.is_pyramid else ""
    name = named.name if named else f"{spec.family}rcnn_{spec.backbone.name}{suffix}"
    return Metadata.unlabelled(name, spec)


def _may_be_variant_of(spec: Spec, layout: dict[str, Any]) -> bool:
    """Return whether the layout may be this model's, with changes that torchvision's own classes allow."""
    head_norms = {spec.neck.own_norm, spec.box.own_norm, spec.mask.own_norm}
    return (
        spec.backbone.name == layout["backbone"]
        and spec.neck.name == "fpn"
        and not spec.box.cascade_iou_thresh
        and not spec.own_modules
        and head_norms == {"head_norm"}
        and spec.anchors.in_whole_pixels
        and spec.mask.branches == 1
    )


def _torchvision_defaults(state: State, layout: dict[str, Any]) -> dict[str, Any]:
    # FrozenBatchNorm2d has no counter.
    has_batch_norm = any(key.startswith("backbone.body.") and key.endswith(NUM_BATCHES_TRACKED) for key in state)
    # MobileNetV3 has a larger eps, unless it was built for an FPN.
    has_larger_eps = layout["backbone"].startswith("mobilenet_v3") and layout["neck"] == "none"
    return {"backbone_norm": "batch" if has_batch_norm else "frozen", "bn_eps": 1e-3 if has_larger_eps else 1e-5}


def _default_anchors(state: State, source: str) -> Any:
    levels = count_levels(state)
    per_cell = infer_counts(state).get("anchors_per_cell", 0)
    if (levels, per_cell) not in DEFAULT_ANCHORS:
        raise ZooError(
            f"{source} has {plural(levels, 'level')} with {plural(per_cell, 'anchor')} for each cell, and does not "
            "record their sizes. Give anchor_sizes, and aspect_ratios if you changed them, as keywords or with --set."
        )
    return DEFAULT_ANCHORS[levels, per_cell]


def _warn_about_assumptions(spec: Spec, source: str, named: Metadata | None, overrides: dict[str, Any]) -> None:
    """Warn about the settings that neither the tensors nor the user specify, and say where each came from."""
    keys = ["anchor_sizes", "aspect_ratios", "image_mean", "image_std"]
    keys += [f"{head}_pool_size" for head in spec.heads]
    if "fixed_size" not in overrides:
        keys += ["min_size", "max_size"]
    settings = spec.to_dict()
    by_origin: dict[str, list[str]] = {}
    for key in keys:
        if key in overrides:
            continue
        origin = "torchvision's defaults"
        if named and named.spec.to_dict()[key] == settings[key]:
            origin = f"the settings of {named.name}"
        by_origin.setdefault(origin, []).append(f"{key} = {settings[key]}")
    if by_origin:
        clauses = [f"these are {origin}: {'; '.join(values)}" for origin, values in by_origin.items()]
        warnings.warn(
            f"{source} holds bare weights, so {', and '.join(clauses)}. If you trained with other values, pass them "
            "as keywords or with --set.",
            stacklevel=2,
        )
