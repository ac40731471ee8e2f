"""Running an engine on a stream of images, in batches of one size."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError, first_line, unknown
from ..media.channels import read_channels
from ..media.images import ImageSource
from ..media.large_images import Pixels, open_image, range_note_for
from ..media.sources import each_source, frames_in, has_frames, is_single_image
from ..media.value_ranges import with_pixel_range
from ..media.video import Frame
from ..registry.labels import Labels
from ..registry.outputs import Size
from . import tiles
from .engine import Arrays, Engine, detections_in_row, scalars
from .letterbox import letterboxed, mapped_back
from .reached_bounds import bounds_note, reached_bounds
from .result import Result, result_from
from .tile_merging import merged

# Held back while looking for others of the same size:
WAITING_BATCHES = 3
WAITING_VALUES = 250_000_000
BATCH_PIXELS = 16_000_000
MAX_RUN = 52_000_000  # pixels
MAX_SHRINKING = 4  # beyond it, tiles are suggested

OnError = Callable[[ZooError], None] | None


class LoadedImage(NamedTuple):
    source: ImageSource | Frame  # what its Result keeps, to draw on
    image: Pixels


class Found(NamedTuple):
    detections: Arrays
    overflow: int  # an edge file's output of that name
    reached: frozenset[str]  # the bounds on proposals and detections that may have cut the result


class BatchRunner:
    def __init__(
        self,
        engine: Engine,
        batch_size: int = 4,
        score_threshold: float | None = None,
        nms_threshold: float | None = None,
        tile: int | None = None,
        classes: Sequence[str] | str | None = None,
        pixel_range: Sequence[float] | None = None,
    ) -> None:
        tile = (engine.contract.card.tile if tile is None else tile) or None
        if tile is not None and (not isinstance(tile, int) or tile < tiles.MIN_TILE):
            raise ZooError(f"tile is a side in pixels, and must be {tiles.MIN_TILE} or more, not {tile!r}.")
        self.engine = engine
        self.contract = engine.contract
        self.head_outputs = self.contract.card.spec.head_outputs
        self.transform = with_pixel_range(self.contract.card.spec.transform, pixel_range)
        self.batch_size = self.contract.preset.batch or batch_size
        self.score_threshold = score_threshold
        self.thresholds = self._threshold_inputs(score_threshold, nms_threshold)
        self.tile = tile
        self.kept_labels = None if classes is None else _labels_named(classes, self.contract.card.labels)
        self.has_suggested_tiles = False
        self.has_noted_bands = False
        self.last_out_of_range: str | None = None  # the file, so that its pages get one note

    @property
    def drawing_threshold(self) -> float:
        return self.contract.card.recommended_threshold if self.score_threshold is None else self.score_threshold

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

    def stream(self, images: Any, on_error: OnError = None, every: int = 1) -> Iterator[Result]:
        """Yield the results in order. `Predictor.stream` describes the arguments."""
        if every < 1:
            raise ZooError("every must be 1 or more.")
        waiting: list[LoadedImage] = []
        still_numbers = count()
        for source in _sources(images, on_error):
            for each in self._read(source, every, still_numbers, on_error):
                waiting.append(each)
                del each  # so that a large image is freed before the next is read
                if self._is_time_to_run(waiting):
                    results = self._results(waiting, on_error)
                    waiting = []
                    # A tiled image's pixels are freed before its result is drawn.
                    yield from list(results) if self.tile else results
        yield from self._results(waiting, on_error)

    def frames(self, source: Any, every: int, start: int = 0) -> Iterator[Frame]:
        """Yields a video's frames or a file's pages, as `stream` takes them."""
        return frames_in(source, self.transform, every, start, self._note_spare_bands)

    def _read(self, source: Any, every: int, still_numbers: Iterator[int], on_error: OnError) -> Iterator[LoadedImage]:
        """Yield each `every`-th frame of a video, or a single image if it is an `every`-th one."""
        with _reporting(source, on_error):
            if has_frames(source, self.transform):
                for frame in self.frames(source, every):
                    yield LoadedImage(frame, read_channels(frame.image, self.transform))
            elif next(still_numbers) % every == 0:
                yield self._loaded(source)

    def _loaded(self, source: Any) -> LoadedImage:
        if isinstance(source, Frame):
            return LoadedImage(source, read_channels(source.image, self.transform))
        if isinstance(source, str | os.PathLike | bytes):
            read = open_image if self.tile else read_channels
            return LoadedImage(source, read(source, self.transform, self._note_spare_bands))
        # A camera may fill the same buffer again.
        image = read_channels(source, self.transform, self._note_spare_bands).copy()
        return LoadedImage(image, image)

    def _is_time_to_run(self, waiting: list[LoadedImage]) -> bool:
        if self.tile or len(waiting) >= WAITING_BATCHES * self.batch_size:
            return True
        if sum(math.prod(each.image.shape) for each in waiting) > WAITING_VALUES:
            return True
        return len(waiting) == self.batch_size and len({each.image.shape for each in waiting}) == 1

    def _results(self, waiting: list[LoadedImage], on_error: OnError) -> Iterator[Result]:
        images: list[Any] = [each.image for each in waiting]
        detections = map(self._detect_in_tiles, images) if self.tile else self._detect(images)
        for turn, each in enumerate(waiting):
            try:
                found = next(detections)
            except Exception:
                if len(waiting) == 1:
                    with _reporting(each.source, on_error):
                        raise
                else:  # any image of its batch may be the cause, so each of the rest runs alone
                    for alone in waiting[turn:]:
                        yield from self._results([alone], on_error)
                return
            yield self._result(found, each)

    def _detect(self, images: list[np.ndarray]) -> Iterator[Found]:
        """Yields each image's detections in order. An image runs together with the next ones of its size."""
        preset = self.contract.preset
        sizes = [preset.size or _size_to_run(image) for image in images]
        done: dict[int, Found] = {}
        for turn, size in enumerate(sizes):
            if turn not in done:
                max_count = preset.batch or max(1, min(self.batch_size, BATCH_PIXELS // (size[0] * size[1])))
                members = [index for index in range(turn, len(sizes)) if sizes[index] == size][:max_count]
                done.update(zip(members, self._run([images[index] for index in members], size), strict=True))
            yield done.pop(turn)

    def _run(self, images: list[np.ndarray], size: Size) -> list[Found]:
        batch = [letterboxed(image, size, self.transform) for image in images]
        while len(batch) < (self.contract.preset.batch or 0):
            batch.append(batch[0])
        outputs = self.engine({"images": np.stack(batch), **self.thresholds})
        overflows = outputs.get("overflow", np.zeros(len(batch), int))
        found = []
        for row, image in enumerate(images):
            detections = mapped_back(detections_in_row(outputs, row), self.head_outputs, _size_of(image), size)
            reached = reached_bounds(detections["scores"], self.contract.card, self.drawing_threshold)
            found.append(Found(detections, int(overflows[row]), reached))
        return found

    def _note_spare_bands(self, bands: int) -> None:
        if not self.has_noted_bands:
            self.has_noted_bands = True
            warnings.warn(
                f"An image has {bands} bands, and the model takes three. Its first three are used.", stacklevel=2
            )

    def _detect_in_tiles(self, image: Pixels) -> Found:
        assert self.tile is not None
        boxes = tiles.tiles_of(*_size_of(image), self.tile)
        if len(boxes) == 1:
            return next(self._detect([image[:, :]]))
        spec = self.contract.card.spec
        scale = spec.transform.scale_for(*_size_of(image))
        views = chain(tiles.views_with_data(image, boxes), [tiles.whole_of(image, scale)])
        found, seen, reached = [], [], []
        overflow = 0
        while batch := list(islice(views, self.batch_size)):
            for each, view in zip(self._detect([view.image for view in batch]), batch, strict=True):
                found.append(tiles.in_image(each.detections, self.head_outputs, view))
                seen.append(view.box)
                reached.append(each.reached)
                overflow |= each.overflow
        in_tiles = frozenset().union(*reached[:-1])  # what the whole view has no room for, the tiles have shown
        return Found(merged(found, self.head_outputs, seen, scale, spec.box.class_agnostic_nms), overflow, in_tiles)

    def _result(self, found: Found, loaded: LoadedImage) -> Result:
        size = _size_of(loaded.image)
        result = result_from(found.detections, size, self.contract.card, loaded.source, self.drawing_threshold)
        name = _name_of(loaded.source) or "An image"
        if found.overflow:
            warnings.warn(f"{name}: {self.contract.passed_bounds(found.overflow)}.", stacklevel=2)
        if found.reached:
            warnings.warn(f"{name} {bounds_note(found.reached, self.contract.card.spec)}", stacklevel=2)
        result = replace(result, overflow=bool(found.overflow or found.reached))
        result = replace(result, _transform=self.transform)
        is_noted = bool(result.frame) and name == self.last_out_of_range
        if not is_noted and (note := range_note_for(loaded.image, self.transform)):
            self.last_out_of_range = name
            warnings.warn(f"{name}: {note}", stacklevel=2)
        if self.tile:
            result = replace(result, _view=2 * self.tile)
        self._suggest_tiles(size)
        if self.kept_labels is not None:
            result = result[np.isin(result.labels, self.kept_labels)]
        return result.above(self.score_threshold) if self.score_threshold else result

    def _suggest_tiles(self, size: Size) -> None:
        """Warn once if the closest view that the model gets of an image, whole or in tiles, is shrunk too far."""
        height, width = (min(side, self.tile or side) for side in size)
        shrinking = 1 / self.transform.scale_for(height, width)
        if shrinking > MAX_SHRINKING and not self.has_suggested_tiles:
            self.has_suggested_tiles = True
            view = "An image" if (height, width) == size else "A tile"
            tiles = "smaller tiles" if self.tile else "tiles"
            side = self.transform.min_size[-1]
            warnings.warn(
                f"{view} of {width}×{height} is shrunk {shrinking:.1f} times for this model, so "
                f"small objects are missed. To look at it in {tiles}, pass --tile {side} or tile={side}.",
                stacklevel=2,
            )


def _sources(images: Any, on_error: OnError) -> Iterator[Any]:
    """Yield what `each_source` does, and go on after an entry of a list that names no images."""
    is_one_entry = is_single_image(images) or isinstance(images, str | bytes | bytearray) or hasattr(images, "detach")
    if isinstance(images, Iterable) and not is_one_entry:
        for entry in images:
            yield from _sources(entry, on_error)
    else:
        with _reporting(images, on_error):
            yield from each_source(images)


@contextmanager
def _reporting(source: Any, on_error: OnError) -> Iterator[None]:
    """Give a failure the name of its image, and pass it to `on_error` if there is one."""
    try:
        yield
    except Warning:  # the caller has asked for warnings to be raised
        raise
    except Exception as error:  # decoders and runtimes share no other base
        is_ours = isinstance(error, ZooError)
        if on_error is None and not is_ours:
            raise
        cause = str(error) if is_ours else f"{type(error).__name__}: {first_line(error)}"
        name = _name_of(source)
        is_named = name is None or cause.startswith((name, str(Path(name))))
        named = ZooError(cause if is_named else f"{name}: {cause}")
        if on_error is None:
            raise named from None
        on_error(named)


def _name_of(source: Any) -> str | None:
    """Return the path of an image's file or a frame's video, if it has one."""
    file = source.path if isinstance(source, Frame) else source
    return os.fspath(file) if isinstance(file, str | os.PathLike) else None


def _size_of(image: Pixels) -> Size:
    return image.shape[0], image.shape[1]


def _size_to_run(image: np.ndarray) -> Size:
    # A graph makes floats of the whole image before it resizes it, so a huge one is shrunk first.
    height, width = _size_of(image)
    if height * width <= MAX_RUN:
        return height, width
    scale = math.sqrt(BATCH_PIXELS / (height * width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def _labels_named(classes: Sequence[str] | str, labels: Labels) -> list[int]:
    wanted = [classes] if isinstance(classes, str) else list(classes)
    for name in wanted:
        if name not in labels.names[1:]:
            raise unknown("class", name, labels.names[1:])
    return [label for label, name in enumerate(labels.names) if name in wanted]
