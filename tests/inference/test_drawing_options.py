"""What `Result.draw` shows, and where its captions go."""

from dataclasses import replace

import numpy as np
import pytest
from hand_results import result_of
from PIL import Image
from support import command, mini_file, photo, refusal

import zoo
from zoo.media import captions

TWO = [[20, 40, 60, 80], [120, 40, 160, 80]]


def drawn(result, **options):
    return np.array(result.draw(**options))


def caption_pixels(result, **options):
    return (drawn(result, **options) != drawn(result, captions=False)).any(2)


@pytest.mark.parametrize("max_cells", [captions.MAX_CELLS, 5000])
def test_by_default_no_caption_touches_a_small_object(max_cells, monkeypatch):
    monkeypatch.setattr(captions, "MAX_CELLS", max_cells)
    corners = np.random.default_rng(0).uniform(0, 240, (70, 2))
    result = result_of(np.hstack([corners, corners + 14]), size=(256, 256))
    objects = result.pasted_masks().any(0)
    covered = caption_pixels(result)
    assert covered.any() and not (covered & objects).any()
    assert (caption_pixels(result, captions=True) & objects).sum() > 0.3 * objects.sum()


@pytest.mark.parametrize(
    ("box", "rows"),
    [([50, 50, 60, 60], (35, 50)), ([50, 0, 60, 10], (11, 26)), ([0, 0, 200, 200], (0, 15))],
    ids=["above", "below a small one at the top", "inside a large one"],
)
def test_a_lone_object_keeps_its_caption(box, rows):
    covered_rows = np.flatnonzero(caption_pixels(result_of(box, size=(200, 200))).any(1))
    assert rows[0] <= covered_rows.min() < covered_rows.max() < rows[1]


def test_each_part_can_be_left_out():
    keypoints = np.float32([[[30, 50, 1]], [[130, 50, 1]]])
    result = replace(result_of(TWO, size=(100, 200)), keypoints=keypoints)
    result.masks[:, :, 32:] = 0  # the right half of each box
    places = {"captions": (35, 22), "boxes": (60, 60), "masks": (70, 30), "keypoints": (50, 30)}
    nothing = dict.fromkeys(places, False)
    assert not drawn(result, **nothing).any()
    for part, place in places.items():
        assert drawn(result, **nothing | {part: True})[place].any()
        assert (drawn(result, **{part: False})[place] != drawn(result)[place]).any()


def test_without_boxes_touching_masks_of_one_colour_have_outlines():
    result = result_of([[10, 10, 30, 30], [30, 10, 50, 30]])
    row = drawn(result, boxes=False, captions=False, colour_by="class")[20].max(1)
    assert list(np.flatnonzero(row == 255)) == [10, 29, 30, 49]


@pytest.mark.parametrize(
    ("has_masks", "colour_by", "are_alike"),
    [(True, None, False), (True, "class", True), (False, None, True), (False, "object", False)],
)
def test_colours_are_by_class_or_by_object(has_masks, colour_by, are_alike):
    pixels = drawn(result_of(TWO, size=(100, 200), has_masks=has_masks), colour_by=colour_by)
    assert (pixels[60, 20] == pixels[60, 120]).all() == are_alike


def test_the_line_width_is_in_pixels_and_bad_options_are_named():
    result = result_of(TWO, size=(100, 200), has_masks=False)
    assert drawn(result, line_width=5)[60].any(1).sum() == 4 * 5
    for options in ({"line_width": 0}, {"line_width": 1.5}, {"line_width": 10_000}, {"colour_by": "instance"}):
        with pytest.raises(zoo.ZooError, match=next(iter(options))):
            result.draw(**options)


def test_the_command_draws_as_python_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(photo()).save("a.png")
    predict = "predict", mini_file(), "a.png"
    command(*predict, "--hide", "captions,keypoints", "--colour-by", "class", "--line-width", 6)
    result = zoo.Predictor(mini_file())("a.png")
    result.draw(captions=False, keypoints=False, colour_by="class", line_width=6).save("expected.jpg", quality=92)
    assert len(result.above(0.6))
    np.testing.assert_array_equal(Image.open("out/a.jpg"), Image.open("expected.jpg"))
    assert "had another style" in refusal(*predict, "--resume")
    assert "Did you mean boxes" in refusal(*predict, "--hide", "box")
    assert "--line-width" in refusal(*predict, "--line-width", 0)
    assert "only the drawings" in refusal(*predict, "--hide", "boxes", "--no-pictures")
