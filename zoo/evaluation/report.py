"""Scores as plain text."""

import math
from typing import Any

from ..tables import table
from ..text import printable
from .scoring import KINDS

TITLES = {"bbox": "boxes", "segm": "masks", "keypoints": "keypoints"}
FIGURES = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR")


def format_scores(scores: dict[str, Any]) -> str:
    """Gives a table of what `score` returns. A dash stands for a figure that is undefined."""
    kinds = [kind for kind in KINDS if kind in scores]
    parts = []
    if kinds:
        rows = [[TITLES[kind], *(figure_text(scores[kind][figure]) for figure in FIGURES)] for kind in kinds]
        parts.append(table([["", *FIGURES], *rows]))
        names = scores[kinds[0]]["per_class"]
        if len(names) > 1:
            rows = [[name, *(figure_text(scores[kind]["per_class"][name]) for kind in kinds)] for name in names]
            parts.append(table([["AP by class", *(TITLES[kind] for kind in kinds)], *rows]))
    best = scores["threshold"]
    if best["score"] is None:
        parts.append("No score threshold can be recommended: no detection matches an object.")
    else:
        figures = f"precision {figure_text(best['precision'])} and recall {figure_text(best['recall'])}"
        threshold = threshold_text(best["score"])
        parts.append(f"Recommended score threshold: {threshold}, for {figures} at a box IoU of 0.5.")
    if scores["unscored"]:
        parts.append(f"Not scored, as the model does not know them: {', '.join(scores['unscored'])}.")
    return printable("\n\n".join(parts))


def threshold_text(score: float) -> str:
    """Writes a threshold rounded down, so that the last detection stays in."""
    return f"{math.floor(round(score * 1000, 3)) / 1000:.3f}"


def figure_text(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
