"""A head from outside the package: a disc around each mask, and which cells of the box lie on the object."""

# ruff: noqa: RUF009 (`setting` returns a field)

from dataclasses import dataclass

import numpy as np
from PIL import ImageDraw

from zoo.media.output_kinds import BoxMap
from zoo.nn.heads import deferred
from zoo.registry.outputs import Output
from zoo.registry.settings import HeadSettings, PoolSize, setting


class Discs(Output):
    """A kind of output that the package does not know: x, y, and a half-width and half-height."""

    def moved(self, values, scale, corner):
        return np.concatenate([values[:, :2] * scale + corner, values[:, 2:] * scale], 1)

    def draw(self, image, values, boxes):
        for x, y, across, down in values.tolist():
            ImageDraw.Draw(image).ellipse([x - across, y - down, x + across, y + down], fill="white")


@dataclass(frozen=True)
class DiscSettings(HeadSettings):
    reads = ("masks",)
    layers = (*HeadSettings.layers, "context")

    pool_size: PoolSize = setting(14, "disc_pool_size")

    @property
    def outputs(self):
        cells = BoxMap("cells", (self.side, self.side), dtype="int64", tolerance=0.01)
        return [Discs("discs", (4,), tolerance=0.05), cells]


def _with_torch():
    import torch
    import torch.nn.functional as F
    from torch import Tensor, nn

    from zoo.nn.head import Head, Regions

    class DiscHead(Head):
        @classmethod
        def new_layers(cls, settings, channels):
            return nn.Conv2d(4, 4, 1), nn.Conv2d(4, 1, 1), nn.Conv2d(channels, 4, 1)

        def predict(self, regions: Regions) -> Tensor:
            """Return the masks [R, S, S] at half their side, a little corrected."""
            maps = {name: self.context(level) for name, level in regions.features.items()}
            correction = self.predictor(self.head(self.roi_pool(maps, regions.rois))).tanh()
            return (F.avg_pool2d(regions.earlier["masks"][:, None], 2) * (1 + 0.1 * correction))[:, 0]

        def decode(self, predictions: Tensor, regions: Regions) -> dict[str, Tensor]:
            places = (torch.arange(predictions.size(1)) + 0.5) / predictions.size(1)
            profiles = torch.stack([predictions.sum(1), predictions.sum(2)], 1)
            shares = (profiles * places).sum(2) / (profiles.sum(2) + 1e-6)
            corners = regions.rois[:, 1:3]
            sides = regions.rois[:, 3:] - corners
            return {"discs": torch.cat([corners + shares * sides, sides / 8], 1), "cells": (predictions > 0.5).long()}

        def to_original_pixels(self, outputs: dict[str, Tensor], scale: Tensor) -> dict[str, Tensor]:
            outputs["discs"] = outputs["discs"] * scale.repeat(1, 2)[:, None]
            return outputs

        def read_target(self, target):
            return {"centres": target.tensor("centres", target.count, 2)[target.rows] * target.scale}

        def loss(self, predictions, regions, positives, loss_options):
            wanted = torch.cat([each.truth.head_targets["centres"][each.matched_idxs] for each in positives])
            return {"loss_disc": F.l1_loss(self.decode(predictions, regions)["discs"][:, :2], wanted)}

    return locals()


__getattr__ = deferred(_with_torch)
