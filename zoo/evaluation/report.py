"""Scores as plain text."""

import math
from typing import Any

from ..tables import table
from ..text import printable
from .scoring import KINDS

TITLES = {"bbox": "boxes", "segm": "masks", "keypoints": "keypoints"}
METRICS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR")


def format_scores(scores: dict[str, Any]) -> str:
    """Format the result of `score` as tables. A dash stands for a metric that is undefined."""
    kinds = [kind for kind in KINDS if kind in scores]
    parts = []
    if kinds:
        rows = [["", *METRICS]]
        for kind in kinds:
            values = [scores[kind][metric] for metric in METRICS]
            rows.append([TITLES[kind], *map(format_metric, values)])
        parts.append(table(rows))
        names = scores[kinds[0]]["per_class"]
        if len(names) > 1:
            rows = [["AP by class", *(TITLES[kind] for kind in kinds)]]
            for name in names:
                values = [scores[kind]["per_class"][name] for kind in kinds]
                rows.append([name, *map(format_metric, values)])
            parts.append(table(rows))
    best = scores["threshold"]
    if best["score"] is None:
        parts.append("No score threshold can be recommended: no detection matches an object.")
    else:
        metrics = f"precision {format_metric(best['precision'])} and recall {format_metric(best['recall'])}"
        threshold = threshold_text(best["score"])
        parts.append(f"Recommended score threshold: {threshold}, for {metrics} at a box IoU of 0.5.")
    if scores["unscored"]:
        parts.append(f"Not scored, as the model does not know them: {', '.join(scores['unscored'])}.")
    return printable("\n\n".join(parts))


def threshold_text(score: float) -> str:
    """Format a threshold rounded down, so that the last detection still passes it."""
    thousandths = round(score * 1000, 3)  # so that floating-point error cannot take a whole step off
    return f"{math.floor(thousandths) / 1000:.3f}"


def format_metric(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
