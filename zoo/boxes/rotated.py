"""Rotated boxes in NumPy.

A box is (x, y, width, height, angle): its centre, its sides, and the angle in radians from the x axis to its width,
clockwise in the image. Functions accept any spelling of a rectangle, and return the one of `canonical`.
"""

import numpy as np

from .upright import box_iou

CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
ANGLE_MARGIN = 1e-5  # a tall upright box lies at both ends of the range, and rounding must not choose between them


def canonical(boxes: np.ndarray) -> np.ndarray:
    """Spell boxes [..., 5] with the long side as the width and an angle from -π/2 to below π/2, as float32."""
    is_tall = boxes[..., 3:4] > boxes[..., 2:3]
    sides = np.where(is_tall, boxes[..., 3:1:-1], boxes[..., 2:4])
    from_start = boxes[..., 4:].astype(float) + is_tall * np.pi / 2 + np.pi / 2
    angle = ((from_start + ANGLE_MARGIN) % np.pi - ANGLE_MARGIN).clip(0) - np.pi / 2
    return np.concatenate([boxes[..., :2], sides, angle], -1, dtype=np.float32)


def nearest_upright(boxes: np.ndarray) -> np.ndarray:
    """Spell boxes [..., 5] with an angle from -π/4 to below π/4, whichever side is the longer, as float64."""
    return nearest_to_angle(boxes, 0.0)


def nearest_to_angle(boxes: np.ndarray, angle: float) -> np.ndarray:
    """Spell boxes [..., 5] with the angles that are nearest to this one, as float64."""
    quarter_turns = np.floor((boxes[..., 4:].astype(float) - angle + ANGLE_MARGIN) / (np.pi / 2) + 0.5)
    sides = np.where(quarter_turns % 2 == 1, boxes[..., 3:1:-1], boxes[..., 2:4])
    return np.concatenate([boxes[..., :2], sides, boxes[..., 4:] - quarter_turns * np.pi / 2], -1)


def corners_of(boxes: np.ndarray) -> np.ndarray:
    """Return the corners [..., 4, 2], clockwise from the one that is top left at an angle of 0, as float64."""
    return boxes[..., None, :2] + CORNER_SIGNS @ _sides(boxes) / 2


def _sides(boxes: np.ndarray) -> np.ndarray:
    """Return the width and the height of each box as vectors [..., 2, 2]."""
    width, height, angle = np.moveaxis(boxes[..., 2:].astype(float), -1, 0)
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([np.stack([width * cos, width * sin], -1), np.stack([-height * sin, height * cos], -1)], -2)


def enclosing_boxes(boxes: np.ndarray) -> np.ndarray:
    """Return the upright box [..., 4] around each, as x1, y1, x2, y2."""
    corners = corners_of(boxes)
    return np.concatenate([corners.min(-2), corners.max(-2)], -1)


def from_upright(boxes: np.ndarray) -> np.ndarray:
    """Convert boxes [..., 4] of x1, y1, x2, y2."""
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    sides = boxes[..., 2:] - boxes[..., :2]
    return canonical(np.concatenate([centres, sides, np.zeros_like(sides[..., :1])], -1))


def from_corners(corners: np.ndarray) -> np.ndarray:
    """Convert rectangles from their corners [..., 4, 2], in order around each."""
    corners = corners.astype(float)
    sides = np.diff(corners[..., :3, :], axis=-2)
    angle = np.arctan2(sides[..., 0, 1:], sides[..., 0, :1])
    return canonical(np.concatenate([corners.mean(-2), np.linalg.norm(sides, axis=-1), angle], -1))


def transformed(boxes: np.ndarray, matrix: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Map boxes [..., 5] by `matrix @ point + shift`, which may turn, mirror and stretch them.

    A stretch makes a parallelogram. The result has its sides, and turns as they do, with the longer one counting more.
    """
    sides = _sides(boxes) @ matrix.T
    width, height = sides[..., 0, :], sides[..., 1, :]
    turned_height = height[..., ::-1] * [1, -1] * np.sign(np.linalg.det(matrix))  # now along the width
    direction = width * boxes[..., 2:3] + turned_height * boxes[..., 3:4]
    angle = np.arctan2(direction[..., 1:], direction[..., :1])
    centres = boxes[..., :2] @ matrix.T + shift
    return canonical(np.concatenate([centres, np.linalg.norm(sides, axis=-1), angle], -1))


def shrunk_into(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Shrink boxes [N, 5] at their own angles until they lie in an image of `size`, as height and width.

    At each border in turn, the two sides that meet beyond it move in, so that as much area as possible remains. A box
    of which nothing remains gets a side of 0.
    """
    centres, sides = boxes[:, :2].astype(float), _sides(boxes)
    for outwards, limit in (([-1, 0], 0), ([1, 0], size[1]), ([0, -1], 0), ([0, 1], size[0])):
        towards_border = sides @ outwards  # [N, 2]
        reaches = np.abs(towards_border)
        total = reaches.sum(1, keepdims=True)
        room = (limit - (centres @ outwards)[:, None] + total / 2).clip(0, total)  # from the innermost corner
        # The product of the two reaches is greatest if they are equal, as far as each is long enough.
        kept_reaches = np.minimum(reaches, np.maximum(room / 2, room - reaches[:, ::-1]))
        shares = np.divide(kept_reaches, reaches, out=np.ones_like(reaches), where=reaches > 0)
        centres -= (sides * (np.sign(towards_border) * (1 - shares))[..., None]).sum(1) / 2
        sides = sides * shares[..., None]
    return canonical(np.concatenate([centres, np.linalg.norm(sides, axis=-1), boxes[:, 4:]], -1))


def smallest_rectangle(points: np.ndarray) -> np.ndarray:
    """Return the rotated box [5] of least area around points [N, 2]. Points on one line give a height of 0."""
    import shapely  # late, since torch.hub's users may lack it

    points = np.asarray(points, float)
    origin = points[0]  # far from which the library would lose digits
    envelope = shapely.get_coordinates(shapely.oriented_envelope(shapely.multipoints(points - origin)))
    corners = np.resize(envelope[:4], (4, 2))  # a line or a point repeats its ends
    width = corners[1] - corners[0]
    height = np.linalg.norm(corners[2] - corners[1]) if len(envelope) > 2 else 0
    centre = origin + corners.mean(0)
    return canonical(np.array([*centre, np.linalg.norm(width), height, np.arctan2(width[1], width[0])]))


def rotated_intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the pairwise areas [M, N] that boxes [M, 5] and [N, 5] share."""
    import shapely

    areas = np.zeros((len(first), len(second)))
    rows, columns = np.nonzero(box_iou(enclosing_boxes(first), enclosing_boxes(second)) > 0)
    if len(rows):
        polygons = shapely.polygons(corners_of(first))[rows], shapely.polygons(corners_of(second))[columns]
        areas[rows, columns] = shapely.area(shapely.intersection(*polygons))
    return areas


def rotated_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the pairwise IoU [M, N] of boxes [M, 5] and [N, 5]."""
    intersection = rotated_intersection(first, second)
    areas = first[:, None, 2:4].prod(-1, dtype=float) + second[:, 2:4].prod(-1, dtype=float)
    return intersection / np.maximum(areas - intersection, 1e-12)


def corner_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the most that a corner of one box [5] differs in x or y from the other's, whatever their spellings."""
    corners, other_corners = corners_of(first), corners_of(second)
    return float(np.min([np.abs(np.roll(corners, turns, 0) - other_corners).max() for turns in range(4)]))
