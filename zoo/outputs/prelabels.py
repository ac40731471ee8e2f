"""The base of the formats that hold pre-labels: predictions for people to correct."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from ..files import atomic, copy_file, write_bytes
from ..markers import MARKER_FILE, MODEL_LABELLED
from ..media.channels import write_bands
from ..media.drawing import KEYPOINT_THRESHOLD
from ..media.images import is_plain_image, is_self_contained
from ..media.large_images import large_tiff, open_image, write_tiles
from .writer import Item, Writer

VISIBLE, OCCLUDED = 2, 1  # COCO's "visible", and "labelled but not visible"


class PreLabels(Writer):
    """A writer with a folder of its own, which holds copies of the images."""

    format: ClassVar[str]

    @property
    def target(self) -> Path:
        return self.folder / self.format

    @property
    def disclaimer(self) -> str:
        return f"{MODEL_LABELLED} by {self.metadata.display_name!a} with rcnn-zoo. No person has checked these labels."

    def describe(self) -> list[Path]:
        if (self.target / MARKER_FILE).exists():
            return []
        texts = self.descriptions() | {MARKER_FILE: f"{self.disclaimer}\n"}
        for name, text in texts.items():
            write_bytes(self.target / name, text.encode(errors="backslashreplace"))
        return [self.target / name for name in texts]

    def descriptions(self) -> dict[str, str]:
        """Return the text of each file that is about the whole set, by its name."""
        return {}


def copy_image(item: Item, folder: Path) -> Path:
    """Copy or save an item's image into a folder of labels, and return the copy's path."""

    def target(suffix: str, sha256: str | None = None) -> Path:
        return item.new_file(folder / f"{item.name}{suffix}", sha256)

    # Labelling tools differ on rotation tags and rarer formats, so such an image is saved as the model saw it.
    # A large image stays as it is, and so do the bands that the next round of training needs.
    source = item.result.path
    has_bands = bool(item.result._transform.band_ranges)
    is_whole_file = source is not None and item.result.frame is None
    if source and is_whole_file and not is_self_contained(source) and (has_bands or large_tiff(source)):
        return write_tiles(target(".tif"), open_image(source, item.result._transform))
    if source and is_whole_file and (has_bands or is_plain_image(source) or large_tiff(source)):
        copy = target(source.suffix, item.source_sha256)
        copy_file(source, copy)
        return copy
    if has_bands:
        return write_bands(target(".tif"), item.result.image)
    is_lossy = item.result.time is not None or (source is not None and source.suffix.lower() in (".jpg", ".jpeg"))
    copy = target(".jpg" if is_lossy else ".png")
    with atomic(copy) as draft:
        item.result._canvas().save(draft, quality=95)
    return copy


def labelled_keypoints(keypoints: np.ndarray) -> np.ndarray:
    """Replace each confidence by a COCO visibility. An unsure keypoint stays, since moving is faster than adding."""
    labelled = keypoints.astype(float)
    labelled[..., 2] = np.where(labelled[..., 2] >= KEYPOINT_THRESHOLD, VISIBLE, OCCLUDED)
    return labelled
