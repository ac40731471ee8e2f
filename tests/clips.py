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


def read_clip(path):
    """Each frame's time and pixels."""
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
