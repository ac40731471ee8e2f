"""From the user's choices to a checked preset."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..catalogue.contract import Preset
from ..catalogue.models import is_yaml
from ..catalogue.spec import Spec
from ..catalogue.yaml_files import read_yaml
from ..errors import ZooError, unknown
from ..files import PathLike

PRECISIONS = ("fp32", "fp16", "int8")
NATIVE_OPSET, LOWEST_OPSET, HIGHEST_OPSET = 18, 11, 21
LARGEST_BATCH, LARGEST_SIDE = 256, 16_384


def resolve_preset(preset: PathLike | None, spec: Spec, format: str, **choices: Any) -> Preset:
    """`choices` are Preset's fields, None where not given. With no preset, the axes that are given are fixed."""
    given = {key: value for key, value in choices.items() if value is not None}
    built_in = read_yaml(Path(__file__).with_name("presets.yaml"))
    if preset is None:
        wanted = {axis: "fixed" if axis in given else "dynamic" for axis in ("batch", "size")}
        preset = next(name for name, entry in built_in.items() if entry == wanted)
    if not is_yaml(preset) and preset not in built_in:
        raise unknown("preset", preset, built_in)
    entry = read_yaml(preset) if is_yaml(preset) else built_in[str(preset)]
    try:
        return _checked(Path(preset).stem, entry, given, spec, format)
    except ZooError as error:
        raise ZooError(f"{preset}: {error}" if is_yaml(preset) else str(error)) from None


def _checked(name: str, entry: dict[str, Any], given: dict[str, Any], spec: Spec, format: str) -> Preset:
    keys = [field.name for field in fields(Preset)[1:]]
    for key in entry:
        if key not in keys:
            raise unknown("key", key, keys)
    settings = entry | given
    side = spec.min_size[-1]
    for axis, default in (("batch", 1), ("size", (side, max(side, min(side * 4 // 3, spec.max_size))))):
        if entry.get(axis) == "dynamic" and axis in given:
            raise ZooError(f"The preset {name} has a dynamic {axis}. Leave out one of the two.")
        value = settings.get(axis, "dynamic")
        settings[axis] = None if value == "dynamic" else default if value == "fixed" else value
    if settings["size"] is not None:
        settings["size"] = parse_size(settings["size"])
    if format == "onnx":
        settings.setdefault("opset", NATIVE_OPSET)
    preset = Preset(name, **settings)

    if preset.batch is not None and not (type(preset.batch) is int and 1 <= preset.batch <= LARGEST_BATCH):
        raise ZooError(f"batch must be from 1 to {LARGEST_BATCH}, not {preset.batch!r}.")
    for key in ("paste_masks", "tunable"):
        if not isinstance(getattr(preset, key), bool):
            raise ZooError(f"{key} must be true or false.")
    if preset.paste_masks and spec.family != "mask":
        raise ZooError("paste_masks needs a Mask R-CNN.")
    if preset.precision not in PRECISIONS:
        raise unknown("precision", preset.precision, PRECISIONS)
    if format != "onnx" and (preset.opset is not None or preset.precision != "fp32"):
        raise ZooError("opset and precision are for ONNX files only.")
    if preset.opset is not None:
        _check_opset(preset.opset, preset.precision)
    return preset


def _check_opset(opset: int, precision: str) -> None:
    if type(opset) is not int:
        raise ZooError(f"opset must be a whole number, not {opset!r}.")
    if opset < LOWEST_OPSET:
        raise ZooError(
            f"opset {opset} lacks Range, CumSum and GatherElements. The lowest that works is {LOWEST_OPSET}."
        )
    if opset > HIGHEST_OPSET:
        raise ZooError(f"ONNX Runtime has no RoiAlign for opset {opset}. The highest that works is {HIGHEST_OPSET}.")
    if precision == "int8" and opset < 13:
        raise ZooError("int8 needs opset 13 or later, which has a scale per channel.")


def parse_size(size: Any) -> tuple[int, int]:
    """(height, width), from a pair or from text such as 480x640."""
    match = re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", size) if isinstance(size, str) else None
    sides = [int(side) for side in match.groups()] if match else size
    if not isinstance(sides, list | tuple) or [type(side) for side in sides] != [int, int]:
        raise ZooError(f"size must be a height and a width, such as 480x640, not {size!r}.")
    if not 1 <= min(sides) <= max(sides) <= LARGEST_SIDE:
        raise ZooError(f"size must have sides from 1 to {LARGEST_SIDE}, not {size!r}.")
    return sides[0], sides[1]
