"""`rcnn-zoo tune`."""

from ..errors import require
from .options import AS_IT_IS, Data, DataFormat, Images, Model, ModelOptions, Output, Overwrite, Threads
from .reports import print_report


def tune(
    model: Model,
    /,
    *,
    data: Data,
    output: Output,
    max_ap_loss: float = 0.01,
    most_images: int = 400,
    images: Images = None,
    data_format: DataFormat = None,
    model_options: ModelOptions = AS_IT_IS,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the quickest settings that keep a model's accuracy on your images, and export them.

    Parameters
    ----------
    output
        A .onnx file. A plot of AP against time is written beside it.
    max_ap_loss
        How much box, mask or keypoint AP may be lost.
    most_images
        How many images to use. One half chooses the settings, and the other confirms them.
    """
    require("Tuning", "torch", "torch", "torchvision", "onnxscript", "matplotlib")
    resolved = model_options.resolve(model)
    from ..earlier import FileGuard
    from ..tuning.run import tune

    guard = FileGuard(output.parent, overwrite, model_options.files(model))
    print_report(tune(resolved, data, output, guard, images, max_ap_loss, most_images, threads, data_format), False)
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
