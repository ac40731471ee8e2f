"""A model's detections on a dataset, which the scores and the page of errors both start from."""

from typing import Any, NamedTuple

import numpy as np

from ..data.records import Record
from ..registry.labels import Labels
from ..registry.settings import RGB, TransformSettings

Row = dict[str, Any]


class Detections(NamedTuple):
    """A model's detections on a dataset, with what is needed to score them."""

    rows: list[Row]  # as in results.json, with the data's labels for categories and the numbers of `images`
    images: dict[Record, int]
    data_labels: Labels
    labels: list[int]  # those of the data's that are scored
    kinds: list[str]
    transform: TransformSettings = RGB  # by which the images are shown
    notes: tuple[str, ...] = ()  # sentences for the page, on what was left out
    box_kind: str = "bbox"  # the IoU type that decides whether a detection is right: "rotated" for an oriented model

    def is_scored(self, record: Record) -> np.ndarray:
        """Return bool [N] for an image's objects, which is False for crowds and for classes that the model lacks."""
        return np.isin(record.labels, self.labels) & ~record.crowd

    def above(self, threshold: float | None) -> "Detections":
        """Keep the detections with a score of at least `threshold`, or all of them if it is None."""
        if threshold is None:
            return self
        return self._replace(rows=[row for row in self.rows if row["exact_score"] >= threshold])
