"""HRNetV2 (Wang et al., 2020), which keeps maps of four strides side by side. The layers are timm's."""

from typing import Any

from torch import Tensor, nn

from ...registry.backbone_names import HRNETS
from ...registry.settings import BackboneSettings
from .timm_models import timm_features


class Stage(nn.ModuleList):
    """A sequence of modules that each accept and return all the maps. TorchScript cannot compile timm's container."""

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        for module in self:
            maps = module(maps)
        return maps


class HRNet(nn.Module):
    def __init__(self, net: Any) -> None:
        super().__init__()
        self.conv1, self.bn1 = net.conv1, net.bn1
        self.conv2, self.bn2 = net.conv2, net.bn2
        self.layer1 = net.layer1
        self.transition1, self.stage2 = net.transition1, Stage(net.stage2)
        self.transition2, self.stage3 = net.transition2, Stage(net.stage3)
        self.transition3, self.stage4 = net.transition3, Stage(net.stage4)

    def forward(self, images: Tensor) -> list[Tensor]:
        x = self.bn1(self.conv1(images)).relu()
        x = self.bn2(self.conv2(x)).relu()
        x = self.layer1(x)
        maps = self.stage2([transition(x) for transition in self.transition1])
        # Each further stage begins by adding a coarser map.
        maps = self.stage3(maps + [self.transition2[2](maps[-1])])
        return self.stage4(maps + [self.transition3[3](maps[-1])])


def names() -> list[str]:
    return list(HRNETS)


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    if settings.name not in HRNETS:
        return None
    return HRNet(timm_features(f"hrnet_w{HRNETS[settings.name]}", settings, pretrained, feature_location=""))
