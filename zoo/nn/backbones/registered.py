"""The backbones that users register."""

from collections.abc import Callable

from torch import nn

from ...errors import ZooError
from ...registry.settings import BackboneSettings
from . import families

REGISTERED: dict[str, Callable[[bool], nn.Module]] = {}


def register_backbone(name: str, builder: Callable[[bool], nn.Module]) -> None:
    """Register a custom backbone, so that the setting `backbone=name` builds it.

    The registration lasts for this process only, so repeat it in each process that builds or loads the model.
    Registering a name again replaces its builder.

    Args:
        name: The backbone's name.
        builder: A function `builder(pretrained)` that returns the module. The module maps a normalised batch
            `[B, C, H, W]` of any size to a list of feature maps, fine to coarse. Under a feature pyramid, their strides
            must be powers of two up to 32. `pretrained` is false whenever a checkpoint will replace the weights.

    Raises:
        ZooError: If `name` is that of a built-in backbone, or starts with `timm/`.

    Example:
        ```python
        import torch
        import zoo


        class SmallBackbone(torch.nn.Module):
            def __init__(self, pretrained: bool):
                super().__init__()
                self.fine = torch.nn.Conv2d(3, 16, 8, stride=8)
                self.coarse = torch.nn.Conv2d(16, 32, 2, stride=2)

            def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
                fine = self.fine(images).relu()
                return [fine, self.coarse(fine)]


        zoo.register_backbone("small", SmallBackbone)
        anchor_sizes = [[32], [64], [128]]  # for the two maps and the pyramid's extra level
        model = zoo.create_model("fasterrcnn_resnet50_fpn", weights=None, backbone="small", anchor_sizes=anchor_sizes)
        ```
    """
    is_built_in = name not in REGISTERED and any(name in family.names() for family in families())
    if is_built_in or name.startswith("timm/"):
        raise ZooError(f"The backbone name {name!r} is taken by a built-in or timm backbone. Choose another.")
    REGISTERED[name] = builder


def names() -> list[str]:
    return list(REGISTERED)


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    return REGISTERED[settings.name](pretrained) if settings.name in REGISTERED else None
