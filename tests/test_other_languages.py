"""The examples in C++, Node and OpenCV each give Python's detections, and draw its masks."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, ROOT, small_file

import zoo
from zoo.earlier import FileGuard
from zoo.export.sidecars import write_sidecars
from zoo.formats import read_contract

# Each example's command, and what `make test-full` makes for it.
EXAMPLES = {
    "cpp": ([ROOT / "out/cpp/detect"], ROOT / "out/cpp/detect"),
    "node": (["node", ROOT / "examples/node/detect.js"], ROOT / "examples/node/node_modules"),
    "opencv": ([sys.executable, ROOT / "examples/opencv/detect.py"], ROOT),
}


@pytest.mark.parametrize(
    "language", [*(pytest.param(each, marks=pytest.mark.further_environment) for each in ("cpp", "node")), "opencv"]
)
@pytest.mark.full
def test_an_example_agrees_with_python(language, tmp_path):
    command, needed = EXAMPLES[language]
    if not needed.exists():
        pytest.skip(f"needs `make {needed.relative_to(ROOT)}`")
    contract = read_contract(small_file())
    write_sidecars(FileGuard(small_file().parent), small_file(), contract)
    source = tmp_path / "photo.jpg"
    Image.open(ASTRONAUT).crop((0, 0, 430, 512)).save(source, quality=95, subsampling=0)
    printed = subprocess.check_output([*command, small_file(), source, tmp_path / "drawn.jpg"], text=True)

    expected = zoo.Predictor(small_file())(source).above(contract.metadata.recommended_threshold)
    rows = [line.split("\t") for line in printed.splitlines()]
    assert [row[0] for row in rows] == expected.names != []
    numbers = np.array([row[1:] for row in rows], float)
    assert numbers[:, 0] == pytest.approx(expected.scores, abs=1e-3)
    assert numbers[:, 1:5] == pytest.approx(expected.boxes, abs=0.05)
    masks = expected.pasted_masks()
    assert numbers[:, 5] == pytest.approx(masks.sum((1, 2)), rel=0.03)

    before, after = (np.asarray(Image.open(path), int) for path in (source, tmp_path / "drawn.jpg"))
    tinted = np.abs(after - before).max(2) > 20
    assert (tinted & masks.any(0)).sum() > 0.85 * (tinted | masks.any(0)).sum()
