"""A mask as polygons that hold exactly its pixels' centres or, if it is too large to paste, follow its edge."""

from typing import Any

import numpy as np

from .masks import Inside, LargeMask, Window

SAMPLES_PER_CELL = 32  # along each side, for a mask that is too large to paste


def outlines_of(window: Window, inside: Inside) -> list[np.ndarray]:
    """Return x and y [P, 2] for each separate part, largest first. A seam of no width leads to each hole."""
    return [joined(rings) for rings in rings_of(window, inside)]


def rings_of(window: Window, inside: Inside) -> list[list[np.ndarray]]:
    """Return each separate part, largest first, as its outer ring and then its holes."""
    corner = np.array([window[1].start, window[0].start]) - 0.5  # of the border that closes every line
    if isinstance(inside, LargeMask):
        rows, row_places = _samples(inside.row_places)
        columns, column_places = _samples(inside.column_places)
        parts = _contours(inside.probabilities_at(row_places, column_places), corner, x=columns, y=rows)
        return [[ring.round(2) for ring in rings] for rings in parts]
    return _contours(inside, corner) if inside.any() else []


def _samples(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Choose where to sample a large mask along one axis, given each pixel's place among the cells.

    Return the samples' pixels, counted from a border that is included at both ends, and their places.
    """
    steps = np.arange(np.floor(places[0]), np.ceil(places[-1]) + 1, 1 / SAMPLES_PER_CELL)
    sampled = np.unique(steps.clip(places[0], places[-1]))
    pixels = np.interp(sampled, places, np.arange(1, len(places) + 1))
    return np.concatenate([[0], pixels, [len(places) + 1]]), sampled


def _contours(values: np.ndarray, corner: np.ndarray, **grid: Any) -> list[list[np.ndarray]]:
    """Return the rings around the values above 0.5, by part. `grid` may hold the samples' x and y."""
    from contourpy import contour_generator

    contours: Any = contour_generator(z=np.pad(values, 1).astype(float), fill_type="OuterOffset", **grid).filled(0.5, 2)
    parts = []
    for points, starts in zip(*contours, strict=True):
        parts.append([_corners(ring[:-1] + corner) for ring in np.split(points, starts[1:-1])])
    return sorted(parts, key=lambda rings: -np.ptp(rings[0], axis=0).prod())


def joined(rings: list[np.ndarray]) -> np.ndarray:
    """Return one polygon that goes from the first ring to each of the others, round it, and back the same way."""
    whole = rings[0]
    for ring in rings[1:]:
        start = np.square(ring - whole.mean(0)).sum(1).argmin()
        near = np.square(whole - ring[start]).sum(1).argmin()
        start = np.square(ring - whole[near]).sum(1).argmin()
        whole = np.concatenate([whole[: near + 1], ring[start:], ring[: start + 1], whole[near:]])
    return whole


def _corners(ring: np.ndarray) -> np.ndarray:
    """Drop the points of a ring that lie on a straight line."""
    coming = ring - np.roll(ring, 1, axis=0)
    going = np.roll(ring, -1, axis=0) - ring
    return ring[coming[:, 0] * going[:, 1] != coming[:, 1] * going[:, 0]]
