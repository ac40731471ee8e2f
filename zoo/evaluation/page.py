"""One self-contained HTML page that shows where a model errs. docs/report.md describes it."""

from pathlib import Path
from string import Template
from typing import Any

from ..files import write_bytes
from .box_sections import class_section, mistake_section, threshold_section
from .count_section import count_section
from .counts import count_images, count_scores
from .detections import Detections
from .example_sections import examples_section, worst_images_section
from .findings import Findings
from .fit_sections import keypoint_section, mask_section
from .markup import Html, joined, section, table, tag
from .pictures import COLOURS
from .report import (
    METRICS,
    NO_THRESHOLD,
    OVERLAP_NAMES,
    TITLES,
    UNLIKE_DOTA,
    can_recommend,
    format_metric,
    threshold_text,
)
from .scope import describe_data, describe_unscored

TEMPLATE = Path(__file__).with_name("page.html")


def write_page(path: Path, title: str, detections: Detections, scores: dict[str, Any]) -> None:
    """Write the page for `detections`, given their `scores` from `score_detections`."""
    findings = Findings(detections, scores["threshold"]["score"])
    counts = count_images(detections.above(findings.threshold))
    count_summary = count_scores(counts, detections)
    sections = {
        "mistakes": mistake_section(findings),
        "classes": class_section(findings, scores),
        "counts": count_section(findings, counts, count_summary),
        "masks": mask_section(findings),
        "keypoints": keypoint_section(findings),
        "examples": examples_section(findings),
        "images": worst_images_section(findings),
        "threshold": threshold_section(findings),
        "AP": _ap_section(detections, scores),
    }
    links = [tag("a", key[0].upper() + key[1:], href=f"#{key}") for key, content in sections.items() if content]
    notes = [tag("li", note) for note in describe_unscored(findings)]
    page = Template(TEMPLATE.read_text("utf-8")).substitute(
        title=joined(title),
        colours="\n  ".join(f".{style} {{ --line: {colour}; }}" for style, colour in COLOURS.items()),
        data=joined(describe_data(findings)),
        unscored=tag("ul", *notes, id="unscored", class_="notice") if notes else "",
        figures=_headline_figures(findings, scores, count_summary),
        threshold=_describe_threshold(findings, scores),
        links=joined(*links),
        sections="\n".join(sections.values()),
    )
    write_bytes(path, page.encode())


def _headline_figures(findings: Findings, scores: dict[str, Any], count_summary: dict[str, Any]) -> Html:
    figures = {f"AP {TITLES[kind]}": format_metric(scores[kind]["AP"]) for kind in findings.detections.kinds}
    figures |= {
        "Threshold": "none" if findings.threshold is None else threshold_text(findings.threshold),
        "Precision": format_metric(findings.total.precision),
        "Recall": format_metric(findings.total.recall),
        "Count MAE": f"{count_summary['MAE']:.2f}",
    }
    return joined(*(tag("div", tag("dt", name), tag("dd", value)) for name, value in figures.items()))


def _describe_threshold(findings: Findings, scores: dict[str, Any]) -> Html:
    if findings.threshold is None:
        return tag("p", f"{NO_THRESHOLD} This page judges every detection, whatever its score.", class_="notice")
    threshold = threshold_text(findings.threshold)
    rule = f"this page judges the detections with a score of {threshold} or more"
    if not can_recommend(scores):
        return tag("p", f"{NO_THRESHOLD} The model keeps the one that it had, so {rule}.", class_="notice")
    return tag(
        "p",
        f"Apart from AP, {rule}, which is the recommended threshold. A detection is right if it is the first to have "
        f"an object's class and a {OVERLAP_NAMES[findings.detections.box_kind]} overlap (",
        tag("a", "IoU", href="#terms"),
        ") of 0.5 or more with it.",
    )


def _ap_section(detections: Detections, scores: dict[str, Any]) -> Html:
    kinds = detections.kinds
    rows = ([metric, *(format_metric(scores[kind][metric]) for kind in kinds)] for metric in METRICS)
    header = ["", *(TITLES[kind].capitalize() for kind in kinds)]
    introduction = "These are COCO's figures, which count every detection, whatever its score."
    note = tag("p", UNLIKE_DOTA) if "rotated" in kinds else ""
    return section("AP", "Average precision", tag("p", introduction), table("sizes", header, rows), note)
