"""The options of the training losses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LossOptions:
    """With the defaults, the losses are torchvision's."""

    iou_aware_scores: bool = False  # scores learn the refined box's IoU, so that good boxes rank first
    box_loss_beta: float = 1 / 9  # the error below which the box loss is quadratic
    keypoint_sigma: float = 0.0  # in cells, of the Gaussian that a heatmap learns in place of a single cell
    balance_classes: bool = False  # positives are sampled evenly from the classes in an image
    jitters_rotated_boxes: bool = False  # the box stages also learn from perturbed copies of the true rotated boxes
    head_regions: int | None = None  # the most regions of an image that the per-box heads learn from
    resizes: bool = True  # false for images that are already at the training scale
