"""The outlines of shapes that labelling tools store by their parameters. All are [P, 2] arrays of x and y."""

import math
from collections.abc import Sequence

import numpy as np

ELLIPSE_CORNERS = 32


def rectangle(x1: float, y1: float, x2: float, y2: float) -> np.ndarray:
    return np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], float)


def ellipse(centre: Sequence[float], radii: Sequence[float], degrees: float = 0) -> np.ndarray:
    angles = np.linspace(0, 2 * math.pi, ELLIPSE_CORNERS, endpoint=False)
    return turned(np.column_stack([np.cos(angles), np.sin(angles)]) * radii + centre, degrees, centre)


def turned(points: np.ndarray, degrees: float, pivot: Sequence[float] | np.ndarray) -> np.ndarray:
    """Turns points about the pivot, clockwise on the screen."""
    if not degrees:
        return points
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return (points - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot


def box_around(points: np.ndarray) -> list[float]:
    return [*points.min(0).tolist(), *points.max(0).tolist()]
