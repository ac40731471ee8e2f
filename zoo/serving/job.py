"""The work of one request, in steps that block: decoding a page, running the model, and encoding the answer."""

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any

from fastapi import HTTPException

from ..display import data_url
from ..errors import ZooError
from ..inference.batch_runner import BatchRunner
from ..inference.result import Result
from ..media.image_files import MAX_JPEG_SIDE
from ..media.video import Frame
from .image_checks import checked_page_count
from .limits import Limits
from .schema import DetectQuery
from .thread_warnings import collecting_warnings
from .uploads import Upload

PREVIEW_SIDE = 1600
JPEG_QUALITY = 90


class Job:
    """Turn an upload into the file `answer`. Call `open`, then `decode`, `detect` and `encode` for each page.

    The steps may run in different threads, one after the other. Each lets go of what the next does not need.
    """

    def __init__(
        self, upload: Upload, query: DetectQuery, runner: BatchRunner, limits: Limits, answer: IO[bytes]
    ) -> None:
        self.upload = upload
        self.query = query
        self.runner = runner
        self.limits = limits
        self.answer = answer
        self.page_count = 0
        self.warnings: list[str] = []  # of the current page
        self._length = 0
        self._frames: Iterator[Frame] = iter(())
        self._frame: Frame | None = None
        self._result: Result | None = None

    @property
    def media_type(self) -> str:
        return "application/json" if self.query.format == "json" else f"image/{self.query.format}"

    def run(self, step: Callable[[], None]) -> None:
        """Run a step, collect its warnings, and turn its complaint about the image into an `HTTPException`."""
        try:
            with collecting_warnings(self.warnings):
                return step()
        except HTTPException as error:
            refusal = HTTPException(error.status_code, error.detail)
        except ZooError as error:
            cause = str(error).removeprefix(f"{self._length} bytes: ")
            refusal = HTTPException(422, f"{self.upload.name or 'The upload'}: {cause}")
        # Raised anew and out here, since the first traceback would keep the upload alive until a garbage collection.
        raise refusal

    def open(self) -> None:
        """Read the upload and check its headers."""
        content = self.upload.file.read()
        self.upload.file.close()
        self._length = len(content)
        self.page_count = _reading(lambda: checked_page_count(content, self.runner.transform, self.limits))
        if self.page_count > 1 and self.query.format != "json":
            raise HTTPException(
                422,
                f"The file has {self.page_count} pages, and a drawing shows one. Send one page, or ask for "
                "preview=true instead of a format.",
            )
        self._frames = self.runner.frames(content, every=1)

    def decode(self) -> None:
        self._frame = _reading(lambda: next(self._frames))
        if self._frame.number == self.page_count - 1:
            self._frames = iter(())  # frees the upload, and the decoder's copy of the pixels

    def detect(self) -> None:
        (self._result,) = self.runner.stream(self._frame)
        self._frame = None

    def encode(self) -> None:
        result, self._result = self._result, None
        assert result is not None
        if self.query.format != "json":
            self._write_drawing(result)
            return
        text = json.dumps(self._document(result), separators=(",", ":"), allow_nan=False)
        if self.page_count > 1:
            before = "," if result.frame else "["
            after = "]" if result.frame == self.page_count - 1 else ""
            text = before + text + after
        self.answer.write(text.encode())
        self.warnings.clear()

    def close(self) -> None:
        """Free the pixels of a job that ended early."""
        self._frames, self._frame, self._result = iter(()), None, None

    def _document(self, result: Result) -> dict[str, Any]:
        with_polygons = self.query.masks == "polygons"
        document = (result if with_polygons else replace(result, masks=None)).to_dict()
        document["file_name"] = self.upload.name
        if self.page_count == 1:
            del document["frame"], document["time"]
        if self.query.masks == "rle" and result.masks is not None:
            for detection, row in zip(document["detections"], result.to_coco(), strict=True):
                detection["segmentation"] = row["segmentation"]
        if self.query.preview:
            document["preview"] = _preview(result)
        if self.warnings:
            document["warnings"] = self.warnings
        return document

    def _write_drawing(self, result: Result) -> None:
        if self.query.format == "jpeg" and max(result.image_size) > MAX_JPEG_SIDE:
            raise HTTPException(422, f"A JPEG has at most {MAX_JPEG_SIDE:,} pixels a side. Ask for format=png.")
        # Pillow would ask a spooled file for its descriptor, which moves it to the disk.
        drawing = io.BytesIO()
        result.draw().save(drawing, self.query.format, quality=JPEG_QUALITY, compress_level=1)
        self.answer.write(drawing.getbuffer())


def _reading(read: Callable[[], Any]) -> Any:
    """Call a reader, and blame the file for whatever goes wrong."""
    try:
        return read()
    except (ZooError, HTTPException):
        raise
    except Exception as error:  # the decoders' errors share no other base
        raise ZooError(f"the image is damaged ({type(error).__name__}).") from None


def _preview(result: Result) -> str:
    """Return a small copy of the drawing, as a data URL."""
    drawing = result.draw()
    drawing.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    file = io.BytesIO()
    drawing.save(file, "jpeg", quality=JPEG_QUALITY)
    return data_url(file.getvalue(), "image/jpeg")
