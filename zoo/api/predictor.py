"""Pictures in, results out, for any variant of a model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

from ..errors import ZooError
from ..runtime.batching import BatchRunner
from ..runtime.engines import Options
from ..runtime.images import is_one_picture
from ..runtime.result import Result
from .opening import open_engine


class Predictor:
    """Runs a catalogue name, a checkpoint, an exported file, `hf://owner/repo` or an eager model on pictures.

    `score_threshold` drops weaker detections. In an exported file that is not tunable it can only be raised, and
    `nms_threshold` is fixed. `runtime` is "onnxruntime" or "openvino". `providers` and `session_options` go to
    the runtime, and `device` to OpenVINO or torch. TorchScript and .pt2 files are programs, so one from `hf://`
    needs `trust=True`. A name or a checkpoint also takes the keywords of `create_model`, such as `weights`, `config`
    and `min_size`.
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
        **overrides: Any,
    ) -> None:
        for name, value in (("score_threshold", score_threshold), ("nms_threshold", nms_threshold)):
            if value is not None and not 0 <= value <= 1:
                raise ZooError(f"{name} must be from 0 to 1, not {value}.")
        if batch_size < 1:
            raise ZooError("batch_size must be 1 or more.")
        options = Options(runtime, threads, device, providers, session_options, score_threshold, nms_threshold)
        engine = open_engine(model, options, trust, overrides)
        self._runner = BatchRunner(engine, batch_size, score_threshold, nms_threshold)

    @property
    def label_names(self) -> list[str]:
        """What each label means; the first is the background."""
        return list(self._runner.contract.card.labels.names)

    @property
    def metadata(self) -> dict[str, Any]:
        """The description inside the file."""
        return self._runner.contract.to_dict()

    @overload
    def __call__(self, pictures: list[Any] | tuple[Any, ...]) -> list[Result]: ...
    @overload
    def __call__(self, pictures: Any) -> Any: ...
    def __call__(self, pictures: Any) -> Any:
        """A Result for a path, Pillow image or RGB array; a list of them for a list, a folder or a stacked array."""
        results = list(self.stream(pictures))
        return results[0] if is_one_picture(pictures) else results

    def stream(self, pictures: Any, on_error: Callable[[ZooError], None] | None = None) -> Iterator[Result]:
        """Results in order, with only a few pictures in memory. `on_error` takes an unreadable one's error."""
        return self._runner.stream(pictures, on_error)
