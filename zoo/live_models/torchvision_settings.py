"""The settings of a torchvision model."""

import copy
from collections import OrderedDict
from collections.abc import Collection
from typing import Any

import torch
from torch import nn
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from ..checkpoints.layouts import layout_of, models_like
from ..checkpoints.state_dicts import RESNET_CHILDREN
from ..errors import ZooError, first_line
from ..nn.assigned_settings import assigned_settings
from ..nn.backbone import OWN_PROBE_SIDE, map_shapes
from ..nn.necks import Levels
from ..nn.roi_heads import present_heads
from ..registry.card import Card
from ..registry.catalogue import find_spec
from ..registry.settings import TransformSettings
from ..registry.spec import Spec

BATCH_NORMS = (FrozenBatchNorm2d, nn.BatchNorm2d, nn.SyncBatchNorm)
OF_THE_BACKBONE = ("backbone", "neck", "returned_layers", "fpn_channels", "fpn_extra_levels", "fpn_extra_source")


def check_is_rcnn(model: Any) -> None:
    if not isinstance(model, GeneralizedRCNN):
        raise ZooError(f"Expected a Faster, Mask or Keypoint R-CNN, not a {type(model).__name__}.")
    for part in ("box", *present_heads(model.roi_heads)):
        if type(pooler := getattr(model.roi_heads, f"{part}_roi_pool")) is not MultiScaleRoIAlign:
            raise ZooError(
                f"This torchvision model cannot be converted: roi_heads.{part}_roi_pool is a {type(pooler).__name__}. "
                "Pooling does not export, so ours takes its place, and that follows MultiScaleRoIAlign only."
            )


def with_our_keys(model: Any, keeps_backbone: bool) -> Any:
    """Return the same model, on the same modules, with its backbone under `backbone.body` as ours is."""
    backbone = model.backbone
    if hasattr(backbone, "fpn") and not keeps_backbone:
        return model
    if not keeps_backbone and type(backbone) is nn.Sequential and "4.0.conv1.weight" in backbone.state_dict():
        children = backbone.named_children()
        backbone = nn.Sequential(OrderedDict((RESNET_CHILDREN.get(name, name), each) for name, each in children))
    renamed = copy.copy(model)
    renamed._modules = model._modules | {"backbone": nn.Sequential(OrderedDict(body=backbone))}
    return renamed


def has_known_backbone(model: Any) -> bool:
    """Tell whether settings may describe the backbone. Only comparing the two models shows that they do."""
    model = with_our_keys(model, keeps_backbone=False)
    layout = layout_of(model.state_dict())
    fits_pyramid = layout.get("neck") == "none" or model.transform.size_divisible % 32 == 0
    return bool(layout["backbone"]) and fits_pyramid and len({norm.eps for norm in _norms(model)}) == 1


def torchvision_card(model: Any, own: Collection[str]) -> Card:
    """Return the card of our model that has this one's layers and settings, and its `own` modules in their places.

    `model` is a private copy, with our keys.
    """
    state = model.state_dict()
    settings: dict[str, Any] = layout_of(state) | {"own_modules": list(own)}
    if "backbone" in own:
        settings = {key: value for key, value in settings.items() if key not in OF_THE_BACKBONE}
        settings |= {"backbone": "own", "neck": "own"}
    else:
        norm = _norms(model)[0]
        settings |= {"bn_eps": norm.eps, "backbone_norm": "frozen" if isinstance(norm, FrozenBatchNorm2d) else "batch"}
        if settings["neck"] == "fpn" and model.backbone.fpn.extra_blocks is None:
            settings["fpn_extra_levels"] = 0
    if "rpn_head" in own:
        del settings["rpn_convs"]
    settings["in_channels"] = _in_channels(model)
    levels = _levels(model, settings["in_channels"], is_pyramid=settings["neck"] == "fpn")
    settings |= assigned_settings(model, levels)
    for key in ("image_mean", "image_std"):  # torchvision lets one value serve all channels
        values = torch.as_tensor(settings[key], dtype=torch.float64).flatten().tolist()
        settings[key] = values * settings["in_channels"] if len(values) == 1 else values
    for part in ("box", *settings["heads"]):
        if f"{part}_head" in own or f"{part}_predictor" in own:
            settings |= _measured(model.roi_heads, part, levels.channels, f"{part}_head" in own)
    settings |= _sampling(model) | {"bbox_reg_weights": model.roi_heads.box_coder.weights}
    spec = Spec.from_dict(settings)
    return Card.unlabelled(_name_for(spec, models_like(state)), spec)


def _norms(model: Any) -> list[Any]:
    body = getattr(model.backbone, "body", model.backbone)
    return [module for module in body.modules() if isinstance(module, BATCH_NORMS)]


def _in_channels(model: Any) -> int:
    first = next((layer for layer in model.backbone.modules() if isinstance(layer, nn.Conv2d)), None)
    count = len(model.transform.image_mean)
    return first.in_channels if count == 1 and first is not None else count


def _levels(model: Any, channels: int, is_pyramid: bool) -> Levels:
    """Return the names and the channels of the backbone's maps, and which are usually pooled."""
    sizes = {"fixed_size": model.transform.fixed_size or (), "size_divisible": model.transform.size_divisible}
    transform = TransformSettings(in_channels=channels, image_mean=(0,) * channels, image_std=(1,) * channels, **sizes)
    maps = map_shapes(model.backbone, transform, OWN_PROBE_SIDE)
    model.backbone.eval()
    pooled = {name: each.stride for name, each in maps.items() if name.isdigit() or not is_pyramid}
    return Levels(next(iter(maps.values())).channels, list(maps), pooled)


@torch.no_grad()
def _measured(roi_heads: Any, part: str, channels: int, has_own_head: bool) -> dict[str, Any]:
    """Return the settings of a part with a module of the user's own, from the shapes that it gives."""
    pooler, head, predictor = (getattr(roi_heads, f"{part}_{layer}") for layer in ("roi_pool", "head", "predictor"))
    try:
        hidden = head(torch.zeros(2, channels, *pooler.output_size))
        output = predictor(hidden)
    except RuntimeError as error:
        raise ZooError(f"roi_heads.{part}_head and its predictor fail on a region: {first_line(error)}") from None
    if part != "box" and output.size(2) != output.size(3):
        raise ZooError(f"roi_heads.{part}_predictor must give squares, not {list(output.shape[2:])}.")
    widths = _stand_in_widths(part, hidden) if has_own_head else {}
    if part == "box":
        return widths | {"num_classes": output[0].size(1)}
    return widths | ({"mask_size": output.size(2)} if part == "mask" else {"num_keypoints": output.size(1)})


def _stand_in_widths(part: str, hidden: Any) -> dict[str, Any]:
    """Return one layer that is as wide as a head's output, since our predictor is built for that."""
    width = hidden.size(1) if torch.is_tensor(hidden) else 1
    return (
        {"box_convs": (), "box_fcs": (width,), "box_norm": "head_norm"}
        if part == "box"
        else {f"{part}_convs": (width,)}
    )


def _sampling(model: Any) -> dict[str, Any]:
    settings = {}
    for prefix, stage in (("rpn", model.rpn), ("box", model.roi_heads)):
        settings[f"{prefix}_fg_iou_thresh"] = stage.proposal_matcher.high_threshold
        settings[f"{prefix}_bg_iou_thresh"] = stage.proposal_matcher.low_threshold
        settings[f"{prefix}_batch_size_per_image"] = stage.fg_bg_sampler.batch_size_per_image
        settings[f"{prefix}_positive_fraction"] = stage.fg_bg_sampler.positive_fraction
    return settings


def _name_for(spec: Spec, alike: list[str]) -> str:
    """Return the catalogue's model with these layers whose image size is nearest."""
    alike = [name for name in alike if find_spec(name).heads == spec.heads and not spec.own_modules]
    if not alike:
        return f"{spec.family}rcnn_{spec.backbone.name}{'_fpn' if spec.neck.is_pyramid else ''}"
    return min(alike, key=lambda name: abs(find_spec(name).transform.min_size[-1] - spec.transform.min_size[-1]))
