"""The settings of a torchvision model."""

from typing import Any, NoReturn

from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from ...errors import ZooError
from ...nn.assigned_settings import assigned_settings
from ...nn.roi_heads import present_heads
from ...registry.card import Card
from ...registry.catalogue import find_spec
from ...registry.spec import Spec
from ..layouts import anchor_settings, heads_of, layout_of, models_like


def torchvision_card(model: Any) -> Card:
    """Gives the card of our model that has this one's layers and settings."""
    if not isinstance(model, FasterRCNN):
        raise ZooError(f"Expected a Faster, Mask or Keypoint R-CNN, not a {type(model).__name__}.")
    state = model.state_dict()
    for head in set(heads_of(state)) - set(present_heads(model.roi_heads)):
        state = {key: value for key, value in state.items() if not key.startswith(f"roi_heads.{head}_")}
    settings = layout_of(state)
    if settings["backbone"] is None or not isinstance(getattr(model.backbone, "fpn", None), nn.Module):
        _refuse("its backbone is not a ResNet, ResNeXt or MobileNetV3-Large under an FPN")
    if model.transform.fixed_size is not None or model.transform._skip_resize:
        _refuse("it has a fixed input size; export with --preset static instead")
    if not isinstance(model.backbone.fpn.extra_blocks, LastLevelMaxPool):
        _refuse("its FPN's extra level is not a max pool")

    settings |= _norm_settings(model.backbone.body)
    settings |= assigned_settings(model)
    settings |= anchor_settings(model.rpn.anchor_generator)
    settings["bbox_reg_weights"] = model.roi_heads.box_coder.weights
    for prefix, stage in (("rpn", model.rpn), ("box", model.roi_heads)):
        settings[f"{prefix}_fg_iou_thresh"] = stage.proposal_matcher.high_threshold
        settings[f"{prefix}_bg_iou_thresh"] = stage.proposal_matcher.low_threshold
        settings[f"{prefix}_batch_size_per_image"] = stage.fg_bg_sampler.batch_size_per_image
        settings[f"{prefix}_positive_fraction"] = stage.fg_bg_sampler.positive_fraction
    spec = Spec.from_dict(settings)
    return Card.unlabelled(_name_for(spec, models_like(state)), spec)


def _norm_settings(backbone: nn.Module) -> dict[str, Any]:
    norms = [
        module
        for module in backbone.modules()
        if isinstance(module, FrozenBatchNorm2d | nn.BatchNorm2d | nn.SyncBatchNorm)
    ]
    if len({norm.eps for norm in norms}) != 1:
        _refuse("its backbone does not use batch norm with one eps throughout")
    return {"bn_eps": norms[0].eps, "backbone_norm": "frozen" if isinstance(norms[0], FrozenBatchNorm2d) else "batch"}


def _name_for(spec: Spec, alike: list[str]) -> str:
    """Gives the catalogue's model with these layers whose image size is nearest."""
    alike = [name for name in alike if find_spec(name).heads == spec.heads]
    if not alike:
        return f"{spec.family}rcnn_{spec.backbone.name}_fpn"
    return min(alike, key=lambda name: abs(find_spec(name).transform.min_size[-1] - spec.transform.min_size[-1]))


def _refuse(reason: str) -> NoReturn:
    raise ZooError(f"This torchvision model cannot be converted: {reason}.")
