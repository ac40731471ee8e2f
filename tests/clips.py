"""Small videos, as cameras and phones write them."""

from fractions import Fraction

import av
import numpy as np
from support import photo

TICK = Fraction(1, 600)


def moving(number, height=120, width=160):
    """The astronaut, four pixels further to the right in each frame."""
    return np.roll(photo(height, width), 4 * number, axis=1)


def write_clip(path, times, size=(120, 160), rotation=0, options=None):
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream("libx264", 25, {"crf": "12", "preset": "veryfast"})
        stream.pix_fmt = "yuv444p"  # which also takes odd sizes
        stream.height, stream.width = size[::-1] if rotation % 180 else size
        stream.time_base = stream.codec_context.time_base = TICK
        if rotation:
            stream.set_display_rotation(rotation)
        for number, time in enumerate(times):
            stored = np.ascontiguousarray(np.rot90(moving(number, *size), -rotation // 90))
            frame = av.VideoFrame.from_ndarray(stored, format="rgb24")
            frame.pts, frame.time_base = round(time / TICK), TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_stored(path, pixels, codec="libx264", format=None, prepare=None, **frame_tags):
    """Three equal frames, whose pixels are stored as they are given. `prepare` tags the stream."""
    is_deep = pixels.dtype == np.uint16
    with av.open(str(path), "w", format) as container:
        stream = container.add_stream(codec, 25, {"crf": "10"} if codec == "libx264" else {})
        stream.pix_fmt = "yuv420p10le" if is_deep else "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.height, stream.width = pixels.shape[:2]
        stream.bit_rate = 4_000_000
        for name, value in frame_tags.items():
            setattr(stream.codec_context, name, value)
        if prepare:
            prepare(stream)
        for _ in range(3):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb48le" if is_deep else "rgb24")
            colours = frame_tags.get("colorspace")
            container.mux(stream.encode(frame.reformat(format=stream.pix_fmt, dst_colorspace=colours)))
        container.mux(stream.encode())
    return path


def read_clip(path):
    """Each frame's time and pixels."""
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
