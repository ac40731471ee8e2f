"""The outcome of a validation, and an exported file's contract, in a few plain lines. Needs no torch."""

from collections.abc import Iterator
from typing import Any

from ..errors import ZooError
from ..graph.contract import Contract
from ..registry.listing import KINDS


class Disagreement(ZooError):
    """The first thing in which a file breaks its contract or differs from its model. `facts` go into --json."""

    def __init__(self, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.facts = facts


def contract_lines(contract: Contract) -> Iterator[str]:
    preset = contract.preset
    opset = f", opset {preset.opset}" if preset.opset else ""
    target = f", for {preset.target}" if preset.target else ""
    yield f"Preset {preset.name}, {preset.precision}{opset}{target}"
    if preset.is_edge:
        yield f"  NMS has {preset.nms_rounds} rounds and {preset.nms_candidates} candidates."
    if preset.interface == "mmdeploy":
        yield "  It takes images that are resized and normalised already."
    elif contract.card.spec.transform.band_ranges:
        yield "  It takes the pixels as they are stored, and scales them itself."
    else:
        yield f"  It takes {'BGR' if preset.bgr else 'RGB'} from 0 to {1 if preset.float_input else 255}."
    for name, (dtype, shape) in contract.declared_signature().items():
        direction = "in " if name in contract.inputs else "out"
        yield f"  {direction} {name}: {dtype} [{', '.join(map(str, shape))}]"
    yield f"Made with {', '.join(f'{name} {version}' for name, version in contract.versions.items())}"
    if contract.validation:
        yield from report_lines(contract.validation)


def report_lines(report: dict[str, Any]) -> Iterator[str]:
    """Yields the lines of a report. Those in earlier releases' files lack some of the keys."""
    if report.get("other_weights"):
        runtime = report["template_validated_in"]
        yield f"Not compared with its model. Its graph was validated with other weights, in {runtime}."
    elif same_graph := report.get("same_graph_as_onnx"):
        yield "Unvalidated: its runtime needs another operating system. There, `rcnn-zoo validate FILE` checks it."
        yield f"  As ONNX, the same graph agrees with eager in {same_graph['detections']} detections."
    else:
        yield from _verdict_lines(report)
    if cpu_graph := report.get("cpu_graph"):
        if cpu_graph["passed"]:
            yield f"  Its quicker graph for the CPU agrees with {cpu_graph['compared_with']}, so Predictor runs that."
        else:
            yield f"  Predictor runs it as it is written. Its quicker graph for the CPU failed: {cpu_graph['error']}."
    yield from (f"  Warning: {warning}" for warning in report["warnings"])


def _verdict_lines(report: dict[str, Any]) -> Iterator[str]:
    images = sum(len(batch["pictures"]) for batch in report["batches"])
    before_rounding = " before rounding" if "bias" in report else ""
    yield (
        f"Validated in {report['runtime']}: {report['detections']} detections in {images} images agree with "
        f"eager{before_rounding}."
    )
    if gaps := report.get("largest_gaps"):
        yield f"  Boxes differ by {gaps['box']:.1g} px at most, and scores by {gaps['score']:.1g}."
    if ties := report.get("excused_ties"):
        yield f"  Ties: {len(ties)}. In each, eager nudged by no more than rounding gives what the file gives."
    if means := report.get("means"):
        yield (
            f"  After rounding, {means['found_again']:.0%} of the clear detections are found again, "
            f"with a mean box IoU of {means['box_iou']:.2f}."
        )
    if bias := report.get("bias"):
        largest = max(map(abs, bias.values()))
        yield f"  The boxes' median shift or change of scale is at most {largest:.2%} of their side."
    if accuracy := report.get("accuracy"):
        yield f"  AP on {accuracy['pictures']} images: {', '.join(_ap_figures(accuracy))}."
    if edit := report.get("edit"):
        yield f"  The model is edited, and was validated as it is: {edit}."


def _ap_figures(accuracy: dict[str, Any]) -> Iterator[str]:
    for kind, figure in accuracy["AP"].items():
        exact = f" (fp32: {accuracy['fp32_AP'][kind]:.3f})" if "fp32_AP" in accuracy else ""
        yield f"{KINDS[kind]} {figure:.3f}{exact}"
