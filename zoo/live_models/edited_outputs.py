"""Find where two models with the same tensors compute different things, by running both.

A model may detect nothing in an image, or score many boxes alike, and then its results would prove nothing. So the
outputs of the layers that score and move boxes are compared and then replaced, on both sides, by the same seeded
numbers. Any weights then yield detections, in an order that rounding does not change.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from ..errors import first_line
from ..media.bands import stored_ranges
from ..registry.settings import TransformSettings
from .edit import Change, Edit

TOLERANCE = 1e-3  # as a fraction of the tensor's largest value
KEYPOINT_PIXELS = 1.0  # for the median keypoint: torchvision's decoder picks another peak in some noisy heatmaps
MAX_VALUES = 50_000  # kept of each tensor
NUM_BOXES = 12  # both proposals and detections, so that boxes of every score come through
NUM_SEEDS = 3  # a rare tie differs for one seed, and an edit for all
# For the parts that score and move boxes, the range of their logits and of their deltas.
REPLACEMENT_RANGES = {r"rpn\.head": (2.0, 0.5), r"roi_heads\.box\d?_predictor": (4.0, 0.5)}

Activations = dict[tuple[str, str, int], Tensor]  # by module, "input" or "output", and the number of the call


def first_changed_output(model: Any, rebuilt: Any) -> Edit | None:
    """Return the first output in which a model differs from its rebuilt copy. Both are changed, so pass copies."""
    for detector in (model, rebuilt):
        _shrink_workload(detector)
    transform = rebuilt._metadata.spec.transform
    edit = None
    for seed in range(NUM_SEEDS):
        expected_log, expected = _run(rebuilt, seed, transform)
        try:
            log, result = _run(model, seed, transform)
        except Exception as error:  # it is the user's code
            return Edit(Change.FAILURE, name=type(error).__name__, found=first_line(error))
        edit = next(_changes_inside(log, expected_log), None) or next(_changes_in_result(result, expected), None)
        if edit is None:
            break
    return edit


def _shrink_workload(model: Any) -> None:
    """Make the model run on small images and on `NUM_BOXES` boxes, whatever their scores."""
    model.transform.min_size = (192,)
    model.transform.max_size = 256
    model.rpn.score_thresh = 0.0
    model.rpn._post_nms_top_n = {"training": NUM_BOXES, "testing": NUM_BOXES}
    model.roi_heads.score_thresh = 0.0
    model.roi_heads.detections_per_img = NUM_BOXES
    for module in model.modules():
        if hasattr(module, "map_levels"):  # torchvision's pooler keeps the scales of the first image that it saw
            module.scales = None


def _run(model: Any, seed: int, transform: TransformSettings) -> tuple[Activations, dict[str, Tensor]]:
    """Run the model on a seeded noise image. Return the modules' inputs and outputs, and the detections."""
    generator = torch.Generator().manual_seed(seed)
    noise = torch.rand(1, transform.input_bands, 12, 16, generator=generator)
    image = F.interpolate(noise, (96, 128), mode="bilinear")[0]
    if transform.band_ranges:
        black, white = torch.from_numpy(stored_ranges(transform)).float()[..., None, None]
        image = black + image * (white - black)
    log: Activations = {}
    hooks = []
    for key, module in model.named_modules():
        hooks.append(module.register_forward_pre_hook(partial(_record_input, log, key), prepend=True))
        hooks.append(module.register_forward_hook(partial(_record_output, log, key, generator)))
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            return log, model([image])[0]
    finally:
        for hook in hooks:
            hook.remove()


def _record_input(log: Activations, key: str, module: nn.Module, inputs: tuple) -> None:
    if key.endswith("_roi_pool"):  # its boxes are one tensor [K, 5] or, as in torchvision, a list of [N, 4]
        boxes = inputs[1] if isinstance(inputs[1], Tensor) else torch.cat(inputs[1])
        _record(log, key, "input", boxes[:, -4:])
    elif inputs:
        _record(log, key, "input", inputs[0])


def _record_output(
    log: Activations, key: str, generator: torch.Generator, module: nn.Module, inputs: tuple, output: Any
) -> Any:
    """Record a module's output. Replace it by seeded numbers if the module scores and moves boxes."""
    matching = (ranges for pattern, ranges in REPLACEMENT_RANGES.items() if re.fullmatch(pattern, key))
    spreads = next(matching, None)
    has_several_outputs = spreads is not None or key == "backbone"
    for values in tree_leaves(output) if has_several_outputs else [output]:
        _record(log, key, "output", values)
    if spreads is None:
        return output
    replacements = []
    for spread, logits_or_deltas in zip(spreads, output, strict=True):
        replace = partial(_seeded_replacement, generator, spread)
        replacements.append(tree_map(replace, logits_or_deltas))
    return tuple(replacements)


def _seeded_replacement(generator: torch.Generator, spread: float, output: Tensor) -> Tensor:
    """Return shuffled, evenly spaced values in the shape of `output`, centred on 0 and `spread` wide."""
    evenly_spaced = torch.randperm(output.numel(), generator=generator) + torch.rand([], generator=generator)
    return ((evenly_spaced / output.numel() - 0.5) * spread).reshape(output.shape)


def _record(log: Activations, key: str, side: str, values: Any) -> None:
    """Log an evenly spaced sample of a tensor, under this call's number. `side` is "input" or "output"."""
    if not isinstance(values, Tensor):
        return
    call = 0
    while (key, side, call) in log:
        call += 1
    step = max(1, values.numel() // MAX_VALUES)
    if step % 2 == 0:  # an even step could sample only a few columns
        step += 1
    log[key, side, call] = values.flatten()[::step].clone()


def _changes_inside(log: Activations, expected_log: Activations) -> Iterator[Edit]:
    # In the order in which the model ran. torchvision's containers pass on other types, and are not in both logs.
    for (key, side, call), values in log.items():
        expected = expected_log.get((key, side, call))
        if expected is None or _is_close(values, expected):
            continue
        yield Edit(Change.OUTPUT, key if side == "output" else _source_of_input(key))


def _source_of_input(key: str) -> str:
    """Return the module to blame when the input of the module `key` differs."""
    if key == "backbone":
        return "transform"
    if key == "roi_heads.box_roi_pool":
        return "rpn"
    return key.rpartition(".")[0]


def _changes_in_result(result: Any, expected: dict[str, Tensor]) -> Iterator[Edit]:
    """Yield an edit for each output that differs. Keypoints need only mostly agree, and their scores only in shape."""
    for name, expected_values in expected.items():
        values = result.get(name) if isinstance(result, dict) else None
        if not isinstance(values, Tensor) or values.shape != expected_values.shape:
            same = False
        elif name == "keypoints":
            same = bool((values - expected_values).abs().amax(-1).median() <= KEYPOINT_PIXELS)
        else:
            same = name == "keypoints_scores" or _is_close(values, expected_values)
        if not same:
            yield Edit(Change.RESULT, "roi_heads", name)


def _is_close(values: Tensor, expected: Tensor) -> bool:
    if values.shape != expected.shape:
        return False
    if not values.numel():
        return True
    values = values.double().nan_to_num()
    expected = expected.double().nan_to_num()
    return bool((values - expected).abs().max() <= TOLERANCE * expected.abs().max())
