"""The bounds on proposals and detections: they follow each other, and none cuts a result in silence."""

import warnings

import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, CAMERA, LITE, MINI, SMALL, photo

import zoo
from zoo.registry.bounds import bounds_of
from zoo.resolving.resolve import resolve

PRE, POST, DETECTIONS = "rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test", "box_detections_per_img"
SIDE = 96  # of each person's photo
AT_ITS_SIZE = {"min_size": 4 * SIDE, "max_size": 4 * SIDE}


def crowd(rows, columns):
    return np.tile(photo(SIDE, SIDE), (rows, columns, 1))


def people(result):
    return len(result.above(0.6))


@pytest.mark.full
def test_raising_the_maximum_of_detections_is_enough_to_find_600_people():
    predictor = zoo.Predictor(LITE["faster"], min_size=24 * SIDE, max_size=25 * SIDE, box_detections_per_img=1000)
    with warnings.catch_warnings(action="error"):
        result = predictor(crowd(24, 25))
    assert people(result) == pytest.approx(600, abs=6) and not result.overflow


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({DETECTIONS: 1000}, {DETECTIONS: 1000, PRE: 10_000, POST: 5000}),
        ({DETECTIONS: 1000, POST: 300}, {DETECTIONS: 1000, PRE: 10_000, POST: 300}),
        ({DETECTIONS: 1000, PRE: 700, POST: None}, {DETECTIONS: 1000, PRE: 700, POST: 5000}),
        ({DETECTIONS: 100}, {DETECTIONS: 100, PRE: 500, POST: 300}),
        ({DETECTIONS: 20}, {DETECTIONS: 20, PRE: 500, POST: 300}),
    ],
)
def test_proposals_follow_a_raised_maximum_unless_they_are_set(settings, expected):
    assert bounds_of(resolve(LITE["faster"], **settings).metadata.spec) == expected


@pytest.mark.parametrize("runtime", ["onnxruntime", "torch"])
@pytest.mark.parametrize(
    ("key", "bound", "words"),
    [
        (DETECTIONS, 10, f"has reached the maximum of 10 detections.*Raise {DETECTIONS}"),
        (POST, 10, f"is too crowded for {POST} = 10, .*Raise {POST} to 500"),
        (PRE, 4, f"is too crowded for {PRE} = 4, .*Raise {PRE} to 1000"),
    ],
)
def test_a_bound_that_cuts_a_result_is_reported_for_each_such_image(tmp_path, runtime, key, bound, words):
    empty = np.zeros_like(crowd(4, 4))
    for name, pixels in {"a": crowd(4, 4), "b": empty, "c": crowd(4, 4)}.items():
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    predictor = zoo.Predictor(MINI["faster"], runtime=runtime, **AT_ITS_SIZE, **{key: bound})
    with pytest.warns(UserWarning, match=rf"[ac]\.png {words}") as notes:
        results = predictor(tmp_path)
    assert len(notes) == 2 and [result.overflow for result in results] == [True, False, True]
    assert 0 < people(results[0]) < 16 and results[0].to_coco()[0]["overflow"]


def test_a_torch_file_reports_its_proposals_running_out(tmp_path):
    zoo.export_model(
        zoo.create_model(MINI["faster"], **AT_ITS_SIZE, **{POST: 10}, skipped_levels=1),
        path := tmp_path / "a.pt",
        size=(4 * SIDE,) * 2,
        batch=1,
    )
    with pytest.warns(UserWarning, match=f"{POST} = 10"):
        result = zoo.Predictor(path)(crowd(4, 4))
    assert result.overflow and 0 < people(result) < 16


@pytest.mark.full
def test_a_crowded_tile_is_reported_and_a_crowded_whole_whose_tiles_have_room_is_not():
    image = crowd(5, 5)
    settings = {"min_size": 3 * SIDE, "max_size": 3 * SIDE, "tile": 3 * SIDE}
    with pytest.warns(UserWarning, match="maximum of 4 detections"):
        assert zoo.Predictor(LITE["faster"], **settings, box_detections_per_img=4)(image).overflow

    roomy = {"min_size": 5 * SIDE, "max_size": 5 * SIDE, DETECTIONS: 20}
    with pytest.warns(UserWarning, match="maximum of 20 detections"):
        assert zoo.Predictor(LITE["faster"], **roomy)(image).overflow
    with warnings.catch_warnings(action="error"):
        result = zoo.Predictor(LITE["faster"], **roomy, tile=3 * SIDE)(image)
    assert not result.overflow and people(result) > 20


@pytest.mark.parametrize("threshold", [None, 0.05])
def test_ordinary_photos_are_not_reported(threshold):
    with warnings.catch_warnings(action="error"):
        results = zoo.Predictor(LITE["faster"], score_threshold=threshold, **SMALL)([ASTRONAUT, CAMERA])
    assert all(len(result) and not result.overflow for result in results)
