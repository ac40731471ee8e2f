"""What a model's losses ask of it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LossOptions:
    """The defaults give torchvision's losses."""

    scores_fit: bool = False  # a region's score learns how well its refined box fits, so that good boxes rank first
    box_smoothing: float = 1 / 9  # the error below which a box's loss is quadratic
    keypoint_sigma: float = 0.0  # in cells, of the Gaussian that a heatmap learns in place of a single cell
    favours_rare: bool = False  # regions are sampled so that each class in an image gets a like share
    head_regions: int | None = None  # the most regions of an image that the per-box heads learn from
    resizes: bool = True  # false for images that are already at the scale to learn from
