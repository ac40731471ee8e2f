"""Pictures in, results out, for any variant of a model."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from PIL import Image

from ..errors import ZooError
from ..opening import open_engine
from .engines import Arrays, Options
from .images import Picture, each_picture, is_one_picture, read_image
from .result import Result

WAITING_PICTURES, WAITING_BYTES = 64, 400_000_000  # held back while looking for others of the same size
BATCH_PIXELS = 16_000_000
PADDING = (124, 116, 104)  # ImageNet's mean, which the models see as zero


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
        asked = {"score_threshold": score_threshold, "nms_threshold": nms_threshold}
        given = {name: value for name, value in asked.items() if value is not None}
        for name, value in given.items():
            if not 0 <= value <= 1:
                raise ZooError(f"{name} must be from 0 to 1, not {value}.")
        if batch_size < 1 or (threads is not None and threads < 1):
            raise ZooError("batch_size and threads must be 1 or more.")
        self._engine = open_engine(model, Options(runtime, threads, device, providers, session_options), trust)
        contract = self._contract = self._engine.contract
        self._batch_size, self._score_threshold, own = (
            contract.preset.batch or batch_size,
            score_threshold,
            contract.thresholds,
        )
        self._thresholds = {name: np.array(value, np.float32) for name, value in (own | given).items()}
        if not contract.preset.tunable:
            self._thresholds = {}
            if given.get("score_threshold", 1) < own["score_threshold"] or nms_threshold not in (
                None,
                own["nms_threshold"],
            ):
                raise ZooError(
                    f"This file's score threshold is {own['score_threshold']}, which can only be raised, and its NMS "
                    f"threshold is {own['nms_threshold']}. Export it with other ones, or with --tunable."
                )

    @property
    def label_names(self) -> list[str]:
        """What each label means; the first is the background."""
        return list(self._contract.card.labels.names)

    @property
    def metadata(self) -> dict[str, Any]:
        """The description inside the file."""
        return self._contract.to_dict()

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
        waiting: list[tuple[Picture, np.ndarray]] = []
        for picture in each_picture(pictures):
            try:
                image = read_image(picture)
                if not isinstance(picture, str | os.PathLike):  # a video's reader may fill the same buffer again
                    picture = image = image.copy()
                waiting.append((picture, image))
            except ZooError as error:
                if on_error is None:
                    raise
                on_error(error)
            full = len(waiting) >= WAITING_PICTURES or sum(image.nbytes for _, image in waiting) > WAITING_BYTES
            if full or (len(waiting) == self._batch_size and len({image.shape for _, image in waiting}) == 1):
                yield from self._results(waiting)
                waiting = []
        yield from self._results(waiting)

    def _results(self, waiting: list[tuple[Picture, np.ndarray]]) -> Iterator[Result]:
        preset = self._contract.preset
        groups: dict[tuple[int, ...], list[int]] = {}
        for i, (_, image) in enumerate(waiting):
            groups.setdefault(preset.size or image.shape[:2], []).append(i)
        done: dict[int, Result] = {}
        for turn in range(len(waiting)):
            if turn not in done:
                height, width = size = preset.size or waiting[turn][1].shape[:2]
                count = preset.batch or max(1, min(self._batch_size, BATCH_PIXELS // (height * width)))
                members, groups[size] = groups[size][:count], groups[size][count:]
                images = [_letterboxed(waiting[i][1], height, width) for i in members]
                images += images[:1] * ((preset.batch or 0) - len(images))
                outputs = self._engine({"images": np.stack(images), **self._thresholds})
                done |= {i: self._result(outputs, row, *waiting[i]) for row, i in enumerate(members)}
            yield done.pop(turn)

    def _result(self, outputs: Arrays, row: int, picture: Picture, image: np.ndarray) -> Result:
        count, size, card = outputs["num_detections"][row], (image.shape[0], image.shape[1]), self._contract.card
        found = {name: outputs[name][row, :count].copy() for name in outputs if name != "num_detections"}
        if self._contract.preset.size not in (None, size):
            found = _mapped_back(found, size, _fitted(size, *self._contract.preset.size or size))
        drawn = card.recommended_threshold if self._score_threshold is None else self._score_threshold
        arrays = (found["boxes"], found["scores"], found["labels"], found.get("masks"), found.get("keypoints"))
        result = Result(*arrays, size, card.labels, picture, drawn)
        return result.above(self._score_threshold) if self._score_threshold else result


def _fitted(size: tuple[int, ...], height: int, width: int) -> tuple[int, int]:
    scale = min(height / size[0], width / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _letterboxed(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """The picture, scaled to fit, in the top left corner of a canvas."""
    if image.shape[:2] == (height, width):
        return image
    canvas = Image.new("RGB", (width, height), PADDING)
    canvas.paste(Image.fromarray(image).resize(_fitted(image.shape, height, width)[::-1], Image.Resampling.BILINEAR))
    return np.asarray(canvas)


def _mapped_back(found: Arrays, size: tuple[int, int], fitted: tuple[int, int]) -> Arrays:
    """From a letterboxed canvas to the picture. Whatever lies in the padding is cut off."""
    limit = np.array(size[::-1], np.float32)
    scale = limit / np.array(fitted[::-1], np.float32)
    found = {name: values[(found["boxes"][:, :2] * scale < limit).all(1)] for name, values in found.items()}
    whole = found["boxes"] * np.tile(scale, 2)
    found["boxes"] = np.minimum(whole, np.tile(limit, 2))
    if "keypoints" in found:
        found["keypoints"][..., :2] = np.minimum(found["keypoints"][..., :2] * scale, limit)
    if (masks := found.get("masks")) is not None and masks.dtype == bool:
        rows, columns = (((np.arange(n) + 0.5) * m / n).astype(int) for n, m in zip(size, fitted, strict=True))
        found["masks"] = masks[:, rows[:, None], columns]
    elif masks is not None:  # a mask spans its box, so it is cut with it
        shares = (found["boxes"][:, 2:] - whole[:, :2]) / (whole[:, 2:] - whole[:, :2]) * masks.shape[-1]
        for i in np.flatnonzero((found["boxes"] != whole).any(1)):
            part = 0, 0, float(shares[i, 0]), float(shares[i, 1])
            masks[i] = np.asarray(Image.fromarray(masks[i]).resize(masks.shape[1:], Image.Resampling.BILINEAR, part))
    return found
