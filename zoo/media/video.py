"""The frames of a video, upright and with their times, through PyAV."""

import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError, require
from ..text import plural
from .hdr import HLG, PQ, tone_mapped
from .image_files import MAX_PIXELS

SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".3gp", ".flv", ".ogv"}
SUFFIXES |= {".ts", ".mts", ".m2ts", ".asf", ".vob", ".mod", ".tod", ".3g2", ".f4v", ".qt", ".divx", ".mxf", ".dv"}
SUFFIXES |= {".h264", ".264", ".h265", ".265", ".hevc", ".m1v", ".m2v", ".mjpeg", ".mjpg", ".y4m", ".ivf", ".dav"}
# FFmpeg tells a file's format by its content, and some formats are lists of other files and addresses to open.
FORMATS = (
    "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,mxf,dv,dhav,ivf,yuv4mpegpipe,h264,hevc,mpegvideo,m4v,mjpeg,jpeg_pipe"
)
OPEN_OPTIONS = {"format_whitelist": FORMATS}
BT2020 = 9  # FFmpeg's number for those primary colours
DEFAULT_RATE = 25
MISSING_SECONDS = 0.5  # a video that ends this much before it said it would is cut short


@dataclass(frozen=True, eq=False)
class Frame:
    """A video's frame, or a page of an image file, which has no times."""

    image: np.ndarray
    path: Path | None
    number: int  # counted from 0, with the skipped ones
    time: Fraction | None = None  # seconds from the first frame
    duration: Fraction | None = None  # until the next one that is not skipped
    address: str | None = None  # the name of its camera or URL, in place of a path
    is_live: bool = False


def is_video(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and Path(value).suffix.lower() in SUFFIXES and not Path(value).is_dir()


def frames_of(path: Path, every: int = 1, start: int = 0) -> Iterator[Frame]:
    """Yield every `every`-th frame from the number `start` on. The next one is decoded while the caller works."""
    frames = _decoded(path, every, start)
    with ThreadPoolExecutor(1) as decoder:
        pending = decoder.submit(next, frames, None)
        while (frame := pending.result()) is not None:
            pending = decoder.submit(next, frames, None)
            yield frame


def count_frames(path: Path) -> int:
    """Return the number of frames that the header states, or 0 if it states none."""
    with open_video(path) as container:
        stream = container.streams.video[0]
        seconds = (container.duration or 0) / 1e6
        return stream.frames or round(seconds * (stream.average_rate or 0))


def open_video(path: Path) -> Any:
    require(f"The video {path}", "video", "av")
    import av

    try:
        container = av.open(os.fspath(path.absolute()), options=OPEN_OPTIONS, metadata_errors="ignore")
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}.") from None
    except av.FFmpegError:
        raise ZooError(f"{path}: not a video, or cut off before its index, which an MP4 keeps at its end.") from None
    if not container.streams.video:
        container.close()
        raise ZooError(f"{path}: holds no video stream.")
    return container


def _decoded(path: Path, every: int, start: int) -> Iterator[Frame]:
    with open_video(path) as container:
        from av.video.reformatter import VideoReformatter

        converter = VideoReformatter()  # a frame's own would be set up anew each time
        stream = container.streams.video[0]
        time = duration = Fraction(0)
        number = -1
        errors: list[str] = []
        frames = with_times(_readable_frames(container, stream, errors), stream)
        for number, (frame, time, duration) in enumerate(frames):
            if number % every == 0 and number >= start:
                pixels = displayed_pixels(frame, stream.sample_aspect_ratio, converter, path)
                yield Frame(pixels, path, number, time, duration * every)
        if number < 0:
            cause = f" ({errors[0]})" if errors else ""
            raise ZooError(f"{path}: none of its frames can be decoded{cause}.")
        if errors or is_cut_short(container, stream, time + duration):
            frames_read = plural(number + 1, "frame")
            warnings.warn(f"{path}: the video is damaged or cut short. Only {frames_read} could be read.", stacklevel=1)


def with_times(frames: Iterator[Any], stream: Any) -> Iterator[tuple[Any, Fraction, Fraction]]:
    """Yield each of a stream's frames with its seconds since the first, and its duration."""
    interval = 1 / Fraction(stream.average_rate or DEFAULT_RATE)
    first_timestamp = None
    time = duration = Fraction(0)
    for frame in frames:
        timestamp = time + duration if frame.pts is None else frame.pts * stream.time_base
        if first_timestamp is None:
            first_timestamp = timestamp
        elapsed = timestamp - first_timestamp
        time = elapsed if elapsed > time else time + duration  # timestamps may jump back
        duration = (frame.duration or 0) * stream.time_base or interval
        yield frame, time, duration


def is_cut_short(container: Any, stream: Any, end: Fraction) -> bool:
    """Return whether frames that stop at `end` seconds fall short of the length that the header states."""
    return _header_seconds(container, stream) - end > MISSING_SECONDS


def _readable_frames(container: Any, stream: Any, errors: list[str]) -> Iterator[Any]:
    """Yield the frames, skipping damaged packets. FFmpeg's messages are appended to `errors`."""
    import av

    try:
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
            except av.FFmpegError as error:
                errors.append(str(error.strerror))
    except av.FFmpegError as error:
        errors.append(str(error.strerror))


def _header_seconds(container: Any, stream: Any) -> float:
    """Return the video's length as its header states it, or 0 if that is unknown."""
    # The container's own length may be that of its sound.
    if stream.duration:
        return stream.duration * stream.time_base
    return 0 if container.streams.audio else (container.duration or 0) / 1e6


def displayed_pixels(frame: Any, pixel_aspect: Fraction | None, converter: Any, name: Path | str) -> np.ndarray:
    """Return the frame as a player shows it: with square pixels, in ordinary colours, and upright."""
    width = max(1, round(frame.width * (pixel_aspect or 1)))
    if width * frame.height > MAX_PIXELS:
        raise ZooError(f"{name}: its frames are over the limit of {MAX_PIXELS // 10**6} megapixels.")
    if frame.color_trc in (PQ, HLG):
        signal = converter.reformat(frame, width, format="rgb48le").to_ndarray()
        pixels = tone_mapped(signal, frame.color_trc, frame.color_primaries == BT2020)
    else:
        pixels = converter.reformat(frame, width, format="rgb24").to_ndarray()
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        pixels = _transformed(pixels, np.frombuffer(matrix, np.int32))
    return np.ascontiguousarray(pixels)


def _transformed(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    # A display matrix shows the pixel x, y at ax + cy, bx + dy. So it can mirror as well as rotate.
    a, b, c, d = matrix[[0, 1, 3, 4]].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    row_step = -1 if d < 0 else 1
    column_step = -1 if a < 0 else 1
    return pixels[::row_step, ::column_step]
