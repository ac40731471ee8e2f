"""The time and peak memory of `predict` on large TIFFs that have data everywhere: python large_image.py [SIDE ...]

The image has four bands of 16 bits. It is a gradient, with a photo of a person in every 16th tile of the file.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from printing import print_table

from zoo.media.images import read_image
from zoo.validation.probes import PHOTOS

SEGMENT = 512
OPTIONS = ["--tile", "1024", "--set", "min_size=256", "--threshold", "0.5", "--format", "coco,geojson,csv"]
OPTIONS += ["--threads", "1"]


def write_image(path: Path, side: int) -> None:
    photo = read_image(PHOTOS / "astronaut.jpg").take(range(4), axis=2, mode="wrap").astype(np.uint16) * 16
    ground = np.broadcast_to(np.arange(1500, 1500 + SEGMENT, dtype=np.uint16)[:, None, None], photo.shape)
    packed = [imagecodecs.zlib_encode(np.ascontiguousarray(each)) for each in (ground, photo)]
    count = -(-side // SEGMENT)
    tiles = (packed[row % 4 == column % 4 == 1] for row, column in np.ndindex(count, count))
    layout = {"photometric": "minisblack", "planarconfig": "contig", "tile": (SEGMENT, SEGMENT), "compression": "zlib"}
    tifffile.imwrite(path, tiles, shape=(side, side, 4), dtype="uint16", bigtiff=True, **layout)


def measured(side: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        write_image(Path(folder, "scene.tif"), side)
        began = time.perf_counter()
        command = [sys.executable, "-m", "zoo", "predict", "maskrcnn_resnet18_fpn_lite", Path(folder, "scene.tif")]
        _, status, usage = os.wait4(subprocess.Popen([*command, *OPTIONS, "-o", Path(folder, "out")]).pid, 0)
        assert status == 0
        objects = len(Path(folder, "out/results.csv").read_bytes().splitlines()) - 1
    return [side, objects, f"{time.perf_counter() - began:.0f} s", f"{usage.ru_maxrss / 1000:.0f} MB"]


if __name__ == "__main__":
    sides = [int(side) for side in sys.argv[1:]] or [15_000, 30_000]
    print_table("Large images", ["Side", "Objects", "Time", "Peak memory"], map(measured, sides))
