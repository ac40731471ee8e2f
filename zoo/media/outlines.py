"""A mask as polygons that hold exactly its pixels' centres."""

from typing import Any

import numpy as np


def outlines_of(window: tuple[slice, slice], inside: np.ndarray) -> list[np.ndarray]:
    """Gives x and y [P, 2] for each separate part, largest first. A seam of no width leads to each hole."""
    return [joined(rings) for rings in rings_of(window, inside)]


def rings_of(window: tuple[slice, slice], inside: np.ndarray) -> list[list[np.ndarray]]:
    """Gives each separate part, largest first, as its outer ring and then its holes."""
    from contourpy import contour_generator

    if not inside.any():
        return []
    corner = np.array([window[1].start, window[0].start]) - 0.5  # of the border that closes every line
    contours: Any = contour_generator(z=np.pad(inside, 1).astype(float), fill_type="OuterOffset").filled(0.5, 2)
    parts = []
    for points, starts in zip(*contours, strict=True):
        parts.append([_corners(ring[:-1] + corner) for ring in np.split(points, starts[1:-1])])
    return sorted(parts, key=lambda rings: -np.ptp(rings[0], axis=0).prod())


def joined(rings: list[np.ndarray]) -> np.ndarray:
    """Gives one polygon that goes from the first ring to each of the others, round it, and back the same way."""
    whole = rings[0]
    for ring in rings[1:]:
        start = np.square(ring - whole.mean(0)).sum(1).argmin()
        near = np.square(whole - ring[start]).sum(1).argmin()
        start = np.square(ring - whole[near]).sum(1).argmin()
        whole = np.concatenate([whole[: near + 1], ring[start:], ring[: start + 1], whole[near:]])
    return whole


def _corners(ring: np.ndarray) -> np.ndarray:
    """Drops the points of a ring that lie on a straight line."""
    coming = ring - np.roll(ring, 1, axis=0)
    going = np.roll(ring, -1, axis=0) - ring
    return ring[coming[:, 0] * going[:, 1] != coming[:, 1] * going[:, 0]]
