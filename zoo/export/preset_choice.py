"""Resolve a preset's name or file, and the user's options, into a complete `Preset`."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..errors import ZooError, unknown
from ..files import PathLike
from ..formats import Backend, backends
from ..registry.catalogue import is_yaml
from ..registry.checks import checked
from ..registry.presets import AXES, MAX_NMS_BOXES, Interface, Preset
from ..registry.spec import Spec
from ..text_files import read_yaml
from .preset_support import check_preset, interface_support

# The default NMS bounds of an edge file. docs/speed.md has the measurements behind them.
NMS_ROUNDS = 32
CANDIDATES_PER_PROPOSAL = 2
MIN_CANDIDATES = 1000


def resolve_preset(preset: PathLike | None, spec: Spec, format: str, **choices: Any) -> Preset:
    """Return the preset of a name or YAML file, with `choices` overriding its fields.

    Without a preset, the axes that `choices` sets are fixed and the others are dynamic.
    """
    backend = backends()[format]
    overrides = {key: value for key, value in choices.items() if value is not None}
    default_target = backend.targets[0]
    if default_target:
        overrides.setdefault("target", default_target)
    built_in = read_yaml(Path(__file__).with_name("presets.yaml"))
    if preset is None:
        fixed_axes = {axis: "fixed" for axis in AXES if axis in overrides}
        axes = _default_axes(overrides.get("target")) | fixed_axes
        preset = next(name for name, entry in built_in.items() if entry == axes)
    if not is_yaml(preset):
        if preset not in built_in:
            raise unknown("preset", preset, built_in)
        return _merge(str(preset), built_in[str(preset)], overrides, spec, backend)
    entry = read_yaml(preset)
    try:
        return _merge(Path(preset).stem, entry, overrides, spec, backend)
    except ZooError as error:
        raise ZooError(f"{preset}: {error}") from None


def _merge(name: str, entry: dict[str, Any], overrides: dict[str, Any], spec: Spec, backend: Backend) -> Preset:
    """Merge the defaults, a preset's entry and the user's overrides, and check that the result is supported."""
    keys = [field.name for field in fields(Preset) if field.name != "name"]
    for key, value in entry.items():
        if key not in keys:
            raise unknown("key", key, keys)
        if key in AXES and value == "dynamic" and key in overrides:
            raise ZooError(f"The preset {name} has a dynamic {key}. Leave out either the preset or the {key}.")
    settings = _with_interface(entry | overrides, spec)
    target = settings.get("target")
    defaults = _default_axes(target) | {"opset": backend.default_opset(target)}
    settings = defaults | settings
    for axis, default in (("batch", 1), ("size", _default_size(spec))):
        if settings[axis] == "dynamic":
            settings[axis] = None
        elif settings[axis] == "fixed":
            settings[axis] = default
    if isinstance(settings["size"], str):
        settings["size"] = _parse_size(settings["size"])
    if target == "edge":
        settings.setdefault("nms_rounds", NMS_ROUNDS)
        settings.setdefault("nms_candidates", _default_candidates(spec))
    preset = Preset(name, **settings)
    check_preset(preset, spec, backend)
    return preset


def _with_interface(settings: dict[str, Any], spec: Spec) -> dict[str, Any]:
    """Add the options that the settings' interface implies, and refuse those that it rules out."""
    interfaces = interface_support(spec)
    interface_name = checked("interface", settings.get("interface"), Interface | None)
    interface = interfaces[interface_name]
    outputs = [("output", name) for name in spec.head_outputs]
    interface.check([*settings.items(), *outputs], interfaces.values())
    implied = {}
    for option, (value, *alternatives) in interface.values.items():
        if not alternatives and hasattr(Preset, option):
            implied[option] = value
    return implied | settings


def _default_axes(target: object) -> dict[str, str]:
    """Return "dynamic" for each axis, or "fixed" if the target has no dynamic shapes."""
    return dict.fromkeys(AXES, "fixed" if target == "edge" else "dynamic")


def _default_candidates(spec: Spec) -> int:
    proposals = spec.rpn.post_nms_top_n_test
    wanted = max(CANDIDATES_PER_PROPOSAL * proposals, MIN_CANDIDATES)
    if spec.geometry.is_rotated:  # the overlap of each pair is many times the work
        wanted = MIN_CANDIDATES
    all_candidates = proposals * (spec.num_classes - 1)
    return min(wanted, all_candidates, MAX_NMS_BOXES)


def _default_size(spec: Spec) -> tuple[int, int]:
    """Return the height and width of a 4:3 image at the model's input size."""
    if spec.transform.fixed_size:
        return spec.transform.fixed_size[1], spec.transform.fixed_size[0]  # the setting is (width, height)
    height = spec.transform.min_size[-1]
    width = min(height * 4 // 3, spec.transform.max_size)
    return height, max(height, width)


def _parse_size(text: str) -> tuple[str, ...]:
    match = re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", text)
    if not match:
        raise ZooError(f"size must be a height and a width, such as 480x640, not {text!r}.")
    return match.groups()
