"""The choices that are made at export, and checking them."""

import math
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
MAX_NMS_BOXES = 4096  # in one NMS of an edge file, whose time and memory grow with the square

EDGE_OPSET = 17  # the first with LayerNormalization; several small runtimes lack the reductions of 18
# docs/runtimes.md has the measurements behind these two bounds of an edge file.
NMS_ROUNDS = 32
CANDIDATES_PER_PROPOSAL = 2
MAX_NMS_ROUNDS = 500
MAX_EDGE_PIXELS = 50_000_000  # so that float32 can number the cells of the feature maps

# The formats that hold nothing but edge graphs, each with the one runtime that opens it.
EDGE_FORMATS = {"tflite": "litert", "pte": "executorch", "mlpackage": "coreml"}
ONNX_RUNTIMES = ("onnxruntime", "openvino", "opencv")

Target = Literal["cpu", "tensorrt", "edge"]
Precision = Literal["fp32", "fp16", "bf16", "int8"]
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
    target: Target | None = None  # None gives a graph for any runtime that takes all of ONNX
    nms_rounds: Annotated[int, Between(1, MAX_NMS_ROUNDS)] | None = None  # edge only
    nms_candidates: Annotated[int, Between(1, MAX_NMS_BOXES)] | None = None  # edge only
    channels_first: bool = False
    float_input: bool = False  # from 0 to 1, or the stored values for a model with band ranges
    bgr: bool = False
    interface: Literal["torchvision", "mmdeploy"] | None = None  # another exporter's inputs and outputs

    @property
    def is_edge(self) -> bool:
        return self.target == "edge"

    @property
    def resizes(self) -> bool:
        """Tells whether an image is resized to the model's size. mmdeploy's file of one size reads it as it is."""
        return not (self.interface == "mmdeploy" and self.size)


def resolve_preset(preset: PathLike | None, spec: Spec, format: str, **choices: Any) -> Preset:
    """Gives the Preset for a name or file, and `choices` of its fields. With no preset, the given axes are fixed."""
    given = {key: value for key, value in choices.items() if value is not None}
    if format in EDGE_FORMATS:
        given.setdefault("target", "edge")
    built_in = read_yaml(Path(__file__).with_name("presets.yaml"))
    if preset is None:
        is_edge = given.get("target") == "edge"
        wanted = {axis: "fixed" if axis in given or is_edge else "dynamic" for axis in ("batch", "size")}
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
    for key, value in _implied_by_interface(settings.get("interface"), spec).items():
        if settings.setdefault(key, value) != value:
            raise ZooError(f"{settings['interface']}'s files have {key} = {value}, so that cannot be changed.")
    is_edge = settings.get("target") == "edge"
    for axis, default in (("batch", 1), ("size", _default_size(spec))):
        if entry.get(axis) == "dynamic" and axis in given:
            raise ZooError(f"The preset {name} has a dynamic {axis}. Leave out one of the two.")
        if settings.setdefault(axis, "fixed" if is_edge else "dynamic") == "dynamic":
            settings[axis] = None
        elif settings[axis] == "fixed":
            settings[axis] = default
    if isinstance(settings["size"], str):
        settings["size"] = _parsed_size(settings["size"])
    if format == "onnx":
        settings.setdefault("opset", EDGE_OPSET if is_edge else NATIVE_OPSET)
    if is_edge:
        settings.setdefault("nms_rounds", NMS_ROUNDS)
        settings.setdefault("nms_candidates", _default_candidates(spec))
    preset = Preset(name, **settings)
    _check(preset, spec, format)
    _check_target(preset, spec, format)
    _check_interface(preset, spec, format)
    return preset


def _implied_by_interface(interface: object, spec: Spec) -> dict[str, Any]:
    shared = {"channels_first": True, "float_input": True, "bgr": False, "tunable": False}
    if interface == "torchvision":
        return shared | {"batch": 1, "paste_masks": "mask" in spec.heads}
    return shared | {"paste_masks": False} if interface == "mmdeploy" else {}


def _default_candidates(spec: Spec) -> int:
    proposals = spec.rpn.post_nms_top_n_test
    wanted = max(CANDIDATES_PER_PROPOSAL * proposals, 1000)
    return min(wanted, proposals * (spec.num_classes - 1), MAX_NMS_BOXES)


def _default_size(spec: Spec) -> tuple[int, int]:
    """Gives a 4:3 image at the model's own size."""
    if spec.transform.fixed_size:
        return spec.transform.fixed_size[1], spec.transform.fixed_size[0]
    height = spec.transform.min_size[-1]
    width = min(height * 4 // 3, spec.transform.max_size)
    return height, max(height, width)


def _check(preset: Preset, spec: Spec, format: str) -> None:
    """Refuses choices that do not go with each other, with the model or with the format."""
    opset = preset.opset or NATIVE_OPSET
    if preset.paste_masks and "mask" not in spec.heads:
        raise ZooError("paste_masks needs a Mask R-CNN.")
    if format != "onnx" and preset.opset is not None:
        raise ZooError("opset is for ONNX files only.")
    if preset.precision == "bf16" and format not in ("torchscript", "pt2"):
        raise ZooError("bf16 is for .pt and .pt2 files. ONNX Runtime has no such layers for a CPU, so use int8 there.")
    if preset.precision in ("fp16", "int8") and format not in ("onnx", "tflite"):
        raise ZooError(f"The precision {preset.precision} is for ONNX and .tflite files only. A .pt file takes bf16.")
    if spec.box.roi_aligned and opset < ALIGNED_OPSET and not preset.is_edge:
        raise ZooError(f"This model pools with aligned RoIAlign, which needs opset {ALIGNED_OPSET} or later.")
    if preset.precision == "int8" and opset < INT8_OPSET:
        raise ZooError(f"int8 needs opset {INT8_OPSET} or later, which has a scale per channel.")
    if spec.transform.band_ranges and (preset.bgr or preset.interface):
        raise ZooError(f"{preset.interface or 'bgr'} is for photos, and this model takes its bands as they are stored.")
    if preset.bgr and spec.transform.in_channels != 3:
        raise ZooError(f"bgr is for three channels, and this model has {spec.transform.in_channels}.")


def _check_target(preset: Preset, spec: Spec, format: str) -> None:
    if format in EDGE_FORMATS:
        if not preset.is_edge:
            raise ZooError(f"A .{format} file always has the target edge.")
    elif preset.target and format != "onnx" and (format, preset.target) != ("torchscript", "cpu"):
        raise ZooError("The target cpu is for ONNX and TorchScript files. Neither tensorrt nor edge is for torch's.")
    if preset.target == "tensorrt" and (preset.opset or 0) > TENSORRT_OPSET:
        raise ZooError(f"TensorRT reads opsets up to {TENSORRT_OPSET}, not {preset.opset}.")
    if not preset.is_edge:
        if preset.nms_rounds or preset.nms_candidates:
            raise ZooError("nms_rounds and nms_candidates are for the target edge. Other files need no such bounds.")
        return
    if not (preset.size and preset.batch):
        raise ZooError(f"The target edge has one size and one batch, which the preset {preset.name} does not fix.")
    pixels = preset.batch * math.prod(preset.size) * max(spec.transform.scale_for(*preset.size), 1) ** 2
    if pixels > MAX_EDGE_PIXELS:
        raise ZooError(f"The target edge takes {MAX_EDGE_PIXELS // 10**6} megapixels in a batch. Lower batch or size.")
    for key in ("rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test", "box_detections_per_img"):
        # The RPN's NMS has a matrix for each level, so one level alone may be larger.
        most = 2 * MAX_NMS_BOXES if key.startswith("rpn_pre") and spec.anchors.levels == 1 else MAX_NMS_BOXES
        if (count := spec.to_dict()[key]) > most:
            raise ZooError(f"The target edge takes a {key} of {most} at most, not {count}. Lower it.")


def _check_interface(preset: Preset, spec: Spec, format: str) -> None:
    if not preset.interface:
        return
    if format != "onnx":
        raise ZooError(f"The preset {preset.interface} is for ONNX files.")
    if preset.interface == "torchvision" and preset.is_edge:
        raise ZooError("torchvision's outputs have a row for each detection, and the target edge has fixed shapes.")
    known = ("masks", "keypoints") if preset.interface == "torchvision" else ("masks",)
    if others := [name for name in spec.head_outputs if name not in known]:
        raise ZooError(f"{preset.interface}'s files have no place for {' or '.join(others)}.")


def _parsed_size(text: str) -> tuple[str, ...]:
    match = re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", text)
    if not match:
        raise ZooError(f"size must be a height and a width, such as 480x640, not {text!r}.")
    return match.groups()
