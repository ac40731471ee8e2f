"""Where a YOLO dataset keeps its images and label files, and which file goes with which image."""

import re
from pathlib import Path

from .file_search import data_files, find_ignoring_case, shared_depth, with_suffix, without_predictions
from .pairing import IMAGES_HINT, FileIndex, ImageQuery, ImageSearch
from .record_builder import RecordBuilder
from .splits import SPLIT_WORDS, split_of, split_of_parents
from .values import read_list
from .yolo_config import is_names_file

README_OR_LICENCE = re.compile(r"readme|licen[cs]e", re.IGNORECASE)


def labels_folder_for(folder: Path) -> Path:
    return _replace_folder_name(folder, "images", "labels")


def images_folder_for(folder: Path) -> Path:
    return _replace_folder_name(folder, "labels", "images")


def _replace_folder_name(path: Path, old: str, new: str) -> Path:
    """Replace the last folder called `old` with `new`. Return the path unchanged if the result does not exist."""
    parts = list(path.parts)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == old:
            parts[index] = new
            return find_ignoring_case(Path(*parts)) or path
    return path


def find_images(folder: Path, search: ImageSearch, split: str | None) -> list[Path]:
    """Return the images for a folder of images or of labels. If the user named their folder, prefer `split` in it."""
    if not search.images:
        return search.images_in(folder) or search.images_in(images_folder_for(folder))
    images = search.images_in(search.images)
    if not split:
        return images
    in_split = [path for path in images if split_of(path.parent.relative_to(search.images)) == split]
    return in_split or images


def find_label_files(folder: Path) -> list[Path]:
    for candidate in (labels_folder_for(folder), folder):
        text_files = with_suffix(files_without_predictions(candidate), ".txt")
        files = [path for path in text_files if not is_names_file(path) and not _is_prose(path)]
        if files:
            return files
    return []


def files_without_predictions(folder: Path) -> list[Path]:
    """Return a folder's files without those that `predict` wrote, unless no text file would be left."""
    files = data_files(folder)
    kept = without_predictions(files, folder)
    return kept if with_suffix(kept, ".txt") else files


def _is_prose(file: Path) -> bool:
    """Return whether a text file is a readme or a licence, unlike the labels of `license_plate.jpg`."""
    return bool(README_OR_LICENCE.match(file.name)) and not starts_like_labels(file)


def starts_like_labels(file: Path) -> bool:
    """Return whether a file starts with numbers, or is empty. An `e` may be an exponent's."""
    with file.open("rb") as stream:
        start = stream.read(200)
    without_comments = re.sub(rb"#.*", b"", start)
    return not re.search(rb"[a-df-z]", without_comments.lower())


def listed_images(file: Path, search: ImageSearch, builder: RecordBuilder) -> list[Path]:
    entries = read_list(file)
    split = split_of(Path(file.name))
    queries = [ImageQuery([name], file.parent, split) for name in entries]
    located = [pair.image for pair in search.pair(queries)]
    images = []
    for line, path_or_reason in zip(entries.values(), located, strict=True):
        if isinstance(path_or_reason, Path):
            images.append(path_or_reason)
        else:
            builder.add_fault(file, f"line {line}", path_or_reason, "image skipped")
    return list(dict.fromkeys(images))


def pair_with_label_files(images: list[Path], label_files: set[Path], builder: RecordBuilder) -> dict[Path, Path]:
    """Return each image's label file: under `labels` for `images`, or beside it, or else the nearest of its name."""
    images = list(dict.fromkeys(images))
    image_folders = sorted({image.parent for image in images})
    images_folder_of = {folder: folder for folder in image_folders}
    images_folder_of |= {labels_folder_for(folder): folder for folder in image_folders}
    nearby = [file for folder in images_folder_of for file in with_suffix(folder.iterdir(), ".txt")]

    def lies_beside_images(file: Path) -> bool:
        return images_folder_of.get(file.parent) == file.parent

    # The first file to claim an image keeps it, so those in a folder of labels come first.
    files = sorted({*nearby, *label_files}, key=lambda file: (lies_beside_images(file), file))
    # A file in labels/ asks for its image as if it lay in images/.
    names = [(images_folder_of.get(file.parent, file.parent) / file.stem).as_posix() for file in files]
    root = Path(*images[0].parts[: shared_depth(image_folders)]) if images else Path()
    queries = [ImageQuery([name], root, label_file=Path(name)) for name in names]
    pairs = ImageSearch(root, None).pair(queries, FileIndex(images, root))

    label_file_of: dict[Path, Path] = {}
    for file, pair in zip(files, pairs, strict=True):
        mirrored_folder = images_folder_of.get(file.parent)
        # a.jpg and a.png in one folder share a.txt, as in YOLO's own loaders.
        in_one_folder = all(image.parent == pair.candidates[0].parent for image in pair.candidates)
        candidates = pair.candidates if in_one_folder else ()
        is_label_file = file in label_files
        matches = [image for image in candidates if _may_belong(file, image, mirrored_folder, is_label_file)]
        unclaimed = [image for image in matches if image not in label_file_of]
        label_file_of |= dict.fromkeys(unclaimed, file)
        if not unclaimed and is_label_file and file.stem.lower() not in SPLIT_WORDS:
            if matches:
                cause = f"{label_file_of[matches[0]]} is for its image"
            else:
                cause = f"no image goes with it ({IMAGES_HINT})"
            builder.add_fault(file, "", cause, "not read")
    return label_file_of


def _may_belong(file: Path, image: Path, mirrored_folder: Path | None, is_label_file: bool) -> bool:
    """Return whether a text file may be an image's, given the folder of images that the file's folder mirrors."""
    if image.parent == mirrored_folder:
        return True
    is_in_reach = mirrored_folder is None or image.is_relative_to(mirrored_folder)
    return is_label_file and is_in_reach and not _in_different_splits(file, image)


def _in_different_splits(label_file: Path, image: Path) -> bool:
    """Return whether two files are in different splits, going by the two folders that each lies in."""
    label_split = split_of_parents(label_file)
    image_split = split_of_parents(image)
    return label_split is not None and image_split is not None and label_split != image_split
