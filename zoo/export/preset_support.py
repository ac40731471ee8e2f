"""What each target, interface and precision supports, and a model itself. Each format declares its own."""

import math
from typing import Any

from ..errors import ZooError
from ..formats import Backend, check_supported
from ..registry.presets import ALIGNED_OPSET, AXES, MAX_NMS_BOXES, MAX_OPSET, MIN_OPSET, Preset
from ..registry.spec import Spec
from ..registry.support import Support

TENSORRT_OPSETS = range(MIN_OPSET, 21)
INT8_OPSETS = range(13, MAX_OPSET + 1)
MAX_EDGE_PIXELS = 50_000_000  # so that float32 can number the cells of the feature maps
NMS_SETTINGS = ("rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test", "box_detections_per_img")

INT8 = Support("int8", {"opset": INT8_OPSETS}, {"opset": "Earlier ones have no scale for each channel."})


def check_preset(preset: Preset, spec: Spec, backend: Backend) -> None:
    """Refuse choices that do not go with the format, with the model or with each other."""
    choices = [(option, value) for option, value in vars(preset).items() if value]
    choices += [("dynamic_axis", axis) for axis in AXES if getattr(preset, axis) is None]
    settings = spec.to_dict()
    choices += [(key, settings[key]) for key in NMS_SETTINGS]

    check_supported(backend, choices)
    _model_support(spec, preset).check(choices)
    targets = _target_support(spec)
    targets[preset.target].check(choices, targets.values())
    if preset.precision == "int8":
        INT8.check(choices)
    if preset.is_edge:
        _check_pixels(preset, spec)


def interface_support(spec: Spec) -> dict[str | None, Support]:
    """Return what the files of each other exporter have. Where that is one value, it is also the default."""
    shared: dict[str, Any] = {"channels_first": [True], "float_input": [True], "bgr": [False], "tunable": [False]}
    torchvision: dict[str, Any] = shared | {"batch": [1], "paste_masks": ["mask" in spec.heads]}
    torchvision |= {"target": [None, "cpu", "tensorrt"], "output": ["masks", "keypoints"]}
    mmdeploy: dict[str, Any] = shared | {"paste_masks": [False], "output": ["masks"]}
    rows = "Its outputs have a row for each detection, and the target edge has fixed shapes."
    return {
        None: Support("the default interface"),
        "torchvision": Support("the interface torchvision", torchvision, {"target": rows}),
        "mmdeploy": Support("the interface mmdeploy", mmdeploy),
    }


def _target_support(spec: Spec) -> dict[str | None, Support]:
    unbounded: dict[str, Any] = {"nms_rounds": [], "nms_candidates": []}
    edge: dict[str, Any] = {"dynamic_axis": []} | dict.fromkeys(NMS_SETTINGS, range(1, MAX_NMS_BOXES + 1))
    if spec.anchors.levels == 1:  # the RPN's NMS has a matrix for each level, so one level alone may be larger
        edge["rpn_pre_nms_top_n_test"] = range(1, 2 * MAX_NMS_BOXES + 1)
    fixed = "It has one size and one batch, so choose a preset that fixes both, or none."
    return {
        None: Support("the default target", unbounded),
        "cpu": Support("the target cpu", unbounded),
        "tensorrt": Support("the target tensorrt", unbounded | {"opset": TENSORRT_OPSETS}),
        "edge": Support("the target edge", edge, {"dynamic_axis": fixed}),
    }


def _model_support(spec: Spec, preset: Preset) -> Support:
    reasons = {}  # for each option that it does not support at all
    if "mask" not in spec.heads:
        reasons["paste_masks"] = "That needs a Mask R-CNN."
    if spec.transform.band_ranges:
        reasons["bgr"] = reasons["interface"] = "That is for photos, and it takes its bands as they are stored."
    elif spec.transform.in_channels != 3:
        reasons["bgr"] = f"That is for three channels, and it has {spec.transform.in_channels}."
    values: dict[str, Any] = dict.fromkeys(reasons, ())
    if spec.box.roi_aligned and not preset.is_edge:  # an edge file pools without RoiAlign
        values["opset"] = range(ALIGNED_OPSET, MAX_OPSET + 1)
        reasons["opset"] = "It pools with aligned RoIAlign, which earlier opsets lack."
    return Support("this model", values, reasons)


def _check_pixels(preset: Preset, spec: Spec) -> None:
    assert preset.batch and preset.size
    scale = max(spec.transform.scale_for(*preset.size), 1)
    if preset.batch * math.prod(preset.size) * scale**2 > MAX_EDGE_PIXELS:
        raise ZooError(f"The target edge takes {MAX_EDGE_PIXELS // 10**6} megapixels in a batch. Lower batch or size.")
