"""The networks that turn images into feature maps.

Each file here is a family of backbones, and is found without being listed. It has two functions. `names()` lists its
backbones, for messages. `build(settings, pretrained)` returns the module, or None for a name that is not the family's.
"""

import importlib
import pkgutil
from types import ModuleType

from torch import nn

from ...errors import ZooError, unknown
from ...registry.settings import BackboneSettings
from ..backbone_variants import apply_settings


def families() -> list[ModuleType]:
    return [importlib.import_module(f".{file.name}", __name__) for file in pkgutil.iter_modules(__path__)]


def build_backbone(settings: BackboneSettings, pretrained: bool) -> nn.Module:
    """Build the backbone with its norms and input channels. Only `pretrained` downloads anything."""
    for family in families():
        backbone = family.build(settings, pretrained)
        if backbone is not None:
            apply_settings(backbone, settings)
            return backbone
    known_names = [name for family in families() for name in family.names()]
    error = unknown("backbone", settings.name, known_names)
    raise ZooError(f"{error} One of your own needs zoo.register_backbone first.")


def check_no_download(name: str, pretrained: bool) -> None:
    """Raise if ImageNet weights are requested for a backbone that has none."""
    if pretrained:
        raise ZooError(
            f"There are no ImageNet weights for {name}. Pass a checkpoint with --weights, or in Python as `weights`. "
            "For random weights, pass weights=None."
        )
