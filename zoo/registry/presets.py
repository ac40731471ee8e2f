"""The choices that are made at export, and checking them."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..errors import ZooError, unknown
from ..files import PathLike
from .catalogue import is_yaml
from .spec import Spec
from .yaml_files import read_yaml

PRECISIONS = ("fp32", "fp16", "int8")
TARGETS = ("cpu", "tensorrt")
TENSORRT_OPSET = 20  # its highest
ALIGNED_OPSET = 16
NATIVE_OPSET = 18
MIN_OPSET = 11
MAX_OPSET = 21
MAX_BATCH = 256
MAX_SIDE = 16_384


@dataclass(frozen=True)
class Preset:
    """The choices made at export. A `batch` or `size` of None is dynamic."""

    name: str = "dynamic"
    batch: int | None = None
    size: tuple[int, int] | None = None  # height, width
    paste_masks: bool = False
    tunable: bool = False
    precision: str = "fp32"
    opset: int | None = None  # ONNX only
    target: str | None = None  # None gives a graph that suits every runtime


def resolve_preset(preset: PathLike | None, spec: Spec, format: str, **choices: Any) -> Preset:
    """`choices` are Preset's fields, None where not given. With no preset, the axes that are given are fixed."""
    given = {key: value for key, value in choices.items() if value is not None}
    built_in = read_yaml(Path(__file__).with_name("presets.yaml"))
    if preset is None:
        wanted = {axis: "fixed" if axis in given else "dynamic" for axis in ("batch", "size")}
        preset = next(name for name, entry in built_in.items() if entry == wanted)
    if not is_yaml(preset):
        if preset not in built_in:
            raise unknown("preset", preset, built_in)
        return _combined(str(preset), built_in[str(preset)], given, spec, format)
    entry = read_yaml(preset)
    try:
        return _combined(Path(preset).stem, entry, given, spec, format)
    except ZooError as error:
        raise ZooError(f"{preset}: {error}") from None


def _combined(name: str, entry: dict[str, Any], given: dict[str, Any], spec: Spec, format: str) -> Preset:
    """A preset's entry with the user's choices in it."""
    keys = [field.name for field in fields(Preset) if field.name != "name"]
    for key in entry:
        if key not in keys:
            raise unknown("key", key, keys)
    settings = entry | given
    for axis, default in (("batch", 1), ("size", _default_size(spec))):
        if entry.get(axis) == "dynamic" and axis in given:
            raise ZooError(f"The preset {name} has a dynamic {axis}. Leave out one of the two.")
        if settings.get(axis, "dynamic") == "dynamic":
            settings[axis] = None
        elif settings[axis] == "fixed":
            settings[axis] = default
    if settings["size"] is not None:
        settings["size"] = parse_size(settings["size"])
    if format == "onnx":
        settings.setdefault("opset", NATIVE_OPSET)
        if spec.roi_aligned and settings["opset"] in range(MIN_OPSET, ALIGNED_OPSET):
            raise ZooError(f"This model pools with aligned RoIAlign, which needs opset {ALIGNED_OPSET} or later.")
    preset = Preset(name, **settings)
    _check(preset, spec, format)
    return preset


def _default_size(spec: Spec) -> tuple[int, int]:
    """A 4:3 image at the model's own size."""
    height = spec.min_size[-1]
    width = min(height * 4 // 3, spec.max_size)
    return height, max(height, width)


def _check(preset: Preset, spec: Spec, format: str) -> None:
    if preset.batch is not None and not (type(preset.batch) is int and 1 <= preset.batch <= MAX_BATCH):
        raise ZooError(f"batch must be from 1 to {MAX_BATCH}, not {preset.batch!r}.")
    for key in ("paste_masks", "tunable"):
        if not isinstance(getattr(preset, key), bool):
            raise ZooError(f"{key} must be true or false.")
    if preset.paste_masks and "mask" not in spec.heads:
        raise ZooError("paste_masks needs a Mask R-CNN.")
    if preset.precision not in PRECISIONS:
        raise unknown("precision", preset.precision, PRECISIONS)
    if format != "onnx" and (preset.opset is not None or preset.precision != "fp32"):
        raise ZooError("opset and precision are for ONNX files only.")
    if preset.opset is not None:
        _check_opset(preset.opset, preset.precision)
    if preset.target is not None:
        _check_target(preset, format)


def _check_target(preset: Preset, format: str) -> None:
    if preset.target not in TARGETS:
        raise unknown("target", preset.target, TARGETS)
    if format != "onnx" and (format, preset.target) != ("torchscript", "cpu"):
        raise ZooError("The target cpu is for ONNX and TorchScript files, and tensorrt is for ONNX files.")
    if preset.target == "tensorrt" and (preset.opset or 0) > TENSORRT_OPSET:
        raise ZooError(f"TensorRT reads opsets up to {TENSORRT_OPSET}, not {preset.opset}.")


def _check_opset(opset: int, precision: str) -> None:
    if type(opset) is not int:
        raise ZooError(f"opset must be a whole number, not {opset!r}.")
    if opset < MIN_OPSET:
        raise ZooError(f"opset {opset} lacks Range, CumSum and GatherElements. The lowest that works is {MIN_OPSET}.")
    if opset > MAX_OPSET:
        raise ZooError(f"ONNX Runtime has no RoiAlign for opset {opset}. The highest that works is {MAX_OPSET}.")
    if precision == "int8" and opset < 13:
        raise ZooError("int8 needs opset 13 or later, which has a scale per channel.")


def parse_size(size: Any) -> tuple[int, int]:
    """(height, width), from a pair or from text such as 480x640."""
    match = re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", size) if isinstance(size, str) else None
    sides = [int(side) for side in match.groups()] if match else size
    if not isinstance(sides, list | tuple) or [type(side) for side in sides] != [int, int]:
        raise ZooError(f"size must be a height and a width, such as 480x640, not {size!r}.")
    if not 1 <= min(sides) <= max(sides) <= MAX_SIDE:
        raise ZooError(f"size must have sides from 1 to {MAX_SIDE}, not {size!r}.")
    return sides[0], sides[1]
