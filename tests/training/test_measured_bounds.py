"""The bounds that a run measures with its trained model."""

import json

import numpy as np
import pytest
from PIL import Image
from support import MINI, photo

import zoo
from zoo.data import load_dataset
from zoo.registry.bounds import bounds_of
from zoo.resolving.resolve import resolve
from zoo.training import run
from zoo.training.measured_bounds import measured_bounds

PRE, POST = "rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test"
SIDE, ROWS = 96, 4
SIZE = {"min_size": ROWS * SIDE, "max_size": ROWS * SIDE}
CROWD = np.tile(photo(SIDE, SIDE), (ROWS, ROWS, 1))

pytestmark = pytest.mark.usefixtures("no_curves")


def write_crowd(folder, margin=0):
    """Write 16 people, model-labelled, after a margin at the left and the top."""
    folder.mkdir()
    pixels = np.pad(CROWD, ((margin, 0), (margin, 0), (0, 0)))
    Image.fromarray(pixels).save(folder / "a.png")
    boxes = zoo.Predictor(MINI["faster"], score_threshold=0.6, **SIZE)(CROWD).boxes.tolist()
    assert len(boxes) == ROWS**2
    objects = [
        {"id": number, "image_id": 1, "category_id": 1, "bbox": [x1 + margin, y1 + margin, x2 - x1, y2 - y1]}
        for number, (x1, y1, x2, y2) in enumerate(boxes)
    ]
    images = [{"id": 1, "file_name": "a.png", "height": len(pixels), "width": len(pixels)}]
    document = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "person"}]}
    (folder / "labels.json").write_text(json.dumps(document))
    return folder


@pytest.mark.parametrize("tile", [0, ROWS * SIDE])
def test_bounds_are_widened_until_every_object_is_found_and_the_users_own_stay(tmp_path, tile):
    records = load_dataset(write_crowd(tmp_path / "data", margin=tile)).records
    narrow = resolve(MINI["faster"], **SIZE, **{PRE: 8, POST: 6})
    bounds = measured_bounds(narrow, records, tile, fixed=())
    assert bounds == {PRE: 200, POST: 100}
    result = zoo.Predictor(MINI["faster"], score_threshold=0.6, **SIZE, **bounds)(CROWD)
    assert len(result) == ROWS**2 and not result.overflow
    assert measured_bounds(narrow, records, tile, fixed=[POST]).keys() <= {PRE}
    assert measured_bounds(resolve(MINI["faster"], **SIZE), records, tile, fixed=()) == {}


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*too crowded")
def test_both_files_of_a_run_carry_the_measured_bounds(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "bounds_for_data", lambda *_: {POST: 6})  # a first guess that is too low
    data, val = write_crowd(tmp_path / "data"), write_crowd(tmp_path / "val", margin=1)
    zoo.train(MINI["faster"], data, tmp_path / "run", val=val, epochs=1, lr=1e-7, **SIZE, **{PRE: 150})
    for name in ("best.safetensors", "best.onnx"):
        predictor = zoo.Predictor(tmp_path / "run" / name)
        bounds = bounds_of(predictor._runner.contract.metadata.spec)
        assert bounds[PRE] == 150 and bounds[POST] >= 100 and len(predictor(CROWD).above(0.5)) == ROWS**2


def test_a_run_that_raised_the_maximum_resumes_without_naming_it_again(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "finish", lambda record, *_: bounds_of(record.metadata.spec))
    data, val = write_crowd(tmp_path / "data"), write_crowd(tmp_path / "val", margin=1)
    arguments = MINI["faster"], data, tmp_path / "run"
    first = zoo.train(*arguments, val=val, epochs=1, box_detections_per_img=120, **SIZE)
    assert first[PRE] == 1200 and zoo.train(*arguments, val=val, resume=True) == first
