"""From heatmaps to keypoints.

The published decoder resizes each box's heatmaps bicubically to the box's size in pixels and takes the best pixel.
This finds that pixel without the resize: a coarse look at the whole box, then two closer ones near each good spot.
"""

import torch
from torch import Tensor

from .selection import batched_gather, padded_topk
from .target import exact_product


def decode_keypoints(heatmaps: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Turns logits [N, K, S, S] and boxes [N, 4] into keypoints [N, K, 3] and the logits at their peaks [N, K].

    A keypoint is x, y and a confidence: the heatmap's softmax mass within a sixteenth of the box of the peak.
    """
    heatmaps = heatmaps.float()
    boxes = boxes.detach().float()
    cells = heatmaps.size(3)
    sides = (boxes[:, None, 2:] - boxes[:, None, :2]).clamp(min=1.0)  # [N, 1, 2], as x and y
    pixels = sides.ceil()
    # Near a broad peak neighbouring pixels differ by a millionth of the logit, which rounding would hide.
    top = heatmaps.amax([2, 3], keepdim=True)
    heatmaps = heatmaps - top

    # The coarse grid reaches from the first pixel to the last, since the bicubic resize overshoots at the edges.
    stride = ((pixels - 1) / (cells - 1)).clamp(min=1.0)
    spots = _coarse_peaks(heatmaps, pixels, stride, 6)
    step = (stride / 4).ceil()
    spots, _ = _climb(heatmaps, pixels, spots, step)
    spots, logits = _climb(heatmaps, pixels, spots, (step / 8).ceil())
    logit, best = logits.max(2, keepdim=True)
    peak = batched_gather(spots, best)[:, :, 0]

    return keypoints_at(heatmaps, boxes, sides, (peak + 0.5) / pixels), logit[:, :, 0] + top[:, :, 0, 0]


def keypoints_at(heatmaps: Tensor, boxes: Tensor, sides: Tensor, share: Tensor) -> Tensor:
    """Gives the keypoints [N, K, 3] whose peaks lie at these shares [N, K, 2] of their boxes' sides [N, 1, 2]."""
    cells = heatmaps.size(3)
    distance = (share[:, :, :, None] * cells - 0.5 - torch.arange(cells, device=boxes.device).float()).abs()
    near = (cells / 16 + 0.5 - distance).clamp(0.0, 1.0)  # soft edges keep it continuous
    mass = heatmaps.flatten(2).softmax(2).reshape(heatmaps.shape)
    confidence = ((mass * near[:, :, 0, None, :]).sum(3) * near[:, :, 1]).sum(2, keepdim=True)
    return torch.cat([boxes[:, None, :2] + share * sides, confidence], 2)


def _coarse_peaks(heatmaps: Tensor, pixels: Tensor, stride: Tensor, count: int) -> Tensor:
    """Gives the best few [N, K, count, 2] of an S × S grid of the box's pixels: all of them, for a small box."""
    cells = heatmaps.size(3)
    cell = torch.arange(cells, device=heatmaps.device)
    grid = _nearest_pixel(cell.float() * stride[:, :, :, None])  # [N, 1, 2, S]
    at = (grid + 0.5) * (cells / pixels[:, :, :, None]) - 0.5
    taps = torch.arange(-2, cells + 2, device=cell.device)  # those past an edge read the edge's cell
    weights = _cubic(at[:, :, :, :, None] - taps.float())
    weights = exact_product(weights, (taps.clamp(0, cells - 1)[:, None] == cell).float())
    outside = (grid >= pixels[:, :, :, None]).float() * -1e9
    values = exact_product(exact_product(weights[:, :, 1], heatmaps), weights[:, :, 0].transpose(2, 3))
    values = values + (outside[:, :, 1, :, None] + outside[:, :, 0, None, :])
    # The best spots lie in the best rows, and a top-k over those is far shorter than one over the grid.
    rows = padded_topk(values.amax(3), count)[1]
    best = padded_topk(batched_gather(values, rows).flatten(2), count)[1]
    row = best // cells
    spots = torch.stack([best - row * cells, batched_gather(rows, row)], 3).float()
    return _nearest_pixel(spots * stride[:, :, None])


def _nearest_pixel(place: Tensor) -> Tensor:
    return (place + 0.5).floor()


def _climb(heatmaps: Tensor, pixels: Tensor, spots: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    """Gives the best pixel within four steps of each of the spots [N, K, M, 2], and its logit [N, K, M]."""
    cells = heatmaps.size(3)
    device = heatmaps.device
    pixels = pixels[:, :, None, :, None]
    step = step[:, :, None, :, None]
    grid = spots[:, :, :, :, None] + torch.arange(-4, 5, device=device).float() * step  # [N, K, M, 2, 9]
    grid = torch.minimum(grid.clamp(min=0.0), pixels - 1)
    scale = cells / pixels
    at = (grid + 0.5) * scale - 0.5
    # Only cells near the spot are read, so pixels more than two cells from it are out of reach.
    centre = ((torch.minimum(spots[:, :, :, :, None], pixels - 1) + 0.5) * scale - 0.5).floor()
    taps = centre + torch.arange(-3, 5, device=device).float()  # [N, K, M, 2, 8]
    x_weights, y_weights = [_cubic(at[:, :, :, axis, :, None] - taps[:, :, :, axis, None, :]) for axis in [0, 1]]
    outside = ((at - centre - 0.5).abs() > 2.5).float() * -1e9
    taps = taps.clamp(0.0, cells - 1.0).long()
    index = taps[:, :, :, 1, :, None] * cells + taps[:, :, :, 0, None, :]
    patches = batched_gather(heatmaps.flatten(2), index.flatten(2)).reshape(index.shape)
    values = exact_product(exact_product(y_weights, patches), x_weights.transpose(3, 4))
    values = values + (outside[:, :, :, 1, :, None] + outside[:, :, :, 0, None, :])

    logits, best = values.flatten(3).max(3, keepdim=True)
    row = best // 9
    x = batched_gather(grid[:, :, :, 0], best - row * 9)
    y = batched_gather(grid[:, :, :, 1], row)
    return torch.cat([x, y], 3), logits[:, :, :, 0]


def _cubic(distance: Tensor) -> Tensor:
    """Gives Keys's kernel with a = -0.75, as in torch's bicubic resize."""
    d = distance.abs().clamp(max=2.0)
    return (d - 1) * torch.where(d <= 1, (1.25 * d - 1) * d - 1, -0.75 * (d - 2) * (d - 2))
