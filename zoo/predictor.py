"""Images in, results out, for any variant of a model."""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, overload

from .engine_choice import open_engine
from .errors import ZooError
from .inference.batch_runner import BatchRunner
from .inference.engine import Options
from .inference.result import Result
from .media.sources import is_single_image
from .registry.checks import Count, checked

_LAST_REBUILT: dict[tuple[int, str], "Predictor"] = {}


class Arguments(NamedTuple):
    """What a Predictor was made with."""

    identity: str
    model: Any
    keywords: dict[str, Any]


class Predictor:
    """Runs a catalogue name, a checkpoint, an exported file, `hf://owner/repo` or an eager model on images.

    `score_threshold` drops weaker detections. In an exported file that is not tunable it can only be raised, and
    `nms_threshold` is fixed. `runtime` is "onnxruntime", "openvino", "opencv" or "torch"; a .tflite, .pte or
    .mlpackage file has its own. `providers` and `session_options` go to the runtime, and `device` to OpenVINO or torch.
    TorchScript and .pt2 files are programs, so one from `hf://`
    needs `trust=True`. A name or a checkpoint also takes the keywords of `create_model`, such as `weights`, `config`
    and `min_size`.

    With `tile`, a large image is also looked at in overlapping tiles of that side. By default that is as in training,
    and 0 means none. `classes` names those to keep. `pixel_range` is the black and white of images of more than 8
    bits, such as (0, 4095), for a model of photos.
    A model whose layers were reset and not trained since is refused, unless `allow_untrained` is set.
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
        engine = open_engine(model, options, trust, overrides)
        self._runner = BatchRunner(engine, batch_size, score_threshold, nms_threshold, tile, classes, pixel_range)
        keywords: dict[str, Any] = {key: _portable(value) for key, value in overrides.items()}
        keywords |= vars(options) | {"batch_size": batch_size, "trust": trust, "tile": tile, "classes": classes}
        keywords["pixel_range"] = pixel_range
        self._arguments = Arguments(uuid.uuid4().hex, _portable(model), keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        # A runtime's session cannot be pickled, so another process makes its own from the same arguments.
        if not isinstance(self._arguments.keywords["session_options"], dict | None):
            raise ZooError("A Predictor with session_options cannot be pickled. Make one in each process.")
        return _rebuilt, (self._arguments,)

    @property
    def label_names(self) -> list[str]:
        """Gives the name of each label. The first is the background."""
        return list(self._runner.contract.card.labels.names)

    @property
    def metadata(self) -> dict[str, Any]:
        """Gives the description inside the file, in today's format."""
        return self._runner.contract.to_dict()

    @overload
    def __call__(self, pictures: list[Any] | tuple[Any, ...]) -> list[Result]: ...
    @overload
    def __call__(self, pictures: Any) -> Any: ...
    def __call__(self, pictures: Any) -> Any:
        """Gives a Result for a path, encoded bytes, a Pillow image or an RGB array.

        A list, a folder, a glob pattern, a video or a stacked array gives a list of them.
        """
        results = list(self.stream(pictures))
        return results[0] if is_single_image(pictures, self._runner.transform) else results

    def stream(
        self, pictures: Any, on_error: Callable[[ZooError], None] | None = None, *, every: int = 1
    ) -> Iterator[Result]:
        """Yield the results in order, with only a few images in memory.

        Args:
            pictures: Anything that a call accepts, or a generator of such things.
            on_error: Gets the error of each image that cannot be read or run, and the other images go on.
            every: Use every N-th frame of each video or file of pages, and every N-th of the single images.
        """
        return self._runner.stream(pictures, on_error, every)


def _portable(value: Any) -> Any:
    """Gives a file's path in a form that another process, in another folder, can open."""
    if not isinstance(value, str | os.PathLike):
        return value
    path = Path(value)
    is_package = path.is_dir() and path.suffix  # a folder without a suffix may share a model's name by chance
    return path.absolute() if path.is_file() or is_package else value


def _rebuilt(arguments: Arguments) -> Predictor:
    # A pool sends the predictor again with each task, so a process keeps the last one that it made.
    key = os.getpid(), arguments.identity
    predictor = _LAST_REBUILT.get(key) or Predictor(arguments.model, **arguments.keywords)
    _LAST_REBUILT.clear()
    _LAST_REBUILT[key] = predictor
    return predictor
