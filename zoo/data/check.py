"""What a data set holds and what is wrong with it, as text and as a picture."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from ..catalogue.labels import Labels
from ..runtime.drawing import Instance, draw
from ..runtime.images import read_image
from .records import Dataset, Record
from .tables import class_titles, table

TILE, GAP, COLUMNS, MOST_TILES = 400, 4, 4, 16
MOST_CAPTIONS = 12  # more would hide the objects
# An anchor overlaps a box of its shape by 0.5 or more while their sides are within this factor.
ANCHOR_REACH = math.sqrt(2)
ADVISED_ABOVE = 0.1  # the share of boxes out of the anchors' reach at which a remedy is offered


def summarise(
    dataset: Dataset, anchor_sizes: Sequence[float], min_size: int, max_size: int, most_faults: int | None = None
) -> str:
    """Counts, box sizes as a model of these settings sees them, and the faults: all, or the first `most_faults`."""
    parts = [_counts(dataset), _sizes(dataset, anchor_sizes, min_size, max_size), _faults(dataset, most_faults)]
    return "\n\n".join("\n".join(lines) for part in parts if (lines := list(part)))


def _counts(dataset: Dataset) -> Iterator[str]:
    titles, splits = class_titles(dataset.labels), list(dataset.splits.values())
    per_class = np.array([sum(np.bincount(r.labels[~r.crowd], minlength=len(titles)) for r in rs) for rs in splits])
    rows = [["", *(dataset.splits if len(splits) > 1 else ["all"])]]
    rows.append(["pictures", *(str(len(records)) for records in splits)])
    rows.append(["objects", *map(str, per_class.sum(1))])
    rows += [[f"  {titles[label]}", *map(str, per_class[:, label])] for label in range(1, len(titles))]
    optional = {
        "with a mask": lambda r: (r.has_mask & ~r.crowd).sum(),
        "with keypoints": lambda r: 0 if r.keypoints is None else (r.keypoints[..., 2].any(1) & ~r.crowd).sum(),
        "crowds or difficult": lambda r: r.crowd.sum(),
        "empty pictures": lambda r: not len(r.labels),
    }
    for title, count in optional.items():
        if any(totals := [sum(int(count(record)) for record in records) for records in splits]):
            rows.append([title, *map(str, totals)])
    yield table(rows)

    if absent := [titles[label] for label in range(1, len(titles)) if not per_class[0, label]]:
        yield f"No objects{f' in {next(iter(dataset.splits))}' if len(splits) > 1 else ''} for: {', '.join(absent)}."
    if dataset.num_keypoints:
        flips = "Flips swap left and right." if dataset.flip else "No left and right pairs are known, so no flips."
        yield f"Keypoints: {', '.join(dataset.labels.keypoint_names)}. {flips}"


def _sizes(dataset: Dataset, anchor_sizes: Sequence[float], min_size: int, max_size: int) -> Iterator[str]:
    sizes = np.concatenate([_resized_sides(record, min_size, max_size) for record in dataset.records])
    if not len(sizes):
        return
    low, middle, high = np.percentile(sizes, (5, 50, 95))
    yield f"Box sizes (root of the area), with pictures resized to a short side of {min_size}, at most {max_size} long:"
    yield f"5% are under {low:.0f} px, half under {middle:.0f} px, 95% under {high:.0f} px."
    anchors = np.unique(anchor_sizes)
    edges = [anchors[0] / ANCHOR_REACH, *np.sqrt(anchors[:-1] * anchors[1:]), anchors[-1] * ANCHOR_REACH]
    counts = np.bincount(np.searchsorted(edges, sizes), minlength=len(edges) + 1)
    titles = [f"under {edges[0]:.0f} px", *(f"near anchor {size:g}" for size in anchors), f"over {edges[-1]:.0f} px"]
    yield table([[title, str(n), f"{n / len(sizes):.0%}"] for title, n in zip(titles, counts, strict=True)])
    if counts[0] > ADVISED_ABOVE * len(sizes):
        yield "Many boxes are smaller than the smallest anchor. A larger min_size or smaller anchors may help."
    if counts[-1] > ADVISED_ABOVE * len(sizes):
        yield "Many boxes are larger than the largest anchor. A smaller min_size or larger anchors may help."


def _resized_sides(record: Record, min_size: int, max_size: int) -> np.ndarray:
    scale = min(min_size / min(record.height, record.width), max_size / max(record.height, record.width))
    boxes = record.boxes[~record.crowd]
    return scale * np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))


def _faults(dataset: Dataset, most: int | None) -> Iterator[str]:
    total, shown = len(dataset.faults), dataset.faults[:most]
    yield f"{total} fault{'s' * (total > 1)}:" if total else "No faults."
    yield from (f"  {fault}" for fault in shown)
    if len(shown) < total:
        yield f"  and {total - len(shown)} more, which `rcnn-zoo check` lists."


def contact_sheet(dataset: Dataset) -> Image.Image:
    """Up to 16 pictures with their annotations as they were read. The rarest classes are sure of a place."""
    records = _sample(dataset)
    tiles = [_tile(record, dataset.labels) for record in records]
    columns = min(COLUMNS, len(tiles))
    width, height = (max(tile.size[axis] for tile in tiles) + GAP for axis in (0, 1))
    sheet = Image.new("RGB", (columns * width + GAP, math.ceil(len(tiles) / columns) * height + GAP), "white")
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        sheet.paste(
            tile, (column * width + (width + GAP - tile.width) // 2, row * height + (height + GAP - tile.height) // 2)
        )
    return sheet


def _sample(dataset: Dataset) -> list[Record]:
    records = dataset.records
    records = [record for record in records if len(record.labels)] or records
    counts = np.bincount(np.concatenate([record.labels for record in records]))
    rarest = [label for label in counts.argsort(kind="stable") if counts[label]][: MOST_TILES // 2]
    examples = [next(record for record in records if label in record.labels) for label in rarest]
    spread = [records[index] for index in np.linspace(0, len(records) - 1, MOST_TILES).round().astype(int)]
    return list(dict.fromkeys(examples + spread[::2] + spread[1::2]))[:MOST_TILES]


def _tile(record: Record, labels: Labels) -> Image.Image:
    """Drawn after resizing, so that lines and captions are of one size whatever the picture's."""
    scale = TILE / max(record.height, record.width)
    size = (max(1, round(record.width * scale)), max(1, round(record.height * scale)))
    pixels = np.array(Image.fromarray(read_image(record.path)).resize(size, reducing_gap=2))
    firsts, has_mask = set(np.unique(record.labels, return_index=True)[1].tolist()), record.has_mask

    def instance(index: int) -> Instance:
        label, mask = int(record.labels[index]), None
        if has_mask[index]:
            inside = np.array(Image.fromarray(record.mask(index)).resize(size, Image.Resampling.NEAREST), bool)
            mask = (slice(None), slice(None)), inside
        caption = labels.names[label] + " (ignored)" * bool(record.crowd[index])
        shown = len(record.labels) <= MOST_CAPTIONS or index in firsts
        keypoints = None if record.keypoints is None else record.keypoints[index] * (scale, scale, 1)
        return Instance(record.boxes[index] * scale, caption if shown else "", label, mask, keypoints)

    return draw(pixels, map(instance, range(len(record.labels))), labels.skeleton)
