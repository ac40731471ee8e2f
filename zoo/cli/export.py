"""`rcnn-zoo export`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from ..errors import require
from ..files import files_in
from .options import (
    DEFAULT_MODEL_OPTIONS,
    DEPLOYMENT,
    EXTRAS,
    SHAPES,
    VALIDATION,
    WEIGHTS,
    AllowUntrained,
    DataFormat,
    Images,
    Json,
    MaxApLoss,
    ModelOptions,
    Output,
    Overwrite,
    Samples,
    ScoringData,
)
from .reports import failure_as_json, print_report

Target = Annotated[
    Literal["cpu", "tensorrt", "edge"] | None,
    Parameter(
        help="Optimise the graph for where it will run. cpu is faster on a CPU, in ONNX Runtime or TorchScript. "
        "tensorrt uses only TensorRT's operators. edge has fixed shapes and basic operators, for OpenCV and small "
        "runtimes."
    ),
]
PresetName = Annotated[
    str | None,
    Parameter(
        help="A named set of options: dynamic, dynamic-size, dynamic-batch, static, torchvision, mmdeploy or a YAML "
        "file. By default the image size and the batch size are dynamic, unless you fix them."
    ),
]


def export(
    model: str,
    /,
    *,
    output: Output,
    preset: PresetName = None,
    sidecar: bool = False,
    triton: Path | None = None,
    overwrite: Overwrite = False,
    size: Annotated[str | None, SHAPES] = None,
    batch: Annotated[int | None, SHAPES] = None,
    channels_first: Annotated[bool | None, SHAPES] = None,
    float_input: Annotated[bool | None, SHAPES] = None,
    bgr: Annotated[bool | None, SHAPES] = None,
    tunable: Annotated[bool | None, EXTRAS] = None,
    paste_masks: Annotated[bool | None, EXTRAS] = None,
    class_scores: Annotated[bool, EXTRAS] = False,
    embeddings: Annotated[bool, EXTRAS] = False,
    precision: Annotated[Literal["fp32", "fp16", "bf16", "int8"] | None, DEPLOYMENT] = None,
    target: Annotated[Target, DEPLOYMENT] = None,
    opset: Annotated[int | None, DEPLOYMENT] = None,
    nms_rounds: Annotated[int | None, DEPLOYMENT] = None,
    nms_candidates: Annotated[int | None, DEPLOYMENT] = None,
    samples: Annotated[Samples, VALIDATION] = None,
    runtime: Annotated[Literal["onnxruntime", "openvino", "opencv"] | None, VALIDATION] = None,
    data: Annotated[ScoringData, VALIDATION] = None,
    images: Annotated[Images, VALIDATION] = None,
    data_format: Annotated[DataFormat, VALIDATION] = None,
    max_ap_loss: Annotated[MaxApLoss, VALIDATION] = None,
    json: Annotated[Json, VALIDATION] = False,
    model_options: ModelOptions = DEFAULT_MODEL_OPTIONS,
    allow_untrained: Annotated[AllowUntrained, WEIGHTS] = False,
) -> None:
    """Export a model to ONNX or another format, and validate the file.

    Parameters
    ----------
    model
        A name from `rcnn-zoo list`, a run's folder, a checkpoint, or hf://owner/repo.
    output
        A .onnx, .pt (TorchScript), .pt2, .tflite (LiteRT), .pte (ExecuTorch) or .mlpackage (Core ML) file.
    sidecar
        Also write the class names and the score threshold beside the file, as FILE.json and FILE.labels.txt.
    triton
        Also add the file, with a config.pbtxt, to this model folder of a Triton repository.
    size
        Fix the image size, as HEIGHTxWIDTH.
    batch
        Fix the batch size.
    channels_first
        Accept images as [batch, 3, height, width], instead of [batch, height, width, 3].
    float_input
        Accept images as float32 from 0 to 1, instead of uint8.
    bgr
        Accept the channels in BGR order, as OpenCV reads them.
    tunable
        Make score_threshold and nms_threshold inputs of the graph.
    paste_masks
        Return masks at the size of the image, instead of a small mask for each box.
    class_scores
        Also return each detection's score for every class.
    embeddings
        Also return each detection's feature vector from the box head.
    precision
        fp16 and int8 are for .onnx and .tflite, and bf16 for .pt and .pt2. int8 in ONNX needs --samples or --data.
    opset
        The ONNX opset, from 11 to 21. By default 18, or 17 with --target edge.
    nms_rounds
        With --target edge, the number of iterations of each NMS.
    nms_candidates
        With --target edge, how many of the highest-scoring boxes enter the final NMS.
    runtime
        The runtime in which an ONNX file is validated. By default onnxruntime.
    """
    from ..export.options import ExportOptions

    options = ExportOptions.from_arguments(locals())  # picks its fields from the arguments, by name
    require("Export", "torch", "torch", "torchvision")
    requested = {"class_scores": class_scores, "embeddings": embeddings}
    extra_outputs = [name for name, is_requested in requested.items() if is_requested]
    overrides = {"extra_outputs": extra_outputs} if extra_outputs else {}
    resolved = model_options.resolve(model, **overrides)
    from ..export.export_model import export_with_options

    with failure_as_json(json):
        report = export_with_options(resolved, output, options, model_options.files(model))
    print_report(report, json)
    if not json:
        files = files_in(output) if output.is_dir() else [output]  # a .mlpackage is a folder
        size_in_bytes = sum(file.stat().st_size for file in files)
        print(f"Wrote {output} ({size_in_bytes / 1e6:.1f} MB).")
