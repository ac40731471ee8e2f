"""The examples that use other packages, each run as a user would run it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ASTRONAUT, CAMERA, ROOT, linux_only, small_file

import zoo
from zoo.data import load_dataset

pytestmark = pytest.mark.further_environment


def example(name, *arguments, **env):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def boxes_in(document):
    assert document["detections"]
    return [round(value, 1) for each in document["detections"] for value in each["box"]]


@linux_only
def test_ray_data_on_a_local_cluster_gives_what_one_process_gives(tmp_path):
    (tmp_path / "in").mkdir()
    for number, source in enumerate([ASTRONAUT, CAMERA] * 3):
        shutil.copy(source, tmp_path / f"in/{number}.jpg")
    (tmp_path / "in/broken.jpg").write_text("text")
    with tempfile.TemporaryDirectory() as short_path:  # its sockets' paths must be short
        local = {"RAY_TMPDIR": short_path, "RAY_ADDRESS": "local", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        example("ray_data.py", small_file(), tmp_path / "in", tmp_path / "out", **local)
    rows = [json.loads(line) for path in (tmp_path / "out").iterdir() for line in path.read_text().splitlines()]
    assert len(rows) == 7 and [Path(row["path"]).name for row in rows if row["error"]] == ["broken.jpg"]
    predictor = zoo.Predictor(small_file())
    for row in (row for row in rows if not row["error"]):
        assert boxes_in(json.loads(row["result"])) == pytest.approx(
            boxes_in(predictor(row["path"]).to_dict()), abs=0.11
        )


def test_the_notebook_goes_from_labelled_images_to_their_areas_and_an_onnx_file(tmp_path):
    import nbformat
    import pandas
    from nbclient import NotebookClient

    shutil.copy(ROOT / "examples/draw_shapes.py", tmp_path)
    notebook = nbformat.read(ROOT / "examples/areas.ipynb", 4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / "executed.ipynb")

    shown = [cell.outputs[-1].data for cell in notebook.cells if cell.cell_type == "code" and cell.outputs]
    checked, trained, evaluated, result, *_, boxes = shown
    assert all("<table" in data["text/html"] for data in (checked, trained, evaluated))
    assert "<img" in checked["text/html"] and "<img" in trained["text/html"] and result["image/jpeg"]
    assert boxes["text/plain"].count("[") == 1 + 3  # an array with a row for each of the image's three objects

    records = load_dataset(tmp_path / "out/shapes").splits["val"]
    true_areas = [int(record.mask(index).sum()) for record in records for index in range(len(record.labels))]
    table = pandas.read_csv(tmp_path / "out/areas.csv")
    assert len(table) == pytest.approx(len(true_areas), abs=1)
    assert table.mask_area.mean() == pytest.approx(sum(true_areas) / len(true_areas), rel=0.1)
    assert table.mask_area_in_units.tolist() == pytest.approx((table.mask_area * 0.5**2).tolist())
