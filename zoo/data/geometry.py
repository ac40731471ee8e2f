"""Outlines: those of shapes that are stored by their parameters, and clipped ones. All are [P, 2] arrays of x and y."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from ..media.outlines import joined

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


def as_polygons(geometry: Any) -> list[Any]:
    """Return the polygons of a shapely geometry, without the lines and points that clipping may leave."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return [part for part in parts if isinstance(part, shapely.Polygon) and not part.is_empty]


def outlines(geometry: Any) -> list[np.ndarray]:
    """Return each polygon of a shapely geometry as one outline, in which a seam of no width leads to each hole."""
    return [joined(list(map(shapely.get_coordinates, shapely.get_rings(part)))) for part in as_polygons(geometry)]


def clipped(outline: np.ndarray, box: Sequence[float]) -> list[np.ndarray]:
    """Return the parts of an outline that lie inside a box of x1, y1, x2, y2."""
    if (outline >= box[:2]).all() and (outline <= box[2:]).all():
        return [outline]
    return outlines(shapely.make_valid(shapely.Polygon(outline)).intersection(shapely.box(*box)))


def visible_box(corners: np.ndarray, height: float, width: float) -> list[float]:
    """Return the box around the part of a turned rectangle that an image shows, or around all of it if none."""
    return box_around(np.concatenate(clipped(corners, (0, 0, width, height)) or [corners]))
