"""`rcnn-zoo export` and `validate`."""

from typing import Literal

from ..errors import ZooError, require
from .options import Output, Runtime, Samples, Settings, Trust, Weights, eager_model


def export(
    model: str,
    /,
    *,
    output: Output,
    weights: Weights = "default",
    settings: Settings = None,
    samples: Samples = None,
    preset: str | None = None,
    size: str | None = None,
    batch: int | None = None,
    opset: int | None = None,
    paste_masks: bool | None = None,
    tunable: bool | None = None,
    precision: Literal["fp32", "fp16", "int8"] | None = None,
) -> None:
    """Write a model as one validated file.

    Parameters
    ----------
    output
        A .onnx, .pt (TorchScript) or .pt2 file.
    preset
        dynamic, dynamic-size, dynamic-batch, static or a YAML file. By default, whatever is not given is dynamic.
    size
        One picture size, as HEIGHTxWIDTH.
    batch
        One batch size.
    opset
        From 11 to 21; by default 18.
    paste_masks
        Give masks at the picture's size.
    tunable
        Take score_threshold and nms_threshold as inputs.
    precision
        For ONNX. int8 needs --samples.
    """
    from .. import export_model
    from ..catalogue.listing import report_lines

    report = export_model(
        eager_model(model, weights, settings),
        output,
        preset,
        size=size,
        batch=batch,
        opset=opset,
        paste_masks=paste_masks,
        tunable=tunable,
        precision=precision,
        samples=samples,
    )
    print(*report_lines(report), f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).", sep="\n")


def validate(
    file: str, /, *, against: str | None = None, samples: Samples = None, runtime: Runtime = None, trust: Trust = False
) -> None:
    """Check an exported file against the eager model again.

    Parameters
    ----------
    against
        The model or checkpoint with its weights. By default they are looked for beside the file and in the catalogue.
    """
    require("Validation", "torch", "torch", "torchvision")
    from ..catalogue.contract import Contract
    from ..catalogue.listing import report_lines
    from ..export import validation
    from ..export.judges import Disagreement
    from ..export.reference import reference_for
    from ..opening import describe, local_file

    path = local_file(file, "onnx", trust)
    if not isinstance(contract := describe(str(path)), Contract):
        raise ZooError(f"{file}: not an exported file. Make one with `rcnn-zoo export`.")
    try:
        report = validation.validate(path, reference_for(path, contract, against), samples, runtime)
    except Disagreement as error:
        raise ZooError(f"{file} failed validation: {error}.") from None
    print(*report_lines(report), sep="\n")
