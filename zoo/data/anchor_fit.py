"""Advice for a dataset whose boxes a model's anchors fit badly."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..registry.spec import Spec
from ..tables import table
from .records import Dataset, Record

# An anchor overlaps a box of its shape by an IoU of 0.5 or more while their sides are within this factor.
SIZE_REACH = math.sqrt(2)
RATIO_REACH = 2.25  # the same for an anchor of the box's area, and the factor between their aspect ratios
MAX_MISFIT_SHARE = 0.1  # of the boxes. If more are out of the anchors' reach, a remedy is offered.
SHRUNK_SCALE = 0.5  # below it, the images have detail to spare, which helps more than smaller anchors do
TILE = 640  # pixels, suggested for images at least twice as long whose objects are at most half as large


def describe_anchor_fit(dataset: Dataset, spec: Spec) -> Iterator[str]:
    """Describe the box sizes and shapes that the anchors miss, with the setting to use. Yield nothing if they fit."""
    records = [record for record in dataset.records if not record.crowd.all()]
    if records:
        yield from _describe_sizes(records, spec)
        yield from _describe_shapes(records, spec)


def _describe_sizes(records: Sequence[Record], spec: Spec) -> Iterator[str]:
    """Yield a histogram of box sizes after resizing, and a remedy, if many are out of the anchors' reach."""
    sizes = np.concatenate([_box_sizes(record) * _resize_scale(record, spec) for record in records])
    anchors = np.unique(np.concatenate(spec.anchors.sizes[spec.anchors.skipped_levels :]))
    lowest = anchors[0] / SIZE_REACH
    highest = anchors[-1] * SIZE_REACH
    between_anchors = np.sqrt(anchors[:-1] * anchors[1:])
    edges = [lowest, *between_anchors, highest]
    counts = np.bincount(np.searchsorted(edges, sizes), minlength=len(edges) + 1)  # too small, per anchor, too large
    shares = counts / len(sizes)
    many_too_small = shares[0] > MAX_MISFIT_SHARE
    many_too_large = shares[-1] > MAX_MISFIT_SHARE
    if not many_too_small and not many_too_large:
        return

    small, median, large = np.percentile(sizes, (5, 50, 95))
    yield f"Box sizes (square root of the area), with images {spec.transform.resizing}:"
    yield f"5% are under {small:.0f} px, half under {median:.0f} px, 95% under {large:.0f} px."
    anchor_titles = [f"near anchor {size:g}" for size in anchors]
    titles = [f"under {lowest:.0f} px", *anchor_titles, f"over {highest:.0f} px"]
    yield table(
        [[title, str(count), f"{share:.0%}"] for title, count, share in zip(titles, counts, shares, strict=True)]
    )

    if many_too_small:
        yield f"{shares[0]:.0%} of the boxes are too small for the smallest anchor."
    if many_too_large:
        yield f"{shares[-1]:.0%} of the boxes are too large for the largest anchor."
    remedy = None if many_too_large else _resolution_remedy(records, spec)
    yield remedy or _suggest("To fit the anchors to them", anchor_sizes=_fitted_anchor_sizes(spec, anchors, sizes))


def _resolution_remedy(records: Sequence[Record], spec: Spec) -> str | None:
    """Suggest tiles or a larger input size, if the boxes are small because their images are shrunk."""
    scale = np.median([_resize_scale(record, spec) for record in records])
    if scale >= SHRUNK_SCALE:
        return None
    purpose = f"The images are shrunk to {scale:.0%} of their size. To keep more detail"
    long_side = np.median([max(record.height, record.width) for record in records])
    large_object = np.percentile(np.concatenate([_box_sizes(record) for record in records]), 95)
    if long_side >= 2 * TILE and large_object <= TILE / 2:
        return f"{purpose}, train with --tile {TILE} (tile={TILE} in Python)."
    transform = spec.transform
    if transform.fixed_size:
        return _suggest(purpose, fixed_size=[2 * side for side in transform.fixed_size])
    return _suggest(purpose, min_size=2 * transform.min_size[-1], max_size=2 * transform.max_size)


def _fitted_anchor_sizes(spec: Spec, anchors: np.ndarray, sizes: np.ndarray) -> list[list[int]]:
    """Rescale each level's anchor sizes to span the 5th to 95th percentile of the box `sizes`.

    The number of anchors stays, so a pretrained RPN head keeps its weights.
    """
    small, large = np.percentile(sizes, (5, 95))
    first_factor = small / anchors[0]
    last_factor = large / anchors[-1]
    if first_factor >= last_factor:  # the anchors span enough, so all move alike and as little as possible
        first_factor = last_factor = np.clip(1, last_factor, first_factor)
    log_ends = np.log([anchors[0], anchors[-1]])
    log_factors = np.log([first_factor, last_factor])

    def rescale(size: float) -> int:
        factor = math.exp(np.interp(math.log(size), log_ends, log_factors))
        return max(1, round(size * factor))

    return [[rescale(size) for size in level] for level in spec.anchors.sizes]


def _describe_shapes(records: Sequence[Record], spec: Spec) -> Iterator[str]:
    """Suggest a further aspect ratio (height over width), if many boxes are far from every anchor's."""
    widths, heights = np.concatenate([_box_sides(record) for record in records]).T
    ratios = heights / widths
    anchor_ratios = np.unique(np.concatenate(spec.anchors.ratios))
    log_distances = np.abs(np.log(ratios[:, None] / anchor_ratios))  # [boxes, anchor ratios]
    misfits = ratios[log_distances.min(1) > math.log(RATIO_REACH)]
    share = len(misfits) / len(ratios)
    if share <= MAX_MISFIT_SHARE:
        return

    median = np.quantile(misfits, 0.5, method="lower")
    typical = float(f"{median:.2g}")
    yield (
        f"The anchors do not fit the shape of {share:.0%} of the boxes, "
        f"whose height is about {typical:g} times their width."
    )
    by_level = [[*level, typical] for level in spec.anchors.ratios]
    if spec.anchors.aspect_ratios_by_level:
        yield _suggest("To add that shape", aspect_ratios=by_level[0], aspect_ratios_by_level=by_level)
    else:
        yield _suggest("To add that shape", aspect_ratios=by_level[0])


def _suggest(purpose: str, **settings: object) -> str:
    """Format settings as a sentence of advice, with options that can be pasted into a shell."""
    assignments = [f"{key}={value}".replace(" ", "") for key, value in settings.items()]
    options = " ".join(f'--set "{assignment}"' for assignment in assignments)
    return f"{purpose}, train with {options} (in Python, pass the same to zoo.train as keywords)."


def _box_sides(record: Record) -> np.ndarray:
    """Return the width and height of each box that is not a crowd, as [N, 2]."""
    boxes = record.boxes[~record.crowd]
    return boxes[:, 2:] - boxes[:, :2]


def _box_sizes(record: Record) -> np.ndarray:
    return np.sqrt(_box_sides(record).prod(axis=1))


def _resize_scale(record: Record, spec: Spec) -> float:
    return spec.transform.scale_for(record.height, record.width)
