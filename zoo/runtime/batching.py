"""Running an engine on a stream of pictures, in batches of one size."""

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError
from .engines import Arrays, Engine, one_picture, scalars
from .images import Picture, each_picture, read_image
from .letterbox import Size, letterboxed, mapped_back
from .result import Result, result_from

# Held back while looking for others of the same size:
WAITING_PICTURES = 64
WAITING_BYTES = 400_000_000
BATCH_PIXELS = 16_000_000


class Waiting(NamedTuple):
    picture: Picture  # what its Result keeps, to draw on
    image: np.ndarray


class BatchRunner:
    def __init__(
        self,
        engine: Engine,
        batch_size: int = 4,
        score_threshold: float | None = None,
        nms_threshold: float | None = None,
    ) -> None:
        self.engine = engine
        self.contract = engine.contract
        self.batch_size = self.contract.preset.batch or batch_size
        self.score_threshold = score_threshold
        self.thresholds = self._threshold_inputs(score_threshold, nms_threshold)

    def _threshold_inputs(self, score_threshold: float | None, nms_threshold: float | None) -> Arrays:
        own = self.contract.thresholds
        wanted = {
            "score_threshold": own["score_threshold"] if score_threshold is None else score_threshold,
            "nms_threshold": own["nms_threshold"] if nms_threshold is None else nms_threshold,
        }
        if self.contract.preset.tunable:
            return scalars(wanted)
        if wanted["score_threshold"] < own["score_threshold"] or wanted["nms_threshold"] != own["nms_threshold"]:
            raise ZooError(
                f"This file's score threshold is {own['score_threshold']}, which can only be raised, and its NMS "
                f"threshold is {own['nms_threshold']}. Export it with other ones, or with --tunable."
            )
        return {}

    def stream(self, pictures: Any, on_error: Callable[[ZooError], None] | None = None) -> Iterator[Result]:
        waiting: list[Waiting] = []
        for picture in each_picture(pictures):
            try:
                waiting.append(_read(picture))
            except ZooError as error:
                if on_error is None:
                    raise
                on_error(error)
            if self._is_time_to_run(waiting):
                yield from self._results(waiting)
                waiting = []
        yield from self._results(waiting)

    def _is_time_to_run(self, waiting: list[Waiting]) -> bool:
        if len(waiting) >= WAITING_PICTURES or sum(each.image.nbytes for each in waiting) > WAITING_BYTES:
            return True
        return len(waiting) == self.batch_size and len({each.image.shape for each in waiting}) == 1

    def _results(self, waiting: list[Waiting]) -> Iterator[Result]:
        """In order. Each picture runs together with the next ones of its size."""
        preset = self.contract.preset
        sizes = [preset.size or (each.image.shape[0], each.image.shape[1]) for each in waiting]
        done: dict[int, Result] = {}
        for turn, size in enumerate(sizes):
            if turn not in done:
                most = preset.batch or max(1, min(self.batch_size, BATCH_PIXELS // (size[0] * size[1])))
                members = [index for index in range(turn, len(sizes)) if sizes[index] == size][:most]
                results = self._run([waiting[index] for index in members], size)
                done.update(zip(members, results, strict=True))
            yield done.pop(turn)

    def _run(self, batch: list[Waiting], size: Size) -> list[Result]:
        images = [letterboxed(each.image, size) for each in batch]
        while len(images) < (self.contract.preset.batch or 0):
            images.append(images[0])
        outputs = self.engine({"images": np.stack(images), **self.thresholds})
        return [self._result(one_picture(outputs, row), each, size) for row, each in enumerate(batch)]

    def _result(self, found: Arrays, source: Waiting, canvas_size: Size) -> Result:
        card = self.contract.card
        size = source.image.shape[0], source.image.shape[1]
        drawing_threshold = card.recommended_threshold if self.score_threshold is None else self.score_threshold
        result = result_from(mapped_back(found, size, canvas_size), size, card, source.picture, drawing_threshold)
        return result.above(self.score_threshold) if self.score_threshold else result


def _read(picture: Picture) -> Waiting:
    image = read_image(picture)
    if isinstance(picture, str | os.PathLike):
        return Waiting(picture, image)
    image = image.copy()  # a video's reader may fill the same buffer again
    return Waiting(image, image)
