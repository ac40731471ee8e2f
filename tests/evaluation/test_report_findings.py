"""What the page of errors and the scores say about masks, poses, classes, thresholds and counts."""

import base64
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from lxml import html
from made_files import coco, text
from PIL import Image

from zoo.data import load_dataset
from zoo.evaluation import count_section, format_scores, scoring
from zoo.evaluation.findings import Findings, image_names
from zoo.evaluation.page import write_page
from zoo.evaluation.results_files import read_results
from zoo.evaluation.scoring import score_detections
from zoo.inference.result import Result
from zoo.registry.labels import BACKGROUND, Labels

CAT, DOG, OWL = 1, 2, 3
CLASSES = [{"id": key, "name": name} for key, name in enumerate(("cat", "dog", "owl"), 1)]
BODY = [{"id": 1, "name": "cat", "keypoints": ["nose", "left_paw", "right_paw"], "skeleton": [[1, 2], [1, 3]]}]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cell(place, category=CAT, score=None, size=(16, 16), **more):
    """A label, or with a score a detection, in one of an image's 20 cells."""
    row = {"image_id": 1, "category_id": category, "bbox": [20 * (place % 5), 20 * (place // 5), *size], **more}
    return row if score is None else row | {"score": score}


def outline(x, y, width, height):
    return [[x, y, x + width, y, x + width, y + height, x, y + height]]


def dataset_of(labels, categories=CLASSES, images=1):
    names = [f"{number}.png" for number in range(1, images + 1)]
    for number, name in enumerate(names):
        Image.new("L", (100, 80), 100 + number).save(name)
    return load_dataset(coco(Path("labels.json"), labels, categories, names))


def read(labels, found, categories=CLASSES, images=1):
    dataset = dataset_of(labels, categories, images)
    return read_results(text(Path("found.json"), json.dumps(found)), dataset.records, dataset.labels)[0]


class Page:
    def __init__(self, detections, threshold=None):
        self.scores = score_detections(detections, threshold)
        write_page(Path("report.html"), "", detections, self.scores)
        self.tree = html.fromstring(Path("report.html").read_text("utf-8"))
        self.text = self.tree.body.text_content()

    def texts(self, path):
        return [each.text_content().replace("\xa0", " ") for each in self.tree.xpath(path)]

    def table(self, key):
        """Each row's cells by the first."""
        rows = [[each.text_content() for each in row] for row in self.tree.xpath(f"//table[@id='{key}']/tbody/tr")]
        return {first: others for first, *others in rows}

    def captions(self, kind):
        return self.texts(f"//div[@id='{kind}']//span[@class='caption']")

    @property
    def figures(self):
        return dict(zip(self.texts("//dl[@id='figures']//dt"), self.texts("//dl[@id='figures']//dd"), strict=True))


def test_true_boxes_with_cut_masks_and_swapped_sides_show_poor_masks_poses_and_keypoints():
    labels, found = [], []
    for x in (5, 55):
        nose, left, right = [x + 20, 15, 2], [x + 2, 60, 2], [x + 38, 60, 2]
        box = {"image_id": 1, "category_id": 1, "bbox": [x, 10, 40, 60]}
        labels.append(box | {"segmentation": outline(x, 10, 40, 60), "keypoints": nose + left + right})
        found.append(box | {"segmentation": outline(x, 10, 40, 15), "keypoints": nose + right + left, "score": 0.9})
    page = Page(read(labels, found, BODY))
    assert (page.scores["bbox"]["AP"], page.scores["segm"]["AP"]) == pytest.approx((1, 0))
    assert "No image has a mistake" not in page.text
    costs = [(kind, *cells[:2]) for kind, cells in page.table("lost").items()]
    assert costs[:3] == [("Poor masks", "2", "1.000"), ("Poor poses", "2", "1.000"), ("Misses", "0", "0.000")]
    assert page.table("mask-by-class") == {"cat": ["2", "2", "0.250", "-75%"]}
    assert list(page.table("by-keypoint").items()) == [
        ("left_paw", ["2", "100%", "100%", "36.0"]),
        ("right_paw", ["2", "100%", "100%", "36.0"]),
        ("nose", ["2", "0%", "0%", "0.0"]),
    ]
    assert "Most wrong keypoints have left and right swapped" in page.text
    assert "OKS 0.33, 2 of 3 keypoints wrong, 2 of them swapped" in page.captions("poor-poses")[0]
    assert page.texts("//div[@class='pair']/p") == ["1.png (poor masks: 2, poor poses: 2)"]

    # The close-up is green where both masks are, and blue where only the label is.
    address = page.tree.xpath("//div[@id='poor-masks']//image/@href")[0]
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))
    assert (pixels[90, 130].argmax(), pixels[250, 130].argmax()) == (1, 2)


def test_a_poses_similarity_is_cocos_and_unlabelled_masks_and_keypoints_are_not_judged():
    whole = {"segmentation": outline(0, 0, 16, 16), "keypoints": [8, 2, 2, 0, 0, 0, 14, 14, 1]}
    moved = {"segmentation": outline(0, 0, 16, 16), "keypoints": [10, 2, 1, 99, 79, 1, 14, 10, 1]}
    detections = read([cell(0, **whole), cell(1)], [cell(0, score=0.9, **moved), cell(1, score=0.9, **moved)], BODY)
    findings = Findings(detections, None)
    (pose,), (mask,) = findings.poses.values(), findings.masks.values()
    truth = list(scoring._ground_truth_rows(*next(iter(detections.images.items())), "keypoints", [1]))
    plain = scoring._run_cocoeval(truth, detections.rows, detections.images, [1], "keypoints", detections.data_labels)
    assert pose.similarity == pytest.approx(plain.ious[1, 1][0, 0]) and 0.3 < pose.similarity < 0.5
    assert (pose.is_wrong.tolist(), pose.is_swapped.any(), mask.similarity) == ([False, False, True], False, 1)
    page = Page(detections)
    assert list(page.table("by-keypoint")) == ["right_paw", "nose"] and "left and right swapped" not in page.text
    assert "Not scored for masks: 1 object without" in page.text and "for keypoints: 1 object without" in page.text


def test_costs_counts_examples_and_confusions_all_come_from_one_threshold():
    labels = [cell(place) for place in range(9)] + [cell(9, DOG)]
    confident = [
        cell(0),
        cell(0),
        cell(1, DOG),
        cell(2, size=(16, 5)),
        cell(3, DOG, size=(16, 5)),
        cell(15),
        cell(9, DOG),
    ]
    unsure = [cell(4), cell(5), cell(2), cell(6, DOG), cell(7, DOG), cell(16), cell(17)]
    found = [row | {"score": 0.9 - place / 100} for place, row in enumerate(confident)]
    page = Page(read(labels, found + [row | {"score": 0.2} for row in unsure]), threshold=0.5)
    expected = {"Misses": 4, "Low scores": 2, "Wrong classes": 1, "Poor boxes": 1, "Wrong classes and boxes": 1}
    expected |= {"Duplicates": 1, "False alarms": 1}

    lost = page.table("lost")
    assert {kind: int(cells[0]) for kind, cells in lost.items()} == expected
    assert page.texts("//section[@id='examples']//h3") == [f"{kind}: {expected[kind]}" for kind in lost]
    assert {kind: len(page.captions(kind.lower().replace(" ", "-"))) for kind in lost} == expected
    by_class = np.array(list(page.table("mistakes-by-class").values()), int)
    assert by_class.sum(0).tolist() == [expected[kind] for kind in lost]
    assert page.table("confusion") == {"cat": ["dog", "1"]}
    for path in ("//div[@class='stacks']", "//div[@class='pair']/p"):
        assert all(f"{kind.lower()}: {count}" in page.texts(path)[0] for kind, count in expected.items())
    assert "found: 2" in page.text and "with only a poor box or a wrong class: 2" in page.text

    # The first cat is one of nine, the fifth and sixth are the low scores, and the third dog is right.
    cats, cats_with_low_scores = 12 / 101, (12 + 22 * 3 / 6) / 101
    assert f"which is {(cats + 1 / 3) / 2:.3f}." in page.text
    assert lost["Low scores"][1] == f"{(cats_with_low_scores - cats) / 2:.3f}"


def test_a_kind_of_mistake_that_occurs_only_below_the_threshold_costs_nothing():
    page = Page(read([cell(0), cell(1, DOG)], [cell(0, score=0.9), cell(1, score=0.1)]), threshold=0.5)
    lost = {kind: cells[:2] for kind, cells in page.table("lost").items()}
    assert (lost["Wrong classes"], lost["Misses"]) == (["0", "0.000"], ["1", "0.500"])
    assert not page.table("confusion")


def test_a_class_that_is_nearly_always_missed_leads_the_table_and_the_examples():
    owls = [cell(place, OWL, size=(4, 4)) for place in range(10, 20)]
    found = [cell(place, score=0.9) for place in range(3)] + [owls[0] | {"score": 0.9}, cell(11, OWL, 0.9, (1, 1))]
    page = Page(read([cell(place) for place in range(10)] + owls, found))
    classes = page.table("by-class")
    assert list(classes) == ["owl", "cat", "dog"]
    assert (classes["owl"][:3], classes["cat"][:3]) == (["10", "0.500", "0.100"], ["10", "1.000", "0.300"])
    assert [caption[:3] for caption in page.captions("misses")] == ["owl"] * 3 + ["cat"] * 3


def test_the_examples_of_misses_have_a_typical_size():
    labels = [cell(0, size=(19, 19)), *(cell(place, size=(5, 5)) for place in range(1, 8))]
    captions = Page(read(labels, [])).captions("misses")
    assert len(captions) == 6 and all("5×5 px" in caption for caption in captions)


@pytest.mark.parametrize("scale", [1, 100])
def test_the_recommended_threshold_has_its_precision_and_recall_in_figures(scale):
    scores = {0: 0.875, 15: 0.8125, 1: 0.75, 16: 0.25, 17: 0.125}
    found = [cell(place, score=score * scale) for place, score in scores.items()]
    page = Page(read([cell(place) for place in range(4)], found))
    threshold = f"{0.5 * scale:.3f}"
    assert [page.figures[name] for name in ("Threshold", "Precision", "Recall")] == [threshold, "0.667", "0.500"]
    assert page.table("by-threshold")[threshold] == ["3", "0.667", "0.500", "0.571"]
    assert f"{threshold}, for precision 0.667 and recall 0.500" in format_scores(page.scores)


@pytest.mark.parametrize("labels", [[cell(0)], []], ids=["no match", "no objects"])
def test_where_no_threshold_can_be_recommended_the_page_says_so_and_judges_every_detection(labels):
    detections = read(labels, [cell(7, score=0.1)])
    page = Page(detections)
    assert "No score threshold can be recommended" in page.text and "0.500" not in page.figures.values()
    assert page.figures["Threshold"] == "none" and page.table("lost")["False alarms"][0] == "1"
    assert page.scores["counts"]["bias"] == 1 - len(labels)

    page = Page(detections, threshold=0.5)  # as a run passes its model's
    for said in (page.text, format_scores(page.scores)):
        assert "No score threshold can be recommended" in said and "The model keeps" in said and "0.500" in said
        assert "Recommended score" not in said and "the recommended threshold" not in said


def test_the_page_says_which_objects_classes_and_kinds_were_not_scored():
    mask = {"segmentation": outline(0, 0, 16, 16)}
    dataset = dataset_of([cell(0, **mask), cell(1, DOG), cell(2, OWL), cell(3, OWL), cell(4, iscrowd=1)])
    model = Labels((BACKGROUND, "cat", "elk"), (None, 1, 2))
    boxes = dataset.records[0].boxes[:2]
    result = Result(boxes, np.float32([0.9, 0.8]), np.array([1, 2]), None, None, (80, 100), model)
    page = Page(scoring._collect([result], dataset.records, dataset.labels, model))
    assert "1 image with 4 objects, and this page is about 1 of them." in page.text
    assert page.texts("//ul[@id='unscored']/li") == [
        "Not scored: 3 objects of 2 classes that the model does not know (owl, dog).",
        "Not scored: the data's masks, as the detections have none that correspond to them.",
        "Not scored: 1 label marked as a crowd or as difficult, and any detections there.",
        "Not scored: 1 detection, at any score, of classes that the data lacks.",
    ]


def test_the_page_of_a_results_file_names_the_rows_left_out_and_the_classes_never_detected():
    page = Page(read([cell(0), cell(1, DOG)], [cell(0, score=0.9), cell(0, score=0.9, image_id=7)]))
    assert page.texts("//ul[@id='unscored']/li") == [
        "Left out 1 row for images that the data does not have.",
        "Scored, though never detected at any score: 1 class (dog).",
    ]


def test_counts_are_taken_at_the_threshold_by_image_and_class_and_without_crowds():
    labels = [cell(0), cell(1, iscrowd=1), *(cell(place, image_id=2) for place in range(3)), cell(0, image_id=3)]
    found = [cell(0), cell(1), cell(0, image_id=2), cell(1, DOG, image_id=2), cell(0, image_id=3), cell(0, image_id=4)]
    found = [row | {"score": 0.9} for row in found] + [cell(5, score=0.1), cell(2, score=0.1, image_id=2)]
    page = Page(read(labels, found, images=4), threshold=0.5)
    assert page.scores["counts"] == {
        "objects": 1.25,
        "MAE": 0.5,
        "bias": 0,
        "per_class": {
            "cat": {"objects": 1.25, "MAE": 0.75, "bias": -0.25},
            "dog": {"objects": 0, "MAE": 0.25, "bias": 0.25},
            "owl": {"objects": 0, "MAE": 0, "bias": 0},
        },
    }
    assert list(page.table("count-by-image").items()) == [
        ("2.png", ["3", "2", "-1", "cat -2, dog +1"]),
        ("4.png", ["0", "1", "+1", "cat +1"]),
        ("1.png", ["1", "1", "0", ""]),
        ("3.png", ["1", "1", "0", ""]),
    ]
    summary = {"all classes": ["1.25", "0.50", "+0.00"], "cat": ["1.25", "0.75", "-0.25"]}
    summary["dog"] = ["0.00", "0.25", "+0.25"]
    assert page.table("count-by-class") == summary and page.figures["Count MAE"] == "0.50"
    printed = [re.split("  +", line) for line in format_scores(page.scores).splitlines()[-3:]]
    assert {name: cells for name, *cells in printed} == summary


def test_the_page_stops_growing_with_the_number_of_images(monkeypatch):
    monkeypatch.setattr(count_section, "MAX_IMAGES", 25)
    one = read([cell(0), cell(1)], [cell(0, score=0.9), cell(9, score=0.95)])
    (record,) = one.images
    sizes = []
    for count in (30, 300):
        images = {replace(record, image_id=number): number for number in range(1, count + 1)}
        rows = [row | {"image_id": number} for number in images.values() for row in one.rows]
        page = Page(one._replace(rows=rows, images=images))
        sizes.append(Path("report.html").stat().st_size)
    assert sizes[1] - sizes[0] < 200 and "Only 25 of the 300 are listed" in page.text


def test_images_of_one_name_are_told_apart_without_the_folders_that_they_share():
    (record,) = dataset_of([cell(0)]).records
    places = [("day1/images/a.png", None), ("day2/images/a.png", None), ("day1/b.tif", 0), ("day1/b.tif", 1)]
    records = [replace(record, path=Path(path).absolute(), page=page) for path, page in places]
    names = ["day1/images/a.png", "day2/images/a.png", "b.tif, page 1", "b.tif, page 2"]
    assert list(image_names(records).values()) == names
    apart = [replace(record, path=Path(path)) for path in ("/home/alice/study/a.png", "/mnt/clinic/a.png")]
    assert list(image_names(apart).values()) == ["study/a.png", "clinic/a.png"]
