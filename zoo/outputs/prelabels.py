"""What the formats of labels for people to correct have in common."""

import shutil
from collections.abc import Container
from pathlib import Path
from typing import ClassVar

import numpy as np

from ..errors import ZooError
from ..files import atomic, write_bytes
from ..markers import MODEL_LABELLED, NOTE_FILE
from ..media.channels import read_channels, write_bands
from ..media.drawing import KEYPOINT_THRESHOLD
from ..media.images import is_plain_image, is_self_contained
from ..media.large_images import large_tiff, open_image, write_tiles
from .writer import Item, Writer

SURE, UNSURE = 2, 1  # COCO's "visible", and "labelled but not visible"


class PreLabels(Writer):
    """Writes into a folder of its own, with copies of the images."""

    format: ClassVar[str]

    @property
    def target(self) -> Path:
        return self.folder / self.format

    @property
    def note(self) -> str:
        return f"{MODEL_LABELLED} by {self.card.name!a} with rcnn-zoo. No person has checked these labels."

    def check_free(self, earlier_files: Container[Path]) -> None:
        if self.target.exists() and any(self.target.iterdir()):
            raise ZooError(
                f"{self.target}: holds files already, perhaps corrected labels. Remove it, choose another folder "
                "with -o, or go on with --resume."
            )

    def write(self, item: Item) -> None:
        if not (self.target / NOTE_FILE).exists():
            self.write_description()
            write_bytes(self.target / NOTE_FILE, f"{self.note}\n".encode())
        self.write_labels(item)

    def write_description(self) -> None:
        """Writes the files that are about the whole set."""

    def write_labels(self, item: Item) -> None:
        raise NotImplementedError


def copy_image(item: Item, folder: Path) -> Path:
    item.files.append(_copied_image(item, folder))
    return item.files[-1]


def _copied_image(item: Item, folder: Path) -> Path:
    # Labelling tools differ on rotation tags and rarer formats, so such an image is saved as the model saw it.
    # A large image stays as it is, and so do the bands that the next round of training needs.
    source = item.result.path
    has_bands = bool(item.result._transform.band_ranges)
    is_whole_file = source is not None and item.result.frame is None
    if source and is_whole_file and not is_self_contained(source) and (has_bands or large_tiff(source)):
        return write_tiles(folder / f"{item.name}.tif", open_image(source, item.result._transform))
    if source and is_whole_file and (has_bands or is_plain_image(source) or large_tiff(source)):
        target = folder / f"{item.name}{source.suffix}"
        with atomic(target) as draft:
            shutil.copyfile(source, draft)
        return target
    if has_bands:
        return write_bands(folder / f"{item.name}.tif", read_channels(item.result._image, item.result._transform))
    is_lossy = item.result.time is not None or (source is not None and source.suffix.lower() in (".jpg", ".jpeg"))
    target = folder / f"{item.name}{'.jpg' if is_lossy else '.png'}"
    with atomic(target) as draft:
        item.result._canvas().save(draft, quality=95)
    return target


def labelled_keypoints(keypoints: np.ndarray) -> np.ndarray:
    """Replaces each confidence by a visibility. An unsure keypoint stays, since moving is quicker than adding."""
    labelled = keypoints.astype(float)
    labelled[..., 2] = np.where(labelled[..., 2] >= KEYPOINT_THRESHOLD, SURE, UNSURE)
    return labelled
