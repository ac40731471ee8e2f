"""Track ids in a result's other forms, and counting at a line. Neither needs the trackers library."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hand_results import result_of
from support import mini_file, refusal

import zoo
from zoo.inference import line_counter
from zoo.inference.line_counter import LineCounter
from zoo.media.video import Frame

BOXES = [[2, 20, 22, 50], [28, 20, 48, 50], [54, 20, 74, 50]]


def tracked(boxes, ids, **keywords):
    return replace(result_of(boxes, has_masks=False, **keywords), track_id=np.int64(ids).reshape(-1))


def at(x, y, track_id=1, **keywords):
    """An object of 40×40, whose margin is 4."""
    return tracked([x - 20, y - 20, x + 20, y + 20], track_id, size=(200, 200), **keywords)


def directions(counter, points, **keywords):
    return [crossing.direction for point in points for crossing in counter.update(at(*point, **keywords))]


def test_ids_follow_their_detections_into_every_form():
    result = tracked(BOXES, [7, -1, 3])
    assert result[::-1].track_id.tolist() == [3, -1, 7] and result.above(0.9).track_id.tolist() == [7]
    assert [each["track_id"] for each in result.to_dict()["detections"]] == [7, None, 3]
    assert [row["track_id"] for row in json.loads(json.dumps(result.to_coco()))] == [7, None, 3]
    assert result.to_pandas()["track_id"].fillna(0).tolist() == [7, 0, 3]
    assert result.to_supervision().tracker_id.tolist() == [7, -1, 3] and "track_id" in repr(result)
    plain = result_of(BOXES)
    assert (
        plain[0].track_id is None and "track_id" not in f"{plain.to_dict()} {plain.to_coco()} {list(plain.to_pandas())}"
    )


def test_a_track_keeps_its_colour_in_any_row_and_an_unconfirmed_one_is_grey():
    def colours(ids):
        drawing = tracked(BOXES, ids).draw(captions=False)
        return [drawing.getpixel((box[0], 40)) for box in BOXES]

    first, second = colours([7, -1, 3]), colours([3, 7, -1])
    assert first == [second[1], second[2], second[0]] and len(set(first)) == 3 and len(set(first[1])) == 1


@pytest.mark.parametrize("line", [(100, 50, 100, 150), (100, 150, 100, 50)])
@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(80, 100), (120, 100), (80, 100)], ["right", "left"]),
        ([(80, 100), *[(103, 100), (97, 100)] * 5, (120, 100)], ["right"]),
        ([(80, 100), *[(103, 100), (97, 100)] * 5, (80, 100)], []),
        ([(99, 100), (120, 100)], []),
        ([(80, 170), (120, 170), (120, 100), (80, 100)], ["left"]),
        ([(80, 30), (120, 170)], ["right"]),
    ],
    ids=["there and back", "jitter", "turns back", "starts on it", "around its end", "in one long step"],
)
def test_what_counts_as_a_crossing(line, points, expected):
    assert directions(LineCounter(*line), points) == expected


def test_counts_are_by_class_and_direction_and_are_drawn():
    counter = LineCounter(0, 90, 200, 110)
    empty = np.array(counter.draw(at(100, 60).draw()))
    for track_id, label in ((1, 1), (2, 3), (-1, 1)):
        directions(counter, [(100, 60), (100, 140)], track_id=track_id, labels=label)
    directions(counter, [(100, 60)])
    assert counter.counts == {("cell", "down"): 1, ("cell", "up"): 1, ("猫", "down"): 1}
    assert counter._summary() == ["cell: 1 up, 1 down", "猫: 0 up, 1 down"]
    counter.counts.pop(("猫", "down"))
    drawing = np.array(counter.draw(at(100, 60).draw()))
    assert drawing[100, 100].min() == 255 and drawing[180:].any() and not empty[180:].any()


def test_a_track_does_not_last_into_another_video_and_old_ones_are_forgotten(monkeypatch):
    counter = LineCounter(100, 0, 100, 200)
    for name, number, x in (("a.mp4", 0, 80), ("b.mp4", 1, 120), ("b.mp4", 0, 80)):
        assert not counter.update(at(x, 100, source=Frame(None, Path(name), number)))
    monkeypatch.setattr(line_counter, "MAX_REMEMBERED", 3)
    for track_id in range(1, 10):
        counter.update(at(80, 100, track_id))
    assert list(counter._positions) == [7, 8, 9]


def test_a_bad_line_or_untracked_results_are_refused(predictor):
    for text, cause in (("1,2,3", "X1,Y1,X2,Y2"), ("0.5,0,0.5,1", "in pixels"), ("nan,0,1,9", "must be a number")):
        assert cause in refusal("predict", mini_file("faster"), "a.mp4", "--count-line", text)
    with pytest.raises(zoo.ZooError, match="track=True"):
        LineCounter(0, 0, 9, 9).update(result_of(BOXES))
    with pytest.warns(UserWarning, match="outside the image of 200×200"):
        LineCounter(500, 0, 500, 200).update(at(80, 100))
    with pytest.raises(zoo.ZooError, match="a sequence of frames"):
        predictor(np.zeros((9, 9, 3), np.uint8), track=True)


def test_a_missing_library_names_its_extra(predictor, monkeypatch):
    monkeypatch.setattr("zoo.errors.installed", lambda module: module != "trackers")
    with pytest.raises(zoo.ZooError, match=r"rcnn-zoo\[track\]"):
        predictor.stream([], track=True)
