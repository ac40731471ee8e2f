"""`rcnn-zoo validate`."""

from ..errors import ZooError, require
from .options import DataFormat, Images, Json, MaxApLoss, Runtime, Samples, ScoringData, Trust
from .reports import failure_as_json, print_report


def validate(
    file: str,
    /,
    *,
    against: str | None = None,
    samples: Samples = None,
    runtime: Runtime = None,
    trust: Trust = False,
    data: ScoringData = None,
    images: Images = None,
    data_format: DataFormat = None,
    max_ap_loss: MaxApLoss = None,
    json: Json = False,
) -> None:
    """Check an exported file against the eager model again.

    Parameters
    ----------
    file
        A file that rcnn-zoo exported.
    against
        The model or checkpoint with its weights. By default they are looked for beside the file and in the catalogue.
    """
    from ..export.options import ValidationOptions

    options = ValidationOptions.from_arguments(locals())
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
