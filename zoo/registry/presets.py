"""The choices that are made at export, and checking them."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from ..errors import ZooError, unknown
from ..files import PathLike
from ..text_files import read_yaml
from .catalogue import is_yaml
from .checks import Between, Checked
from .spec import Spec

TENSORRT_OPSET = 20  # its highest
ALIGNED_OPSET = 16
NATIVE_OPSET = 18
INT8_OPSET = 13  # the first with a scale for each channel
MIN_OPSET = 11  # the first with Range, CumSum and GatherElements
MAX_OPSET = 21  # ONNX Runtime has no RoiAlign for later ones
MAX_BATCH = 256
MAX_SIDE = 16_384

Precision = Literal["fp32", "fp16", "int8"]
Side = Annotated[int, Between(1, MAX_SIDE)]


@dataclass(frozen=True)
class Preset(Checked):
    """The choices made at export. A `batch` or `size` of None is dynamic."""

    name: str = "dynamic"
    batch: Annotated[int, Between(1, MAX_BATCH)] | None = None
    size: Annotated[tuple[Side, Side], Between(2, 2)] | None = None  # height, width
    paste_masks: bool = False
    tunable: bool = False
    precision: Precision = "fp32"
    opset: Annotated[int, Between(MIN_OPSET, MAX_OPSET)] | None = None  # ONNX only
    target: Literal["cpu", "tensorrt"] | None = None  # None gives a graph that suits every runtime


def resolve_preset(preset: PathLike | None, spec: Spec, format: str, **choices: Any) -> Preset:
    """Gives the Preset for a name or file, and `choices` of its fields. With no preset, the given axes are fixed."""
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
    """Gives a preset's entry with the user's choices in it."""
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
    if isinstance(settings["size"], str):
        settings["size"] = _parsed_size(settings["size"])
    if format == "onnx":
        settings.setdefault("opset", NATIVE_OPSET)
    preset = Preset(name, **settings)
    _check(preset, spec, format)
    return preset


def _default_size(spec: Spec) -> tuple[int, int]:
    """Gives a 4:3 image at the model's own size."""
    height = spec.transform.min_size[-1]
    width = min(height * 4 // 3, spec.transform.max_size)
    return height, max(height, width)


def _check(preset: Preset, spec: Spec, format: str) -> None:
    """Refuses choices that do not go with each other, with the model or with the format."""
    opset = preset.opset or NATIVE_OPSET
    if preset.paste_masks and "mask" not in spec.heads:
        raise ZooError("paste_masks needs a Mask R-CNN.")
    if format != "onnx" and (preset.opset is not None or preset.precision != "fp32"):
        raise ZooError("opset and precision are for ONNX files only.")
    if spec.box.roi_aligned and opset < ALIGNED_OPSET:
        raise ZooError(f"This model pools with aligned RoIAlign, which needs opset {ALIGNED_OPSET} or later.")
    if preset.precision == "int8" and opset < INT8_OPSET:
        raise ZooError(f"int8 needs opset {INT8_OPSET} or later, which has a scale per channel.")
    if preset.precision != "fp32":
        spec.transform.require_rgb(f"Judging {preset.precision}")
    if preset.target and format != "onnx" and (format, preset.target) != ("torchscript", "cpu"):
        raise ZooError("The target cpu is for ONNX and TorchScript files, and tensorrt is for ONNX files.")
    if preset.target == "tensorrt" and opset > TENSORRT_OPSET:
        raise ZooError(f"TensorRT reads opsets up to {TENSORRT_OPSET}, not {opset}.")


def _parsed_size(text: str) -> tuple[str, ...]:
    match = re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", text)
    if not match:
        raise ZooError(f"size must be a height and a width, such as 480x640, not {text!r}.")
    return match.groups()
