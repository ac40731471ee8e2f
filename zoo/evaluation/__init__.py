"""COCO's average precision and a score threshold, for any model's results. docs/data.md gives the rules."""

from .report import format_scores
from .scoring import score

__all__ = ["format_scores", "score"]
