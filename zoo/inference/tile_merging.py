"""Making one list of objects from the detections in overlapping views of an image.

Two detections are one object if their boxes agree in the part of the image that both views show. So a piece that a
tile cut off is matched with the whole, and with the next piece, but a small object in front of a large one is not.
An oriented model's boxes are compared and merged as rotated shapes, since diagonal neighbours' upright boxes agree too.
"""

from collections.abc import Sequence

import numpy as np

from ..boxes.rotated import rotated_intersection
from ..boxes.upright import box_iou
from ..media.output_kinds import SHARPNESS
from ..registry.outputs import Outputs
from .engine import Arrays, with_enclosing_boxes
from .rotated_merging import iou_in_window, merged_rectangle

MATCH_IOU = 0.5  # IoU, in the part that both views show
MATCH_ROTATED_IOU = 0.3  # lower, since a few degrees or pixels cost a thin box much of its overlap
SEAM_MARGIN = 0.02  # of a view's side. A box that comes this near to a seam may be cut by it.
CUT_WEIGHT = 0.9  # on a cut detection's score, since the model saw only a part
PIECE_WEIGHT = 0.5  # on that of an object whose pieces do not add up: it still ends at a seam
UNSURE_WEIGHT = 0.3  # on a side of a box whose neighbouring side is cut
MIN_VISIBLE_SIDE = 48  # pixels of the whole view. It would show an object of this size by itself.
MAX_TILES_ACROSS = 8  # of a larger object, a tile shows too little for the model to take it for that object
MIN_INSIDE_SHARE = 0.7  # of a box's area, for it to count as a part of a larger object
PART_PENALTY = 0.6  # the share of its score that a likely part loses, if the object that holds it is certain


def merged(
    per_view: list[Arrays],
    outputs: Outputs,
    views: Sequence[Sequence[int]],
    scale: float,
    across_classes: bool = False,
) -> Arrays:
    """Merge the detections of overlapping views into one detection for each object, best first.

    Args:
        per_view: Each view's detections, in the image's pixels. The dicts are emptied, to save memory.
        outputs: The declarations of the heads' outputs.
        views: Each view's x1, y1, x2, y2. The tiles come row by row, and the whole image is last.
        scale: The factor by which the whole image was resized for the model.
        across_classes: Whether detections of different classes may be merged.
    """
    view_boxes = np.array(views, np.float32)
    tile_box, image_box = view_boxes[0], view_boxes[-1]
    counts = [len(detections["scores"]) for detections in per_view]
    view_of = np.repeat(np.arange(len(per_view)), counts)  # [N]: each row's view
    pool = {}  # the detections of all views; merging changes their arrays in place
    for name in list(per_view[0]):
        pool[name] = np.concatenate([detections.pop(name) for detections in per_view])
    boxes, scores = pool["boxes"], pool["scores"]
    classes = np.zeros_like(pool["labels"]) if across_classes else pool["labels"]
    cut_sides = _sides_at_a_seam(boxes, view_boxes[view_of], image_box)  # [N, 4]
    interiors = _clear_of_seams(view_boxes, image_box)

    in_whole = view_of == len(view_boxes) - 1
    exceeds_tile = (boxes[:, 2:] - boxes[:, :2] > tile_box[2:] - tile_box[:2]).any(1)
    is_large = in_whole & exceeds_tile
    is_huge = is_large & (_area(boxes) > MAX_TILES_ACROSS**2 * _area(tile_box))
    large_rows = np.flatnonzero(is_large)
    large_not_huge_rows = np.flatnonzero(is_large & ~is_huge)
    matches = _match_pairs(pool, classes, view_of, view_boxes)
    matches = [pair for pair in matches if not is_huge[list(pair)].any()]

    leaders = []  # for each object, the row that holds its merged detection
    for group in _group_matches(matches, view_of):
        # Tiles show an object that is larger than they are only in parts, so the whole view alone describes it.
        members = [row for row in group if is_large[row]] or group
        leader = _merge_group(pool, outputs, members, cut_sides[members], interiors[view_of[members]])
        leaders.append(leader)
        area = _own_area(pool, leader)
        # Lower the score of what may be only a part of a large object of its class.
        # A small object in front of a large one is whole in some tile, and too small for the whole view.
        is_visible_in_whole = np.sqrt(area) * scale > MIN_VISIBLE_SIDE
        may_be_part = is_visible_in_whole or cut_sides[members].any(1).all()
        if may_be_part and not in_whole[members].any():
            containers = large_rows if is_visible_in_whole else large_not_huge_rows
            containers = containers[classes[containers] == classes[leader]]
            containers = containers[_shared_areas(pool, containers, leader) > MIN_INSIDE_SHARE * area]
            scores[leader] *= 1 - PART_PENALTY * scores[containers].max(initial=0)
    rows = np.array(leaders, int)
    order = rows[np.argsort(-scores[rows], kind="stable")]
    width, height = views[-1][2:]
    return with_enclosing_boxes({name: values[order] for name, values in pool.items()}, (height, width))


def _sides_at_a_seam(boxes: np.ndarray, view_boxes: np.ndarray, image_box: np.ndarray) -> np.ndarray:
    """Return bool [N, 4]: which sides of each box lie at its view's border, unless that is the image's too."""
    return (np.abs(boxes - view_boxes) <= _margins(view_boxes)) & (view_boxes != image_box)


def _clear_of_seams(view_boxes: np.ndarray, image_box: np.ndarray) -> np.ndarray:
    """Return each view [V, 4] without the margins of its seams. At the image's border it goes on for ever."""
    inwards = np.array([1, 1, -1, -1])
    return np.where(view_boxes == image_box, -inwards * np.inf, view_boxes + inwards * _margins(view_boxes))


def _margins(view_boxes: np.ndarray) -> np.ndarray:
    return np.tile(view_boxes[:, 2:] - view_boxes[:, :2], 2) * SEAM_MARGIN


def _match_pairs(
    pool: Arrays, classes: np.ndarray, view_of: np.ndarray, view_boxes: np.ndarray
) -> list[tuple[int, int]]:
    """Return the pairs of rows that may be one object, the likeliest first.

    `pool` holds all N detections, view by view. `classes` and `view_of` [N] are each row's class and view.
    """
    scores = pool["scores"]
    min_iou = MATCH_ROTATED_IOU if "rotated_boxes" in pool else MATCH_IOU
    view_starts = np.searchsorted(view_of, np.arange(1, len(view_boxes)))
    rows_of = np.split(np.arange(len(view_of)), view_starts)
    # For each view, the views before this index end above it.
    first_near = np.searchsorted(view_boxes[:, 3], view_boxes[:, 1], side="right")
    matches = []
    for view, rows in enumerate(rows_of):
        overlaps = _clip(view_boxes[first_near[view] : view], view_boxes[view])
        for offset in np.flatnonzero(_area(overlaps) > 0):
            overlap = overlaps[offset]
            other_rows = rows_of[first_near[view] + offset]
            iou = _iou_in_window(pool, rows, other_rows, overlap)
            is_same_class = classes[rows, None] == classes[other_rows]
            for first, second in np.argwhere((iou > min_iou) & is_same_class):
                pair = int(rows[first]), int(other_rows[second])
                likelihood = iou[first, second] * np.sqrt(scores[list(pair)].prod())
                matches.append((float(likelihood), pair))
    return [pair for _, pair in sorted(matches, reverse=True)]


def _group_matches(matches: list[tuple[int, int]], view_of: np.ndarray) -> list[list[int]]:
    """Group matched rows greedily. No group gets two rows of one view, since the model has told those apart."""
    group_of = [[row] for row in range(len(view_of))]
    for first, second in matches:
        kept, joining = group_of[first], group_of[second]  # the rows of a group share one list
        if set(view_of[kept]).isdisjoint(view_of[joining]):
            kept += joining
            for row in joining:
                group_of[row] = kept
    return [group for row, group in enumerate(group_of) if group[0] == row]


def _merge_group(
    pool: Arrays, outputs: Outputs, members: list[int], cut_sides: np.ndarray, interiors: np.ndarray
) -> int:
    """Write the merged detection into the row of the group's best member, and return that row.

    `members` are M rows of `pool`, and `cut_sides` [M, 4] says which sides of their boxes lie at a seam.
    `interiors` [M, 4] are the parts of their views that are clear of seams.
    """
    boxes = pool["boxes"][members]
    scores = pool["scores"][members] * np.where(cut_sides.any(1), CUT_WEIGHT, 1)
    leader = members[scores.argmax()]
    box = _merge_boxes(boxes, scores, cut_sides)
    if len(members) > 1:
        joined = {name: output.joined(pool[name][members], boxes, scores, box) for name, output in outputs.items()}
        if "rotated_boxes" in pool:
            joined["rotated_boxes"] = merged_rectangle(pool["rotated_boxes"][members], scores, interiors)
        for name, values in joined.items():
            pool[name][leader] = values
    pool["boxes"][leader] = box
    ends_at_seam = cut_sides.all(0).any()
    pool["scores"][leader] = scores.max() * (PIECE_WEIGHT if ends_at_seam else 1)
    return leader


def _merge_boxes(boxes: np.ndarray, scores: np.ndarray, cut_sides: np.ndarray) -> np.ndarray:
    """Merge boxes [M, 4] into one. Each side is the weighted mean of the members in which it is not cut.

    A side that no member is sure of is the furthest that any reached. A member that is cut at its top or bottom is not
    sure of the left and right either: the rest may be wider.
    """
    neighbour_is_cut = np.roll(cut_sides, 1, axis=1) | np.roll(cut_sides, -1, axis=1)
    weights = scores[:, None] ** SHARPNESS * np.where(neighbour_is_cut, UNSURE_WEIGHT, 1) * ~cut_sides
    mean = (weights * boxes).sum(0) / weights.sum(0).clip(1e-300)
    furthest = np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])
    is_certain = (~cut_sides & ~neighbour_is_cut).any(0)
    box = np.where(is_certain, mean, furthest)
    return box if (box[2:] > box[:2]).all() else furthest


def _iou_in_window(pool: Arrays, rows: np.ndarray, other_rows: np.ndarray, window: np.ndarray) -> np.ndarray:
    if "rotated_boxes" in pool:
        return iou_in_window(pool["rotated_boxes"][rows], pool["rotated_boxes"][other_rows], window)
    return box_iou(_clip(pool["boxes"][rows], window), _clip(pool["boxes"][other_rows], window))


def _own_area(pool: Arrays, row: int) -> np.ndarray:
    return pool["rotated_boxes"][row, 2:4].prod() if "rotated_boxes" in pool else _area(pool["boxes"][row])


def _shared_areas(pool: Arrays, rows: np.ndarray, row: int) -> np.ndarray:
    if "rotated_boxes" in pool and len(rows):
        return rotated_intersection(pool["rotated_boxes"][rows], pool["rotated_boxes"][row, None])[:, 0]
    return _area(_clip(pool["boxes"][rows], pool["boxes"][row]))


def _clip(boxes: np.ndarray, window: np.ndarray) -> np.ndarray:
    return boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1)
