"""Box IoU in NumPy."""

import numpy as np


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the pairwise IoU [M, N] of boxes [M, 4] and [N, 4], given as x1, y1, x2, y2."""
    a = first[:, None].astype(float)
    b = second[None].astype(float)
    top_left = np.maximum(a[..., :2], b[..., :2])
    bottom_right = np.minimum(a[..., 2:], b[..., 2:])
    intersection = (bottom_right - top_left).clip(0).prod(-1)
    area_a = (a[..., 2:] - a[..., :2]).prod(-1)
    area_b = (b[..., 2:] - b[..., :2]).prod(-1)
    return intersection / np.maximum(area_a + area_b - intersection, 1e-12)
