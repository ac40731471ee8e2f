"""How long each format and layout of labels takes to load, at one size and at ten times that.

python benchmarks/readers.py [IMAGES]
"""

import sys
import tempfile
import time
from pathlib import Path

from printing import print_table

from zoo.data import load_dataset

TESTS = Path(__file__).parents[1] / "tests"
sys.path += [str(TESTS), str(Path(TESTS, "data"))]


def seconds_to_load(layout: str, count: int) -> float:
    from label_writers import WRITERS, random_scenes

    with tempfile.TemporaryDirectory() as folder:
        WRITERS[layout](Path(folder), random_scenes(0, count))
        start = time.process_time()
        dataset = load_dataset(folder)
        seconds = time.process_time() - start
    assert len(dataset.records) == count
    return seconds


def main(count: int) -> None:
    from label_writers import WRITERS

    rows = []
    for layout in WRITERS:
        seconds_to_load(layout, 2)  # for the imports
        small, large = seconds_to_load(layout, count), seconds_to_load(layout, 10 * count)
        rows.append([layout, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"])
    print_table("Processor seconds to load", ["Layout", f"{count} images", f"{10 * count} images", "Ratio"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
