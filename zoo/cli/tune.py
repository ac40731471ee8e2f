"""`rcnn-zoo tune`."""

from typing import Annotated

from ..errors import require
from .options import DATA, DEFAULT_MODEL_OPTIONS, Data, DataFormat, Images, ModelOptions, Output, Overwrite, Threads
from .reports import print_report


def tune(
    model: str,
    /,
    *,
    data: Annotated[Data, DATA],
    output: Output,
    max_ap_loss: float = 0.01,
    most_images: Annotated[int, DATA] = 400,
    images: Annotated[Images, DATA] = None,
    data_format: Annotated[DataFormat, DATA] = None,
    model_options: ModelOptions = DEFAULT_MODEL_OPTIONS,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the fastest settings that keep a model's accuracy on your dataset, and export them.

    Parameters
    ----------
    model
        A name from `rcnn-zoo list`, a run's folder, a checkpoint, or hf://owner/repo.
    output
        The .onnx file to write. A plot of AP against time is written beside it.
    max_ap_loss
        The largest acceptable drop in box, mask or keypoint AP.
    most_images
        The maximum number of images to use. One half chooses the settings, and the other half confirms them.
    """
    require("Tuning", "torch", "torch", "torchvision", "onnxscript", "matplotlib")
    resolved = model_options.resolve(model)
    from ..earlier import FileGuard
    from ..tuning.run import tune

    guard = FileGuard(output.parent, overwrite, model_options.files(model))
    report = tune(resolved, data, output, guard, images, max_ap_loss, most_images, threads, data_format)
    print_report(report, as_json=False)
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
