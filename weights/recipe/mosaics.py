"""Augmented batches, made on the device. A canvas is cut into up to four tiles, each showing part of a picture."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from bank import SIDE, Bank
from torch import Tensor

from zoo.ops.boxes import area

ZOOM, STRETCH, TURN = (0.45, 1.7), 1.15, math.radians(30)
MOST_PEOPLE = 40
LEAST_SHARE, LEAST_AREA = 0.2, 30  # a person who shows less than this is neither object nor background
TIGHT_SHARE = 0.6
GREY = 0.45


class Batch(NamedTuple):
    """B canvases with N people each, in the canvas's pixels. Padding is neither `real` nor `ignored`."""

    images: Tensor  # [B, 3, S, S], from 0 to 1
    boxes: Tensor  # [B, N, 4]
    real: Tensor  # [B, N]
    ignored: Tensor  # [B, N]
    tight: Tensor  # [B, N]: the box of a person who is turned or much cut is only an estimate
    joints: Tensor  # [B, N, K, 2]
    seen: Tensor  # [B, N, K]
    masks: Tensor  # [B, N, M, M], as in the bank
    has_mask: Tensor  # [B, N]
    to_mask: Tensor  # [B, N, 2, 3]: the affine map from the canvas to a mask's -1 to 1
    windows: Tensor  # [B, N, 4]: the person's tile


class Tiles(NamedTuple):
    """A point p of a picture lands on the canvas at `matrix @ p + shift`. Each field starts with [B, 4]."""

    picture: Tensor
    window: Tensor
    matrix: Tensor
    inverse: Tensor
    shift: Tensor
    mirrored: Tensor
    upright: Tensor


class Mosaics:
    def __init__(self, bank: Bank, flip: tuple[int, ...], batch_size: int, side: int) -> None:
        self.bank, self.size, self.side, self.device = bank, batch_size, side, bank.pictures.device
        self.flip = torch.tensor(flip, device=self.device)
        self.far = torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]], device=self.device).bool()
        self.axis = torch.arange(side, device=self.device) + 0.5

    def draw(self, gentle: bool) -> Batch:
        """`gentle` batches are more like plain photos: fewer cuts, and nothing turned or covered."""
        tiles = self.tiles(cuts=0.3 if gentle else 0.6, turns=0.0 if gentle else 0.35)
        images = self._recoloured(self.render(tiles))
        return self.labelled(images if gentle else self._covered(images), tiles)

    def tiles(self, cuts: float, turns: float) -> Tiles:
        bank = self.bank
        cut = torch.where(self._rand(1, 2) < cuts, (self._rand(1, 2) / 2 + 0.25) * self.side, self.side).round()
        low, high = torch.where(self.far, cut, 0), torch.where(self.far, self.side, cut)
        picture = torch.multinomial(bank.odds, 4 * self.size, replacement=True).view(-1, 4)

        zoom = ZOOM[0] * (ZOOM[1] / ZOOM[0]) ** self._rand(4, 1) * STRETCH ** (self._rand(4, 2) - 0.5)
        mirrored, upright = self._rand(4) < 0.5, self._rand(4) >= turns
        angle = (2 * self._rand(4) - 1) * TURN * ~upright
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 2).unflatten(2, (2, 2))
        scale = torch.stack([torch.where(mirrored, -zoom[..., 0], zoom[..., 0]), zoom[..., 1]], 2)
        matrix, inverse = turn * scale[..., None, :], turn.mT / scale[..., None]

        # Some person goes to a random place in the tile, as far as that leaves no more of the tile bare.
        people, half = bank.people[picture], bank.sizes[picture] / 2
        focus = bank.boxes[people.gather(2, (self._rand(*people.shape[1:]) * (people > 0)).argmax(2, True))[..., 0]]
        offset = (focus[..., :2] + focus[..., 2:]) / 2 - half
        centre = low + self._rand(4, 2) * (high - low) - mapped(matrix, offset)
        limits = torch.stack([low + half * zoom, high - half * zoom])
        shift = centre.clamp(limits.amin(0), limits.amax(0)) - mapped(matrix, half)
        return Tiles(picture, torch.cat([low, high], 2), matrix, inverse, shift, mirrored, upright)

    def render(self, tiles: Tiles) -> Tensor:
        """One sampling serves all four tiles, from their pictures put one above another."""
        cut = tiles.window[:, 0, 2:, None] < self.axis
        tile = (cut[:, 0, None, :] + 2 * cut[:, 1, :, None]).flatten(1)
        inverse, shift = tiles.inverse, mapped(tiles.inverse, tiles.shift)
        x, y = self.axis.repeat(self.side), self.axis.repeat_interleave(self.side)
        at, inside = [], torch.ones_like(tile, dtype=torch.bool)
        for i in (0, 1):
            parts = inverse[..., i, 0], inverse[..., i, 1], shift[..., i], self.bank.sizes[tiles.picture, i]
            along_x, along_y, start, size = (part.gather(1, tile) for part in parts)
            exact = along_x * x + along_y * y - start
            inside &= (exact >= 0) & (exact <= size)
            at.append(torch.minimum(exact.clamp(min=0.5), size - 0.5))
        grid = torch.stack([at[0], (at[1] + tile * SIDE) / 4], 2).unflatten(1, (self.side, -1)) * (2 / SIDE) - 1
        sources = self.bank.pictures[tiles.picture].transpose(1, 2).flatten(2, 3).float()
        images = F.grid_sample(sources, grid, align_corners=False) / 255
        return torch.where(inside.view(-1, 1, self.side, self.side), images, GREY)

    def labelled(self, images: Tensor, tiles: Tiles) -> Batch:
        bank, people = self.bank, self.bank.people[tiles.picture]
        tile = torch.arange(4, device=self.device).repeat_interleave(people.size(2))
        people = people.flatten(1)
        own = Tiles(*(field[:, tile] for field in tiles))
        low, high = bank.boxes[people].chunk(2, -1)
        centre, half = mapped(own.matrix, (low + high) / 2) + own.shift, (high - low) / 2
        # The box round a turned box is too large. That round the ellipse inside it is closer (Kalra et al., 2021).
        reach = (own.matrix * half[..., None, :]).norm(dim=-1)
        whole = torch.cat([centre - reach, centre + reach], 2)
        boxes = whole.clamp(own.window[..., :2].repeat(1, 1, 2), own.window[..., 2:].repeat(1, 1, 2))
        present = area(boxes) > 1
        real = ~bank.crowd[people] & (area(boxes) > (LEAST_SHARE * area(whole)).clamp(min=LEAST_AREA))

        joints = bank.joints[people]
        joints = torch.where(own.mirrored[..., None, None], joints[:, :, self.flip], joints)
        points = mapped(own.matrix[:, :, None], joints[..., :2]) + own.shift[:, :, None]
        seen = (joints[..., 2] > 0) & within(points, own.window[:, :, None])
        to_mask = own.inverse / half.clamp(min=1e-3)[..., None]
        to_mask = torch.cat([to_mask, -mapped(to_mask, centre)[..., None]], 3)

        first = area(boxes).topk(min(MOST_PEOPLE, people.size(1))).indices
        tight = own.upright & (area(boxes) > TIGHT_SHARE * area(whole))
        fields = [boxes, real, present & ~real, tight, points, seen]
        fields += [bank.masks[people], bank.has_mask[people], to_mask, own.window]
        return Batch(images, *(pick(field, first) for field in fields))

    def _recoloured(self, images: Tensor) -> Tensor:
        saturation = (0.5 + self._rand(1, 1, 1)) * (self._rand(1, 1, 1) > 0.1)
        images = images.mean(1, keepdim=True).lerp(images, saturation)
        contrast, gain = 0.7 + 0.6 * self._rand(1, 1, 1), (0.7 + 0.6 * self._rand(1, 1, 1))
        gain = gain * (0.88 + 0.24 * self._rand(3, 1, 1))
        return torch.addcmul(GREY * (1 - contrast) * gain, images, contrast * gain).clamp_(0, 1)

    def _covered(self, images: Tensor, patches: int = 8) -> Tensor:
        """Half of the canvases get small patches of another, so that hidden joints are learnt too."""
        centre, half = self._rand(patches, 2, 1) * self.side, (0.01 + 0.05 * self._rand(patches, 2, 1)) * self.side
        near = ((self.axis - centre).abs() < half * (self._rand(1, 1, 1) < 0.5)).float()
        return torch.where((near[:, :, 1].mT @ near[:, :, 0] > 0)[:, None], images.roll(1, 0), images)

    def _rand(self, *shape: int) -> Tensor:
        return torch.rand(self.size, *shape, device=self.device)


def mapped(matrix: Tensor, points: Tensor) -> Tensor:
    """Matrices [..., 2, 2] times points [..., 2]. A matrix product could run in lower precision."""
    return (matrix * points[..., None, :]).sum(-1)


def within(points: Tensor, boxes: Tensor) -> Tensor:
    return ((points >= boxes[..., :2]) & (points < boxes[..., 2:])).all(-1)


def pick(values: Tensor, index: Tensor) -> Tensor:
    """`values[b, index[b, i]]`, whatever further axes the values have."""
    return values[torch.arange(len(index), device=index.device)[:, None], index]
