"""Running an engine on a stream of images, in batches of one size."""

import copy
import math
import os
import warnings
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError, unknown
from ..media.addresses import Address
from ..media.channels import read_channels
from ..media.images import ImageSource
from ..media.large_images import Pixels, open_image, value_range_warning_for
from ..media.sources import frames_in, has_frames
from ..media.value_ranges import with_pixel_range
from ..media.video import Frame
from ..media.web import open_address
from ..registry.labels import Labels
from ..registry.outputs import Size
from . import tiles
from .engine import Arrays, Engine, detections_in_row, scalars
from .inputs import PAUSE, OnError, flatten_sources, name_of, reporting_errors
from .letterbox import letterbox, undo_letterbox
from .reached_bounds import bounds_warning, reached_bounds
from .result import Result, result_from
from .tile_merging import merged
from .tracking import Tracker

# Limits on the images that are held back while others of the same size are looked for:
MAX_PENDING_BATCHES = 3
MAX_PENDING_VALUES = 250_000_000
MAX_BATCH_PIXELS = 16_000_000
MAX_INPUT_PIXELS = 52_000_000  # a larger image is downscaled before it is run
MAX_DOWNSCALE = 4  # beyond it, tiles are suggested


class LoadedImage(NamedTuple):
    source: ImageSource | Frame  # what its Result keeps, to draw on
    image: Pixels


class ImageOutputs(NamedTuple):
    detections: Arrays
    overflow: int  # an edge file's output of that name
    reached_bounds: frozenset[str]  # the bounds on proposals and detections that may have cut the result


class BatchRunner:
    """Read images, run an engine on them in batches or tiles, and build Results.

    `Predictor` documents the arguments. Here, no `score_threshold` means every detection.
    """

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
        if tile is None:
            tile = engine.contract.metadata.tile
        tile = tile or None  # 0 turns off the model's own tiling
        if tile is not None and (not isinstance(tile, int) or tile < tiles.MIN_TILE):
            raise ZooError(f"tile is a side in pixels, and must be {tiles.MIN_TILE} or more, not {tile!r}.")
        self.engine = engine
        self.contract = engine.contract
        self.head_outputs = self.contract.metadata.spec.head_outputs
        self.transform = with_pixel_range(self.contract.metadata.spec.transform, pixel_range)
        self.batch_size = self.contract.preset.batch or batch_size
        self.score_threshold = score_threshold
        self.nms_threshold = nms_threshold
        self.tile = tile
        self.thresholds = self._threshold_inputs()
        self.kept_labels = None if classes is None else _labels_named(classes, self.contract.metadata.labels)
        self.warned_of: set[str] = set()  # shared with the copies that `with_threshold` makes
        self.last_out_of_range: str | None = None  # the file, so that its pages get one warning
        self.tracker: Tracker | None = None

    @property
    def drawing_threshold(self) -> float:
        return self.contract.metadata.recommended_threshold if self.score_threshold is None else self.score_threshold

    def without_weak_detections(self) -> "BatchRunner":
        """Return a runner of the same engine that keeps only what reaches `drawing_threshold`."""
        runner = self.with_threshold(max(self.drawing_threshold, self.contract.thresholds["score_threshold"]))
        runner.score_threshold = self.drawing_threshold  # merging tiles can lower a score below the model's own limit
        return runner

    def with_threshold(self, score_threshold: float | None) -> "BatchRunner":
        """Return a runner of the same engine with another score threshold."""
        runner = copy.copy(self)
        runner.score_threshold = score_threshold
        runner.thresholds = runner._threshold_inputs()
        return runner

    def with_tracking(self, first_id: int = 1) -> "BatchRunner":
        """Return a runner with a tracker of its own, which also sees weak detections that the results do not keep."""
        start_score = min(self.drawing_threshold, self.contract.metadata.recommended_threshold)
        runner = copy.copy(self)
        runner.tracker = Tracker(self.drawing_threshold, start_score, first_id)
        weak_score = max(runner.tracker.weak_score, self.contract.thresholds["score_threshold"])
        if self.score_threshold is not None and weak_score < self.score_threshold:
            runner.thresholds = self.with_threshold(weak_score).thresholds
        return runner

    def _threshold_inputs(self) -> Arrays:
        """Return the thresholds to run the engine with. Refuse those that its graph cannot follow."""
        built_in_score, built_in_nms = (self.contract.thresholds[key] for key in ("score_threshold", "nms_threshold"))
        score = built_in_score if self.score_threshold is None else self.score_threshold
        nms = built_in_nms if self.nms_threshold is None else self.nms_threshold
        if not self.contract.preset.tunable and (score < built_in_score or nms != built_in_nms):
            raise ZooError(
                f"This file's score threshold is {built_in_score}, which can only be raised, and its NMS threshold is "
                f"{built_in_nms}. Export it with other ones, or with --tunable (tunable=True in Python). For a name or "
                "a checkpoint, give the threshold when you create the Predictor."
            )
        if score > built_in_score:
            # A graph keeps scores > its threshold, and a Result those >= its own. Weak pieces help to merge tiles.
            just_below = np.nextafter(np.float32(score), np.float32(0))
            score = built_in_score if self.tile else float(just_below)
        return scalars({"score_threshold": score, "nms_threshold": nms})

    def stream(
        self,
        images: Any,
        on_error: OnError = None,
        every: int = 1,
        duration: float = math.inf,
        batch_generators: bool = True,
    ) -> Generator[Result, None, None]:
        """Yield the results in order. `Predictor.stream` describes the arguments.

        Without `batch_generators`, whatever a generator yields is run before it is asked for more.
        """
        if every < 1:
            raise ZooError("every must be 1 or more.")
        pending: list[LoadedImage] = []
        still_counter = count()
        for source in flatten_sources(images, on_error, batch_generators):
            if source is PAUSE or isinstance(source, Address):
                yield from self._results(pending, on_error)
                pending = []
            if source is PAUSE:
                continue
            for loaded in self._read(source, every, duration, still_counter, on_error):
                pending.append(loaded)
                del loaded  # so that a large image is freed before the next is read
                if self._is_time_to_run(pending):
                    results = self._results(pending, on_error)
                    pending = []
                    # A tiled image's pixels are freed before its result is drawn.
                    yield from list(results) if self.tile else results
        yield from self._results(pending, on_error)

    def frames(
        self, source: Any, every: int, start: int = 0, duration: float = math.inf
    ) -> Generator[Frame, None, None]:
        """Yield a video's or a stream's frames, or a file's pages, in the form that `stream` accepts."""
        yield from frames_in(source, self.transform, every, start, self._warn_of_extra_bands, duration)

    def _read(
        self, source: Any, every: int, duration: float, still_counter: Iterator[int], on_error: OnError
    ) -> Iterator[LoadedImage]:
        """Yield each `every`-th frame of a video, or a single image if it is an `every`-th one.

        `still_counter` numbers the single images, across all sources.
        """
        with reporting_errors(source, on_error):
            if isinstance(source, Address):
                source = open_address(source)
            if has_frames(source, self.transform):
                for frame in self.frames(source, every, duration=duration):
                    yield LoadedImage(frame, read_channels(frame.image, self.transform))
            elif next(still_counter) % every == 0:
                yield self._load(source)

    def _load(self, source: Any) -> LoadedImage:
        """Read one image. With tiles, a large file is only opened, and each tile is read when it is run."""
        if isinstance(source, Frame):
            return LoadedImage(source, read_channels(source.image, self.transform))
        if isinstance(source, str | os.PathLike | bytes):
            read = open_image if self.tile else read_channels
            return LoadedImage(source, read(source, self.transform, self._warn_of_extra_bands))
        # A camera may fill the same buffer again.
        image = read_channels(source, self.transform, self._warn_of_extra_bands).copy()
        return LoadedImage(image, image)

    def _is_time_to_run(self, pending: list[LoadedImage]) -> bool:
        """Return whether the pending images make a full batch of one size, or no more may be held back."""
        newest = pending[-1].source
        is_live = isinstance(newest, Frame) and newest.is_live
        if is_live or self.tile or len(pending) >= MAX_PENDING_BATCHES * self.batch_size:
            return True
        shapes = [loaded.image.shape for loaded in pending]
        if sum(map(math.prod, shapes)) > MAX_PENDING_VALUES:
            return True
        return len(pending) == self.batch_size and len(set(shapes)) == 1

    def _results(self, pending: list[LoadedImage], on_error: OnError) -> Iterator[Result]:
        """Run the pending images and yield their results in order. After a failure, find the image that caused it."""
        images: list[Any] = [loaded.image for loaded in pending]
        all_outputs = map(self._detect_in_tiles, images) if self.tile else self._detect(images)
        for index, loaded in enumerate(pending):
            try:
                outputs = next(all_outputs)
            except Exception:
                if len(pending) == 1:
                    with reporting_errors(loaded.source, on_error):
                        raise
                else:  # any image of its batch may be the cause, so each of the rest runs alone
                    for remaining in pending[index:]:
                        yield from self._results([remaining], on_error)
                return
            yield self._result(outputs, loaded)

    def _detect(self, images: list[np.ndarray]) -> Iterator[ImageOutputs]:
        """Yield each image's outputs in order. An image is batched with the next ones of its size."""
        preset = self.contract.preset
        sizes = [preset.size or _input_size(image) for image in images]
        done: dict[int, ImageOutputs] = {}
        for index, size in enumerate(sizes):
            if index not in done:
                images_that_fit = MAX_BATCH_PIXELS // math.prod(size)
                max_count = preset.batch or max(1, min(self.batch_size, images_that_fit))
                same_size = [other for other in range(index, len(sizes)) if sizes[other] == size]
                members = same_size[:max_count]
                batch = [images[member] for member in members]
                done.update(zip(members, self._run(batch, size), strict=True))
            yield done.pop(index)

    def _run(self, images: list[np.ndarray], size: Size) -> list[ImageOutputs]:
        """Letterbox images to `size` and run them as one batch, padded if the engine's batch size is fixed."""
        batch = [letterbox(image, size, self.transform) for image in images]
        while len(batch) < (self.contract.preset.batch or 0):
            batch.append(batch[0])
        outputs = self.engine({"images": np.stack(batch), **self.thresholds})
        overflows = outputs.get("overflow", np.zeros(len(batch), int))
        per_image = []
        for row, image in enumerate(images):
            detections = detections_in_row(outputs, row)
            detections = undo_letterbox(detections, self.head_outputs, _size_of(image), size)
            reached = reached_bounds(detections["scores"], self.contract.metadata, self.drawing_threshold)
            per_image.append(ImageOutputs(detections, int(overflows[row]), reached))
        return per_image

    def _warn_of_extra_bands(self, bands: int) -> None:
        if "bands" not in self.warned_of:
            self.warned_of.add("bands")
            warnings.warn(
                f"An image has {bands} bands, and the model reads three. Its first three are used.", stacklevel=2
            )

    def _detect_in_tiles(self, image: Pixels) -> ImageOutputs:
        """Run the tiles and the downscaled whole image, and merge their detections."""
        assert self.tile is not None
        boxes = tiles.tile_boxes(*_size_of(image), self.tile)
        if len(boxes) == 1:
            return next(self._detect([image[:, :]]))  # slicing reads a LargeImage into an array
        spec = self.contract.metadata.spec
        scale = spec.transform.scale_for(*_size_of(image))
        views = chain(tiles.views_with_data(image, boxes), [tiles.whole_view(image, scale)])
        per_view, view_boxes, reached = [], [], []
        overflow = 0
        while batch := list(islice(views, self.batch_size)):
            images = [view.image for view in batch]
            for outputs, view in zip(self._detect(images), batch, strict=True):
                per_view.append(tiles.to_image_coordinates(outputs.detections, self.head_outputs, view))
                view_boxes.append(view.box)
                reached.append(outputs.reached_bounds)
                overflow |= outputs.overflow
        reached_in_tiles = frozenset().union(*reached[:-1])  # the tiles show what the whole view has no room for
        detections = merged(per_view, self.head_outputs, view_boxes, scale, spec.box.class_agnostic_nms)
        return ImageOutputs(detections, overflow, reached_in_tiles)

    def _result(self, outputs: ImageOutputs, loaded: LoadedImage) -> Result:
        """Build an image's Result, filter it by class and score, and warn of what may have spoilt it."""
        size = _size_of(loaded.image)
        result = result_from(outputs.detections, size, self.contract.metadata, loaded.source, self.drawing_threshold)
        name = name_of(loaded.source) or "An image"
        if outputs.overflow:
            warnings.warn(f"{name}: {self.contract.exceeded_bounds(outputs.overflow)}.", stacklevel=2)
        if outputs.reached_bounds:
            message = bounds_warning(outputs.reached_bounds, self.contract.metadata.spec)
            warnings.warn(f"{name} {message}", stacklevel=2)
        result = replace(result, overflow=bool(outputs.overflow or outputs.reached_bounds), _transform=self.transform)
        has_warned = bool(result.frame) and name == self.last_out_of_range
        if not has_warned and (range_warning := value_range_warning_for(loaded.image, self.transform)):
            self.last_out_of_range = name
            warnings.warn(f"{name}: {range_warning}", stacklevel=2)
        if self.tile:
            result = replace(result, _view=2 * self.tile)
        self._suggest_tiles(size)
        if self.kept_labels is not None:
            result = result[np.isin(result.labels, self.kept_labels)]
        if self.tracker:
            result = self.tracker.update(result)
        return result.above(self.score_threshold) if self.score_threshold else result

    def _suggest_tiles(self, size: Size) -> None:
        """Warn once if the model's closest view of an image, whole or in tiles, is downscaled too far."""
        height, width = (min(side, self.tile or side) for side in size)
        downscale = 1 / self.transform.scale_for(height, width)
        if downscale > MAX_DOWNSCALE and "tiles" not in self.warned_of:
            self.warned_of.add("tiles")
            view = "An image" if (height, width) == size else "A tile"
            remedy = "smaller tiles" if self.tile else "tiles"
            side = self.transform.min_size[-1]
            warnings.warn(
                f"{view} of {width}×{height} is shrunk {downscale:.1f} times for this model, so "
                f"small objects are missed. To run it in {remedy}, pass --tile {side} or tile={side}.",
                stacklevel=2,
            )


def _size_of(image: Pixels) -> Size:
    return image.shape[0], image.shape[1]


def _input_size(image: np.ndarray) -> Size:
    # A graph makes floats of the whole image before it resizes it, so a huge one is shrunk first.
    height, width = _size_of(image)
    if height * width <= MAX_INPUT_PIXELS:
        return height, width
    scale = math.sqrt(MAX_BATCH_PIXELS / (height * width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def _labels_named(classes: Sequence[str] | str, labels: Labels) -> list[int]:
    names = [classes] if isinstance(classes, str) else list(classes)
    for name in names:
        if name not in labels.names[1:]:
            raise unknown("class", name, labels.names[1:])
    return [label for label, name in enumerate(labels.names) if name in names]
