"""Tracking with the trackers library, which the Makefile installs without the OpenCV that it asks for."""

import csv
import json
import shutil
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hand_results import result_of
from support import command, mini_file, python, refusal
from walks import FRAMES, MIDDLE, walking, write_walk

from zoo.inference.tracking import Tracker
from zoo.media import live
from zoo.media.video import Frame
from zoo.outputs.output_folder import OutputFolder

pytestmark = pytest.mark.full

BOX = [10, 10, 30, 50]


def ids_of(tracker, scores, times=None, labels=None, name="a.mp4"):
    """Track one object that stands still, and has a score in each frame in which it is seen."""
    ids = []
    for number, score in enumerate(scores):
        frame = Frame(None, Path(name), number, Fraction(times[number] if times else number / 10))
        boxes, frame_scores = ([BOX], [score]) if score else ([], [])
        result = result_of(boxes, labels[number] if labels else 1, frame_scores, source=frame, has_masks=False)
        ids += tracker.update(result).track_id.tolist()
    return ids


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_weak_detections_keep_a_track_alive_and_neither_start_one_nor_get_its_id():
    assert ids_of(Tracker(0.6, 0.6), [0.9, 0.9, *[0.2] * 15, 0.9]) == [-1, 1, *[-1] * 15, 1]
    assert ids_of(Tracker(0.6, 0.6), [0.9, 0.9, *[None] * 15, 0.9, 0.9]) == [-1, 1, -1, 2]
    assert ids_of(Tracker(0.6, 0.6), [0.5, 0.5, 0.9, 0.9]) == [-1, -1, -1, 1]
    assert ids_of(Tracker(0.3, 0.3), [0.35, 0.35]) == [-1, 1]


def test_a_track_survives_a_slow_model_and_not_a_reconnection():
    assert ids_of(Tracker(0.6, 0.6), [0.9] * 4, times=[0, 2, 4, 6]) == [-1, 1, 1, 1]
    assert ids_of(Tracker(0.6, 0.6), [0.9] * 6, times=[0, 0.1, 0.2, 0.3, 30, 30.1]) == [-1, 1, 1, 1, -1, 2]


def test_no_id_passes_to_another_class_or_video():
    tracker = Tracker(0.6, 0.6, first_id=5)
    assert ids_of(tracker, [0.9] * 4, labels=[1, 1, 2, 2]) == [-1, 5, -1, 6]
    assert ids_of(tracker, [0.9] * 2, name="b.mp4") == [-1, 7]
    assert ids_of(tracker, [0.9] * 2, name="b.mp4") == [-1, 8]


def test_each_stream_has_its_own_tracks_and_the_detections_that_it_has_without_them(predictor, monkeypatch):
    fed, update = [], Tracker.update
    monkeypatch.setattr(Tracker, "update", lambda self, result: fed.append(result) or update(self, result))
    frames = [walking(number) for number in range(4)]
    streams = [predictor.stream(iter(frames), track=True) for _ in range(2)]
    for number, (first, second, plain) in enumerate(zip(*streams, predictor(frames), strict=True)):
        assert first.track_id.tolist() == second.track_id.tolist() == [1 if number else -1]
        np.testing.assert_allclose(first.boxes, plain.boxes, atol=0.01)
    fed.clear()
    strict = predictor(frames, track=True, score_threshold=1)
    assert not any(map(len, strict)) and all(map(len, fed)) and len(fed) == 4


def test_predict_counts_in_each_video_without_torch():
    shutil.copy(write_walk("a.mp4"), "b.mp4")
    arguments = ["predict", mini_file("faster"), "a.mp4", "b.mp4", "--count-line", MIDDLE, "--format", "coco,csv"]
    printed = python("from zoo.cli import main; main()", *arguments, without=["torch", "torchvision"])
    assert "Crossed the line: person: 0 left, 2 right" in printed
    crossings = [(row["file"], row["track_id"], row["name"], row["direction"]) for row in table("out/crossings.csv")]
    assert crossings == [("a.mp4", "1", "person", "right"), ("b.mp4", "2", "person", "right")]
    assert [row["track_id"] for row in table("out/results.csv")] == ["", *"1" * (FRAMES - 1), "", *"2" * (FRAMES - 1)]
    assert {row["track_id"] for row in json.loads(Path("out/results.json").read_text())} == {None, 1, 2}


def test_wherever_a_run_stops_it_resumes_with_new_ids_and_counts_the_crossing_once(monkeypatch, capsys):
    arguments = ["predict", mini_file("faster"), write_walk("a.mp4"), "--format", "csv", "--no-pictures", "--resume"]
    write = OutputFolder.write
    for stop in range(2, FRAMES - 1):

        def write_until_the_disk_fails(folder, result, stop=stop):
            if result.frame == stop:
                raise OSError(28, "No space left on device")
            return write(folder, result)

        with monkeypatch.context() as patch:
            patch.setattr(OutputFolder, "write", write_until_the_disk_fails)
            assert "No space" in refusal(*arguments, "--count-line", MIDDLE, "-o", stop)
        capsys.readouterr()
        command(*arguments, "--count-line", MIDDLE, "-o", stop)
        assert "person: 0 left, 1 right" in capsys.readouterr().out and len(table(f"{stop}/crossings.csv")) == 1
        ids = [row["track_id"] for row in table(f"{stop}/results.csv")]
        assert ids == ["", *"1" * (stop - 1), "", *"2" * (FRAMES - stop - 1)]
    assert "another count_line" in refusal(*arguments, "--track", "-o", stop)


def test_a_live_source_is_tracked_and_its_ids_do_not_repeat_after_resuming(server, monkeypatch):
    stream_frames = live.stream_frames
    monkeypatch.setattr(live, "stream_frames", lambda *arguments: islice(stream_frames(*arguments), 3))
    arguments = ["predict", mini_file("faster"), f"{server.url}/live", "--track", "--format", "csv", "--resume"]
    server.routes["/live"] = lambda request: request.send_frames(still=True)
    for _ in range(2):
        command(*arguments)
    assert [row["track_id"] for row in table("out/results.csv")] == ["", "1", "1", "", "2", "2"]
