"""A difference is excused only where the nudged model really gives what the file gives."""

import numpy as np
import pytest

from zoo.media.output_kinds import Points
from zoo.validation.probes import Probe
from zoo.validation.report import Disagreement
from zoo.validation.strict import FIRST_PERTURBATIONS, StrictJudge

OUTPUTS = {"keypoints": Points("keypoints", (2, 3))}
PHOTO = Probe("a photo", np.zeros((9, 9, 3), np.uint8))
BLANK = Probe("a blank image", PHOTO.image, is_photo=False)
# As x1, score, and the x of two keypoints.
BEST, RIVAL, OTHER, FAINT = (0, 0.98, 5, 6), (20, 0.98, 25, 26), (300, 0.6, 305, 306), (600, 0.05, 605, 606)


def detections(*rows):
    rows = np.array(rows, np.float32).reshape(-1, 4)
    boxes = rows[:, :1] * np.float32([1, 0, 1, 0]) + np.float32([0, 0, 100, 100])
    keypoints = rows[:, 2:, None] * np.float32([1, 0, 0])
    return {"boxes": boxes, "scores": rows[:, 1], "labels": np.ones(len(rows), int), "keypoints": keypoints}


def moved(row, pixels):
    return row[0] + pixels, *row[1:]


def judged(probe, found, expected, *nudged, judge=None):
    """Under any further nudge, the model gives what it gives without one."""
    judge = judge or StrictJudge(OUTPUTS)
    results = dict(enumerate(nudged))
    judge.add(probe, detections(*found), detections(*expected), lambda n: detections(*results.get(n, expected)))
    return judge.verdict()["excused_ties"]


@pytest.mark.parametrize("probe", [PHOTO, BLANK])
@pytest.mark.parametrize(
    ("found", "expected", "nudged"),
    [
        pytest.param([BEST], [BEST, FAINT], [BEST], id="lost at the threshold"),
        pytest.param([BEST, FAINT], [BEST], [BEST, FAINT], id="gained at the threshold"),
        pytest.param([RIVAL], [BEST], [RIVAL], id="swapped with its rival"),
        pytest.param([BEST, OTHER], [BEST, FAINT], [BEST, OTHER], id="swapped at the cap"),
        pytest.param([(0, 0.98, 5, 7)], [BEST], [(0, 0.98, 5, 7)], id="a keypoint on the next pixel"),
    ],
)
def test_what_a_nudge_gives_is_excused_and_nothing_without_one(probe, found, expected, nudged):
    assert judged(probe, found, expected, expected, nudged)
    with pytest.raises(Disagreement, match=f"for {probe}"):
        judged(probe, found, expected)


@pytest.mark.parametrize("probe", [PHOTO, BLANK])
@pytest.mark.parametrize(
    ("found", "expected", "nudged"),
    [
        pytest.param([OTHER], [BEST, OTHER], [moved(BEST, 0.2), OTHER], id="lost, where the nudge only moves it"),
        pytest.param([OTHER], [BEST, OTHER], [RIVAL, OTHER], id="lost, and its rival too"),
        pytest.param([BEST], [BEST, FAINT], [BEST, OTHER], id="lost at the cap, with none in its place"),
        pytest.param([moved(BEST, 3)], [BEST], [RIVAL], id="moved, where the nudge gives a rival"),
        pytest.param([RIVAL], [BEST], [BEST, RIVAL], id="replaced, where the nudge gives both"),
        pytest.param([BEST, moved(FAINT, 0.3)], [BEST], [BEST, FAINT], id="invented near one that the nudge gives"),
        pytest.param([BEST, (600, 0.5, 605, 606)], [BEST], [BEST, FAINT], id="gained with another score"),
        pytest.param([BEST, (600, 0.05, 605, 699)], [BEST], [BEST, FAINT], id="gained with another keypoint"),
        pytest.param([BEST, BEST], [BEST], [BEST], id="given twice"),
        pytest.param([(0, 0.98, 5, 50)], [BEST], [(0, 0.98, 5, 7)], id="a keypoint far from the one the nudge moves"),
    ],
)
def test_a_change_in_the_same_place_is_not_enough(probe, found, expected, nudged):
    with pytest.raises(Disagreement, match=f"for {probe}"):
        judged(probe, found, expected, nudged)


def test_a_small_sample_of_photos_may_have_one_tie():
    judge = StrictJudge(OUTPUTS)
    assert len(judged(PHOTO, [RIVAL], [BEST], [RIVAL], judge=judge)) == 1
    with pytest.raises(Disagreement, match="2 of 2 detections are ties, too many"):
        judged(PHOTO, [RIVAL], [BEST], [RIVAL], judge=judge)


def test_a_blank_image_may_have_as_many_ties_as_one_nudge_makes():
    assert len(judged(BLANK, [BEST, OTHER, FAINT], [], [BEST, OTHER, FAINT])) == 3
    with pytest.raises(Disagreement, match="has 3 differences, more than any perturbation of the model causes"):
        judged(BLANK, [BEST, OTHER, FAINT], [], [BEST], [OTHER], [FAINT])


def test_differences_that_are_too_many_to_be_ties_are_refused_without_a_nudge():
    expected = [moved(OTHER, 200 * row) for row in range(10)]
    found = detections(*(moved(each, 3) for each in expected))
    with pytest.raises(Disagreement, match="for a photo"):
        StrictJudge(OUTPUTS).add(
            PHOTO, found, detections(*expected), lambda _: pytest.fail("It was nudged."), photo_detections=100
        )


def test_a_model_that_the_first_nudges_do_not_change_is_not_nudged_further():
    asked = set()
    with pytest.raises(Disagreement, match="for a photo"):
        StrictJudge(OUTPUTS).add(PHOTO, detections(RIVAL), detections(BEST), lambda n: asked.add(n) or detections(BEST))
    assert max(asked) == FIRST_PERTURBATIONS
