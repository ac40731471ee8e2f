"""`rcnn-zoo validate`."""

from typing import Annotated

from ..errors import ZooError, require
from .options import DATA, DataFormat, Images, Json, MaxApLoss, Samples, ScoringData, Trust
from .reports import failure_as_json, print_report


def validate(
    file: str,
    /,
    *,
    against: str | None = None,
    samples: Samples = None,
    runtime: str | None = None,
    trust: Trust = False,
    data: Annotated[ScoringData, DATA] = None,
    images: Annotated[Images, DATA] = None,
    data_format: Annotated[DataFormat, DATA] = None,
    max_ap_loss: Annotated[MaxApLoss, DATA] = None,
    json: Json = False,
) -> None:
    """Check that an exported file agrees with its PyTorch model.

    Parameters
    ----------
    file
        A file that rcnn-zoo exported. Or a run's or published folder, for its ONNX file.
    against
        The model or checkpoint that it came from. By default it is looked for beside the file and in the catalogue.
    runtime
        What runs an ONNX file: onnxruntime, openvino or opencv.
    """
    from ..export.options import ValidationOptions

    options = ValidationOptions.from_arguments(locals())  # picks its fields from the arguments, by name
    require("Validation", "torch", "torch", "torchvision")
    from ..export.revalidation import revalidate
    from ..resolving.locate import locate_file
    from ..validation.report import Disagreement

    path = locate_file(file, "onnx", trust).path
    try:
        with failure_as_json(json):
            report = revalidate(path, against, options)
    except Disagreement as error:
        raise ZooError(f"{file} failed validation: {error}.") from None
    print_report(report, json)
