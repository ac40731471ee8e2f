"""Images with a folder of instance masks beside them, as in Penn-Fudan. Each value in a mask is one object."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from ..files import files_in
from ..media.images import SUFFIXES
from .classes import make_labels
from .file_search import ImageSearch, image_ids_from_paths, image_stem_of_mask, with_suffix
from .masks import from_pixels
from .record_builder import Annotation, RecordBuilder
from .records import Dataset, Record
from .splits import split_of, words_in
from .values import name_key
from .voc_masks import WHITE, read_regions

MASK_WORDS = {"mask", "masks", "instances", "segmentationobject"}
MASK_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif")  # those that keep exact values
CLASS_NAME = "object"


def read_folder(folder: Path, files: list[Path], search: ImageSearch) -> Dataset | None:
    """Reads a folder whose masks are named after its images, and gives None if it has no such masks."""
    masks = [path for path in with_suffix(files, *MASK_SUFFIXES) if _is_in_mask_folder(path.relative_to(folder))]
    others = files_in(search.images) if search.images else sorted(set(files) - set(masks))
    images = defaultdict(list)
    for path in with_suffix(others, *SUFFIXES):
        images[name_key(path.stem)].append(path)
    if not any(image_stem_of_mask(mask) in images for mask in masks):
        return None

    builder = RecordBuilder()
    splits: dict[str, list[Record]] = defaultdict(list)
    used = set()
    for mask, image_id in zip(masks, image_ids_from_paths(masks), strict=True):
        split = split_of(mask.parent.relative_to(folder))
        found = images[image_stem_of_mask(mask)]
        splits_of = {path: split_of(path.parent.relative_to(search.images or folder)) for path in found}
        found = [path for path in found if splits_of[path] == split] or [
            path for path in found if not (split and splits_of[path])
        ]
        image = found[0] if len(found) == 1 else f"{len(found)} images have its name"
        size = builder.image_size(mask, "", image)
        if size and isinstance(image, Path):
            used.add(image)
            annotations = _read_annotations(mask, size, builder)
            if annotations is not None:
                splits[split or "train"].append(builder.make_record(mask, image, image_id, size, annotations))
    folders = {path.parent for path in used}
    for path in with_suffix(others, *SUFFIXES):
        if path.parent in folders and path not in used:
            builder.add_fault(path, "", "has no mask", "left out")
    return Dataset(make_labels({1: CLASS_NAME}), dict(splits), builder.faults)


def _is_in_mask_folder(path: Path) -> bool:
    return any(MASK_WORDS & {*words_in(part), part.lower()} for part in path.parent.parts)


def _has_soft_edges(values: np.ndarray, regions: list[int]) -> bool:
    """Tells whether the highest value is white, and most others have no pixel inside their own region."""
    if len(regions) < 4 or regions[-1] not in (255, WHITE):
        return False
    corner = values[:-1, :-1]
    solid = np.unique(corner[(corner == values[1:, :-1]) & (corner == values[:-1, 1:]) & (corner == values[1:, 1:])])
    return 2 * len(solid) < len(regions)


def _read_annotations(file: Path, size: tuple[int, int], builder: RecordBuilder) -> list[Annotation] | None:
    read = read_regions(file, size, builder, "image skipped")
    if read is None:
        return None
    values, regions, void = read
    if _has_soft_edges(values, regions):
        cause = "it looks like a black and white mask that was resized or smoothed (save one value for each object)"
        builder.add_fault(file, "", cause, "image skipped")
        return None
    if len(regions) == 1 and regions[0] >= 255:
        cause = "some masks are black and white, and so cannot tell objects apart"
        builder.add_fault(file.parent, "", cause, "each of those is taken as one object")
    elif void in regions:
        regions.remove(void)
    return [Annotation(f"value {region}", 1, None, from_pixels(values == region)) for region in regions]
