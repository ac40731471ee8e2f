"""What a Result makes of rotated boxes, on results whose geometry is known exactly."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from hand_results import result_of, rotated_result_of

from zoo.boxes.rotated import corners_of, enclosing_boxes, rotated_intersection, shrunk_into
from zoo.media import crops, image_files, masks
from zoo.media.captions import place_captions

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


def ramps(height=200, width=240):
    """Return an image whose red is x and whose green is y."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([x, y, np.full_like(x, 255)]).astype(np.uint8)


@pytest.mark.parametrize(("degrees", "turn", "size"), [(10, 10, (80, 20)), (-40, -40, (80, 20)), (85, -5, (20, 80))])
def test_a_crop_is_turned_upright_by_the_smallest_angle(degrees, turn, size):
    result = rotated_result_of([120, 100, 80, 20, degrees], size=(200, 240), source=ramps())
    (crop,) = result.crops()
    assert crop.size == size
    down, right = np.mgrid[: size[1], : size[0]] + 0.5 - np.reshape(size[::-1], (2, 1, 1)) / 2
    place = 120 + 100j + (right + 1j * down) * np.exp(1j * np.radians(turn))
    np.testing.assert_allclose(np.asarray(crop)[..., :2], np.dstack([place.real, place.imag]) - 0.5, atol=1.2)


def test_a_crop_is_exact_for_an_upright_box_and_black_beyond_the_border():
    (crop,) = rotated_result_of([10, 50, 40, 20, 0], size=(200, 240), source=ramps()).crops()
    np.testing.assert_array_equal(crop, np.pad(ramps()[40:60, :30], ((0, 0), (10, 0), (0, 0))))


def test_a_rotated_crop_of_a_large_tiff_is_read_by_windows_or_from_its_overview(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", ramps(), tile=(64, 64))
    result = rotated_result_of([200, 100, 120, 30, 25], size=(200, 240), source=ramps())
    (wanted,) = result.crops()
    monkeypatch.setattr(image_files, "MAX_WHOLE_BYTES", 0)
    monkeypatch.setattr(type(result), "_canvas", None)
    large = replace(result, _source=tmp_path / "a.tif")
    np.testing.assert_array_equal(large.crops()[0], wanted)
    monkeypatch.setattr(crops, "MAX_PIXELS", 900)
    (small,) = large.crops()
    assert small.size == (60, 15)
    np.testing.assert_allclose(small.getpixel((20, 7)), wanted.getpixel((40, 15)), atol=2)


def test_a_downscaled_result_keeps_its_angles():
    result = rotated_result_of([40, 30, 50, 10, 30])
    np.testing.assert_allclose(result._resized((30, 40)).corners(), result.corners() / 2, atol=1e-4)


def test_a_table_measures_along_the_rotated_sides():
    result = rotated_result_of([5, 30, 50, 10, THREE_FOUR_FIVE])
    (row,) = result.to_pandas(pixel_size="1x2mm").to_dict("records")
    wanted = {"x1": 0, "x2": 28, "centre_x": 5, "centre_y": 30, "width": 50, "height": 10, "box_area": 500}
    wanted |= {"angle": np.arctan2(3, 4), "box_area_in_units": 1000}
    wanted |= {"width_in_units": np.hypot(40, 2 * 30), "height_in_units": np.hypot(6, 2 * 8)}
    assert {name: row[name] for name in wanted} == pytest.approx(wanted, rel=1e-5)
    assert list(result[:0].to_pandas("1mm")) == list(row)


def test_boxes_shrink_into_the_image_at_their_own_angles():
    random = np.random.default_rng(0)
    boxes = random.uniform([0, 0, 30, 5, -1.5], [100, 80, 90, 30, 1.5], (300, 5))
    shrunk = shrunk_into(boxes, (80, 100))
    outer, areas = enclosing_boxes(shrunk), shrunk[:, 2] * shrunk[:, 3]
    assert (outer > -1e-3).all() and (outer[:, 2:] < [100.001, 80.001]).all() and (areas > 0).all()
    np.testing.assert_allclose(np.sin(2 * (shrunk[:, 4] - boxes[:, 4])), 0, atol=1e-5)
    shared = [
        rotated_intersection(first[None], second[None]).item()
        for first, second in zip(shrunk, boxes + [0, 0, 1e-3, 1e-3, 0], strict=True)
    ]
    np.testing.assert_allclose(shared, areas, rtol=1e-4)
    inside_and_over = np.array([[50, 40, 30, 10, 0.5], [10, 40, 60, 10, 0], [-30, 40, 20, 10, 0.5]])
    np.testing.assert_allclose(shrunk_into(inside_and_over, (80, 100))[:2], [inside_and_over[0], [20, 40, 40, 10, 0]])
    assert shrunk_into(inside_and_over, (80, 100))[2, 3] == 0
