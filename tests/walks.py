"""A clip in which the astronaut crosses the middle of the image, from left to right."""

import av
import numpy as np
from support import photo

FRAMES = 8
MIDDLE = "160,0,160,180"


def walking(number):
    image = np.full((180, 320, 3), 128, np.uint8)
    left = 20 * number
    image[:, left : left + 180] = photo(180, 180)
    return image


def write_walk(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": "12", "preset": "veryfast"}, width=320, height=180)
        for number in range(FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(walking(number), format="rgb24")))
        container.mux(stream.encode())
    return path
