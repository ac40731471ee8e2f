"""RoIAlign over a feature pyramid."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .boxes import area
from .edge import pooling as edge
from .edge.capture import in_edge_export
from .roi_pooling import as_rois, pair, roi_align
from .target import has_native_kernels, in_onnx_export


class MultiScaleRoIAlign(nn.Module):
    """RoIAlign over a feature pyramid, which pools each box from the level that suits its size.

    The level follows equation 1 of the FPN paper. Unlike torchvision's module, this one keeps no state between calls.

    Args:
        featmap_names: The names of the feature maps to pool from, fine to coarse.
        output_size: The pooled `(height, width)`, or one number for both.
        sampling_ratio: The samples per bin along each axis. With 0 or less, it adapts to the box's size.
        strides: The stride of each feature map, in pixels. Without them, each call infers the nearest powers of two
            from `image_shapes`, which can be wrong for an image that spans under two cells of the coarsest map.
        aligned: Put pixel centres at half-integers, as in `roi_align`.
        canonical_scale: The side of a square box that is pooled from `canonical_level`.
        canonical_level: That level. Level k has a stride of `2**k`.

    Raises:
        ValueError: If `strides` is given and differs in length from `featmap_names`.

    Example:
        ```python
        import torch
        from zoo import ops

        pooler = ops.MultiScaleRoIAlign(["fine", "coarse"], 7, sampling_ratio=2, strides=[4, 8])
        features = {"fine": torch.rand(1, 8, 32, 32), "coarse": torch.rand(1, 8, 16, 16)}
        boxes = torch.tensor([[0.0, 0, 60, 60], [70, 70, 120, 110]])
        pooled = pooler(features, [boxes])  # [2, 8, 7, 7]
        ```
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
        """Pool each box from its level.

        Args:
            x: The feature maps `[B, C, H, W]`, by name.
            boxes: One `[N, 4]` tensor of `(x1, y1, x2, y2)` per image, or one `[K, 5]` tensor whose rows start with
                the image's index. They are in image pixels, and get no gradient.
            image_shapes: The `(height, width)` of each image. It is needed only without `strides`.

        Returns:
            The pooled features `[K, C, height, width]`, in the order of `boxes`.

        Raises:
            ValueError: If `boxes` is a tensor that is not `[K, 5]`, or there are neither `strides` nor `image_shapes`.
        """
        rois = as_rois(boxes)
        if not torch.jit.is_scripting():
            if in_edge_export():
                return edge.multi_scale_roi_align(self, x, rois)
        maps = [x[name] for name in self.featmap_names]
        strides = self._strides(maps, image_shapes, rois)
        box_scale = area(rois[:, 1:]).nan_to_num(0.0).clamp(min=1e-6).sqrt()
        level = (self.canonical_level + (box_scale / self.canonical_scale).log2() + 1e-6).floor()
        min_level = strides[0].log2().round()
        max_level = strides[-1].log2().round()
        level = (torch.minimum(level, max_level) - min_level).clamp(0, len(maps) - 1).long()
        if not torch.jit.is_scripting():
            if has_native_kernels(rois) and self.strides:
                return self._pool_into_rows(maps, rois, level)

        # Concatenating the levels and gathering once is much faster in ONNX Runtime than scattering each into zeros.
        pooled: list[Tensor] = []
        rows = torch.zeros_like(level)  # of each box in the concatenation
        total = level.new_zeros([])
        for i, features in enumerate(maps):
            on_level = level == i
            level_rois = rois.index_select(0, on_level.nonzero()[:, 0])
            level_rois = torch.cat([level_rois[:, :1], level_rois[:, 1:] / strides[i]], 1)
            pooled.append(roi_align(features, level_rois, self.output_size, 1.0, self.sampling_ratio, self.aligned))
            rows = torch.where(on_level, total + on_level.long().cumsum(0) - 1, rows)
            total = total + on_level.long().sum()
        return _merge_levels(pooled, rows)

    def _pool_into_rows(self, maps: list[Tensor], rois: Tensor, level: Tensor) -> Tensor:
        """Write each level's pooled features straight into their rows, which takes the fewest calls on a GPU."""
        pooled = maps[0].new_empty([len(rois), maps[0].size(1), *self.output_size])
        for i, (features, stride) in enumerate(zip(maps, self.strides, strict=True)):
            rows = (level == i).nonzero()[:, 0]
            options = (self.output_size, 1 / stride, self.sampling_ratio, self.aligned)
            pooled[rows] = roi_align(features, rois[rows], *options)
        return pooled

    def _areas_of_next_level(self) -> list[float]:
        """List the areas, in pixels, from which a box moves on to each further level. This needs `strides`."""
        min_level = int(math.log(self.strides[0]) / math.log(2) + 0.5)
        max_level = int(math.log(self.strides[-1]) / math.log(2) + 0.5)
        areas: list[float] = []
        for level in range(min_level + 1, min(max_level + 1, min_level + len(self.strides))):
            side = self.canonical_scale * 2.0 ** (level - self.canonical_level - 1e-6)
            areas.append(side * side)
        return areas

    def _strides(self, maps: list[Tensor], image_shapes: list[tuple[int, int]] | None, like: Tensor) -> Tensor:
        """Return the strides [levels], as given or else as the nearest powers of two, in the type of `like`."""
        if len(self.strides) > 0:
            return torch.tensor(self.strides, dtype=like.dtype, device=like.device)
        if image_shapes is None:
            raise ValueError("MultiScaleRoIAlign needs either strides or image_shapes")
        # The longer side is the one that padding changes least.
        image_sides = [like.new_full([], max(height, width)) for height, width in image_shapes]
        longest = torch.stack(image_sides).amax(0)
        map_sides = [like.new_full([], max(features.size(2), features.size(3))) for features in maps]
        levels = (longest / torch.stack(map_sides)).log2().round()
        return (levels * math.log(2)).exp().round()


def _merge_levels(pooled: list[Tensor], rows: Tensor) -> Tensor:
    """Concatenate the levels' pooled features and select `rows`, keeping the memory layout of `roi_align`."""
    if not torch.jit.is_scripting():
        if in_onnx_export():
            return torch.cat(pooled).index_select(0, rows)
    channels_last = torch.cat([level.permute(0, 2, 3, 1) for level in pooled])
    return channels_last.index_select(0, rows).permute(0, 3, 1, 2)
