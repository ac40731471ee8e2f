"""`rcnn-zoo check`."""

from pathlib import Path

from ..errors import ZooError
from .options import Data, Images, Output, Val


def check(
    *,
    data: Data,
    val: Val = None,
    images: Images = None,
    model: str = "fasterrcnn_resnet18_fpn_lite",
    output: Output = Path("contact_sheet.jpg"),
) -> None:
    """Count a data set's objects, list its faults and draw a contact sheet.

    Parameters
    ----------
    model
        The model whose anchors the box sizes are compared with.
    output
        The contact sheet: a .jpg, .png or .webp file.
    """
    from ..checkpoints.descriptions import describe
    from ..checkpoints.locate import locate
    from ..data import load_dataset
    from ..data.check import contact_sheet, summarise
    from ..graph.contract import Contract
    from ..outputs.signed_files import save_figure

    if output.suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
        raise ZooError(f"{output}: the contact sheet must be a .jpg, .png or .webp file.")
    found = describe(locate(model, trust=True))  # nothing is run
    spec = (found.card if isinstance(found, Contract) else found).spec
    dataset = load_dataset(data, val, images)
    print(summarise(dataset, spec))
    sheet = save_figure(output, lambda draft: contact_sheet(dataset).save(draft, quality=90))
    print(f"\nContact sheet: {sheet}" + ("" if sheet == output else f", since {output} is a file of yours"))
