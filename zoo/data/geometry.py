"""Polygon outlines of rectangles and ellipses, and their rotation and clipping. All are [P, 2] arrays of x and y."""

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
    unit_circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return rotate(unit_circle * radii + centre, degrees, centre)


def rotate(points: np.ndarray, degrees: float, pivot: Sequence[float] | np.ndarray) -> np.ndarray:
    """Rotate points about the pivot, clockwise on the screen."""
    if not degrees:
        return points
    angle = math.radians(degrees)
    cos, sin = math.cos(angle), math.sin(angle)
    rotation = np.array([[cos, sin], [-sin, cos]])
    return (points - pivot) @ rotation + pivot


def rotated_rectangle(box: Sequence[float], degrees: float) -> np.ndarray:
    """Return the corners of a box of x1, y1, x2, y2 after a clockwise rotation about its centre."""
    corners = rectangle(*box)
    return rotate(corners, degrees, corners.mean(0))


def box_around(points: np.ndarray) -> list[float]:
    """Return the bounding box of points, as x1, y1, x2, y2."""
    return [*points.min(0).tolist(), *points.max(0).tolist()]


def as_polygons(geometry: Any) -> list[Any]:
    """Return the polygons of a shapely geometry, without the lines and points that clipping may leave."""
    parts = shapely.get_parts(shapely.get_parts(geometry))  # twice, as a collection may hold a MultiPolygon
    return [part for part in parts if isinstance(part, shapely.Polygon) and not part.is_empty]


def outlines(geometry: Any) -> list[np.ndarray]:
    """Return each polygon of a shapely geometry as one outline, in which a seam of no width leads to each hole."""
    result = []
    for polygon in as_polygons(geometry):
        rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(polygon)]
        result.append(joined(rings))
    return result


def clip_polygon(outline: np.ndarray, box: Sequence[float]) -> list[np.ndarray]:
    """Return the parts of an outline that lie inside a box of x1, y1, x2, y2."""
    if (outline >= box[:2]).all() and (outline <= box[2:]).all():
        return [outline]
    polygon = shapely.make_valid(shapely.Polygon(outline))
    return outlines(polygon.intersection(shapely.box(*box)))


def visible_box(corners: np.ndarray, height: float, width: float) -> list[float]:
    """Return the box around the part of a rotated rectangle inside the image, or around all of it if none is."""
    parts = clip_polygon(corners, (0, 0, width, height)) or [corners]
    return box_around(np.concatenate(parts))
