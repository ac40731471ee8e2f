"""Writing drawn frames as an MP4 at their source's times."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from ..files import atomic, naming

TIME_BASE = Fraction(1, 90_000)
# With no latency each frame is on the disk at once, and the encoder leaves the cores to the model.
ENCODER_OPTIONS = {"preset": "superfast", "tune": "zerolatency", "crf": "20", "threads": "1"}
BT709 = 1  # FFmpeg's number for the colours of HD video


class AnnotatedVideo:
    """An MP4 writer. Frames first go to a draft in NUT, which unlike MP4 can be read wherever it was cut off."""

    def __init__(self, draft: Path, kept_frames: int = 0) -> None:
        """Start a video, or continue after the first `kept_frames` of an earlier draft."""
        self.draft = draft
        self.container: Any = None
        self.stream: Any = None
        self.last_duration = Fraction(1, 25)
        self.start = Fraction(0)  # the source's time at which the video begins
        self.converter = VideoReformatter()  # a frame's own would be set up anew each time
        if kept_frames:
            earlier = draft.replace(draft.with_suffix(".earlier"))
            for frame in islice(readable_frames(earlier), kept_frames):
                self._encode(frame, frame.pts * frame.time_base)
            earlier.unlink()

    def add(self, pixels: np.ndarray, time: Fraction, duration: Fraction) -> None:
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:  # H.264 in yuv420p, which all players read, needs even sides
            pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], mode="edge")
        self.last_duration = duration
        frame = av.VideoFrame.from_numpy_buffer(pixels, format="rgb24")
        self._encode(
            self.converter.reformat(frame, format="yuv420p", dst_colorspace=Colorspace.ITU709), time - self.start
        )

    def _encode(self, frame: Any, time: Fraction) -> None:
        if self.container is None:
            options = {"flush_packets": "1", "write_index": "0"}  # an index would grow in memory
            self.container = av.open(str(self.draft.absolute()), "w", "nut", container_options=options)
            rate = (1 / self.last_duration).limit_denominator(1001)
            self.stream = self.container.add_stream(
                "libx264", rate, ENCODER_OPTIONS, width=frame.width, height=frame.height
            )
            self.stream.time_base = self.stream.codec_context.time_base = TIME_BASE
            self.stream.codec_context.colorspace = BT709
        frame.time_base = TIME_BASE
        frame.pts = round(time / TIME_BASE)
        with naming(self.draft):
            self.container.mux(self.stream.encode(frame))

    def finish(self, target: Path) -> None:
        """Write the MP4. The draft stays, for a run that resumes."""
        if self.container is None:
            return
        with naming(self.draft):
            self.container.mux(self.stream.encode())
            self.container.close()
        with atomic(target) as path:
            self._copy_to_mp4(path)

    def recover(self, target: Path) -> None:
        """Write the MP4 from the draft that a killed run left, if any of it can be read."""
        if next(readable_frames(self.draft), None) is not None:
            with atomic(target) as path:
                self._copy_to_mp4(path)

    def discard(self) -> None:
        """Remove the draft, and write no MP4."""
        if self.container is not None:
            with suppress(av.FFmpegError):
                self.container.close()
        self.draft.unlink(missing_ok=True)

    def _copy_to_mp4(self, path: Path) -> None:
        options = {"movflags": "faststart"}  # so that a browser can play it while it loads
        with (
            av.open(str(self.draft.absolute())) as source,
            av.open(str(path.absolute()), "w", "mp4", options) as mp4,
        ):
            stream = mp4.add_stream_from_template(source.streams.video[0])
            stream.time_base = TIME_BASE
            for packet in source.demux():
                if packet.size:
                    packet.duration = round(self.last_duration / packet.time_base)  # it matters for the last one
                    packet.stream = stream
                    mp4.mux(packet)


def readable_frames(draft: Path) -> Iterator[Any]:
    """Yield a draft's frames up to the first damaged one."""
    with suppress(av.FFmpegError, IndexError), av.open(str(draft.absolute()), format="nut") as container:
        for frame in container.decode(video=0):
            if frame.is_corrupt:
                return
            yield frame
