"""Images in, results out, for any variant of a model."""

import math
import os
import uuid
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, overload

from .engine_choice import open_engine
from .errors import ZooError
from .inference.batch_runner import BatchRunner
from .inference.engine import Options
from .inference.result import Result
from .media.addresses import is_address
from .media.sources import Duration, is_single_image
from .registry.checks import Count, Share, checked
from .resolving.locate import model_folder
from .text import plural

_LAST_UNPICKLED: dict[tuple[int, str], "Predictor"] = {}


class Arguments(NamedTuple):
    """The arguments that a Predictor was created with, from which another process can rebuild it."""

    identity: str
    model: Any
    keywords: dict[str, Any]


class Predictor:
    """Run a model on images and videos, and return the detections as NumPy arrays.

    A name or a checkpoint runs in ONNX Runtime, unless you ask for another `runtime` or a GPU `device`, or its ONNX
    file would first have to be exported: then it runs in eager PyTorch. A catalogue model or an ONNX file needs no
    torch. Several threads may share one predictor.

    Args:
        model: A catalogue name, the path of a run's or published folder, of a checkpoint or of an exported file,
            `hf://owner/repo`, or a PyTorch model.
        score_threshold: The lowest score to return. The default is the model's recommended threshold, at which
            `rcnn-zoo predict` counts and draws, or else any `box_score_thresh` that you pass. Pass 0.05 for the weak
            detections too, which AP needs. An exported file that is not tunable cannot go below the
            threshold that it was exported with, usually 0.05.
        nms_threshold: The IoU above which the weaker of two boxes is dropped. In an exported file that is not
            tunable, it is fixed.
        batch_size: The most images that run together. Only images of equal size share a batch, and a batch is kept
            to 16 megapixels.
        threads: The number of CPU threads. By default the runtime chooses.
        runtime: "onnxruntime", "openvino", "opencv" or "torch". A .tflite, .pte or .mlpackage file has its own.
        device: For torch, "cpu", "cuda", "cuda:N", "mps", or "auto" for the best one that starts. For OpenVINO, one
            of its own device names.
        providers: ONNX Runtime's execution providers, such as `["CUDAExecutionProvider"]`. With these or with
            `session_options`, the file runs as it is, without being optimised for the CPU.
        session_options: An `onnxruntime.SessionOptions`, or for OpenVINO a dict of properties.
        trust: Allow a TorchScript or .pt2 file from `hf://`. Such a file can run any code.
        tile: Also run a large image in overlapping tiles of this side, in pixels, and merge the detections. The
            default is the side that the model was trained with, if any, and 0 means no tiles.
        classes: The name or names of the classes to keep. By default all are kept.
        pixel_range: The values of black and white in images of more than 8 bits, such as `(0, 4095)`, for a model
            that was trained on photos.
        allow_untrained: Run a model whose layers were reset and not trained since, which is otherwise refused.
        **overrides: For a name or a checkpoint, the keywords of `create_model`, such as `weights`, `config`,
            `labels` and `min_size`.

    Raises:
        ZooError: If the model cannot be found or loaded, an argument is invalid or does not suit this kind of
            model, or a package, device or provider is missing.

    Example:
        ```python
        import zoo

        predictor = zoo.Predictor("maskrcnn_resnet18_fpn_lite")
        result = predictor("photo.jpg")
        print(result.names, result.boxes, result.scores)
        ```
    """

    def __init__(
        self,
        model: Any,
        *,
        score_threshold: float | None = None,
        nms_threshold: float | None = None,
        batch_size: int = 4,
        threads: int | None = None,
        runtime: str | None = None,
        device: str | None = None,
        providers: Sequence[Any] | None = None,
        session_options: Any = None,
        trust: bool = False,
        tile: int | None = None,
        classes: Sequence[str] | str | None = None,
        pixel_range: tuple[float, float] | None = None,
        allow_untrained: bool = False,
        **overrides: Any,
    ) -> None:
        batch_size = checked("batch_size", batch_size, Count)
        options = Options(
            runtime, threads, device, providers, session_options, score_threshold, nms_threshold, allow_untrained
        )
        runs_as_written = bool(providers or session_options) and score_threshold is None
        engine = open_engine(model, replace(options, threshold_input=not (tile or runs_as_written)), trust, overrides)
        self._chosen_threshold = checked("score_threshold", score_threshold, Share | None)
        if score_threshold is None and overrides.get("box_score_thresh") is not None:
            self._chosen_threshold = engine.contract.thresholds["score_threshold"]
        self._runner = BatchRunner(engine, batch_size, score_threshold, nms_threshold, tile, classes, pixel_range)
        keywords: dict[str, Any] = {key: _portable(value) for key, value in overrides.items()}
        keywords |= vars(options) | {"batch_size": batch_size, "trust": trust, "tile": tile, "classes": classes}
        keywords["pixel_range"] = pixel_range
        del keywords["threshold_input"]
        self._arguments = Arguments(uuid.uuid4().hex, _portable(model), keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        # A runtime's session cannot be pickled, so another process makes its own from the same arguments.
        if not isinstance(self._arguments.keywords["session_options"], dict | None):
            raise ZooError("A Predictor with session_options cannot be pickled. Make one in each process.")
        return _unpickle, (self._arguments,)

    def __repr__(self) -> str:
        runner = self._runner
        metadata = runner.contract.metadata
        parts = [repr(metadata.display_name), plural(len(metadata.labels.names) - 1, "class", "classes")]
        parts.append(f"score_threshold={self.score_threshold}")
        if runner.tile:
            parts.append(f"tile={runner.tile}")
        runtime = getattr(runner.engine, "title", "PyTorch")
        return f"<Predictor {', '.join(parts)}, in {runtime}>"

    @property
    def score_threshold(self) -> float:
        """The lowest score that a call returns, unless it is given another.

        Example:
            ```python
            import zoo

            print(zoo.Predictor("fasterrcnn_resnet18_fpn_lite").score_threshold)  # 0.6
            ```
        """
        runner = self._runner
        if self._chosen_threshold is not None:
            return self._chosen_threshold
        return max(runner.drawing_threshold, runner.contract.thresholds["score_threshold"])

    @property
    def label_names(self) -> list[str]:
        """The class names, indexed by label. Label 0 is the background.

        Example:
            ```python
            import zoo

            print(zoo.Predictor("fasterrcnn_resnet18_fpn_lite").label_names[1])  # person
            ```
        """
        return list(self._runner.contract.metadata.labels.names)

    @property
    def metadata(self) -> dict[str, Any]:
        """The model's metadata as a dict, in the current format even for an older file.

        It includes the settings (`spec`), the `labels`, the `recommended_threshold`, the export `preset` and any
        `validation` report.

        Example:
            ```python
            import zoo

            print(zoo.Predictor("fasterrcnn_resnet18_fpn_lite").metadata["recommended_threshold"])
            ```
        """
        return self._runner.contract.to_dict()

    @overload
    def __call__(
        self, pictures: list[Any] | tuple[Any, ...], *, score_threshold: float | None = None, track: bool = False
    ) -> list[Result]: ...
    @overload
    def __call__(self, pictures: Any, *, score_threshold: float | None = None, track: bool = False) -> Any: ...
    def __call__(self, pictures: Any, *, score_threshold: float | None = None, track: bool = False) -> Any:
        """Detect the objects in one image or in many.

        Args:
            pictures: One image, as a path, an `http(s)://` address, the bytes of an image file, a Pillow image or an
                RGB array [height, width, 3]. Or many, as a list, a folder, a glob pattern, a video, a file of several
                pages or an array [batch, height, width, 3]. Only a `str` is ever read as an address.
            score_threshold: The lowest score to return from this call. The default is the predictor's.
            track: Give each object a `track_id`, as `stream` does. Tracks do not last from one call to the next.

        Returns:
            A `Result` for one image. For many, a list of them in the same order.

        Raises:
            ZooError: If an image cannot be found or read, or does not suit the model, if a source is live and so
                needs `stream`, if `track` is set for a single image, or if `score_threshold` is below the one that is
                fixed in the model's graph.

        Example:
            ```python
            import zoo

            predictor = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")
            result = predictor("photo.jpg")
            results = predictor("*.jpg")
            with_weak_detections = predictor("photo.jpg", score_threshold=0.05)
            ```
        """
        if track and is_single_image(pictures, self._runner.transform):
            raise ZooError("track=True needs a sequence of frames. Pass a video, a list, or a generator to stream().")
        results = []
        with closing(self._runner_for(score_threshold, track).stream(pictures)) as stream:
            for result in stream:
                if result._is_live:
                    raise ZooError(
                        f"{result.address}: it is live, so a list of its results would never end. Loop over "
                        "predictor.stream(address), which also takes a duration in seconds."
                    )
                results.append(result)
        if is_address(pictures):
            return results[0] if results[0].frame is None else results
        return results[0] if is_single_image(pictures, self._runner.transform) else results

    def stream(
        self,
        pictures: Any,
        on_error: Callable[[ZooError], None] | None = None,
        *,
        every: int = 1,
        score_threshold: float | None = None,
        duration: float | None = None,
        track: bool = False,
    ) -> Generator[Result, None, None]:
        """Yield each result as soon as it is ready, with only a few images in memory.

        A live source gives its newest frame each time, and is opened again if it stalls or drops. Closing the
        generator disconnects it. What your own generator yields is run before it is asked for more.

        Args:
            pictures: Anything that a call accepts, a live source such as "camera:0", an `rtsp://` address or an HTTP
                stream, or a generator of such things.
            on_error: A function that receives the `ZooError` of each image that cannot be read or run. The other
                images then go on. By default the error is raised.
            every: Use every N-th frame of each video or file of pages, and every N-th of the single images.
            score_threshold: The lowest score to return from this stream. The default is the predictor's.
            duration: End each live source or video this many seconds after its first frame.
            track: Give each object a `track_id`, which needs the `track` extra. Each video or live source is tracked
                by itself, and single images as the frames of one video. No id is given twice in one stream.

        Yields:
            A `Result` for each image or frame, in order.

        Raises:
            ZooError: If an argument is invalid, or `score_threshold` is below the one that is fixed in the model's
                graph. Without `on_error`, also if an image cannot be found or read, or does not suit the model, or
                if a stream cannot be opened or does not come back.

        Example:
            ```python
            import zoo

            predictor = zoo.Predictor("fasterrcnn_resnet18_fpn_lite")
            for result in predictor.stream("*.jpg", on_error=print):
                print(result.path, result.scores)
            ```
        """
        seconds = checked("duration", duration, Duration | None) or math.inf
        runner = self._runner_for(score_threshold, track)
        return runner.stream(pictures, on_error, every, seconds, batch_generators=False)

    def _runner_for(self, score_threshold: float | None, track: bool) -> BatchRunner:
        """Return a new runner of this engine, which the caller may change."""
        threshold = checked("score_threshold", score_threshold, Share | None)
        if threshold is None:
            threshold = self._chosen_threshold
        runner = self._runner.without_weak_detections() if threshold is None else self._runner.with_threshold(threshold)
        return runner.with_tracking() if track else runner


def _portable(value: Any) -> Any:
    """Make a file's or a model folder's path absolute, for a process in another folder. Keep other values."""
    if not isinstance(value, str | os.PathLike):
        return value
    path = Path(value)
    is_package = path.is_dir() and path.suffix  # a folder without a suffix may share a model's name by chance
    return path.absolute() if path.is_file() or is_package or model_folder(value) else value


def _unpickle(arguments: Arguments) -> Predictor:
    # A pool sends the predictor again with each task, so a process keeps the last one that it made.
    key = os.getpid(), arguments.identity
    predictor = _LAST_UNPICKLED.get(key) or Predictor(arguments.model, **arguments.keywords)
    _LAST_UNPICKLED.clear()
    _LAST_UNPICKLED[key] = predictor
    return predictor
