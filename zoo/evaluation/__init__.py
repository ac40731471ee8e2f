"""COCO's average precision and a score threshold, for any model's results. docs/data.md gives the rules."""

from .report import format_scores
from .scoring import evaluate, score

__all__ = ["evaluate", "format_scores", "score"]
