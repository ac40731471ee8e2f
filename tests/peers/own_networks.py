"""A backbone that rcnn-zoo does not implement, in plain torch. The projects' environments import this too."""

import torch
from torch import nn

WIDTHS = [16, 24, 32, 48]
PYRAMID_WIDTH = 256


class GatedNet(nn.Module):
    """Gives four maps, as a dict under `names` or else as a tuple."""

    def __init__(self, names=()):
        super().__init__()
        self.names = list(names)
        self.stem = nn.Conv2d(3, 8, 5, 2, 2)
        self.stages = nn.ModuleList(nn.Conv2d(a, 2 * b, 3, 2, 1) for a, b in zip([8, *WIDTHS], WIDTHS))  # noqa: B905

    def maps(self, x):
        maps = []
        x = self.stem(x).tanh()
        for stage in self.stages:
            values, gates = stage(x).chunk(2, 1)
            x = values * gates.sigmoid()
            maps.append(x)
        return maps

    def forward(self, x):
        return dict(zip(self.names, self.maps(x))) if self.names else tuple(self.maps(x))  # noqa: B905


class Widening(nn.Module):
    """A neck that only widens each map, and adds one on top."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(width, PYRAMID_WIDTH, 1) for width in WIDTHS)

    def forward(self, maps):
        levels = [conv(maps[index]) for index, conv in enumerate(self.convs)]
        return (*levels, torch.nn.functional.avg_pool2d(levels[-1], 3, 2, 1))


class GatedPyramid(nn.Module):
    """Both in one, as detectron2's backbones are. Its dict is not in the order of the levels."""

    size_divisibility = 32

    def __init__(self):
        super().__init__()
        self.net, self.top = GatedNet(), Widening()

    def forward(self, x):
        return {f"p{index + 2}": level for index, level in reversed(list(enumerate(self.top(self.net(x)))))}
