"""Images with masks that are named after them: label images, binary masks, or a file for each object."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import ZooError
from ..media.images import SUFFIXES, count_pages
from ..media.label_images import IMAGE_ENDING, LabelImage, is_cellpose_extra
from ..text import plural
from .classes import UNNAMED, make_labels
from .file_search import image_ids_from_paths
from .label_images import MAX_OBJECTS, WHITES, read_label_image, run_lengths_by_value
from .mask_classes import MaskClasses
from .pairing import FileIndex, ImageQuery
from .record_builder import Annotation, RecordBuilder, cause_in
from .records import Dataset, Record
from .source import Source
from .splits import split_of

LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".avif", ".heic", ".heif", ".hif")
CLASS_MASKS = "segmentationclass"  # Pascal VOC's folder, beside that for objects
MAX_CLASSES = 16  # a mask with so few values may hold a number for each class
CLASS_COMPONENTS = 2  # connected components per value on average, from which the values are classes and not objects
MAX_OBJECT_COMPONENTS = 2  # a file's only value is not one object if it has more components
MIN_COMPONENT_SHARE = 0.1  # of a value's largest component. A smaller one is a speck, and is not counted.

Size = tuple[int, int]


class Region(NamedTuple):
    place: str  # in the file
    value: int
    mask: bytes  # compressed run lengths


class MaskedPage(NamedTuple):
    """One image, or one page of it, with its masks."""

    file: Path
    image: Path
    page: int | None
    size: Size
    objects: list[Region]  # one for each value
    components: list[Region] | None = None  # one for each connected component, if there are few values
    component_counts: Sequence[int] = ()  # for each value, without specks


def detect(source: Source) -> list[Path]:
    """Return the masks that are named after images, and are in a format that keeps exact values."""
    return [mask for mask in _masks_and_images(source)[0] if mask.suffix.lower() not in LOSSY_SUFFIXES]


def lossy_masks(source: Source) -> list[Path]:
    """Return the masks that are not read, since lossy compression has changed their values."""
    return [mask for mask in _masks_and_images(source)[0] if mask.suffix.lower() in LOSSY_SUFFIXES]


def read(files: list[Path], source: Source) -> Dataset:
    """Read instance and binary masks as objects of one class, and semantic masks with a class for each value.

    A label image with a class file is always an instance mask, and its objects have the classes that the file names.
    """
    builder = RecordBuilder()
    masks, images = _masks_and_images(source)
    groups = _pair_with_images({file: masks[file] for file in files}, images, source, builder)
    id_paths = [_id_path(mask_files, masks) for mask_files in groups.values()]
    image_ids = dict(zip(groups, image_ids_from_paths(id_paths), strict=True))
    classes = MaskClasses((mask_files[0] for mask_files in groups.values()), builder)
    pages = []
    for image, mask_files in groups.items():
        first_file = mask_files[0]
        if classes.is_usable(first_file) and (size := builder.image_size(first_file, "", image)):
            try:
                if masks[first_file].is_one_object and len(mask_files) > 1:
                    objects = _one_object_each(mask_files, size, builder)
                    pages.append(MaskedPage(first_file.parent, image, None, size, objects))
                else:
                    pages += list(_read_pages(first_file, image, size, holds_ids=first_file in classes.by_mask))
            except ZooError as error:
                builder.add_fault(first_file, "", cause_in(error, first_file), "image skipped")

    class_names = classes.names
    is_semantic = not class_names and _are_semantic_masks(pages)
    values = sorted({region.value for page in pages for region in page.objects})
    names = {value: f"class_{value}" for value in values} if is_semantic else class_names or {1: UNNAMED}
    label_of = {value: label for label, value in enumerate(names, 1)} if is_semantic else {}
    value_counts = [len(page.objects) for page in pages if page.objects]
    are_label_images = 2 * sum(count > 1 for count in value_counts) >= len(value_counts)
    splits: dict[str, list[Record]] = defaultdict(list)
    for page in pages:
        regions = page.objects
        if page.components and (is_semantic or _is_binary_mask(page, are_label_images)):
            regions = page.components
            kind = "the masks have a value for each class" if is_semantic else "some masks are binary"
            cause = f"{kind}, so objects that touch cannot be told apart"
            builder.add_fault(source.path, "", cause, "each separate region is taken as one object")
        elif len(page.component_counts) > 1 and np.mean(page.component_counts) > (1 + CLASS_COMPONENTS) / 2:
            # This page looks more like a semantic mask than an instance mask, unlike the set as a whole.
            builder.add_fault(page.file, "", "its values each cover several regions", "each value is one object")
        annotations = []
        for place, value, mask in regions:
            label = classes.label_of(page.file, value) if class_names else label_of.get(value, 1)
            if label is not None:
                annotations.append(Annotation(place, label, None, mask))
        record = builder.make_record(page.file, page.image, image_ids[page.image], page.size, annotations, page.page)
        split = split_of(page.file.parent.relative_to(source.path)) or "train"
        splits[split].append(record)

    folders = {image.parent for image in groups}
    for image in images:
        if image.parent in folders and image not in groups:
            builder.add_fault(image, "", "has no mask", "left out")
    return Dataset(make_labels(names), dict(splits), builder.faults, label_files=frozenset(classes.files))


def _is_binary_mask(page: MaskedPage, among_label_images: bool) -> bool:
    """Return whether a page has a single value that stands for all its objects."""
    if len(page.component_counts) != 1:
        return False
    if not among_label_images or page.objects[0].value in WHITES:
        return True
    # Among label images, a lone value may be one object whose middle is occluded.
    return page.component_counts[0] > MAX_OBJECT_COMPONENTS


def _are_semantic_masks(pages: list[MaskedPage]) -> bool:
    """Return whether the values are classes: there are few, and each has several connected components in an image."""
    values = {region.value for page in pages for region in page.objects}
    is_binary = len(values - set(WHITES)) < 2 and all(len(page.objects) < 2 for page in pages)
    if is_binary or len(values) > MAX_CLASSES:
        return False
    counts = [count for page in pages for count in page.component_counts]
    return sum(counts) >= CLASS_COMPONENTS * max(len(counts), 1)


def _masks_and_images(source: Source) -> tuple[dict[Path, LabelImage], list[Path]]:
    """Divide a folder's image files into masks, each with what its name says, and the images that they label."""
    if source.is_file:
        return {}, []
    files = source.with_suffix(*SUFFIXES)
    search = source.search
    elsewhere = search.images_in(search.images) if search.images else []
    # With the images elsewhere, the folder itself may be the one for masks.
    images_are_outside = search.images and not search.images.is_relative_to(source.path)
    root = source.path.parent if images_are_outside else source.path
    masks = search.label_images(files, root, sorted(set(elsewhere) - set(files)))
    candidates = elsewhere if search.images else search.images_in(source.path)
    images = [path for path in candidates if path not in masks and not is_cellpose_extra(path)]
    return {file: label for file, label in masks.items() if file.parent.name.lower() != CLASS_MASKS}, images


def _id_path(files: list[Path], masks: dict[Path, LabelImage]) -> Path:
    """Return the path from which an image's id is made."""
    label = masks[files[0]]
    return files[0].parent.parent / f"{label.image_stem}.png" if label.is_one_object else files[0]


def _pair_with_images(
    masks: dict[Path, LabelImage], images: list[Path], source: Source, builder: RecordBuilder
) -> dict[Path, list[Path]]:
    """Return each image's mask files."""
    queries = []
    for file, label in masks.items():
        folder = file.parent.relative_to(source.path)
        names = [(folder / f"{label.image_stem}{ending}").as_posix() for ending in ("", IMAGE_ENDING)]
        queries.append(ImageQuery(names, source.path, split_of(folder), file))
    pairs = source.search.pair(queries, FileIndex(images, source.search.images or source.path))

    groups: dict[Path, list[Path]] = {}
    pair_of = dict(zip(masks, pairs, strict=True))
    # Hand-drawn masks come before those that Cellpose predicted.
    for file in sorted(masks, key=lambda file: file.stem.endswith("_cp_masks")):
        pair = pair_of[file]
        if isinstance(pair.image, str):
            builder.add_fault(file, "", pair.image, "image skipped")
        elif pair.image not in groups:
            groups[pair.image] = [file]
        elif masks[file].is_one_object and masks[groups[pair.image][0]].is_one_object:
            groups[pair.image].append(file)
        else:
            builder.add_fault(file, "", f"{groups[pair.image][0]} is for the same image", "not read")
    return groups


def _read_pages(file: Path, image: Path, size: Size, holds_ids: bool) -> Iterator[MaskedPage]:
    """Yield the masks of each page of an image. With `holds_ids`, each value is known to be one object."""
    num_pages = count_pages(file)
    if num_pages > 1 and num_pages != count_pages(image):
        raise ZooError(f"it has {plural(num_pages, 'page')}, and its image has {count_pages(image)}")
    for page in range(num_pages):
        values, regions, void = read_label_image(file, size, page)
        if not holds_ids and _has_soft_edges(values, regions):
            raise ZooError(
                "it looks like a black and white mask that was resized or smoothed (save one value for each object)"
            )
        masks = run_lengths_by_value(values)
        if len(regions) > 1:
            regions = [value for value in regions if value != void]
        objects = [Region(f"value {value}", value, masks[value]) for value in regions]
        masked = MaskedPage(file, image, page if num_pages > 1 else None, size, objects)
        may_hold_classes = not holds_ids and 0 < len(objects) <= MAX_CLASSES
        yield _with_components(masked, values) if may_hold_classes else masked


def _with_components(page: MaskedPage, values: np.ndarray) -> MaskedPage:
    """Add the connected components of each value in the label image `values` [height, width]."""
    components, component_counts = [], []
    for _, value, _ in page.objects:
        numbers = _connected_components(values == value)
        component_counts.append(_count_large_components(numbers))
        masks = run_lengths_by_value(numbers)
        components += [Region(f"value {value}, region {number}", value, mask) for number, mask in masks.items()]
    return page._replace(components=components, component_counts=component_counts)


def _one_object_each(files: list[Path], size: Size, builder: RecordBuilder) -> list[Region]:
    """Read files that should each hold one object. One that holds several is read with a fault."""
    objects = []
    for file in files:
        try:
            values, regions, _ = read_label_image(file, size)
        except ZooError as error:
            builder.add_fault(file, "", cause_in(error, file), "object skipped")
            continue
        if not regions:
            builder.add_fault(file, "", "the mask is empty", "left out")
            continue
        if len(regions) == 1 or _has_soft_edges(values, regions):
            values = (values > regions[-1] / 2).astype(np.uint8)
            numbers = _connected_components(values)
            values = numbers if _count_large_components(numbers) > MAX_OBJECT_COMPONENTS else values
        masks = run_lengths_by_value(values)
        if len(masks) > 1:
            builder.add_fault(file, "", f"holds {len(masks)} objects, and not one", "each is read")
        objects += [Region(file.name, 1, mask) for mask in masks.values()]
    return objects


def _count_large_components(numbers: np.ndarray) -> int:
    areas = np.bincount(numbers[numbers > 0])
    return int(np.count_nonzero(areas >= MIN_COMPONENT_SHARE * areas.max()))


def _connected_components(inside: np.ndarray) -> np.ndarray:
    """Number the components of a mask [height, width] from 1, with 8-connectivity as in Fiji and scikit-image."""
    from scipy import ndimage

    numbers, count = ndimage.label(inside, np.ones((3, 3)))
    if count > MAX_OBJECTS:
        raise ZooError(f"the mask has over {MAX_OBJECTS} objects")
    return numbers


def _has_soft_edges(values: np.ndarray, regions: list[int]) -> bool:
    """Return whether this is a blurred binary mask: the highest value is white, and most others fill no 2×2 block."""
    if len(regions) < 4 or regions[-1] not in WHITES:
        return False
    corner = values[:-1, :-1]
    right, below, diagonal = values[:-1, 1:], values[1:, :-1], values[1:, 1:]
    is_solid_block = (corner == below) & (corner == right) & (corner == diagonal)
    solid_values = np.unique(corner[is_solid_block])
    return 2 * len(solid_values) < len(regions)
