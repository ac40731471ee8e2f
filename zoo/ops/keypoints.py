"""Decoding heatmaps into keypoints.

The published decoder resizes each box's heatmaps bicubically to the box's size in pixels and takes the argmax. This
finds the same pixel without the resize: a coarse search of the whole box, then two finer ones around each candidate.
"""

import torch
from torch import Tensor

from .selection import batched_gather, padded_topk
from .target import matmul_without_autocast


def decode_keypoints(heatmaps: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Decode keypoint heatmaps into image coordinates.

    Each keypoint is the peak of its heatmap after a bicubic resize to the box's size, as in torchvision. The peak is
    found by a search, so the resized heatmap is never computed.

    Args:
        heatmaps: Logits `[N, K, S, S]`, for N boxes and K keypoints.
        boxes: The boxes `[N, 4]` that the heatmaps span, as `(x1, y1, x2, y2)`.

    Returns:
        keypoints: `[N, K, 3]`, as `(x, y, confidence)`. The confidence is the heatmap's softmax mass within a
            sixteenth of the box's sides from the peak.
        logits: The logit at each peak, `[N, K]`.

    Example:
        ```python
        import torch
        from zoo import ops

        heatmaps = torch.randn(1, 17, 56, 56)
        boxes = torch.tensor([[10.0, 20.0, 110.0, 220.0]])
        keypoints, logits = ops.decode_keypoints(heatmaps, boxes)  # [1, 17, 3] and [1, 17]
        ```
    """
    num_candidates = 6
    heatmaps = heatmaps.float()
    boxes = boxes.detach().float()
    cells = heatmaps.size(3)
    sides = (boxes[:, None, 2:] - boxes[:, None, :2]).clamp(min=1.0)  # [N, 1, 2], as x and y
    pixels = sides.ceil()
    # Near a broad peak neighbouring pixels differ by a millionth of the logit, which rounding would hide.
    max_logit = heatmaps.amax([2, 3], keepdim=True)
    heatmaps = heatmaps - max_logit

    # The coarse grid reaches from the first pixel to the last, since the bicubic resize overshoots at the edges.
    stride = ((pixels - 1) / (cells - 1)).clamp(min=1.0)
    candidates = _coarse_peaks(heatmaps, pixels, stride, num_candidates)
    step = (stride / 4).ceil()
    candidates, _ = _refine_peaks(heatmaps, pixels, candidates, step)
    candidates, logits = _refine_peaks(heatmaps, pixels, candidates, (step / 8).ceil())
    peak_logit, best = logits.max(2, keepdim=True)
    peak = batched_gather(candidates, best)[:, :, 0]

    keypoints = keypoints_at(heatmaps, boxes, sides, (peak + 0.5) / pixels)
    return keypoints, peak_logit[:, :, 0] + max_logit[:, :, 0, 0]


def keypoints_at(heatmaps: Tensor, boxes: Tensor, sides: Tensor, peaks: Tensor) -> Tensor:
    """Return keypoints [N, K, 3] for `peaks` [N, K, 2], which are fractions of their boxes' `sides` [N, 1, 2]."""
    cells = heatmaps.size(3)
    peak_cells = peaks[:, :, :, None] * cells - 0.5
    distance = (peak_cells - torch.arange(cells, device=boxes.device).float()).abs()  # [N, K, 2, S]
    window = (cells / 16 + 0.5 - distance).clamp(0.0, 1.0)  # soft edges keep the confidence continuous
    probabilities = heatmaps.flatten(2).softmax(2).reshape(heatmaps.shape)
    row_mass = (probabilities * window[:, :, 0, None, :]).sum(3)
    confidence = (row_mass * window[:, :, 1]).sum(2, keepdim=True)
    points = boxes[:, None, :2] + peaks * sides
    return torch.cat([points, confidence], 2)


def _coarse_peaks(heatmaps: Tensor, pixels: Tensor, stride: Tensor, count: int) -> Tensor:
    """Return the best pixels [N, K, count, 2] of an S × S grid over each box. It holds every pixel of a small box.

    `pixels` is the size of each box, and `stride` the grid's spacing in pixels. Both are [N, 1, 2], as x and y.
    """
    cells = heatmaps.size(3)
    cell = torch.arange(cells, device=heatmaps.device)
    grid = _nearest_pixel(cell.float() * stride[:, :, :, None])  # [N, 1, 2, S]
    source = (grid + 0.5) * (cells / pixels[:, :, :, None]) - 0.5  # the grid in heatmap coordinates
    taps = torch.arange(-2, cells + 2, device=cell.device)
    weights = _cubic(source[:, :, :, :, None] - taps.float())
    tap_to_cell = (taps.clamp(0, cells - 1)[:, None] == cell).float()  # a tap past an edge reads the edge's cell
    weights = matmul_without_autocast(weights, tap_to_cell)
    penalty = (grid >= pixels[:, :, :, None]).float() * -1e9  # for pixels outside the box
    values = matmul_without_autocast(weights[:, :, 1], heatmaps)
    values = matmul_without_autocast(values, weights[:, :, 0].transpose(2, 3))
    values = values + (penalty[:, :, 1, :, None] + penalty[:, :, 0, None, :])

    # The best pixels lie in the best rows, and a top-k over those is far shorter than one over the grid.
    top_rows = padded_topk(values.amax(3), count)[1]
    best = padded_topk(batched_gather(values, top_rows).flatten(2), count)[1]
    row_rank = best // cells
    column = best - row_rank * cells
    row = batched_gather(top_rows, row_rank)
    peaks = torch.stack([column, row], 3).float()
    return _nearest_pixel(peaks * stride[:, :, None])


def _nearest_pixel(position: Tensor) -> Tensor:
    return (position + 0.5).floor()


def _refine_peaks(heatmaps: Tensor, pixels: Tensor, candidates: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    """Return the best pixel of a 9 × 9 grid around each of the `candidates` [N, K, M, 2], and its logit [N, K, M].

    `pixels` is the size of each box, and `step` the grid's spacing in pixels. Both are [N, 1, 2], as x and y.
    """
    cells = heatmaps.size(3)
    device = heatmaps.device
    pixels = pixels[:, :, None, :, None]
    step = step[:, :, None, :, None]
    grid = candidates[:, :, :, :, None] + torch.arange(-4, 5, device=device).float() * step  # [N, K, M, 2, 9]
    grid = torch.minimum(grid.clamp(min=0.0), pixels - 1)
    scale = cells / pixels
    source = (grid + 0.5) * scale - 0.5  # the grid in heatmap coordinates

    # Only cells near the candidate are read, so pixels more than two cells from it are out of reach.
    centre_pixel = torch.minimum(candidates[:, :, :, :, None], pixels - 1)
    centre = ((centre_pixel + 0.5) * scale - 0.5).floor()
    taps = centre + torch.arange(-3, 5, device=device).float()  # [N, K, M, 2, 8]
    x_weights = _cubic(source[:, :, :, 0, :, None] - taps[:, :, :, 0, None, :])
    y_weights = _cubic(source[:, :, :, 1, :, None] - taps[:, :, :, 1, None, :])
    penalty = ((source - centre - 0.5).abs() > 2.5).float() * -1e9
    taps = taps.clamp(0.0, cells - 1.0).long()
    index = taps[:, :, :, 1, :, None] * cells + taps[:, :, :, 0, None, :]
    patches = batched_gather(heatmaps.flatten(2), index.flatten(2)).reshape(index.shape)
    values = matmul_without_autocast(matmul_without_autocast(y_weights, patches), x_weights.transpose(3, 4))
    values = values + (penalty[:, :, :, 1, :, None] + penalty[:, :, :, 0, None, :])

    logits, best = values.flatten(3).max(3, keepdim=True)
    row = best // 9
    x = batched_gather(grid[:, :, :, 0], best - row * 9)
    y = batched_gather(grid[:, :, :, 1], row)
    return torch.cat([x, y], 3), logits[:, :, :, 0]


def _cubic(distance: Tensor) -> Tensor:
    """Evaluate Keys's cubic kernel with a = -0.75, as in torch's bicubic resize."""
    d = distance.abs().clamp(max=2.0)
    return (d - 1) * torch.where(d <= 1, (1.25 * d - 1) * d - 1, -0.75 * (d - 2) * (d - 2))
