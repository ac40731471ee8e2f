"""Counting the tracked objects that cross a line."""

import math
import warnings
from collections import Counter
from dataclasses import astuple, dataclass, replace
from itertools import takewhile
from typing import Annotated, Any, NamedTuple

import numpy as np
from PIL import Image

from ..boxes.upright import box_iou
from ..errors import ZooError
from ..media.drawing import LineWidth, draw_line
from ..registry.checks import Between, checked
from .result import Result
from .result_arrays import NO_TRACK
from .tracking import Cuts

MARGIN = 0.1  # of the box's extent across the line
MIN_MARGIN = 2  # pixels
MIN_LENGTH = 2  # pixels; a shorter line was probably given in shares of the image
MAX_REMEMBERED = 10_000  # tracks. Those that were seen longest ago are forgotten.
HANDOVER_FRAMES = 5  # before a run stops and after it resumes, in which old and new tracks are paired

Coordinate = Annotated[float, Between(-1e6, 1e6)]


class Crossing(NamedTuple):
    track_id: int
    name: str
    direction: str


@dataclass(frozen=True)
class Position:
    """Where a track was last seen."""

    label: int
    box: list[float]
    side: int = 0  # 1 or -1 for the side on which it was last clear of the margin, and 0 if it never was
    passed_between_ends: bool = False  # the last time that its centre changed sides
    seen: int = 0  # the number of the update


class LineCounter:
    """Count the tracked objects that cross a line, by class and direction.

    An object crosses when its box's centre passes between the line's ends. It is counted once that centre is a tenth
    of the box beyond the line, so one that lingers on the line is not counted again and again. The direction is
    "left" or "right" in the image, or "up" or "down" for a line that is wider than it is high. Use one counter for
    each stream.

    Args:
        x1: The x of one end, in pixels.
        y1: Its y, from the top of the image.
        x2: The x of the other end.
        y2: Its y.

    Attributes:
        counts: A `collections.Counter` of the crossings so far, by class name and direction.

    Raises:
        ZooError: If a coordinate is not a number, or the ends are less than two pixels apart.

    Example:
        ```python
        import zoo

        counter = zoo.LineCounter(320, 0, 320, 480)
        for result in zoo.Predictor("fasterrcnn_resnet18_fpn_lite").stream("clip.mp4", track=True):
            counter.update(result)
        print(counter.counts["person", "right"])
        ```
    """

    def __init__(self, x1: float, y1: float, x2: float, y2: float) -> None:
        x1, y1, x2, y2 = (checked("Each coordinate of a line", value, Coordinate) for value in (x1, y1, x2, y2))
        self._length = math.hypot(x2 - x1, y2 - y1)
        if self._length < MIN_LENGTH:
            raise ZooError(f"A line's ends are in pixels, and must be at least {MIN_LENGTH} apart.")
        self._ends = np.array([[x1, y1], [x2, y2]])
        self._along = (self._ends[1] - self._ends[0]) / self._length
        is_wide = abs(x2 - x1) > abs(y2 - y1)
        normal = self._along[::-1] * (1, -1)
        self._normal = normal * np.sign(normal[1 if is_wide else 0])  # it points down, or to the right
        self._directions = {-1: "up", 1: "down"} if is_wide else {-1: "left", 1: "right"}
        self._positions: dict[int, Position] = {}  # by track id, the most recently seen last
        self._inherited: list[Position] = []
        self._updates = 0
        self._cuts = Cuts()
        self.counts: Counter[tuple[str, str]] = Counter()

    def update(self, result: Result) -> list[Crossing]:
        """Count the crossings that the next frame completes.

        Args:
            result: The next result of `Predictor.stream` with `track=True`.

        Returns:
            A named tuple of `track_id`, `name` and `direction` for each new crossing.

        Raises:
            ZooError: If the result has no `track_id`.

        Example:
            ```python
            import zoo

            counter = zoo.LineCounter(320, 0, 320, 480)
            for result in zoo.Predictor("fasterrcnn_resnet18_fpn_lite").stream("clip.mp4", track=True):
                for crossing in counter.update(result):
                    print(result.time, crossing.track_id, crossing.name, crossing.direction)
            ```
        """
        if result.track_id is None:
            raise ZooError("A LineCounter needs tracked results. Pass track=True to Predictor.stream.")
        if self._cuts.begins_sequence(result):
            self._begin_sequence(result)
        self._updates += 1
        if self._updates > HANDOVER_FRAMES:
            self._inherited.clear()

        crossings = []
        rows = zip(result.track_id.tolist(), result.labels.tolist(), result.boxes.tolist(), result.names, strict=True)
        for track_id, label, box, name in rows:
            if track_id == NO_TRACK:
                continue
            before = self._positions.pop(track_id, None) or self._inherit(label, box) or Position(label, box)
            after = self._positions[track_id] = self._moved(before, box)
            if before.side and after.side != before.side and after.passed_between_ends:
                crossings.append(Crossing(track_id, name, self._directions[after.side]))
        while len(self._positions) > MAX_REMEMBERED:
            del self._positions[next(iter(self._positions))]
        self.counts.update((crossing.name, crossing.direction) for crossing in crossings)
        return crossings

    def draw(self, image: Image.Image, line_width: int | None = None) -> Image.Image:
        """Draw the line and the counts so far on an image, in place.

        Args:
            image: A frame's drawing, as `Result.draw` returns it.
            line_width: The width of the boxes' lines in that drawing. By default it suits the image's size.

        Returns:
            The same image.

        Raises:
            ZooError: If `line_width` is not from 1 to 100.

        Example:
            ```python
            import zoo

            counter = zoo.LineCounter(320, 0, 320, 480)
            for result in zoo.Predictor("fasterrcnn_resnet18_fpn_lite").stream("clip.mp4", track=True):
                counter.update(result)
                counter.draw(result.draw()).save("latest.jpg")
            ```
        """
        line_width = checked("line_width", line_width, LineWidth | None)
        return draw_line(image, self._ends.ravel().tolist(), self._summary(), line_width)

    def _summary(self) -> list[str]:
        """Return text such as "person: 3 left, 0 right" for each class that has crossed."""
        lines = []
        for name in sorted({name for name, _ in self.counts}):
            totals = [f"{self.counts[name, direction]:,} {direction}" for direction in self._directions.values()]
            lines.append(f"{name}: {', '.join(totals)}")
        return lines

    def _handover(self) -> list[Any]:
        """Return the recent tracks' positions as plain data, for a run that resumes with new tracks."""
        oldest = self._updates - HANDOVER_FRAMES
        recent = takewhile(lambda position: position.seen > oldest, reversed(self._positions.values()))
        positions = (*recent, *self._inherited)
        return [astuple(replace(each, box=[round(edge, 1) for edge in each.box], seen=0)) for each in positions]

    def _take_over(self, handover: list[Any]) -> None:
        """Let the first tracks continue from where an earlier counter's `_handover` left theirs."""
        self._inherited = [Position(*values) for values in handover]

    def _inherit(self, label: int, box: list[float]) -> Position | None:
        candidates = [position for position in self._inherited if position.label == label]
        if not candidates:
            return None
        overlaps = box_iou(np.array([box]), np.array([position.box for position in candidates])).ravel()
        if overlaps.max() <= 0:
            return None
        best = candidates[int(overlaps.argmax())]
        self._inherited.remove(best)
        return best

    def _begin_sequence(self, result: Result) -> None:
        self._positions.clear()
        if self._updates:
            self._inherited.clear()
        height, width = result.image_size
        if (self._ends.max(0) < 0).any() or (self._ends.min(0) >= (width, height)).any():
            warnings.warn(
                f"The line lies outside the image of {width}×{height}, so nothing can cross it.", stacklevel=3
            )

    def _moved(self, before: Position, box: list[float]) -> Position:
        """Return a track's position after a step to this box."""
        start, end = (np.reshape(each, (2, 2)).mean(0) - self._ends[0] for each in (before.box, box))
        start_distance, distance = start @ self._normal, end @ self._normal
        passed_between_ends = before.passed_between_ends
        if (start_distance > 0) != (distance > 0):
            meeting_point = start + (end - start) * start_distance / (start_distance - distance)
            passed_between_ends = bool(0 <= meeting_point @ self._along <= self._length)
        extent = np.subtract(box[2:], box[:2]) @ np.abs(self._normal)
        is_clear = abs(distance) > max(MARGIN * extent, MIN_MARGIN)
        side = int(np.sign(distance)) if is_clear else before.side
        return Position(before.label, box, side, passed_between_ends, self._updates)
