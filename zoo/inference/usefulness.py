"""Which images are most worth labelling next."""

import numpy as np

from .result import Result


def uncertainty(result: Result) -> float:
    """Gives the summed entropy of the detections, each taken as a bet on being right, in bits.

    A score at the threshold that is recommended for the weights counts as an even bet.
    """
    scores = result.scores.astype(float).clip(1e-6, 1 - 1e-6)
    threshold = np.clip(result._drawing_threshold, 0.05, 0.95)
    odds = scores / (1 - scores) * (1 - threshold) / threshold
    right = odds / (1 + odds)
    return float(-(right * np.log2(right) + (1 - right) * np.log2(1 - right)).sum())
