"""timm's networks, named `timm/NAME`."""

from typing import Any

from torch import Tensor, nn

from ...errors import ZooError, require
from ...registry.settings import BackboneSettings


class ChannelsFirst(nn.Module):
    """A wrapper for a backbone whose maps are [B, H, W, C], as Swin's are."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> list[Tensor]:
        return [features.permute(0, 3, 1, 2) for features in self.backbone(images)]


def names() -> list[str]:
    return ["timm/NAME"]


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    if not settings.name.startswith("timm/"):
        return None
    name = settings.name.removeprefix("timm/")
    options: dict[str, Any] = {"out_indices": (-4, -3, -2, -1)}
    if name.startswith("swin"):
        options["strict_img_size"] = False  # it would otherwise accept only the size that it was trained at
    backbone = timm_features(name, settings, pretrained, **options)
    return ChannelsFirst(backbone) if getattr(backbone, "output_fmt", None) == "NHWC" else backbone


def timm_features(name: str, settings: BackboneSettings, pretrained: bool, **options: Any) -> Any:
    require(f"The backbone {settings.name}", "timm", "timm")
    import timm

    if not timm.is_model(name):
        raise ZooError(f"The backbone {settings.name} is not among timm.list_models().")
    try:
        backbone = timm.create_model(name, pretrained=pretrained, features_only=True, **options)
    except (RuntimeError, OSError, TypeError) as error:
        raise ZooError(f"The backbone {settings.name} cannot be built: {error}") from None
    for key, module in list(backbone.named_modules()):
        if settings.norm == "frozen" and isinstance(module, timm.layers.BatchNormAct2d):
            backbone.set_submodule(key, timm.layers.freeze_batch_norm_2d(module))
    return backbone
