"""`rcnn-zoo check`."""

from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..text import printable
from .options import Data, DataFormat, Images, Output, Overwrite, Val


def check(
    data: Data,
    *,
    val: Val = None,
    images: Images = None,
    data_format: DataFormat = None,
    model: str = "fasterrcnn_resnet18_fpn_lite",
    output: Output = Path("contact_sheet.jpg"),
    overwrite: Overwrite = False,
) -> None:
    """Check a dataset: count its objects, list faulty labels, and draw a contact sheet.

    Parameters
    ----------
    model
        The model whose anchor sizes are compared with the sizes of the boxes.
    output
        The contact sheet, a grid of sample images with their labels: a .jpg, .png or .webp file.
    """
    from ..data import load_dataset
    from ..data.check import contact_sheet, summarise
    from ..earlier import FileGuard
    from ..graph.contract import Contract
    from ..resolving.descriptions import describe
    from ..resolving.locate import locate

    if output.suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
        raise ZooError(f"{output}: the contact sheet must be a .jpg, .png or .webp file.")
    description = describe(locate(model, trust=True))  # nothing is run
    metadata = description.metadata if isinstance(description, Contract) else description
    dataset = load_dataset(data, val, images, data_format)
    guard = FileGuard(output.parent, overwrite, dataset.files)
    guard.check(output)
    print(summarise(dataset, metadata.spec))
    transform = _report_bands(dataset)
    with guard.writing(output) as draft:
        contact_sheet(dataset, transform).save(draft, quality=90)
    print(f"\nContact sheet: {output}")


def _report_bands(dataset: Any) -> Any:
    """Print the value range of each band, and return the transform settings with which training would read them."""
    from ..data.band_ranges import MAX_BANDS, survey_bands
    from ..data.check import describe_bands
    from ..registry.settings import RGB

    try:
        survey = survey_bands(dataset)
    except ZooError as error:
        print(f"\n{printable(error)}")
        return RGB
    if survey is None:
        return RGB
    print(f"\n{describe_bands(survey)}")
    band_count = min(survey.layout.bands, MAX_BANDS)
    settings = survey.settings(range(1, band_count + 1), RGB)
    return RGB.override(settings)
