"""`rcnn-zoo check`."""

from pathlib import Path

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
    from .. import checking

    checking.check_sheet_suffix(output)
    summary = checking.check(data, val=val, images=images, data_format=data_format, model=model)
    print(summary)
    summary.save_contact_sheet(output, overwrite=overwrite)
    print(f"\nContact sheet: {output}")
