"""What a Result makes of rotated boxes, on results whose geometry is known exactly."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hand_results import result_of, rotated_result_of

from zoo.media import masks
from zoo.media.captions import place_captions
from zoo.media.rotated_boxes import corners_of

THREE_FOUR_FIVE = np.degrees(np.arctan2(3, 4))


def distances_to_outline(pixels, corners):
    centres = np.argwhere(pixels)[:, ::-1] + 0.5
    return shapely.distance(shapely.linearrings(corners), shapely.points(centres))


def test_corners_go_clockwise_from_the_top_left_whichever_side_is_longer():
    result = rotated_result_of([[40, 30, 50, 10, THREE_FOUR_FIVE], [40, 30, 10, 50, 0], [0, 0, 20, 10, 0]])
    wanted = [
        [[23, 11], [63, 41], [57, 49], [17, 19]],
        [[35, 5], [45, 5], [45, 55], [35, 55]],
        [[-10, -5], [10, -5], [10, 5], [-10, 5]],
    ]
    np.testing.assert_allclose(result.corners(), wanted, atol=1e-4)
    np.testing.assert_array_equal(result[1].rotated_boxes, result.rotated_boxes[1:2])
    assert result.corners().dtype == np.float32 and result[:0].corners().shape == (0, 4, 2)


@pytest.mark.parametrize("max_pasted_pixels", [masks.MAX_PASTED_PIXELS, 10])
def test_a_masks_corners_are_its_smallest_rectangle_and_an_empty_one_has_its_box(monkeypatch, max_pasted_pixels):
    monkeypatch.setattr(masks, "MAX_PASTED_PIXELS", max_pasted_pixels)
    result = result_of([[10, 20, 74, 84], [5, 6, 25, 16], [1, 2, 3, 4]], size=(100, 100))
    result.masks[0], result.masks[2] = np.eye(64), 0
    diagonal = [[10.5, 19.5], [74.5, 83.5], [73.5, 84.5], [9.5, 20.5]]
    for each in (result, replace(result, masks=result.pasted_masks())):
        assert sorted(each.corners()[0].round(3).tolist()) == sorted(diagonal)
        np.testing.assert_allclose(each.corners()[1], [[5, 6], [25, 6], [25, 16], [5, 16]], atol=1e-4)
        assert each.corners()[2].tolist() == [[1, 2], [3, 2], [3, 4], [1, 4]]
    assert result.rotated_boxes is None
    assert replace(result, masks=None).corners()[0].tolist() == [[10, 20], [74, 20], [74, 84], [10, 84]]


def test_plain_data_has_the_rotated_box():
    result = rotated_result_of([40.1, 30, 50, 10, -30])
    for row in (result.to_coco()[0], result.to_dict()["detections"][0]):
        assert json.dumps(row["rotated_box"]) == "[40.1, 30.0, 50.0, 10.0, -0.523599]"
        assert "rotated_boxes" not in row
    assert "rotated_box" not in result_of([1, 2, 3, 4]).to_coco()[0]


def test_the_outline_is_drawn_in_place_of_the_upright_box():
    result = rotated_result_of([40, 30, 50, 10, 30])
    drawn = np.asarray(result.draw(captions=False)).any(2)
    assert drawn.sum() > 90 and distances_to_outline(drawn, result.corners()[0]).max() < 1.5
    assert not np.asarray(result.draw(captions=False, boxes=False)).any()


@pytest.mark.parametrize("centre", [(200, 200), (10, 10), (390, 200), (200, 395)])
def test_a_caption_touches_its_outline_and_covers_no_small_object(centre):
    for degrees in range(-90, 90, 15):
        corners = corners_of(np.array([*centre, 240, 20, np.radians(degrees)]))
        captions = list(place_captions(["ship 0.99"], [corners], (400, 400), 1))
        assert captions or centre != (200, 200)
        for caption in captions:
            place, outline = shapely.box(*caption.box), shapely.Polygon(corners)
            assert place.distance(outline) < 5 and place.intersection(outline).area < 1e-6


def test_supervision_draws_the_rotated_box():
    supervision = pytest.importorskip("supervision")
    result = rotated_result_of([40, 30, 50, 10, 30])
    annotator = supervision.OrientedBoxAnnotator(thickness=1)
    drawn = annotator.annotate(np.zeros((60, 80, 3), np.uint8), result.to_supervision()).any(2)
    assert drawn.sum() > 90 and distances_to_outline(drawn, result.corners()[0]).max() < 1.5
    assert len(result[:0].to_supervision()) == 0
