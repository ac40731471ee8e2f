"""The geometry of merging tiles for an oriented model: overlaps within a window, and one rectangle from its pieces.

A seam cuts a rotated box at any angle, so a piece says little about the object's centre or length. But the parts of its
sides that its view shows lie on the object's sides, and the merged rectangle is fitted to those.
"""

import numpy as np

from ..boxes.rotated import canonical, corners_of, enclosing_boxes, nearest_to_angle
from ..boxes.upright import box_iou
from ..media.output_kinds import SHARPNESS

MAX_TURN = np.radians(15)  # from the best piece. A small corner of an object may be detected at any angle.
CUT_SIDE_WEIGHT = 0.1  # on a side that meets a seam
SLACK = 0.5  # of the short side. If a detection reaches this far behind a piece's side, a seam made that side.


def iou_in_window(first: np.ndarray, second: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return the pairwise IoU [M, N] of the parts of boxes [M, 5] and [N, 5] inside x1, y1, x2, y2."""
    import shapely  # late, since torch.hub's users may lack it

    iou = np.zeros((len(first), len(second)))
    low, high = np.tile(window[:2], 2), np.tile(window[2:], 2)
    may_overlap = box_iou(enclosing_boxes(first).clip(low, high), enclosing_boxes(second).clip(low, high)) > 0
    rows, columns = np.nonzero(may_overlap)
    if len(rows):
        first_parts, second_parts = _parts_inside(first, rows, window), _parts_inside(second, columns, window)
        shared = shapely.area(shapely.intersection(first_parts, second_parts))
        union = shapely.area(first_parts) + shapely.area(second_parts) - shared
        iou[rows, columns] = shared / np.maximum(union, 1e-12)
    return iou


def _parts_inside(boxes: np.ndarray, rows: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return these rows' polygons within a window. A row that is listed several times is clipped once."""
    import shapely

    unique_rows, positions = np.unique(rows, return_inverse=True)
    polygons = shapely.polygons(corners_of(boxes[unique_rows]))
    return shapely.intersection(polygons, shapely.box(*window))[positions]


def merged_rectangle(boxes: np.ndarray, scores: np.ndarray, interiors: np.ndarray) -> np.ndarray:
    """Fit one rotated box [5] to an object's detections [M, 5] in several views.

    Each side is fitted to the parts of it that the views show. One that meets a seam counts less, and a cut piece's
    not at all if the object goes on behind it. A side that no view shows is the furthest that any detection reached.

    Args:
        boxes: The detections' rotated boxes.
        scores: Their scores [M].
        interiors: The part of each one's view [M, 4] that is clear of its seams, as x1, y1, x2, y2.
    """
    weights = scores**SHARPNESS * boxes[:, 2] * boxes[:, 3]
    best = boxes[weights.argmax()].astype(float)
    boxes = nearest_to_angle(boxes, best[4])  # so that side k is the same side of the object in all
    is_aligned = np.abs(boxes[:, 4] - best[4]) <= MAX_TURN
    boxes, weights, interiors = boxes[is_aligned], weights[is_aligned], interiors[is_aligned]

    starts = corners_of(boxes)  # [M, 4, 2], of the top, right, bottom and left sides
    steps = np.roll(starts, -1, axis=1) - starts
    first, last = _shown_part(starts, steps, interiors)  # [M, 4], as shares of each side
    centres = starts + steps * (first + last)[..., None] / 2
    spans = steps * (last - first)[..., None]

    is_whole = (first == 0) & (last == 1)
    is_cut = ~is_whole.all(1, keepdims=True)
    behind = centres + _outwards(best[4]) * SLACK * best[3]
    is_made_by_seam = is_cut & _is_in_any(behind, starts, steps)
    trust = np.where(is_whole, 1, CUT_SIDE_WEIGHT) * ~is_made_by_seam
    side_weights = weights[:, None] * np.linalg.norm(spans, axis=-1) * trust  # [M, 4]
    totals = side_weights.sum(0)
    side_centres = (side_weights[..., None] * centres).sum(0) / totals.clip(1e-300)[:, None]  # [4, 2]

    angle = _fitted_angle(centres - side_centres, spans, side_weights, best[4])
    outwards = _outwards(angle)
    furthest = (starts.reshape(-1, 2) @ outwards.T).max(0)
    reaches = np.where(totals > 0, (side_centres * outwards).sum(1), furthest)
    top, right, bottom, left = reaches
    if min(left + right, top + bottom) <= 0:
        return best
    return canonical(np.array([*(reaches @ outwards / 2), left + right, top + bottom, angle]))


def _outwards(angle: float) -> np.ndarray:
    """Return the normals [4, 2] of a box's top, right, bottom and left sides."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[sin, -cos], [cos, sin], [-sin, cos], [-cos, -sin]])


def _is_in_any(points: np.ndarray, starts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return whether points [..., 2] lie in any of the rectangles with these sides [M, 4, 2]."""
    along_sides = ((points[..., None, None, :] - starts) * steps).sum(-1)
    return (along_sides > 0).all(-1).any(-1)


def _shown_part(starts: np.ndarray, steps: np.ndarray, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return from and to what share [M, 4] each line `start + share * step` [M, 4, 2] lies in its window [M, 4]."""
    steps = np.where(steps == 0, 1e-12, steps)
    at_low, at_high = (windows[:, None, :2] - starts) / steps, (windows[:, None, 2:] - starts) / steps
    first = np.minimum(at_low, at_high).max(-1).clip(0, 1)
    last = np.maximum(at_low, at_high).min(-1).clip(first, 1)
    return first, last


def _fitted_angle(offsets: np.ndarray, spans: np.ndarray, weights: np.ndarray, near: float) -> float:
    """Return the angle of the rectangle whose sides fit line segments with the least squared distance.

    Args:
        offsets: Each segment's centre [M, 4, 2], from the mean centre of its side's segments.
        spans: Each segment from end to end [M, 4, 2].
        weights: Each segment's weight [M, 4].
        near: An estimate, which stands if the fit is over `MAX_TURN` from it.
    """
    # The square of x + iy has twice its angle, so a sum of squares points along twice the principal axis.
    squares = (offsets @ [1, 1j]) ** 2 + (spans @ [1, 1j]) ** 2 / 12
    moment = (weights * squares * [1, -1, 1, -1]).sum()  # the right and left sides are at right angles to the others
    turn = np.angle(moment * np.exp(-2j * near)) / 2
    return float(near + turn if abs(turn) <= MAX_TURN else near)
