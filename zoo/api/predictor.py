"""Pictures in, results out, for any variant of a model."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

from ..errors import ZooError, installed, require
from ..formats.headers import PROGRAMS
from ..hub.bundled import is_bundled
from ..hub.hugging_face import catalogue_address
from ..hub.locate import ArchitectureFile, CatalogueModel, ModelFile, locate
from ..runtime.batching import BatchRunner
from ..runtime.engines import Engine, Options
from ..runtime.images import is_one_picture
from ..runtime.onnx_engines import check_runtime, open_onnx
from ..runtime.result import Result
from .model_files import catalogue_file


class Predictor:
    """Runs a catalogue name, a checkpoint, an exported file, `hf://owner/repo` or an eager model on pictures.

    `score_threshold` drops weaker detections; it can go below the model's own only for a tunable file, as can
    `nms_threshold` be set at all. `runtime` is "onnxruntime" or "openvino". `providers` and `session_options` go to
    the runtime, and `device` to OpenVINO or torch. TorchScript and .pt2 files are programs, so one from `hf://`
    needs `trust=True`.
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
    ) -> None:
        for name, value in (("score_threshold", score_threshold), ("nms_threshold", nms_threshold)):
            if value is not None and not 0 <= value <= 1:
                raise ZooError(f"{name} must be from 0 to 1, not {value}.")
        if batch_size < 1:
            raise ZooError("batch_size must be 1 or more.")
        engine = open_engine(model, Options(runtime, threads, device, providers, session_options), trust)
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


def open_engine(model: Any, options: Options | None = None, trust: bool = False) -> Engine:
    """Chooses the variant that runs a MODEL argument or a model."""
    options = options or Options()
    check_runtime(options.runtime)
    if options.threads is not None and options.threads < 1:
        raise ZooError("threads must be 1 or more.")
    if isinstance(model, str | os.PathLike):
        model = locate(model, "onnx", trust)
    if isinstance(model, ArchitectureFile):
        raise model.lacks_weights()
    if isinstance(model, CatalogueModel) and _runs_as_onnx(model.name, options):
        return open_onnx(catalogue_file(model.name, "onnx"), options)
    if isinstance(model, ModelFile) and model.format == "onnx":
        return open_onnx(model.path, options)

    if options.ask_for_onnx:
        raise ZooError("A runtime, providers and session options are for ONNX files. Export the model first.")
    require(f"Running {model.argument if isinstance(model, ModelFile) else 'this model'}", "torch", "torch")
    from ..build.engines import Program, open_eager

    if isinstance(model, ModelFile) and model.format in PROGRAMS:
        return Program(model.path, options)
    return open_eager(model, options)


def _runs_as_onnx(name: str, options: Options) -> bool:
    """Exporting takes a minute, so a file that is not ready is made only for those who ask for one."""
    if options.ask_for_onnx:
        return True
    if options.device not in (None, "cpu"):
        return False
    return is_bundled(name) or catalogue_address(name) is not None or not installed("torch")
