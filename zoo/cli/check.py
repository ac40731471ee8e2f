"""`rcnn-zoo check`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..errors import ZooError
from ..files import atomic


def check(
    *,
    data: Path,
    val: Path | None = None,
    images: Path | None = None,
    model: str = "fasterrcnn_resnet18_fpn_lite",
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("contact_sheet.jpg"),
) -> None:
    """Count a data set's objects, list its faults and draw a contact sheet.

    Parameters
    ----------
    data
        A folder or an annotation file: COCO, Pascal VOC or YOLO.
    val
        Validation data, in place of the data set's own.
    images
        The folder of the pictures, if it cannot be worked out.
    model
        The model whose anchors the box sizes are compared with.
    output
        The contact sheet: a .jpg, .png or .webp file.
    """
    from ..catalogue.models import find_spec
    from ..data import load_dataset
    from ..data.check import contact_sheet, summarise

    if output.suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
        raise ZooError(f"{output}: the contact sheet must be a .jpg, .png or .webp file.")
    spec = find_spec(model)
    dataset = load_dataset(data, val, images)
    if output.exists() and any(output.samefile(record.path) for record in dataset.records):
        raise ZooError(f"{output}: is one of the data set's pictures. Choose another name for the contact sheet.")
    print(summarise(dataset, [size for level in spec.anchor_sizes for size in level], spec.min_size[-1], spec.max_size))
    with atomic(output) as draft:
        contact_sheet(dataset).save(draft, quality=90)
    print(f"\nContact sheet: {output}")
