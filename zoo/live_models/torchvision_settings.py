"""The settings of a torchvision model."""

import copy
from collections import OrderedDict
from collections.abc import Collection
from typing import Any

import torch
from torch import nn
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from ..checkpoints.layouts import layout_of, matching_models
from ..checkpoints.state_dicts import RESNET_CHILDREN
from ..errors import ZooError, first_line
from ..nn.assigned_settings import assigned_settings
from ..nn.backbone import CUSTOM_PROBE_SIDE, map_shapes
from ..nn.necks import Levels
from ..nn.roi_heads import present_heads
from ..registry.catalogue import find_spec
from ..registry.metadata import Metadata
from ..registry.settings import TransformSettings
from ..registry.spec import Spec

BATCH_NORMS = (FrozenBatchNorm2d, nn.BatchNorm2d, nn.SyncBatchNorm)
BACKBONE_SETTINGS = ("backbone", "neck", "returned_layers", "fpn_channels", "fpn_extra_levels", "fpn_extra_source")


def check_is_rcnn(model: Any) -> None:
    if not isinstance(model, GeneralizedRCNN):
        raise ZooError(f"Expected a Faster, Mask or Keypoint R-CNN, not a {type(model).__name__}.")
    for part in ("box", *present_heads(model.roi_heads)):
        pooler = getattr(model.roi_heads, f"{part}_roi_pool")
        if type(pooler) is not MultiScaleRoIAlign:
            raise ZooError(
                f"This torchvision model cannot be converted: roi_heads.{part}_roi_pool is a {type(pooler).__name__}. "
                "The pooler is replaced by one that exports, which works only for torchvision's MultiScaleRoIAlign."
            )


def with_our_keys(model: Any, keeps_backbone: bool) -> Any:
    """Return the same model, on the same modules, with its backbone under `backbone.body` as ours is."""
    backbone = model.backbone
    if hasattr(backbone, "fpn") and not keeps_backbone:
        return model
    may_rename_layers = not keeps_backbone and type(backbone) is nn.Sequential
    if may_rename_layers and "4.0.conv1.weight" in backbone.state_dict():  # a ResNet's children, numbered from 0
        children = [(RESNET_CHILDREN.get(name, name), child) for name, child in backbone.named_children()]
        backbone = nn.Sequential(OrderedDict(children))
    renamed = copy.copy(model)
    renamed._modules = model._modules | {"backbone": nn.Sequential(OrderedDict(body=backbone))}
    return renamed


def has_known_backbone(model: Any) -> bool:
    """Return whether settings may describe the backbone. Only comparing the two models shows that they do."""
    model = with_our_keys(model, keeps_backbone=False)
    layout = layout_of(model.state_dict())
    fits_pyramid = layout.get("neck") == "none" or model.transform.size_divisible % 32 == 0
    if not layout["backbone"] or not fits_pyramid:
        return False
    eps_values = {norm.eps for norm in _norms(model)}
    return len(eps_values) == 1


def torchvision_metadata(model: Any, custom_parts: Collection[str]) -> Metadata:
    """Return the metadata that describes a torchvision model's layers and settings.

    `model` is a private copy with our keys, and `custom_parts` names the parts to keep as the user's modules.
    """
    state = model.state_dict()
    settings: dict[str, Any] = layout_of(state) | {"own_modules": list(custom_parts)}
    if "backbone" in custom_parts:
        settings = {key: value for key, value in settings.items() if key not in BACKBONE_SETTINGS}
        settings |= {"backbone": "own", "neck": "own"}
    else:
        norm = _norms(model)[0]
        settings["bn_eps"] = norm.eps
        settings["backbone_norm"] = "frozen" if isinstance(norm, FrozenBatchNorm2d) else "batch"
        if settings["neck"] == "fpn" and model.backbone.fpn.extra_blocks is None:
            settings["fpn_extra_levels"] = 0
    if "rpn_head" in custom_parts:
        del settings["rpn_convs"]
    settings["in_channels"] = _in_channels(model)
    levels = _levels(model, settings["in_channels"], is_pyramid=settings["neck"] == "fpn")
    settings |= assigned_settings(model, levels)
    for key in ("image_mean", "image_std"):  # torchvision lets one value serve all channels
        values = torch.as_tensor(settings[key], dtype=torch.float64).flatten().tolist()
        settings[key] = values * settings["in_channels"] if len(values) == 1 else values
    for part in ("box", *settings["heads"]):
        has_custom_head = f"{part}_head" in custom_parts
        if has_custom_head or f"{part}_predictor" in custom_parts:
            settings |= _settings_from_shapes(model.roi_heads, part, levels.channels, has_custom_head)
    settings |= _sampler_settings(model) | {"bbox_reg_weights": model.roi_heads.box_coder.weights}
    spec = Spec.from_dict(settings)
    return Metadata.unlabelled(_model_name(spec, matching_models(state)), spec)


def _norms(model: Any) -> list[Any]:
    body = getattr(model.backbone, "body", model.backbone)
    return [module for module in body.modules() if isinstance(module, BATCH_NORMS)]


def _in_channels(model: Any) -> int:
    """Count the input channels by `image_mean`, or by the first convolution if one mean may serve them all."""
    first_conv = next((layer for layer in model.backbone.modules() if isinstance(layer, nn.Conv2d)), None)
    num_means = len(model.transform.image_mean)
    return first_conv.in_channels if num_means == 1 and first_conv is not None else num_means


def _levels(model: Any, in_channels: int, is_pyramid: bool) -> Levels:
    """Return the names and the channels of the backbone's maps, and which are pooled by default."""
    sizes = {"fixed_size": model.transform.fixed_size or (), "size_divisible": model.transform.size_divisible}
    mean, std = (0,) * in_channels, (1,) * in_channels
    transform = TransformSettings(in_channels=in_channels, image_mean=mean, image_std=std, **sizes)
    maps = map_shapes(model.backbone, transform, CUSTOM_PROBE_SIDE)
    model.backbone.eval()  # `map_shapes` leaves it in training mode
    pooled = {name: shape.stride for name, shape in maps.items() if name.isdigit() or not is_pyramid}
    finest = next(iter(maps.values()))
    return Levels(finest.channels, list(maps), pooled)


@torch.no_grad()
def _settings_from_shapes(roi_heads: Any, part: str, channels: int, has_custom_head: bool) -> dict[str, Any]:
    """Infer the settings of a part with a custom head or predictor by running it on blank regions."""
    pooler, head, predictor = (getattr(roi_heads, f"{part}_{layer}") for layer in ("roi_pool", "head", "predictor"))
    try:
        hidden = head(torch.zeros(2, channels, *pooler.output_size))
        output = predictor(hidden)
    except RuntimeError as error:
        raise ZooError(f"roi_heads.{part}_head and its predictor fail on a region: {first_line(error)}") from None
    if part != "box" and output.size(2) != output.size(3):
        raise ZooError(f"roi_heads.{part}_predictor must return square maps, not {list(output.shape[2:])}.")
    widths = _stand_in_widths(part, hidden) if has_custom_head else {}
    if part == "box":
        return widths | {"num_classes": output[0].size(1)}
    if part == "mask":
        return widths | {"mask_size": output.size(2)}
    return widths | {"num_keypoints": output.size(1)}


def _stand_in_widths(part: str, hidden: Any) -> dict[str, Any]:
    """Return settings for one layer as wide as a custom head's output, since our predictor is built for that."""
    width = hidden.size(1) if torch.is_tensor(hidden) else 1
    if part == "box":
        return {"box_convs": (), "box_fcs": (width,), "box_norm": "head_norm"}
    return {f"{part}_convs": (width,)}


def _sampler_settings(model: Any) -> dict[str, Any]:
    settings = {}
    for prefix, stage in (("rpn", model.rpn), ("box", model.roi_heads)):
        settings[f"{prefix}_fg_iou_thresh"] = stage.proposal_matcher.high_threshold
        settings[f"{prefix}_bg_iou_thresh"] = stage.proposal_matcher.low_threshold
        settings[f"{prefix}_batch_size_per_image"] = stage.fg_bg_sampler.batch_size_per_image
        settings[f"{prefix}_positive_fraction"] = stage.fg_bg_sampler.positive_fraction
    return settings


def _model_name(spec: Spec, similar_models: list[str]) -> str:
    """Return the catalogue model with these layers and the nearest image size, or else compose a name."""
    candidates = [name for name in similar_models if find_spec(name).heads == spec.heads and not spec.own_modules]
    if not candidates:
        suffix = "_fpn" if spec.neck.is_pyramid else ""
        return f"{spec.family}rcnn_{spec.backbone.name}{suffix}"
    min_size = spec.transform.min_size[-1]
    return min(candidates, key=lambda name: abs(find_spec(name).transform.min_size[-1] - min_size))
