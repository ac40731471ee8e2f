"""Predictors that do the same work as the other side of a comparison."""

from typing import Any

import zoo

THRESHOLD = 0.05  # torchvision's, and that of our exported files


def every_detection(model: Any, **keywords: Any) -> zoo.Predictor:
    """Return a predictor that also computes and returns the weak detections, which by default it would skip."""
    return zoo.Predictor(model, score_threshold=THRESHOLD, **keywords)
