"""`rcnn-zoo check`."""

from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..text import printable
from .options import Data, DataFormat, Images, Output, Overwrite, Val


def check(
    *,
    data: Data,
    val: Val = None,
    images: Images = None,
    data_format: DataFormat = None,
    model: str = "fasterrcnn_resnet18_fpn_lite",
    output: Output = Path("contact_sheet.jpg"),
    overwrite: Overwrite = False,
) -> None:
    """Count a data set's objects, list its faults and draw a contact sheet.

    Parameters
    ----------
    model
        The model whose anchors the box sizes are compared with.
    output
        The contact sheet: a .jpg, .png or .webp file.
    """
    from ..data import load_dataset
    from ..data.check import contact_sheet, summarise
    from ..earlier import FileGuard
    from ..graph.contract import Contract
    from ..resolving.descriptions import describe
    from ..resolving.locate import locate

    if output.suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
        raise ZooError(f"{output}: the contact sheet must be a .jpg, .png or .webp file.")
    found = describe(locate(model, trust=True))  # nothing is run
    spec = (found.card if isinstance(found, Contract) else found).spec
    dataset = load_dataset(data, val, images, data_format)
    guard = FileGuard(output.parent, overwrite, dataset.files)
    guard.check(output)
    print(summarise(dataset, spec))
    transform = _shown_bands(dataset)
    with guard.writing(output) as draft:
        contact_sheet(dataset, transform).save(draft, quality=90)
    print(f"\nContact sheet: {output}")


def _shown_bands(dataset: Any) -> Any:
    """Prints the bands' ranges, and gives the settings by which a run would read the images."""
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
    settings = survey.settings(range(1, min(survey.layout.bands, MAX_BANDS) + 1), RGB)
    return RGB.override(settings)
