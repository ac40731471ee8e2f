"""The model for a state dict in torchvision's layout, which comes without a description."""

import warnings
from typing import Any

from ..checkpoints.layouts import counts_of, layout_of, level_count, likely_model, models_like, with_counts_of
from ..checkpoints.state_dicts import STEP_COUNTER, State
from ..errors import ZooError
from ..registry.card import Card
from ..registry.settings import AnchorSettings
from ..registry.spec import Spec

# torchvision's default, and its tutorial's for one map, by their levels and their anchors for each cell.
USUAL_ANCHORS = {(5, 3): AnchorSettings.sizes, (1, 15): ((32, 64, 128, 256, 512),)}
NOT_SHOWN = ("anchor_sizes", "aspect_ratios", "aspect_ratios_by_level", "image_mean", "image_std")


def card_for_state(state: State, source: str, named: Card | None, given: dict[str, Any]) -> Card:
    """Read the layers from the tensors. The `named` model and the `given` settings supply what those do not show."""
    layout = layout_of(state)
    is_unusual = layout["backbone"] is not None and not models_like(state)
    if named is None and not is_unusual:
        raise ZooError(
            f"{source} holds bare weights, which do not say what model they are for. {likely_model(state)} "
            "Name it: create_model(NAME, weights=FILE), or NAME --weights FILE."
        )
    if named is not None and not (is_unusual and _is_varied_by(named.spec, layout)):
        _note_what_is_assumed(named.spec, source, named, given)
        return Card.unlabelled(named.name, with_counts_of(state, named.spec))

    settings = named.spec.to_dict() if named else _torchvisions_defaults(state, layout)
    settings.pop("family", None)
    settings |= layout | ({"heads": named.spec.heads} if named else {})
    if len(settings.get("anchor_sizes", ())) != level_count(state) and "anchor_sizes" not in given:
        settings["anchor_sizes"] = _usual_anchors(state, source)
    settings |= {key: given[key] for key in NOT_SHOWN if key in given}
    try:
        spec = with_counts_of(state, Spec.from_dict(settings))
    except ZooError as error:
        raise ZooError(f"{source}: {error}") from None
    _note_what_is_assumed(spec, source, named, given)
    pyramid = "_fpn" if spec.neck.is_pyramid else ""
    return Card.unlabelled(named.name if named else f"{spec.family}rcnn_{spec.backbone.name}{pyramid}", spec)


def _is_varied_by(spec: Spec, layout: dict[str, Any]) -> bool:
    """Tell whether the tensors may be of this model with changes that torchvision's own classes allow."""
    has_plain_parts = spec.neck.name == "fpn" and not spec.box.cascade_iou_thresh and not spec.own_modules
    has_plain_norms = {spec.neck.own_norm, spec.box.own_norm, spec.mask.own_norm} == {"head_norm"}
    is_torchvisions = has_plain_parts and has_plain_norms and spec.anchors.in_whole_pixels and spec.mask.branches == 1
    return is_torchvisions and spec.backbone.name == layout["backbone"]


def _torchvisions_defaults(state: State, layout: dict[str, Any]) -> dict[str, Any]:
    has_live_norms = any(key.startswith("backbone.body.") and key.endswith(STEP_COUNTER) for key in state)
    # MobileNetV3 has an eps of its own, unless it was built for a pyramid.
    has_own_eps = layout["backbone"].startswith("mobilenet_v3") and layout["neck"] == "none"
    return {"backbone_norm": "batch" if has_live_norms else "frozen", "bn_eps": 1e-3 if has_own_eps else 1e-5}


def _usual_anchors(state: State, source: str) -> Any:
    levels, per_cell = level_count(state), counts_of(state).get("anchors_per_cell", 0)
    if (levels, per_cell) not in USUAL_ANCHORS:
        raise ZooError(
            f"{source} has {levels} levels with {per_cell} anchors for each cell, and does not show their sizes. "
            "Give anchor_sizes, and aspect_ratios if you changed them."
        )
    return USUAL_ANCHORS[levels, per_cell]


def _note_what_is_assumed(spec: Spec, source: str, named: Card | None, given: dict[str, Any]) -> None:
    """Warn of the settings that the tensors do not show and the user did not give, and say where each came from."""
    keys = ["anchor_sizes", "aspect_ratios", "image_mean", "image_std", *(f"{head}_pool_size" for head in spec.heads)]
    keys += [] if "fixed_size" in given else ["min_size", "max_size"]
    settings = spec.to_dict()
    by_origin: dict[str, list[str]] = {}
    for key in keys:
        if key in given:
            continue
        origin = "torchvision's defaults"
        if named and named.spec.to_dict()[key] == settings[key]:
            origin = f"the settings of {named.name}"
        by_origin.setdefault(origin, []).append(f"{key} = {settings[key]}")
    if by_origin:
        assumed = ", and ".join(f"these are {origin}: {'; '.join(values)}" for origin, values in by_origin.items())
        warnings.warn(f"{source} holds bare weights, so {assumed}. Pass any that you had changed.", stacklevel=2)
