"""Tracing a mask as polygons that hold exactly its pixels' centres or, if it is too large to paste, follow its edge."""

from typing import Any

import numpy as np

from .masks import Inside, LargeMask, Window

SAMPLES_PER_CELL = 32  # along each side, for a mask that is too large to paste


def outlines_of(window: Window, inside: Inside) -> list[np.ndarray]:
    """Return a polygon [P, 2] for each connected part, largest first. A seam of zero width leads to each hole."""
    return [joined(rings) for rings in rings_of(window, inside)]


def rings_of(window: Window, inside: Inside) -> list[list[np.ndarray]]:
    """Return each connected part, largest first, as its outer ring and then its holes."""
    corner = np.array([window[1].start, window[0].start]) - 0.5  # of the border that closes every line
    if isinstance(inside, LargeMask):
        rows, row_coords = _samples(inside.row_coords)
        columns, column_coords = _samples(inside.column_coords)
        parts = _contours(inside.probabilities_at(row_coords, column_coords), corner, x=columns, y=rows)
        return [[ring.round(2) for ring in rings] for rings in parts]
    return _contours(inside, corner) if inside.any() else []


def _samples(coords: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Choose where to sample a large mask along one axis, given each pixel's cell coordinate.

    Return the samples' pixels, counted from a border that is included at both ends, and their cell coordinates.
    """
    first, last = coords[0], coords[-1]
    steps = np.arange(np.floor(first), np.ceil(last) + 1, 1 / SAMPLES_PER_CELL)
    sampled = np.unique(steps.clip(first, last))
    pixels = np.interp(sampled, coords, np.arange(1, len(coords) + 1))
    return np.concatenate([[0], pixels, [len(coords) + 1]]), sampled


def _contours(values: np.ndarray, corner: np.ndarray, **grid: Any) -> list[list[np.ndarray]]:
    """Return the rings around the values above 0.5, by part. `grid` may hold the samples' x and y."""
    from contourpy import contour_generator

    padded = np.pad(values, 1).astype(float)
    contours: Any = contour_generator(z=padded, fill_type="OuterOffset", **grid).filled(0.5, 2)
    parts = []
    for points, starts in zip(*contours, strict=True):  # a part's points [P, 2], and the offsets of its rings
        closed_rings = np.split(points, starts[1:-1])
        parts.append([_corners(ring[:-1] + corner) for ring in closed_rings])
    return sorted(parts, key=lambda rings: -np.ptp(rings[0], axis=0).prod())


def joined(rings: list[np.ndarray]) -> np.ndarray:
    """Return one polygon that goes from the first ring to each of the others, round it, and back the same way."""
    polygon = rings[0]
    for ring in rings[1:]:
        start = _nearest_vertex(ring, polygon.mean(0))
        near = _nearest_vertex(polygon, ring[start])
        start = _nearest_vertex(ring, polygon[near])
        polygon = np.concatenate([polygon[: near + 1], ring[start:], ring[: start + 1], polygon[near:]])
    return polygon


def _nearest_vertex(ring: np.ndarray, point: np.ndarray) -> int:
    return int(np.square(ring - point).sum(1).argmin())


def _corners(ring: np.ndarray) -> np.ndarray:
    """Drop the points of a ring that lie on a straight line."""
    incoming = ring - np.roll(ring, 1, axis=0)
    outgoing = np.roll(ring, -1, axis=0) - ring
    return ring[incoming[:, 0] * outgoing[:, 1] != incoming[:, 1] * outgoing[:, 0]]
