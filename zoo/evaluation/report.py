"""Scores as tables and sentences."""

import math
from typing import Any

from ..display import Paragraph, as_text
from ..tables import Table
from .scoring import KINDS, box_kind_of

TITLES = {"bbox": "boxes", "segm": "masks", "keypoints": "keypoints", "rotated": "rotated boxes"}
OVERLAP_NAMES = {"bbox": "box", "rotated": "rotated box"}
UNLIKE_DOTA = (
    "The AP of rotated boxes follows COCO's procedure, with the exact IoU of rectangles. DOTA's own mAP is nearest to "
    "AP50, but samples 11 recalls instead of 101, compares with the labelled quadrilaterals, tries only the object "
    "that a detection overlaps most, and is measured on whole images after tiles are merged."
)
METRICS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR")
NO_THRESHOLD = "No score threshold can be recommended: no detection matches an object."


def format_scores(scores: dict[str, Any]) -> str:
    """Return `describe_scores` as text."""
    return as_text(describe_scores(scores))


def describe_scores(scores: dict[str, Any]) -> list[Paragraph]:
    """Tabulate the result of `score`. A dash stands for a metric that is undefined."""
    kinds = [kind for kind in KINDS if kind in scores]
    parts: list[str | Table] = []
    if kinds:
        rows = [["", *METRICS]]
        for kind in kinds:
            values = [scores[kind][metric] for metric in METRICS]
            rows.append([TITLES[kind], *map(format_metric, values)])
        parts.append(Table(rows))
        names = scores[kinds[0]]["per_class"]
        if len(names) > 1:
            rows = [["AP by class", *(TITLES[kind] for kind in kinds)]]
            for name in names:
                values = [scores[kind]["per_class"][name] for kind in kinds]
                rows.append([name, *map(format_metric, values)])
            parts.append(Table(rows))
    if "rotated" in kinds:
        parts.append(UNLIKE_DOTA)
    best = scores["threshold"]
    if best["score"] is None:
        parts.append(f"{NO_THRESHOLD} The counts are of every detection.")
    elif not can_recommend(scores):
        parts.append(f"{NO_THRESHOLD} The model keeps {threshold_text(best['score'])}.")
    else:
        metrics = f"precision {format_metric(best['precision'])} and recall {format_metric(best['recall'])}"
        threshold = threshold_text(best["score"])
        overlap = OVERLAP_NAMES[box_kind_of(scores)]
        parts.append(f"Recommended score threshold: {threshold}, for {metrics} at a {overlap} IoU of 0.5.")
    parts.append(Table([["Count per image", "objects", "MAE", "bias"], *count_rows(scores["counts"])]))
    if scores["unscored"]:
        parts.append(f"Not scored, as the model does not know them: {', '.join(scores['unscored'])}.")
    return [[part] for part in parts]


def can_recommend(scores: dict[str, Any]) -> bool:
    """Return whether any detection matches an object. If none does, a threshold in `scores` was given, not measured."""
    return bool(scores[box_kind_of(scores)]["AP50"])


def count_rows(counts: dict[str, Any]) -> list[list[str]]:
    """Format the count's errors: overall if there are several classes, and then by class, largest first.

    Of several classes, those with neither objects nor detections are left out.
    """
    entries = list(counts["per_class"].items())
    if len(entries) > 1:
        present = [(name, figures) for name, figures in entries if figures["objects"] or figures["MAE"]]
        entries = [("all classes", counts), *sorted(present, key=lambda entry: -entry[1]["MAE"])]
    return [[name, f"{each['objects']:.2f}", f"{each['MAE']:.2f}", f"{each['bias']:+z.2f}"] for name, each in entries]


def threshold_text(score: float) -> str:
    """Format a threshold rounded down, so that the last detection still passes it."""
    thousandths = round(score * 1000, 3)  # so that floating-point error cannot take a whole step off
    return f"{math.floor(thousandths) / 1000:.3f}"


def format_metric(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
