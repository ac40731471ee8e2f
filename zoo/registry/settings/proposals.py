"""The settings of the anchors and the region proposal network (RPN)."""

# ruff: noqa: RUF009 (`setting` returns a field)

from dataclasses import dataclass
from typing import Annotated, Any

from ...errors import ZooError
from ..checks import Between, Count, CountOrZero, Positive, Share
from .base import CountsOrEmpty, PartSettings, setting


@dataclass(frozen=True)
class AnchorSettings(PartSettings):
    sizes: tuple[tuple[Positive, ...], ...] = setting(((32,), (64,), (128,), (256,), (512,)), "anchor_sizes")
    aspect_ratios: tuple[Positive, ...] = (0.5, 1.0, 2.0)
    aspect_ratios_by_level: Annotated[tuple[tuple[Positive, ...], ...], Between(0)] = ()  # if the levels differ
    in_whole_pixels: bool = setting(True, "round_anchors")
    strides: CountsOrEmpty = setting((), "anchor_strides")
    skipped_levels: CountOrZero = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.ratios) != len(self.sizes) or self.ratios[0] != self.aspect_ratios:
            raise ZooError("aspect_ratios_by_level must have a list for each level, and start with aspect_ratios.")
        levels = zip(self.sizes, self.ratios, strict=True)
        anchors_per_cell = {len(sizes) * len(ratios) for sizes, ratios in levels}
        if len(anchors_per_cell) > 1:
            raise ZooError("anchor_sizes must have as many sizes on every level, since the levels share one head.")
        if self.strides and len(self.strides) != len(self.sizes):
            raise ZooError("anchor_strides must have a value for each level of anchor_sizes.")

    @property
    def ratios(self) -> tuple[tuple[float, ...], ...]:
        """The aspect ratios of each level."""
        return self.aspect_ratios_by_level or (self.aspect_ratios,) * len(self.sizes)

    @property
    def per_cell(self) -> int:
        return len(self.sizes[0]) * len(self.aspect_ratios)

    @property
    def levels(self) -> int:
        """The number of levels on which anchors are placed."""
        return len(self.sizes) - self.skipped_levels


def anchor_settings(sizes: Any, ratios: Any) -> dict[str, Any]:
    """Convert an AnchorGenerator's sizes and aspect ratios, both listed by level, to settings."""
    distinct_ratios = {tuple(level) for level in ratios}
    by_level = ratios if len(distinct_ratios) > 1 else ()
    return {"anchor_sizes": sizes, "aspect_ratios": ratios[0], "aspect_ratios_by_level": by_level}


@dataclass(frozen=True)
class RPNSettings(PartSettings):
    convs: Count = setting(1, "rpn_convs")
    pre_nms_top_n_test: Count = setting(1000, "rpn_pre_nms_top_n_test")
    post_nms_top_n_test: Count = setting(1000, "rpn_post_nms_top_n_test")
    nms_thresh: Share = setting(0.7, "rpn_nms_thresh")
    score_thresh: Share = setting(0.0, "rpn_score_thresh")
    min_size: Positive = setting(1e-3, "rpn_min_size")
    limit_shrinking: bool = False
    pre_nms_top_n_train: Count = setting(2000, "rpn_pre_nms_top_n_train", for_training=True)
    post_nms_top_n_train: Count = setting(2000, "rpn_post_nms_top_n_train", for_training=True)
    fg_iou_thresh: Share = setting(0.7, "rpn_fg_iou_thresh", for_training=True)
    bg_iou_thresh: Share = setting(0.3, "rpn_bg_iou_thresh", for_training=True)
    batch_size_per_image: Count = setting(256, "rpn_batch_size_per_image", for_training=True)
    positive_fraction: Share = setting(0.5, "rpn_positive_fraction", for_training=True)
