"""`zoo.check`: what a dataset holds, and what is wrong with it."""

import io
import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from html import escape
from pathlib import Path

from PIL import Image

from .data import Dataset, load_dataset
from .data.band_ranges import MAX_BANDS, survey_bands
from .data.check import contact_sheet, count_labels, describe_bands, describe_dataset
from .display import Figures, Paragraph, image_html
from .earlier import FileGuard
from .errors import ZooError
from .files import PathLike
from .registry.settings import RGB, TransformSettings
from .registry.spec import Spec
from .resolving.descriptions import metadata_of
from .resolving.locate import input_files, locate
from .text import printable

SHEET_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
SHEET_QUALITY = 90


class DatasetSummary(Figures):
    """A dataset's counts and faults, with its contact sheet. `check` describes the keys."""

    def __init__(self, dataset: Dataset, spec: Spec, model_files: list[PathLike]) -> None:
        self._dataset = dataset
        self._is_oriented = spec.geometry.is_rotated
        self._inputs = [*dataset.files, *model_files]
        bands, self._transform = _survey_bands(dataset)
        figures = {
            "formats": list(dataset.formats),
            "keypoints": list(dataset.labels.keypoint_names),
            "splits": {split: count_labels(records, dataset.labels) for split, records in dataset.splits.items()},
            "unlabelled": [str(path) for path in dataset.unlabelled],
            "faults": [asdict(fault) | {"file": str(fault.file)} for fault in dataset.faults],
        }
        super().__init__(figures, [*describe_dataset(dataset, spec), bands])

    @cached_property
    def contact_sheet(self) -> Image.Image:
        """Up to 16 images with their labels as they were read, as one Pillow image."""
        return contact_sheet(self._dataset, self._transform, self._is_oriented)

    def save_contact_sheet(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the contact sheet to a .jpg, .png or .webp file. One that is in the way moves to `earlier`.

        Args:
            path: The file to write.
            overwrite: Delete the last contact sheet of that name instead of moving it.

        Raises:
            ZooError: If the suffix is another, the file is one of the dataset's, or an image cannot be read.
        """
        path = Path(path)
        check_sheet_suffix(path)
        with FileGuard(path.parent, overwrite, self._inputs).writing(path) as draft:
            self.contact_sheet.save(draft, quality=SHEET_QUALITY)

    def _image_html(self) -> str:
        file = io.BytesIO()
        try:
            self.contact_sheet.save(file, "JPEG", quality=SHEET_QUALITY)
        except ZooError as error:  # the faults are still worth showing
            return f"<div>There is no contact sheet. {escape(printable(error))}</div>"
        return image_html(file.getvalue(), "image/jpeg", "Sample images with their labels")


def check(
    data: PathLike | Sequence[PathLike],
    *,
    val: PathLike | None = None,
    images: PathLike | None = None,
    data_format: str | None = None,
    model: PathLike = "fasterrcnn_resnet18_fpn_lite",
) -> DatasetSummary:
    """Count a dataset's objects and list its faulty labels, as `rcnn-zoo check` does. It needs no torch.

    Args:
        data: A folder or an annotation file, as the labelling tool saved it, or a list with one for each round of
            labels.
        val: Validation data, to replace the dataset's own validation split.
        images: The folder of the images, if they are not found from the labels.
        data_format: The format to read, if the folder holds labels in several.
        model: The name or path of the model whose anchors are compared with the boxes. For an oriented model, the
            contact sheet shows polygons and masks with their smallest rectangles.

    Returns:
        A dict that prints as the command's report, and shows the contact sheet too in a notebook. It has the
        `formats` that were read, the names of the `keypoints`, the `unlabelled` images, and the `faults`, each with
        its `file`, `id`, `cause` and `action`. `splits` has each split's numbers of `images`, `objects`, objects
        `per_class`, `masks`, `rotated` boxes, `poses`, `crowds` and `empty_images`. Data that is not divided has the
        one split `train`. The attribute `contact_sheet` is a Pillow image, which
        `save_contact_sheet(path, overwrite=False)` writes.

    Raises:
        ZooError: If the model cannot be found, or the data is unreadable, ambiguous or has nothing to use.

    Example:
        ```python
        import zoo

        summary = zoo.check("my_images")
        print(summary["splits"]["train"]["per_class"], summary["faults"])
        ```
    """
    if not isinstance(model, str | os.PathLike):
        raise ZooError(f"model must be a model's name or path, not {type(model).__name__}. `save_model` writes one.")
    metadata = metadata_of(locate(model, trust=True))  # nothing is run
    return DatasetSummary(load_dataset(data, val, images, data_format), metadata.spec, input_files(model))


def check_sheet_suffix(path: Path) -> None:
    if path.suffix.lower() not in SHEET_SUFFIXES:
        raise ZooError(f"{path}: the contact sheet must be a .jpg, .png or .webp file.")


def _survey_bands(dataset: Dataset) -> tuple[Paragraph, TransformSettings]:
    """Describe the value range of each band, and return the settings with which training would read the images."""
    try:
        survey = survey_bands(dataset)
    except ZooError as error:
        return [str(error)], RGB
    if survey is None:
        return [], RGB
    band_count = min(survey.layout.bands, MAX_BANDS)
    settings = survey.settings(range(1, band_count + 1), RGB)
    return describe_bands(survey), RGB.override(settings)
