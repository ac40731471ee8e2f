"""The backbones that users register."""

from collections.abc import Callable

from torch import nn

from ...errors import ZooError
from ...registry.settings import BackboneSettings
from . import families

REGISTERED: dict[str, Callable[[bool], nn.Module]] = {}


def register_backbone(name: str, builder: Callable[[bool], nn.Module]) -> None:
    """Makes `backbone=name` available in this process.

    `builder(pretrained)` returns a module that turns a normalised batch into a list of feature maps, fine to coarse.
    `pretrained` is false whenever a checkpoint will replace its weights.
    """
    if name.startswith("timm/") or (name not in REGISTERED and any(name in each.names() for each in families())):
        raise ZooError(f"The backbone name {name!r} is taken.")
    REGISTERED[name] = builder


def names() -> list[str]:
    return list(REGISTERED)


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    return REGISTERED[settings.name](pretrained) if settings.name in REGISTERED else None
