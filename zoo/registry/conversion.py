"""Taking over a torchvision model, settings included."""

from typing import Any, NoReturn

import torch
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from ..catalogue.card import Card
from ..catalogue.models import find_spec, list_models
from ..catalogue.spec import Spec
from ..errors import ZooError
from ..nn.rcnn import RCNN, live_settings
from .fitting import copy_frozen, fit
from .layouts import layout_of, same_layout


def from_torchvision(model: nn.Module) -> RCNN:
    """A copy of a torchvision Faster, Mask or Keypoint R-CNN, with its weights, settings, device and mode.

    The trunk must be a ResNet, ResNeXt or MobileNetV3-Large under the usual FPN. Anything that we would compute
    differently is refused by name.
    """
    if not isinstance(model, FasterRCNN):
        raise ZooError(f"Expected a Faster, Mask or Keypoint R-CNN, not a {type(model).__name__}.")
    state, rpn, heads = model.state_dict(), model.rpn, model.roi_heads
    settings = layout_of(state)
    if settings["backbone"] is None or not isinstance(getattr(model.backbone, "fpn", None), nn.Module):
        _refuse("its backbone is not a ResNet, ResNeXt or MobileNetV3-Large under an FPN")
    norms = [m for m in model.backbone.body.modules() if isinstance(m, FrozenBatchNorm2d | nn.BatchNorm2d)]
    if len({norm.eps for norm in norms}) != 1:
        _refuse("its trunk does not use batch norm with one eps throughout")
    settings |= {"bn_eps": norms[0].eps, "backbone_norm": "batch" if isinstance(norms[0], nn.BatchNorm2d) else "frozen"}
    settings |= live_settings(model) | anchor_settings(rpn.anchor_generator)
    settings["bbox_reg_weights"] = heads.box_coder.weights
    for prefix, stage in (("rpn", rpn), ("box", heads)):
        settings[f"{prefix}_fg_iou_thresh"] = stage.proposal_matcher.high_threshold
        settings[f"{prefix}_bg_iou_thresh"] = stage.proposal_matcher.low_threshold
        settings[f"{prefix}_batch_size_per_image"] = stage.fg_bg_sampler.batch_size_per_image
        settings[f"{prefix}_positive_fraction"] = stage.fg_bg_sampler.positive_fraction

    spec = Spec.from_dict(settings)
    alike = [name for name in list_models() if same_layout(find_spec(name), state)]
    alike.sort(key=lambda name: find_spec(name).max_size != spec.max_size)
    name = alike[0] if alike else f"{spec.family}rcnn_{spec.backbone}_fpn"
    ours = _copy(model, Card.untrained(name, spec))
    _check_same_parts(model, ours)
    return ours


def as_rcnn(model: Any) -> RCNN:
    """Ours as it is; torchvision's, or one from another copy of this package (torch.hub's), converted."""
    if isinstance(model, RCNN):
        return model
    if hasattr(model, "_describe"):
        return _copy(model, Card.from_dict(model._describe().to_dict()))
    return from_torchvision(model)


def anchor_settings(generator: Any) -> dict[str, Any]:
    """The spec's keys for a torchvision AnchorGenerator."""
    ratios = {tuple(level) for level in generator.aspect_ratios}
    if len(ratios) != 1:
        raise ZooError("aspect_ratios must be the same on every level.")
    return {"anchor_sizes": generator.sizes, "aspect_ratios": ratios.pop()}


def _copy(model: nn.Module, card: Card) -> RCNN:
    with torch.random.fork_rng(devices=[]):
        ours = RCNN(card)
    fit(ours, model.state_dict(), "The model's state dict")
    copy_frozen(model, ours)
    return ours.to(next(model.parameters()).device).train(model.training)


def _check_same_parts(theirs: Any, ours: RCNN) -> None:
    """Finds the differences that a strict load does not."""
    if theirs.transform.fixed_size is not None or theirs.transform._skip_resize:
        _refuse("it has a fixed input size; export with --preset static instead")
    if not isinstance(theirs.backbone.fpn.extra_blocks, LastLevelMaxPool):
        _refuse("its FPN's extra level is not a max pool")
    if theirs.roi_heads.has_mask() and theirs.roi_heads.has_keypoint():
        _refuse("it has both a mask and a keypoint head")
    modules = dict(ours.named_modules())
    for key, module in theirs.named_modules():
        twin = modules.get(key)
        if isinstance(module, nn.Conv2d):
            aspects = ["stride", "padding", "dilation"]
        elif key.endswith("_roi_pool"):
            aspects = ["output_size", "sampling_ratio", "canonical_scale", "canonical_level"]
            levels = [
                name for name in [*theirs.backbone.body.return_layers.values(), "pool"] if name in module.featmap_names
            ]
            if levels != list(theirs.backbone.body.return_layers.values()):
                _refuse(f"{key} pools from the levels {module.featmap_names}, not from all but the top one")
        elif isinstance(module, nn.GroupNorm | nn.InstanceNorm2d | nn.LayerNorm):
            _refuse(f"{key} is a {type(module).__name__}")
        else:
            continue
        for aspect in aspects:
            if getattr(module, aspect) != getattr(twin, aspect):
                _refuse(f"{key} has {aspect} {getattr(module, aspect)}, not {getattr(twin, aspect)}")


def _refuse(reason: str) -> NoReturn:
    raise ZooError(f"This torchvision model cannot be converted: {reason}.")
