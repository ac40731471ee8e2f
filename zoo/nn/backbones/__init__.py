"""The networks that turn images into feature maps.

Each file here is a family of backbones, and is found without being listed. It has two functions. `names()` lists its
backbones, for messages. `build(settings, pretrained)` gives the module, or None for a name that is not the family's.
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
    """Builds the backbone with its norms and input channels. Only `pretrained` fetches anything."""
    for family in families():
        if (backbone := family.build(settings, pretrained)) is not None:
            apply_settings(backbone, settings)
            return backbone
    error = unknown("backbone", settings.name, [name for family in families() for name in family.names()])
    raise ZooError(f"{error} One of your own needs zoo.register_backbone first.")


def check_no_download(name: str, pretrained: bool) -> None:
    """Refuses ImageNet weights for a backbone that has none to fetch."""
    if pretrained:
        raise ZooError(f"There are no ImageNet weights for {name}. Give `weights`: a checkpoint, or None.")
