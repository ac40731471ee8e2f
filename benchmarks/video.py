"""The rate of `predict` on a video, against the model's own on frames that are already decoded.

python benchmarks/video.py [FRAMES]
"""

import sys
import tempfile
import time
from pathlib import Path

from predictors import every_detection
from printing import print_table

from zoo.cli import main

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from clips import read_clip, write_clip

MODEL = "maskrcnn_resnet18_fpn_lite"
SIZE = (720, 1280)


def compare(frames: int, folder: Path) -> None:
    """The two take turns. The command's time includes opening the model."""
    clip = write_clip(folder / "clip.mp4", [number / 25 for number in range(frames)], SIZE)
    decoded = [image for _, image in read_clip(clip)]
    predictor = every_detection(MODEL)
    predictor(decoded[:4])
    alone = whole = 0.0
    for half in (decoded[: frames // 2], decoded[frames // 2 :]):
        began = time.perf_counter()
        predictor(half)
        alone += time.perf_counter() - began
        if not whole:
            began = time.perf_counter()
            main(["predict", MODEL, str(clip), "-o", str(folder / "out")])
            whole = time.perf_counter() - began
    row = [f"{frames / alone:.2f}", f"{frames / whole:.2f}", f"{alone / whole:.0%}"]
    print_table("Frames a second", ["The model alone", "The command", "Share"], [row])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        compare(int(sys.argv[1]) if sys.argv[1:] else 120, Path(name))
