"""Format a validation report, and an exported file's contract, as a few plain lines. Needs no torch."""

from collections.abc import Iterator
from typing import Any

from ..errors import ZooError
from ..graph.contract import Contract
from ..registry.listing import KINDS
from ..text import plural


class Disagreement(ZooError):
    """The first way in which a file breaks its contract or differs from its model. --json prints its `facts`."""

    def __init__(self, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.facts = facts


def contract_lines(contract: Contract) -> Iterator[str]:
    preset = contract.preset
    opset = f", opset {preset.opset}" if preset.opset else ""
    target = f", for {preset.target}" if preset.target else ""
    yield f"Preset {preset.name}, {preset.precision}{opset}{target}"
    if preset.is_edge:
        rounds = plural(preset.nms_rounds or 0, "round")
        candidates = plural(preset.nms_candidates or 0, "candidate")
        yield f"  NMS has {rounds} and {candidates}."
    if preset.interface == "mmdeploy":
        yield "  It takes images that are resized and normalised already."
    elif contract.metadata.spec.transform.band_ranges:
        yield "  It takes the pixels as they are stored, and scales them itself."
    else:
        channel_order = "BGR" if preset.bgr else "RGB"
        white = 1 if preset.float_input else 255
        yield f"  It takes {channel_order} from 0 to {white}."
    for name, (dtype, shape) in contract.declared_signature().items():
        direction = "in " if name in contract.inputs else "out"
        yield f"  {direction} {name}: {dtype} [{', '.join(map(str, shape))}]"
    versions = [f"{name} {version}" for name, version in contract.versions.items()]
    yield f"Made with {', '.join(versions)}"
    if contract.validation:
        yield from report_lines(contract.validation)


def report_lines(report: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of a report. The reports in earlier releases' files lack some of the keys."""
    if report.get("other_weights"):
        runtime = report["template_validated_in"]
        yield f"Not compared with its model. Its graph was validated with other weights, in {runtime}."
    elif same_graph := report.get("same_graph_as_onnx"):
        yield "Unvalidated: its runtime needs another operating system. There, `rcnn-zoo validate FILE` checks it."
        yield f"  As ONNX, the same graph agrees with eager in {plural(same_graph['detections'], 'detection')}."
    else:
        yield from _verdict_lines(report)
    if cpu_graph := report.get("cpu_graph"):
        if cpu_graph["passed"]:
            yield f"  Its CPU-optimised graph agrees with {cpu_graph['compared_with']}, so Predictor runs that."
        else:
            yield f"  Predictor runs it as it is written. Its CPU-optimised graph failed: {cpu_graph['error']}."
    yield from (f"  Warning: {warning}" for warning in report["warnings"])


def _verdict_lines(report: dict[str, Any]) -> Iterator[str]:
    detections = plural(report["detections"], "detection")
    images = plural(sum(len(batch["pictures"]) for batch in report["batches"]), "image")
    agree = "agrees" if report["detections"] == 1 else "agree"
    is_reduced_precision = "bias" in report
    when = " before the precision is reduced" if is_reduced_precision else ""
    yield f"Validated in {report['runtime']}: {detections} in {images} {agree} with eager{when}."
    if gaps := report.get("largest_gaps"):
        yield f"  Boxes differ by {gaps['box']:.1g} px at most, and scores by {gaps['score']:.1g}."
    if ties := report.get("excused_ties"):
        yield f"  Ties: {len(ties)}. In each, eager matches the file once perturbed within floating-point error."
    if means := report.get("means"):
        yield (
            f"  In reduced precision, {means['found_again']:.0%} of the confident detections are matched, "
            f"with a mean box IoU of {means['box_iou']:.2f}."
        )
    if bias := report.get("bias"):
        largest = max(map(abs, bias.values()))
        yield f"  The boxes' median shift or change of scale is at most {largest:.2%} of their side."
    if accuracy := report.get("accuracy"):
        yield f"  AP on {plural(accuracy['pictures'], 'image')}: {', '.join(_format_aps(accuracy))}."
    if edit := report.get("edit"):
        yield f"  The model is edited, and was validated as it is: {edit}."


def _format_aps(accuracy: dict[str, Any]) -> Iterator[str]:
    for kind, ap in accuracy["AP"].items():
        fp32_ap = f" (fp32: {accuracy['fp32_AP'][kind]:.3f})" if "fp32_AP" in accuracy else ""
        yield f"{KINDS[kind]} {ap:.3f}{fp32_ap}"
