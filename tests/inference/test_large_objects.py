"""Objects whose masks are too large to paste."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from pycocotools import mask as coco_mask
from support import mini_file, photo

import zoo
from zoo.boxes.upright import box_iou
from zoo.data.masks import to_pixels
from zoo.inference.tile_merging import CUT_WEIGHT, PIECE_WEIGHT, merged
from zoo.media import masks
from zoo.media.outlines import rings_of


def area_of(parts):
    return sum(shapely.Polygon(outer, holes).area for outer, *holes in parts)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("crosses_the_border", [False, True])
def test_a_mask_that_is_not_pasted_has_the_pixels_runs_area_and_outline_of_one_that_is(
    monkeypatch, aligned, crosses_the_border
):
    person = replace(zoo.Predictor(mini_file())(photo())[0], _mask_aligned=aligned)
    person.masks[0, 15:18, 12:15] = 0  # a hole
    person = replace(person, boxes=np.float32([[-150, -90, 700, 500]])) if crosses_the_border else person
    (pasted,) = person.pasted_masks()
    monkeypatch.setattr(masks, "MAX_PASTED_PIXELS", 0)
    ((window, inside),) = person._windows()
    assert isinstance(inside, masks.LargeMask) and pasted.sum() > 20_000

    from_runs = to_pixels(person.to_coco()[0]["segmentation"])
    parts = rings_of(window, inside)
    outline = shapely.MultiPolygon([(outer, holes) for outer, *holes in parts])
    rows, columns = np.indices(pasted.shape) + 0.5
    assert inside.sum() == from_runs.sum() and len(parts[0]) > 1
    # A pixel whose probability is within rounding of one half may fall on either side.
    assert (from_runs != pasted).sum() <= 2 and (person.pasted_masks()[0] != pasted).sum() <= 2
    assert (shapely.contains_xy(outline, columns, rows) != pasted).sum() < 0.001 * pasted.sum()


def test_a_person_of_a_gigapixel_is_measured_and_outlined_in_under_100_megabytes():
    small = zoo.Predictor(mini_file())(photo(440, 440))[0]
    large = replace(small, boxes=small.boxes * 100, image_size=(44_000, 44_000))
    tracemalloc.start()
    ((window, inside),) = large._windows()
    areas = [inside.sum(), coco_mask.area(large.to_coco()[0]["segmentation"]), area_of(rings_of(window, inside))]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert areas[0] == areas[1] == pytest.approx(areas[2], rel=1e-4)
    assert areas[0] == pytest.approx(small.pasted_masks().sum() * 100**2, rel=0.02)


@pytest.mark.full
def test_a_person_who_fills_an_image_larger_than_memory_is_found(tmp_path):
    zoom, pixels = 32, photo(448, 448)
    blocks = (pixels[y : y + 16, x : x + 16] for y in range(0, 448, 16) for x in range(0, 448, 16))
    tiles = (block.repeat(zoom, 0).repeat(zoom, 1) for block in blocks)
    layout = {"shape": (448 * zoom, 448 * zoom, 3), "dtype": "uint8", "tile": (512, 512), "compression": "zstd"}
    tifffile.imwrite(tmp_path / "a.tif", tiles, **layout)
    expected = zoo.Predictor(mini_file("mask"))(pixels)[0]
    with pytest.warns(UserWarning, match="shrunk"):
        found = zoo.Predictor(mini_file("mask"), tile=3000)(tmp_path / "a.tif")[0]
    assert box_iou(found.boxes, expected.boxes * zoom) > 0.8
    area = coco_mask.area(found.to_coco()[0]["segmentation"])
    assert area > masks.MAX_PASTED_PIXELS and area == pytest.approx(expected.pasted_masks().sum() * zoom**2, rel=0.15)
    assert max(found.draw().size) <= 4096


def scores_beside_an_object_of(side, box):
    """Merge a person in one tile with an object that fills the image, and return the scores over the person's own."""
    person = zoo.Predictor(mini_file("faster"))(photo(512, 512))[0]
    found = [person._outputs() | {"boxes": np.float32([each])} for each in (box, [0, 0, side, side])]
    return merged(found, {}, [(0, 0, 512, 512), (0, 0, side, side)], 224 / side)["scores"] / person.scores[0]


@pytest.mark.parametrize("box", [[100, 100, 512, 300], [20, 20, 512, 490]])
def test_a_person_at_a_seam_is_no_part_of_an_object_that_dwarfs_the_tile(box):
    assert scores_beside_an_object_of(30_000, box) == pytest.approx([1, CUT_WEIGHT * PIECE_WEIGHT])
    assert scores_beside_an_object_of(2000, box)[1:].sum() < 0.8 * CUT_WEIGHT * PIECE_WEIGHT
