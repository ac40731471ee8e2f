"""`rcnn-zoo export`."""

from pathlib import Path
from typing import Literal

from ..errors import require
from ..files import files_in
from .options import (
    AS_IT_IS,
    AllowUntrained,
    DataFormat,
    Images,
    Json,
    MaxApLoss,
    Model,
    ModelOptions,
    Output,
    Overwrite,
    Samples,
    ScoringData,
)
from .reports import failure_as_json, print_report


def export(
    model: Model,
    /,
    *,
    output: Output,
    model_options: ModelOptions = AS_IT_IS,
    samples: Samples = None,
    preset: str | None = None,
    size: str | None = None,
    batch: int | None = None,
    opset: int | None = None,
    paste_masks: bool | None = None,
    tunable: bool | None = None,
    class_scores: bool = False,
    embeddings: bool = False,
    precision: Literal["fp32", "fp16", "bf16", "int8"] | None = None,
    target: Literal["cpu", "tensorrt", "edge"] | None = None,
    nms_rounds: int | None = None,
    nms_candidates: int | None = None,
    channels_first: bool | None = None,
    float_input: bool | None = None,
    bgr: bool | None = None,
    runtime: Literal["onnxruntime", "openvino", "opencv"] | None = None,
    sidecar: bool = False,
    triton: Path | None = None,
    data: ScoringData = None,
    images: Images = None,
    data_format: DataFormat = None,
    max_ap_loss: MaxApLoss = None,
    allow_untrained: AllowUntrained = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a model as one validated file.

    Parameters
    ----------
    output
        A .onnx, .pt (TorchScript), .pt2, .tflite (LiteRT), .pte (ExecuTorch) or .mlpackage (Core ML) file.
    preset
        dynamic, dynamic-size, dynamic-batch, static, torchvision, mmdeploy or a YAML file. By default, whatever is
        not given is dynamic.
    size
        One image size, as HEIGHTxWIDTH.
    batch
        One batch size.
    opset
        From 11 to 21; by default 18, and 17 for the target edge.
    paste_masks
        Give masks at the image's size.
    tunable
        Take score_threshold and nms_threshold as inputs.
    class_scores
        Also give each detection's score for every class.
    embeddings
        Also give each detection's features from the box head.
    precision
        fp16 and int8 are for ONNX and .tflite, and bf16 is for .pt and .pt2. In ONNX, int8 needs --samples or --data.
    target
        Write the graph for one place. cpu is quicker in ONNX Runtime or TorchScript on a CPU, tensorrt keeps to
        TensorRT's operators, and edge has fixed shapes and plain operators, for OpenCV and small runtimes.
    nms_rounds
        For the target edge, the rounds of each NMS.
    nms_candidates
        For the target edge, how many of the best scored boxes enter the last NMS.
    channels_first
        Take images as [batch, 3, height, width].
    float_input
        Take images as float32 from 0 to 1.
    bgr
        Take the channels in OpenCV's order.
    runtime
        Where an ONNX file is validated.
    sidecar
        Also write the class names and the threshold, as FILE.json and FILE.labels.txt.
    triton
        Also add the file to this model's folder in a Triton repository, with its config.pbtxt.
    """
    from ..export.options import ExportOptions

    options = ExportOptions.from_arguments(locals())
    require("Export", "torch", "torch", "torchvision")
    extra = [name for name, wanted in (("class_scores", class_scores), ("embeddings", embeddings)) if wanted]
    resolved = model_options.resolve(model, **{"extra_outputs": extra} if extra else {})
    from ..export.export_model import export_with_options

    with failure_as_json(json):
        report = export_with_options(resolved, output, options, model_options.files(model))
    print_report(report, json)
    if not json:
        size_in_bytes = sum(each.stat().st_size for each in (files_in(output) if output.is_dir() else [output]))
        print(f"Wrote {output} ({size_in_bytes / 1e6:.1f} MB).")
