"""Rotated AP, against cases that are worked out by hand and a plain implementation of COCO's procedure."""

import json
import re

import numpy as np
import pytest
import shapely
from hand_results import LABELS, result_of, rotated_result_of
from made_files import coco, image, text
from shapely import affinity

import zoo
from zoo.boxes.rotated import corner_distance, smallest_rectangle
from zoo.data import load_dataset
from zoo.errors import ZooError
from zoo.evaluation import crowded_images
from zoo.evaluation.rotated import as_rotated_rows
from zoo.evaluation.scoring import main_kinds, score

SIZE = (300, 300)
SHIP = (100, 100, 100, 12, 45)  # x, y, width, height and degrees
CROSSING = (100, 100, 100, 12, -45)  # with the same upright box


def polygon(x, y, width, height, degrees):
    return affinity.rotate(shapely.box(x - width / 2, y - height / 2, x + width / 2, y + height / 2), degrees)


def coordinates(box):
    return shapely.get_coordinates(polygon(*box))[:4].ravel().tolist()


def dota(top, boxes, difficult=()):
    image(top / "data/a.jpg", SIZE)
    rows = [[*coordinates(box), "cell", int(box in difficult)] for box in boxes]
    text(top / "data/a.txt", "\n".join(" ".join(map(str, row)) for row in rows))
    return load_dataset(top / "data")


def scored(dataset, boxes):
    return score([rotated_result_of(boxes, size=SIZE)], dataset.records, dataset.labels, LABELS)


def plain_ap(labelled, detected, min_iou):
    free = [polygon(*box) for box in labelled]
    hits = []
    for shape in (polygon(*box) for box in detected):
        ious = [(shape & other).area / (shape | other).area if shape.intersects(other) else 0 for other in free]
        hits.append(max(ious, default=0) >= min_iou)
        if hits[-1]:
            del free[np.argmax(ious)]
    found = np.cumsum(hits)
    precision, recall = found / np.arange(1, len(hits) + 1), found / len(labelled)
    return np.mean([precision[recall >= level].max(initial=0) for level in np.linspace(0, 1, 101)])


@pytest.fixture
def harbour():
    """More objects than COCO's limit of 100 detections, and detections near them."""
    random = np.random.default_rng(0)
    centres = [(x, y) for x in range(5, 300, 28) for y in range(5, 300, 28)]
    labelled = [(x, y, 24, 9, random.uniform(-90, 90)) for x, y in centres]
    near = np.tile(labelled, (2, 1))[70:]
    return labelled, random.permutation(near + random.normal(0, [1, 1, 1, 0.5, 12], near.shape))


def test_rotated_ap_equals_a_plain_implementation(tmp_path, harbour):
    scores = scored(dota(tmp_path, harbour[0]), harbour[1])["rotated"]
    assert scores["AP50"] == pytest.approx(plain_ap(*harbour, 0.5))
    assert scores["AP75"] == pytest.approx(plain_ap(*harbour, 0.75))
    assert 0.01 < scores["AP75"] < scores["AP50"] < 0.99 and scores["per_class"] == {"cell": scores["AP"]}


def test_the_parts_of_a_crowded_image_give_the_rotated_figures_of_the_whole(tmp_path, harbour, monkeypatch):
    dataset = dota(tmp_path, harbour[0])
    whole = scored(dataset, harbour[1])
    monkeypatch.setattr(crowded_images, "MAX_WHOLE", 50)
    assert scored(dataset, harbour[1])["rotated"] == whole["rotated"]


def test_an_oriented_models_threshold_and_counts_rest_on_rotated_overlap(tmp_path):
    scores = scored(dota(tmp_path, [SHIP]), [CROSSING, SHIP])
    assert scores["bbox"]["AP"] == pytest.approx(1) and scores["rotated"]["AP"] == pytest.approx(0.5)
    assert scores["threshold"] == {"score": pytest.approx(0.7), "precision": 0.5, "recall": 1, "iou_type": "rotated"}
    assert scores["counts"]["bias"] == 1 and main_kinds(scores) == ["rotated"]


def test_a_size_is_the_rotated_boxs_area(tmp_path):
    thin = (150, 150, 150, 6, 45)  # whose upright box is large
    scores = scored(dota(tmp_path, [thin]), [thin])["rotated"]
    assert (scores["APs"], scores["APm"], scores["APl"]) == (pytest.approx(1), None, None)


def test_a_detection_is_excused_on_a_difficult_object_but_not_across_it(tmp_path):
    other = (220, 220, 60, 20, 10)
    dataset = dota(tmp_path, [SHIP, other], difficult=[SHIP])
    on_it, across = scored(dataset, [SHIP, other]), scored(dataset, [CROSSING, other])
    assert on_it["rotated"]["AP"] == pytest.approx(1) and across["rotated"]["AP"] == pytest.approx(0.5)
    assert (on_it["counts"]["bias"], across["counts"]["bias"]) == (0, 1)


def test_which_data_gives_which_model_rotated_ap(tmp_path):
    box = (60, 40, 80, 40, 0)
    stated = dota(tmp_path, [box])
    files = {"categories": [{"id": 1, "name": "cell"}], "images": [{"file_name": "a.jpg", "width": 300, "height": 300}]}
    upright = {"bbox": [20, 20, 80, 40]}
    boxes = load_dataset(coco(tmp_path / "data/b.json", [upright], **files))
    polygons = load_dataset(coco(tmp_path / "data/p.json", [upright | {"segmentation": [coordinates(box)]}], **files))
    assert scored(polygons, [box])["rotated"]["AP"] == pytest.approx(1)
    assert main_kinds(scored(boxes, [box])) == ["bbox"] and "rotated" not in scored(boxes, [box])

    def of_upright_model(dataset, has_masks=True):
        result = result_of([20, 20, 100, 60], size=SIZE, has_masks=has_masks)
        return score([result], dataset.records, dataset.labels, LABELS)

    scores = of_upright_model(stated)
    assert scores["rotated"]["AP"] == pytest.approx(1) and main_kinds(scores) == ["bbox", "segm"]
    assert "rotated" not in of_upright_model(polygons) and "rotated" not in of_upright_model(stated, has_masks=False)


def test_a_mask_is_scored_by_the_rectangle_of_its_corners():
    result = result_of([[10, 10, 70, 50], [5, 5, 25, 15]])
    rows, columns = np.indices((64, 64))
    result.masks[0] = abs(rows - columns) < 9
    result.masks[1] = 0
    for row, corners in zip(as_rotated_rows(result.to_coco(1)), result.corners(), strict=True):
        assert corner_distance(np.array(row["rotated_box"]), smallest_rectangle(corners)) < 1e-3


def results_file(top, boxes, **changes):
    rows = rotated_result_of(boxes, size=SIZE).to_coco(1)
    return text(top / "results.json", json.dumps([row | {"file_name": "a.jpg"} | changes for row in rows]))


def test_a_results_file_scores_as_its_model_does(tmp_path, harbour):
    expected = scored(dota(tmp_path, harbour[0]), harbour[1])
    scores = zoo.evaluate(results_file(tmp_path, harbour[1]), tmp_path / "data")
    assert scores["rotated"] == expected["rotated"] and scores["counts"] == expected["counts"]
    assert "DOTA's own" in str(scores) and "at a rotated box IoU of 0.5" in str(scores)


@pytest.mark.parametrize("box", [[1, 2, 3, 4], [1, 2, -3, 4, 0], [1, 2, 3, 4, "x"], 7])
def test_a_bad_rotated_box_in_a_results_file_is_named(tmp_path, box):
    dota(tmp_path, [SHIP])
    with pytest.raises(ZooError, match="row 1: its rotated_box"):
        zoo.evaluate(results_file(tmp_path, [SHIP], rotated_box=box), tmp_path / "data")


def test_the_report_judges_and_draws_rotated_boxes(tmp_path):
    found, missed = (220, 220, 60, 20, 10), (290, 30, 70, 20, 60)
    dota(tmp_path, [SHIP, found, missed])
    zoo.evaluate(results_file(tmp_path, [(100, 100, 100, 12, 65), found]), tmp_path / "data", report=tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "Poor boxes: 1" in page and "Misses: 1" in page and "70×20" in page and "11 recalls" in page
    assert "Not scored" not in page
    outlines = re.findall(r'<path d="([^"]+Z)" class="(?:label|right|wrong)"', page)
    assert len(outlines) == 6 and not any("H" in outline for outline in outlines)
