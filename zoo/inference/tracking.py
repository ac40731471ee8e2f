"""Giving each object an id that it keeps from frame to frame, with BoT-SORT from the trackers library."""

import statistics
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from ..errors import ZooError, first_line, require
from .result import Result
from .result_arrays import NO_TRACK

WEAK_SCORE = 0.1  # the lowest that can continue a track, as in the ByteTrack paper
# An object that is unseen for longer than both gets a new id. Without times, frames count as 30 a second.
LOST_SECONDS = 1.0
LOST_FRAMES = 3
MIN_IOU = 0.1  # of a confident detection with its track. It is low, since a live source's frames are far apart.
# The library multiplies IoU by score, which would fail a model with a low threshold. So it is told only these two.
CONFIDENT, WEAK = 1.0, 0.5
RECENT_INTERVALS = 9  # their median is the time between frames, which a reconnection must not stretch


def check_trackers_import() -> None:
    """Raise a ZooError if the library is missing or cannot be loaded."""
    require("Tracking", "track", "trackers")
    try:
        import trackers  # noqa: F401
    except ImportError as error:
        raise ZooError(
            f"Tracking cannot import trackers ({first_line(error)}). Its opencv-python needs libGL, which servers "
            "often lack: run `apt install libgl1 libglib2.0-0`, or replace it with opencv-python-headless."
        ) from None


class Cuts:
    """Find where one sequence of frames ends and the next begins. Single images of one size are a sequence too."""

    def __init__(self) -> None:
        self.sequence: object = None
        self.frame = -1

    def begins_sequence(self, result: Result) -> bool:
        """Return whether a result does not continue the one that was given before it."""
        sequence = result.image_size if result.frame is None else (result._file_name, result.image_size)
        is_new = sequence != self.sequence or (result.frame is not None and result.frame <= self.frame)
        self.sequence, self.frame = sequence, result.frame or 0
        return is_new


class Tracker:
    """The tracks of one stream of results. Each video and each class is tracked by itself, and no id is used twice.

    Args:
        threshold: The lowest score of a detection that is given its track's id.
        start_score: The lowest score that starts a track. Weaker detections only continue one.
        first_id: The first id to give.
    """

    def __init__(self, threshold: float, start_score: float, first_id: int = 1) -> None:
        check_trackers_import()
        self.threshold = threshold
        self.start_score = start_score
        self.weak_score = min(WEAK_SCORE, start_score)
        self.new_ids = count(first_id)
        self.cuts = Cuts()
        self.by_label: dict[int, ClassTracker] = {}
        self.times: deque[float] = deque(maxlen=RECENT_INTERVALS + 1)

    def update(self, result: Result) -> Result:
        """Return the next frame's result with its `track_id`. It should still hold its weak detections."""
        if self.cuts.begins_sequence(result):
            self.by_label.clear()
            self.times.clear()
        if result.time is not None:
            self.times.append(result.time)
        for label in np.unique(result.labels[result.scores >= self.start_score]).tolist():
            if label not in self.by_label:
                self.by_label[label] = ClassTracker(self.start_score, self.new_ids)

        track_id = np.full(len(result), NO_TRACK, np.int64)
        lost_seconds = self._lost_seconds()
        for label, tracker in self.by_label.items():
            rows = np.flatnonzero((result.labels == label) & (result.scores >= self.weak_score))
            for row, track in tracker.match(result, rows, lost_seconds):
                if result.scores[row] >= self.threshold:
                    track_id[row] = tracker.id_of(track)
        return replace(result, track_id=track_id)

    def _lost_seconds(self) -> float:
        """Return how long a track outlives its object. At a frame every two seconds, none would survive one second."""
        if len(self.times) < 2:
            return LOST_SECONDS
        return max(LOST_SECONDS, LOST_FRAMES * statistics.median(np.diff(self.times).tolist()))


class ClassTracker:
    """BoT-SORT for one class, since by itself it would hand a person's track to the bicycle beneath.

    Unlike the library's ByteTrack, it lets a weak detection continue only a track that it overlaps by half. An R-CNN's
    weak detections are often parts of neighbours, which would draw tracks away.
    """

    def __init__(self, start_score: float, new_ids: Iterator[int]) -> None:
        from trackers import BoTSORTTracker

        self.bot_sort = BoTSORTTracker(
            track_activation_threshold=CONFIDENT,
            high_conf_det_threshold=CONFIDENT,
            minimum_iou_threshold_first_assoc=MIN_IOU,
            minimum_iou_threshold_unconfirmed_assoc=MIN_IOU,
            enable_cmc=False,
            instant_first_frame_activation=False,
        )
        self.start_score = start_score
        self.new_ids = new_ids
        self.ids: dict[int, int] = {}  # by the library's own numbers, which start at 0 in each instance

    def match(self, result: Result, rows: np.ndarray, lost_seconds: float) -> list[tuple[int, int]]:
        """Advance by a frame, and return each of these rows that belongs to a confirmed track, with that track."""
        from supervision import Detections

        self.bot_sort.maximum_time_without_update = lost_seconds
        confidence = np.where(result.scores[rows] >= self.start_score, CONFIDENT, WEAK)
        detections = Detections(result.boxes[rows], confidence=confidence, data={"row": rows})
        matched: Any = self.bot_sort.update(detections, timestamp=result.time)
        alive = {tracklet.tracker_id for tracklet in self.bot_sort.tracks}
        self.ids = {track: number for track, number in self.ids.items() if track in alive}
        pairs = zip(matched.data.get("row", []), matched.tracker_id, strict=True)
        return sorted((int(row), int(track)) for row, track in pairs if track >= 0)

    def id_of(self, track: int) -> int:
        if track not in self.ids:
            self.ids[track] = next(self.new_ids)
        return self.ids[track]
