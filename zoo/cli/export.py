"""`rcnn-zoo export`."""

from typing import Literal

from ..errors import require
from .options import (
    AS_IT_IS,
    AllowUntrained,
    Images,
    Json,
    MaxApLoss,
    Model,
    ModelOptions,
    Output,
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
    precision: Literal["fp32", "fp16", "int8"] | None = None,
    target: Literal["cpu", "tensorrt"] | None = None,
    data: ScoringData = None,
    images: Images = None,
    max_ap_loss: MaxApLoss = None,
    allow_untrained: AllowUntrained = False,
    json: Json = False,
) -> None:
    """Write a model as one validated file.

    Parameters
    ----------
    output
        A .onnx, .pt (TorchScript) or .pt2 file.
    preset
        dynamic, dynamic-size, dynamic-batch, static or a YAML file. By default, whatever is not given is dynamic.
    size
        One image size, as HEIGHTxWIDTH.
    batch
        One batch size.
    opset
        From 11 to 21; by default 18.
    paste_masks
        Give masks at the image's size.
    tunable
        Take score_threshold and nms_threshold as inputs.
    class_scores
        Also give each detection's score for every class.
    embeddings
        Also give each detection's features from the box head.
    precision
        For ONNX. int8 needs --samples or --data.
    target
        Write the graph for one place. cpu is quicker in ONNX Runtime or TorchScript on a CPU, and tensorrt keeps
        to TensorRT's operators. By default the graph suits every runtime.
    """
    require("Export", "torch", "torch", "torchvision")
    extra = [name for name, wanted in (("class_scores", class_scores), ("embeddings", embeddings)) if wanted]
    resolved = model_options.resolve(model, **{"extra_outputs": extra} if extra else {})
    from ..export.export_model import export_model
    from ..export.model_files import keeping_other_weights

    with keeping_other_weights(output), failure_as_json(json):
        report = export_model(
            resolved,
            output,
            preset,
            size=size,
            batch=batch,
            opset=opset,
            paste_masks=paste_masks,
            tunable=tunable,
            precision=precision,
            target=target,
            samples=samples,
            data=data,
            images=images,
            max_ap_loss=max_ap_loss,
            allow_untrained=allow_untrained,
        )
    print_report(report, json)
    if not json:
        print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
