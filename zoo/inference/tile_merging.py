"""Making one list of objects from the detections in overlapping views of an image.

Two detections are one object if their boxes agree in the part of the image that both views show. So a piece that a
tile cut off is matched with the whole, and with the next piece, but a small object in front of a large one is not.
"""

from collections.abc import Sequence

import numpy as np

from ..media.box_iou import box_iou
from ..media.output_kinds import SHARPNESS
from ..registry.outputs import Outputs
from .engine import Arrays

SAME_OBJECT = 0.5  # IoU, in the part that both views show
EDGE = 0.02  # of a view's side. A box that comes this near to a seam may be cut by it.
CUT_WEIGHT = 0.9  # on a cut detection's score, since the model saw only a part
PIECE_WEIGHT = 0.5  # on that of an object whose pieces do not add up: it still ends at a seam
UNSURE_WEIGHT = 0.3  # on a side of a box that is cut at a neighbouring side
PLAIN_SIDE = 48  # pixels of the whole view. It would show an object of this size by itself.
MAX_TILES_ACROSS = 8  # of a larger object, a tile shows too little for the model to take it for that object
INSIDE = 0.7  # of a box's area
PART_DOUBT = 0.6  # the share of its score that a likely part loses, if the object that holds it is certain


def merged(
    found: list[Arrays], outputs: Outputs, views: Sequence[Sequence[int]], scale: float, across_classes: bool = False
) -> Arrays:
    """Joins the views' detections, which `found` holds in the image's pixels, into objects. It empties `found`.

    The tiles come row by row. The last view is the whole, which the model saw resized by `scale`.
    """
    frames = np.array(views, np.float32)
    view_of = np.repeat(np.arange(len(found)), [len(each["scores"]) for each in found])
    pool = {name: np.concatenate([each.pop(name) for each in found]) for name in list(found[0])}
    cut_sides = _sides_at_a_seam(pool["boxes"], frames[view_of], frames[-1])
    kinds = np.zeros_like(pool["labels"]) if across_classes else pool["labels"]
    in_whole = view_of == len(frames) - 1
    is_large = in_whole & (pool["boxes"][:, 2:] - pool["boxes"][:, :2] > frames[0, 2:] - frames[0, :2]).any(1)

    large = np.flatnonzero(is_large)
    dwarfs_tiles = is_large & (_area(pool["boxes"]) > MAX_TILES_ACROSS**2 * _area(frames[0]))
    shown_in_parts = np.flatnonzero(is_large & ~dwarfs_tiles)
    matches = [pair for pair in _matches(pool, kinds, view_of, frames) if not dwarfs_tiles[list(pair)].any()]
    leaders = []
    for group in _groups(matches, view_of):
        # Tiles show an object that is larger than they are only in parts, so the whole view alone describes it.
        members = [row for row in group if is_large[row]] or group
        leaders.append(_join(pool, outputs, members, cut_sides[members]))
        box = pool["boxes"][leaders[-1]]
        # A small object in front of a large one is whole in some tile, and too small for the whole view.
        is_plain = np.sqrt(_area(box)) * scale > PLAIN_SIDE
        may_be_part = is_plain or cut_sides[members].any(1).all()
        if may_be_part and not in_whole[members].any():
            holders = large if is_plain else shown_in_parts
            holders = holders[kinds[holders] == kinds[leaders[-1]]]
            holders = holders[_area(_clipped(pool["boxes"][holders], box)) > INSIDE * _area(box)]
            pool["scores"][leaders[-1]] *= 1 - PART_DOUBT * pool["scores"][holders].max(initial=0)
    rows = np.array(leaders, int)
    order = rows[np.argsort(-pool["scores"][rows], kind="stable")]
    return {name: values[order] for name, values in pool.items()}


def _sides_at_a_seam(boxes: np.ndarray, frames: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Tells which of the boxes' sides [N, 4] lie at a seam. The image's own border is no seam."""
    margins = np.tile(frames[:, 2:] - frames[:, :2], 2) * EDGE
    return (np.abs(boxes - frames) <= margins) & (frames != image)


def _matches(pool: Arrays, kinds: np.ndarray, view_of: np.ndarray, frames: np.ndarray) -> list[tuple[int, int]]:
    """Gives the pairs of rows that may be one object, the likeliest first."""
    rows_of = np.split(np.arange(len(view_of)), np.searchsorted(view_of, np.arange(1, len(frames))))
    first_near = np.searchsorted(frames[:, 3], frames[:, 1], side="right")  # those before it end above the view
    matches = []
    for view, rows in enumerate(rows_of):
        shared = _clipped(frames[first_near[view] : view], frames[view])
        for place in np.flatnonzero(_area(shared) > 0):
            others = rows_of[first_near[view] + place]
            overlap = box_iou(
                _clipped(pool["boxes"][rows], shared[place]), _clipped(pool["boxes"][others], shared[place])
            )
            for first, second in np.argwhere((overlap > SAME_OBJECT) & (kinds[rows, None] == kinds[others])):
                pair = int(rows[first]), int(others[second])
                likelihood = overlap[first, second] * np.sqrt(pool["scores"][list(pair)].prod())
                matches.append((float(likelihood), pair))
    return [pair for _, pair in sorted(matches, reverse=True)]


def _groups(matches: list[tuple[int, int]], view_of: np.ndarray) -> list[list[int]]:
    # No group takes two detections of one view, since the model has already told those apart.
    group_of = [[row] for row in range(len(view_of))]
    for first, second in matches:
        kept, joining = group_of[first], group_of[second]
        if set(view_of[kept]).isdisjoint(view_of[joining]):
            kept += joining
            for row in joining:
                group_of[row] = kept
    return [group for row, group in enumerate(group_of) if group[0] == row]


def _join(pool: Arrays, outputs: Outputs, members: list[int], cut_sides: np.ndarray) -> int:
    """Writes the object into its best member's row, and gives that."""
    boxes = pool["boxes"][members]
    scores = pool["scores"][members] * np.where(cut_sides.any(1), CUT_WEIGHT, 1)
    leader = members[scores.argmax()]
    box = _joined_box(boxes, scores, cut_sides)
    if len(members) > 1:
        for name, output in outputs.items():
            pool[name][leader] = output.joined(pool[name][members], boxes, scores, box)
    pool["boxes"][leader] = box
    pool["scores"][leader] = scores.max() * (PIECE_WEIGHT if cut_sides.all(0).any() else 1)
    return leader


def _joined_box(boxes: np.ndarray, scores: np.ndarray, cut_sides: np.ndarray) -> np.ndarray:
    """Each side is the mean of the members that saw it or, if none is sure of it, the furthest that any reached.

    A member that is cut at its top or bottom is not sure of the left and right either: the rest may be wider.
    """
    cut_across = np.roll(cut_sides, 1, axis=1) | np.roll(cut_sides, -1, axis=1)
    weights = scores[:, None] ** SHARPNESS * np.where(cut_across, UNSURE_WEIGHT, 1) * ~cut_sides
    mean = (weights * boxes).sum(0) / weights.sum(0).clip(1e-300)
    furthest = np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])
    box = np.where((~cut_sides & ~cut_across).any(0), mean, furthest)
    return box if (box[2:] > box[:2]).all() else furthest


def _clipped(boxes: np.ndarray, frame: np.ndarray) -> np.ndarray:
    return boxes.clip(np.tile(frame[:2], 2), np.tile(frame[2:], 2))


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1)
