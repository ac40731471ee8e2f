"""The backbone of the recorded files, which keeps them small. Its layers must never change."""

from torch import nn

import zoo


def block(inputs, outputs):
    return [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]


class SmallTrunk(nn.Module):
    def __init__(self, pretrained):
        super().__init__()
        self.fine = nn.Sequential(*block(3, 8), *block(8, 16), *block(16, 16))
        self.coarse = nn.Sequential(*block(16, 16))

    def forward(self, images):
        fine = self.fine(images)
        return [fine, self.coarse(fine)]


def register_small_trunk():
    zoo.register_backbone("small_trunk", SmallTrunk)
