"""A dataset's statistics and faults as text, and its contact sheet."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from ..boxes.rotated import ANGLE_MARGIN, corners_of, nearest_upright
from ..display import Paragraph, as_text
from ..media.drawing import Instance, draw
from ..media.large_images import read_for_display
from ..registry.labels import Labels, class_display_names
from ..registry.settings import RGB, TransformSettings
from ..registry.spec import Spec
from ..tables import Table
from ..text import plural
from .anchor_fit import describe_anchor_fit
from .band_ranges import BandSurvey
from .masks import resize_rle
from .records import Dataset, Record

TILE_SIZE = 400  # of the longer side, in pixels
TILE_GAP = 4
COLUMNS = 4
MAX_TILES = 16
ORIENTED_MODEL = "orientedrcnn_resnet18_fpn_lite"
MAX_CAPTIONS = 12  # more would hide the objects
# The counts that are shown only if they are not all 0: their titles, and what each counts in an image.
OPTIONAL_ROWS: dict[str, tuple[str, Callable[[Record], Any]]] = {
    "masks": ("with a mask", lambda record: record.has_mask[~record.crowd].sum()),
    "rotated": ("rotated", lambda record: _count_rotated(record)),
    "poses": ("with keypoints", lambda record: _count_poses(record)),
    "crowds": ("crowds or difficult", lambda record: record.crowd.sum()),
    "empty_images": ("empty images", lambda record: len(record.labels) == 0),
}


def summarise(dataset: Dataset, spec: Spec | None, max_faults: int | None = None) -> str:
    """Return `describe_dataset` as text."""
    return as_text(describe_dataset(dataset, spec, max_faults))


def describe_dataset(dataset: Dataset, spec: Spec | None, max_faults: int | None = None) -> list[Paragraph]:
    """Describe the counts, any boxes that the anchors of `spec` fit badly, and up to `max_faults` faults."""
    return [
        list(describe_reading(dataset)),
        list(_describe_counts(dataset)),
        list(_describe_rotation(dataset, spec)) if spec else [],
        list(describe_anchor_fit(dataset, spec)) if spec else [],
        list(_describe_faults(dataset, max_faults)),
    ]


def count_labels(records: list[Record], labels: Labels) -> dict[str, Any]:
    """Count the images and the objects, in all, by class and by kind of label."""
    titles = class_display_names(labels)
    per_class = _objects_per_class(records, len(titles))[1:].tolist()
    counts = {
        "images": len(records),
        "objects": sum(per_class),
        "per_class": dict(zip(titles[1:], per_class, strict=True)),
    }
    for key, (_, count) in OPTIONAL_ROWS.items():
        counts[key] = sum(int(count(record)) for record in records)
    return counts


def describe_reading(dataset: Dataset) -> Iterator[str]:
    """Name the formats that were read, and the images that were left out for want of labels."""
    if dataset.formats:
        yield f"Read as {' and '.join(dataset.formats)}."
    if dataset.unlabelled:
        first, *others = dataset.unlabelled
        if others:
            yield f"{first} and {len(others):,} more have no labels, and are left out."
        else:
            yield f"{first} has no labels, and is left out."


def describe_bands(survey: BandSurvey) -> Paragraph:
    """Describe the images' bands, with a table of their value ranges."""
    rows = [["band", "from", "to"]]
    for band, (black, white) in enumerate(survey.ranges, 1):
        rows.append([str(band), f"{black:g}", f"{white:g}"])
    no_data = "".join(f", in which {value:g} means no data" for value in survey.no_data)
    return [f"The images have {survey.layout}{no_data}.", Table(rows)]


def _describe_counts(dataset: Dataset) -> Iterator[str | Table]:
    split_names = list(dataset.splits)
    splits = [count_labels(records, dataset.labels) for records in dataset.splits.values()]
    rows = [_row("", split_names if len(splits) > 1 else ["all"])]
    for key in ("images", "objects"):
        rows.append(_row(key, [counts[key] for counts in splits]))
    for name in splits[0]["per_class"]:
        rows.append(_row(f"  {name}", [counts["per_class"][name] for counts in splits]))
    for key, (title, _) in OPTIONAL_ROWS.items():
        totals = [counts[key] for counts in splits]
        if any(totals):
            rows.append(_row(title, totals))
    yield Table(rows)

    absent = [name for name, count in splits[0]["per_class"].items() if count == 0]
    if absent:
        where = f" in {split_names[0]}" if len(splits) > 1 else ""
        yield f"No objects{where} for: {', '.join(absent)}."
    if dataset.num_keypoints:
        flips = "Flips swap left and right." if dataset.flip else "No left and right pairs are known, so no flips."
        yield f"Keypoints: {', '.join(dataset.labels.keypoint_names)}. {flips}"


def _describe_rotation(dataset: Dataset, spec: Spec) -> Iterator[str]:
    """Say so if the labels have angles that the model cannot learn, or lack those that it needs."""
    if spec.geometry.is_rotated:
        if not dataset.has_orientations:
            yield "The data has only upright boxes, and an oriented model needs rotated boxes, polygons or masks."
    elif any(map(_count_rotated, dataset.records)):
        yield f"The data has rotated boxes. To detect them, train an oriented model, such as {ORIENTED_MODEL}."


def _row(title: str, cells: Iterable[object]) -> list[str]:
    return [title] + [str(cell) for cell in cells]


def _objects_per_class(records: list[Record], num_labels: int) -> np.ndarray:
    counts = np.zeros(num_labels, np.int64)
    for record in records:
        counts += np.bincount(record.labels[~record.crowd], minlength=num_labels)
    return counts


def _count_rotated(record: Record) -> int:
    """Count the objects that are stated as rotated boxes, and are not upright."""
    if record.stated_rotated_boxes is None:
        return 0
    angles = nearest_upright(record.stated_rotated_boxes[record.is_rotated & ~record.crowd])[:, 4]
    return int((np.abs(angles) > ANGLE_MARGIN).sum())


def _count_poses(record: Record) -> int:
    if record.keypoints is None:
        return 0
    visibilities = record.keypoints[~record.crowd, :, 2]
    return int(visibilities.any(1).sum())


def _describe_faults(dataset: Dataset, max_count: int | None) -> Iterator[str]:
    total = len(dataset.faults)
    yield f"{plural(total, 'fault')}:" if total else "No faults."
    shown = dataset.faults[:max_count]
    for fault in shown:
        yield f"  {fault}"
    if len(shown) < total:
        yield f"  and {total - len(shown):,} more, which `rcnn-zoo check` lists."


def contact_sheet(dataset: Dataset, transform: TransformSettings = RGB, all_rotated: bool = False) -> Image.Image:
    """Draw up to 16 images with their annotations as they were read, always including the rarest classes.

    `all_rotated` also draws each polygon and mask with its smallest rectangle, as an oriented model learns it.
    """
    records = [record.with_rotated_boxes() if all_rotated else record for record in _choose_records(dataset)]
    tiles = [draw_record(record, dataset.labels, TILE_SIZE, transform) for record in records]
    return image_grid(tiles)


def image_grid(tiles: Sequence[Image.Image]) -> Image.Image:
    """Arrange images in a grid, each centred in its cell."""
    columns = min(COLUMNS, len(tiles))
    rows = math.ceil(len(tiles) / columns)
    cell_width = max(tile.width for tile in tiles) + TILE_GAP
    cell_height = max(tile.height for tile in tiles) + TILE_GAP
    sheet_size = (columns * cell_width + TILE_GAP, rows * cell_height + TILE_GAP)
    sheet = Image.new("RGB", sheet_size, "white")
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        left = column * cell_width + (cell_width + TILE_GAP - tile.width) // 2
        top = row * cell_height + (cell_height + TILE_GAP - tile.height) // 2
        sheet.paste(tile, (left, top))
    return sheet


def _choose_records(dataset: Dataset) -> list[Record]:
    """Choose an image for each of the rarest classes, and fill the sheet with evenly spaced ones."""
    records = [record for record in dataset.records if len(record.labels) > 0] or dataset.records
    counts = np.bincount(np.concatenate([record.labels for record in records]))
    rarest_first = [label for label in counts.argsort(kind="stable") if counts[label] > 0]
    chosen = []
    for label in rarest_first[: MAX_TILES // 2]:
        chosen.append(next(record for record in records if label in record.labels))

    positions = np.linspace(0, len(records) - 1, MAX_TILES).round().astype(int)
    evenly_spaced = [records[position] for position in positions]
    # Every other one comes first, so that those which still fit span the whole dataset.
    chosen += evenly_spaced[::2] + evenly_spaced[1::2]
    distinct = list(dict.fromkeys(chosen))
    return distinct[:MAX_TILES]


def draw_record(record: Record, labels: Labels, side: int, transform: TransformSettings) -> Image.Image:
    """Draw a record with its longer side resized to `side`, so that lines and captions have one size in all images."""
    scale = side / max(record.height, record.width)
    width = max(1, round(record.width * scale))
    height = max(1, round(record.height * scale))
    image = read_for_display(record.source, transform).resize((width, height), reducing_gap=2)
    _, first_of_each_class = np.unique(record.labels, return_index=True)
    has_mask, is_rotated = record.has_mask, record.is_rotated

    def instance(index: int) -> Instance:
        label = int(record.labels[index])
        caption = ""
        if len(record.labels) <= MAX_CAPTIONS or index in first_of_each_class:
            caption = labels.names[label]
            if record.crowd[index]:
                caption += " (ignored)"
        mask = resize_rle(record.rle(index), height, width) if has_mask[index] else None
        keypoints = None
        if record.keypoints is not None:
            keypoints = record.keypoints[index] * (scale, scale, 1)
        corners = corners_of(record.rotated_box(index)) * scale if is_rotated[index] else None
        return Instance(record.boxes[index] * scale, caption, label, mask, keypoints, corners)

    instances = (instance(index) for index in range(len(record.labels)))
    return draw(image, instances, labels.skeleton, captions=True)
