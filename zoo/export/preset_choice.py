"""From a preset's name or file and the user's choices to a `Preset`, with every default filled in."""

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

# docs/runtimes.md has the measurements behind these two bounds of an edge file.
NMS_ROUNDS = 32
CANDIDATES_PER_PROPOSAL = 2


def resolve_preset(preset: PathLike | None, spec: Spec, format: str, **choices: Any) -> Preset:
    """Return the Preset for a name or file, and `choices` of its fields. With no preset, the given axes are fixed."""
    backend = backends()[format]
    given = {key: value for key, value in choices.items() if value is not None}
    if backend.targets[0]:
        given.setdefault("target", backend.targets[0])
    built_in = read_yaml(Path(__file__).with_name("presets.yaml"))
    if preset is None:
        axes = _default_axes(given.get("target")) | {axis: "fixed" for axis in AXES if axis in given}
        preset = next(name for name, entry in built_in.items() if entry == axes)
    if not is_yaml(preset):
        if preset not in built_in:
            raise unknown("preset", preset, built_in)
        return _combined(str(preset), built_in[str(preset)], given, spec, backend)
    entry = read_yaml(preset)
    try:
        return _combined(Path(preset).stem, entry, given, spec, backend)
    except ZooError as error:
        raise ZooError(f"{preset}: {error}") from None


def _combined(name: str, entry: dict[str, Any], given: dict[str, Any], spec: Spec, backend: Backend) -> Preset:
    """Return a preset's entry with the user's choices in it."""
    keys = [field.name for field in fields(Preset) if field.name != "name"]
    for key, value in entry.items():
        if key not in keys:
            raise unknown("key", key, keys)
        if key in AXES and value == "dynamic" and key in given:
            raise ZooError(f"The preset {name} has a dynamic {key}. Leave out one of the two.")
    settings = _with_interface(entry | given, spec)
    target = settings.get("target")
    settings = _default_axes(target) | {"opset": backend.default_opset(target)} | settings
    for axis, default in (("batch", 1), ("size", _default_size(spec))):
        if settings[axis] == "dynamic":
            settings[axis] = None
        elif settings[axis] == "fixed":
            settings[axis] = default
    if isinstance(settings["size"], str):
        settings["size"] = _parsed_size(settings["size"])
    if target == "edge":
        settings.setdefault("nms_rounds", NMS_ROUNDS)
        settings.setdefault("nms_candidates", _default_candidates(spec))
    preset = Preset(name, **settings)
    check_preset(preset, spec, backend)
    return preset


def _with_interface(settings: dict[str, Any], spec: Spec) -> dict[str, Any]:
    """Add the choices that the settings' interface implies, and refuse those that it rules out."""
    interfaces = interface_support(spec)
    interface = interfaces[checked("interface", settings.get("interface"), Interface | None)]
    outputs = [("output", name) for name in spec.head_outputs]
    interface.check([*settings.items(), *outputs], interfaces.values())
    only_values = {option: value for option, (value, *others) in interface.values.items() if not others}
    return {option: value for option, value in only_values.items() if hasattr(Preset, option)} | settings


def _default_axes(target: object) -> dict[str, str]:
    """Say of each axis whether it is dynamic, as it is wherever the target allows that."""
    return dict.fromkeys(AXES, "fixed" if target == "edge" else "dynamic")


def _default_candidates(spec: Spec) -> int:
    proposals = spec.rpn.post_nms_top_n_test
    wanted = max(CANDIDATES_PER_PROPOSAL * proposals, 1000)
    return min(wanted, proposals * (spec.num_classes - 1), MAX_NMS_BOXES)


def _default_size(spec: Spec) -> tuple[int, int]:
    """Return a 4:3 image at the model's own size."""
    if spec.transform.fixed_size:
        return spec.transform.fixed_size[1], spec.transform.fixed_size[0]
    height = spec.transform.min_size[-1]
    width = min(height * 4 // 3, spec.transform.max_size)
    return height, max(height, width)


def _parsed_size(text: str) -> tuple[str, ...]:
    match = re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", text)
    if not match:
        raise ZooError(f"size must be a height and a width, such as 480x640, not {text!r}.")
    return match.groups()
