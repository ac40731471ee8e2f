"""RoIAlign over a feature pyramid."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .boxes import area
from .edge import pooling as edge
from .edge.capture import to_edge
from .roi_pooling import as_rois, pair, roi_align
from .target import to_onnx


class MultiScaleRoIAlign(nn.Module):
    """Pools each box from the level that suits its size: equation 1 of the FPN paper. It keeps no state.

    `featmap_names` go from fine to coarse. `strides` are theirs in pixels; without them, each call takes the
    nearest powers of two from `image_shapes`, which can be wrong for an image of under two coarse cells.
    """

    strides: list[int]

    def __init__(
        self,
        featmap_names: Sequence[str],
        output_size: int | Sequence[int],
        sampling_ratio: int,
        *,
        strides: Sequence[int] = (),
        aligned: bool = False,
        canonical_scale: float = 224,
        canonical_level: int = 4,
    ) -> None:
        super().__init__()
        if strides and len(strides) != len(featmap_names):
            raise ValueError(f"{len(featmap_names)} feature maps need as many strides, not {len(strides)}")
        self.featmap_names = list(featmap_names)
        self.output_size = pair(output_size)
        self.sampling_ratio = sampling_ratio
        self.strides = list(strides)
        self.aligned = aligned
        self.canonical_scale = canonical_scale
        self.canonical_level = canonical_level

    def forward(
        self, x: dict[str, Tensor], boxes: Tensor | list[Tensor], image_shapes: list[tuple[int, int]] | None = None
    ) -> Tensor:
        """Gives [K, C, height, width], in the order of `boxes`: [K, 5] rows, or one [N, 4] tensor per image."""
        rois = as_rois(boxes)
        if not torch.jit.is_scripting():
            if to_edge():
                return edge.pooled(self, x, rois)
        maps = [x[name] for name in self.featmap_names]
        strides = self._strides(maps, image_shapes, rois)
        size = area(rois[:, 1:]).nan_to_num(0.0).clamp(min=1e-6).sqrt()
        level = (self.canonical_level + (size / self.canonical_scale).log2() + 1e-6).floor()
        first = strides[0].log2().round()
        last = strides[-1].log2().round()
        level = (torch.minimum(level, last) - first).clamp(0, len(maps) - 1).long()

        # Joining the levels and gathering once is much faster in ONNX Runtime than scattering each into zeros.
        parts: list[Tensor] = []
        place = torch.zeros_like(level)
        total = level.new_zeros([])
        for i, features in enumerate(maps):
            here = level == i
            chosen = rois.index_select(0, here.nonzero()[:, 0])
            chosen = torch.cat([chosen[:, :1], chosen[:, 1:] / strides[i]], 1)
            parts.append(roi_align(features, chosen, self.output_size, 1.0, self.sampling_ratio, self.aligned))
            place = torch.where(here, total + here.long().cumsum(0) - 1, place)
            total = total + here.long().sum()
        return _join(parts, place)

    def _strides(self, maps: list[Tensor], image_shapes: list[tuple[int, int]] | None, like: Tensor) -> Tensor:
        if len(self.strides) > 0:
            return torch.tensor(self.strides, dtype=like.dtype, device=like.device)
        if image_shapes is None:
            raise ValueError("MultiScaleRoIAlign needs either strides or image_shapes")
        # The longer side is the one that padding changes least.
        longest = torch.stack([like.new_full([], max(h, w)) for h, w in image_shapes]).amax(0)
        cells = torch.stack([like.new_full([], max(m.size(2), m.size(3))) for m in maps])
        return ((longest / cells).log2().round() * math.log(2)).exp().round()


def _join(parts: list[Tensor], place: Tensor) -> Tensor:
    """Gives the rows `place` of the parts put end to end, in the memory layout that `roi_align` gave them."""
    if not torch.jit.is_scripting():
        if to_onnx():
            return torch.cat(parts).index_select(0, place)
    return torch.cat([part.permute(0, 2, 3, 1) for part in parts]).index_select(0, place).permute(0, 3, 1, 2)
