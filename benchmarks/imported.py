"""Times imported models against their own projects' predictors, which `make peers` installs.

PYTHONPATH=tests:tests/peers python benchmarks/imported.py ENVIRONMENTS SHARED [PROJECT ...]
"""

import json
import sys
import tempfile
import timeit
import warnings
from pathlib import Path
from statistics import median

import numpy as np
from cases import AERIAL_SIZE, HEIGHT, WIDTH
from compare import checkpoint_in, prepare, run_theirs
from printing import print_table
from support import photo

import zoo

CASES = [
    ("detectron2", "faster_r50"),
    ("detectron2", "mask_r50"),
    ("mmdetection", "faster_r50"),
    ("mmrotate", "oriented"),
    ("mmrotate", "faster"),
    ("mmrotate0", "oriented"),
    ("mmrotate0", "faster"),
]


def row(environments: Path, work: Path, project: str, case: str) -> list[object]:
    """They cannot share a process, so one runs right after the other. Each one's first call is left out."""
    image = photo(*AERIAL_SIZE) if project.startswith("mmrotate") else photo(HEIGHT, WIDTH)
    np.savez(work / "pictures.npz", pictures=[image])
    folder = run_theirs(environments, work, project, f"time-{case}")
    theirs = median(json.loads((folder / "seconds.json").read_bytes())[1:])
    predictor = zoo.Predictor(checkpoint_in(folder), runtime="onnxruntime")

    their_threshold = predictor.metadata["spec"]["box_score_thresh"]

    def detect() -> int:
        result = predictor(image, score_threshold=their_threshold)
        assert len(result)
        if result.masks is not None:
            result.pasted_masks()
        return len(result)

    count = detect()
    ours = median(timeit.repeat(detect, number=1, repeat=3))
    return [project, case, f"{1000 * theirs:.0f} → {1000 * ours:.0f}", f"{theirs / ours:.2f}×", count]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    environments, shared = map(Path, sys.argv[1:3])
    chosen = [(project, case) for project, case in CASES if project in sys.argv[3:]] or CASES
    with tempfile.TemporaryDirectory() as work:
        prepare(Path(work), shared)
        rows = (row(environments, Path(work), *case) for case in chosen)
        print_table(
            "Milliseconds, theirs → ours in ONNX Runtime", ["", "", "time", "times as fast", "detections"], rows
        )
