import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from zoo.data import load_dataset
from zoo.errors import ZooError
from zoo.evaluation import format_scores, score
from zoo.evaluation.scoring import COCO_KEYPOINTS
from zoo.inference.result import Result
from zoo.registry.labels import BACKGROUND, Labels


def thing(index, category=1, keypoints=0, **more):
    """The square in one cell of a grid."""
    x, y = 20 * (index % 15), 20 * (index // 15)
    row = {"id": index, "image_id": 0, "category_id": category, "bbox": [x, y, 16, 16]}
    row["segmentation"] = [[x, y, x + 16, y, x + 16, y + 16, x, y + 16]]
    row["keypoints"] = [value for keypoint in range(keypoints) for value in (x + 1 + 2 * keypoint, y + 8, 2)]
    return row | more


@pytest.fixture
def make(tmp_path):
    def make(annotations, names=((1, "cat"),), **category):
        Image.new("RGB", (300, 200)).save(tmp_path / "a.png")
        categories = [{"id": key, "name": name, **category} for key, name in names]
        document = {"images": [{"id": 0, "file_name": "a.png"}], "annotations": annotations, "categories": categories}
        (tmp_path / "labels.json").write_text(json.dumps(document))
        return load_dataset(tmp_path)

    return make


def perfect(record, legend, **changes):
    count = len(record.labels)
    masks = np.array([record.mask(index) for index in range(count)], bool)
    scores = np.linspace(1, 0.5, count, dtype=np.float32)
    result = Result(record.boxes, scores, record.labels, masks, record.keypoints, (record.height, record.width), legend)
    return replace(result, **changes)


def run(dataset, legend=None, **changes):
    legend = legend or dataset.labels
    results = (perfect(record, legend, **changes) for record in dataset.records)
    return score(results, dataset.records, dataset.labels, legend)


@pytest.mark.full
@pytest.mark.parametrize("keypoints", [1, 2, 6])
def test_perfect_predictions_score_1_with_150_objects_no_areas_and_ids_from_0(make, capsys, keypoints):
    scores = run(make([thing(index, keypoints=keypoints) for index in range(150)]))
    for kind in ("bbox", "segm", "keypoints"):
        figures = scores[kind]
        assert [figures[key] for key in ("AP", "AP50", "AP75", "AR")] == pytest.approx([1] * 4)
        assert (figures["APl"], figures["per_class"]) == (None, {"cat": pytest.approx(1)})
    assert scores["threshold"] == {"score": 0.5, "precision": 1, "recall": 1}
    assert json.loads(json.dumps(scores, allow_nan=False)) == scores
    assert capsys.readouterr() == ("", "")


def test_no_predictions_score_0(make):
    dataset = make([thing(0, keypoints=2)])
    scores = score([perfect(dataset.records[0], dataset.labels).above(2)], dataset.records, *[dataset.labels] * 2)
    assert [scores[kind]["AP"] for kind in ("bbox", "segm", "keypoints")] == [0, 0, 0]
    assert scores["threshold"] == {"score": None, "precision": None, "recall": 0}
    assert "No score threshold" in format_scores(scores)


def test_no_objects_give_no_figures(make):
    scores = run(make([]), masks=None)
    assert (scores["bbox"]["AP"], scores["bbox"]["per_class"], scores["threshold"]["recall"]) == (
        None,
        {"cat": None},
        None,
    )


def test_only_the_kinds_that_both_sides_have(make):
    dataset = make([thing(0, keypoints=2)])
    assert list(run(dataset, masks=None)) == ["bbox", "keypoints", "threshold", "counts", "unscored"]
    assert "keypoints" not in run(dataset, Labels.numbered(2, 3), keypoints=np.ones((1, 3, 3), np.float32))
    assert "segm" not in run(make([thing(0, segmentation=[])]))


def test_crowds_and_objects_without_masks_are_neither_missed_nor_wrong(make):
    dataset = make([thing(0, iscrowd=1), thing(1, segmentation=[]), thing(2)])
    masks = np.zeros((3, 200, 300), bool)
    masks[0, :4, :4] = masks[1, :4, 20:24] = masks[2, :16, 40:56] = True
    scores = run(dataset, masks=masks)
    assert (scores["bbox"]["AP"], scores["segm"]["AP"]) == pytest.approx((1, 1))


@pytest.mark.parametrize(("stated", "expected"), [({}, 0.4), ({"sigmas": [0.5]}, 1)])
def test_keypoints_other_than_cocos_use_the_stated_or_default_sigmas(make, stated, expected):
    # exp(-2² / (2 · 256 · (2 · 0.072)²)) is 0.686, which passes four of the ten thresholds.
    dataset = make([thing(0, keypoints=1)], keypoints=["tip"], **stated)
    moved = dataset.records[0].keypoints + np.float32([2, 0, 0])
    assert run(dataset, keypoints=moved)["keypoints"]["AP"] == pytest.approx(expected)


def test_keypoints_are_matched_by_name(make):
    dataset = make([thing(0, keypoints=2)], keypoints=["head", "tail"])
    legend = replace(dataset.labels, keypoint_names=("tail", "head"))
    assert run(dataset, legend, keypoints=dataset.records[0].keypoints[:, ::-1])["keypoints"]["AP"] == pytest.approx(1)


def test_classes_are_matched_by_name_and_the_rest_listed(make):
    dataset = make([thing(0, 0), thing(1, 7), thing(2, 90)], [(0, "cat"), (7, "dog"), (90, "owl")])
    legend = Labels((BACKGROUND, "Owl", "elk", "cat"), (None, 1, 2, 3))
    scores = run(dataset, legend, labels=np.array([3, 2, 1]))
    assert (scores["bbox"]["per_class"], scores["unscored"]) == (pytest.approx({"cat": 1, "owl": 1}), ["dog"])
    assert format_scores(scores).endswith("does not know them: dog.")
    with pytest.raises(ZooError, match=r"share no class.*elk.*cat, dog, owl"):
        run(dataset, Labels((BACKGROUND, "elk"), (None, 7)))


def test_stand_in_names_are_matched_by_position_or_id(make):
    dataset = make([thing(0, 7), thing(1, 90)], [(7, "dog"), (90, "owl")])
    assert run(dataset, Labels.numbered(3))["bbox"]["AP"] == pytest.approx(1)
    assert run(dataset, Labels.numbered(91), labels=np.array([7, 90]))["bbox"]["AP"] == pytest.approx(1)
    with pytest.raises(ZooError, match="no names"):
        run(dataset, Labels.numbered(10))


def test_ids_tell_two_classes_of_one_name_apart(make):
    dataset = make([thing(0, 3), thing(1, 5)], [(3, "wall"), (5, "wall")])
    scores = run(dataset, Labels((BACKGROUND, "wall", "wall"), (None, 5, 3)), labels=np.array([2, 2]))
    assert scores["bbox"]["per_class"] == pytest.approx({"wall (id 3)": 1, "wall (id 5)": 0})


def test_the_threshold_has_the_best_f1_and_does_not_part_equal_scores(make):
    dataset = make([thing(index) for index in range(4)])
    hit, miss = dataset.records[0].boxes, [[100, 100, 120, 120]]
    boxes = np.float32([hit[0], *miss, hit[1], hit[2], *miss * 4])
    confidences = np.float32([0.9, 0.8, 0.75] + [0.25] * 5)
    scores = run(dataset, boxes=boxes, scores=confidences, labels=np.ones(8, int), masks=None)
    assert scores["threshold"] == {"score": 0.5, "precision": 2 / 3, "recall": 0.5}
    assert "threshold: 0.500, for precision 0.667 and recall 0.500" in format_scores(scores)


def noisy(record, legend, random):
    """Two tries at each object, with scores coarse enough to tie."""
    boxes, count = np.tile(record.boxes, (2, 1)), 2 * len(record.boxes)
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    boxes = (boxes + sides * random.uniform(-0.15, 0.15, (count, 4))).astype(np.float32)
    masks = keypoints = None
    if record.keypoints is not None:
        masks = np.tile(np.pad(np.ones((26, 18), np.float32), ((1, 1), (5, 5))), (count, 1, 1))
        keypoints = np.tile(record.keypoints, (2, 1, 1)) + random.normal(0, 4, (count, 17, 3))
    scores = np.sort(random.random(count).round(2))[::-1].astype(np.float32)
    return Result(boxes, scores, np.tile(record.labels, 2), masks, keypoints, (record.height, record.width), legend)


def made_object(random, size):
    """Return a polygon of any of COCO's three sizes, with keypoints of each visibility, or else a crowd."""
    sides = np.exp(random.uniform(np.log(12), np.log(190))) * random.uniform(0.7, 1.3, 2)
    corner = random.uniform(0, size - sides)
    outline = corner + sides * [[0.2, 0], [0.9, 0], [1, 0.6], [0.8, 1], [0, 1]]
    (mask,) = coco_masks.frPyObjects([outline.ravel().tolist()], size[1], size[0])
    is_crowd = random.random() < 0.1
    visibility = random.integers(3, size=(17, 1)) * (random.random() < 0.8 and not is_crowd)
    keypoints = np.c_[corner + sides * random.random((17, 2)), visibility] * (visibility > 0)
    return {
        "bbox": [*corner.round(), *sides.round()],
        "area": float(coco_masks.area(mask)),
        "iscrowd": int(is_crowd),
        "segmentation": mask | {"counts": mask["counts"].decode()} if is_crowd else [outline.ravel().tolist()],
        "keypoints": keypoints.round().ravel().tolist(),
        "num_keypoints": int(np.count_nonzero(visibility)),
    }


def test_the_figures_are_those_of_plain_pycocotools(tmp_path):
    random, size = np.random.default_rng(0), np.array([400, 300])
    images, objects = [], []
    for number in range(1, 31):
        Image.new("L", size.tolist(), number).save(tmp_path / f"{number}.png")
        images.append({"id": 7 * number, "file_name": f"{number}.png", "width": 400, "height": 300})
        for _ in range(random.integers(8)):
            place = {"id": len(objects) + 1, "image_id": 7 * number, "category_id": int(random.choice([1, 5, 90]))}
            objects.append(made_object(random, size) | place)
    categories = [{"id": key, "name": f"kind {key}", "keypoints": list(COCO_KEYPOINTS)} for key in (1, 5, 90)]
    file = tmp_path / "labels.json"
    file.write_text(json.dumps({"images": images, "annotations": objects, "categories": categories}))
    assert_like_pycocotools(file, ["bbox", "segm", "keypoints"])


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "kinds"), [("boxes_val", ["bbox"]), ("person_keypoints_val", ["bbox", "segm", "keypoints"])]
)
def test_the_figures_on_coco_are_those_of_plain_pycocotools(shared, name, kinds):
    assert_like_pycocotools(shared / "data/coco/annotations" / f"{name}.json", kinds)


def assert_like_pycocotools(file, kinds):
    dataset, random = load_dataset(file), np.random.default_rng(0)
    records = dataset.records[::-1]
    results = [noisy(record, dataset.labels, random) for record in records]
    scores = score(results, records, dataset.labels, dataset.labels)
    truth = COCO(file)
    found = truth.loadRes([row for a, b in zip(results, records, strict=True) for row in a.to_coco(b.image_id)])
    for kind in kinds:
        plain = COCOeval(truth, found, kind)
        plain.evaluate()
        plain.accumulate()
        plain.summarize()
        places = {"AP": 0, "AP50": 1, "AP75": 2, "APs": 3, "APm": 4, "APl": 5, "AR": 8}
        if kind == "keypoints":
            places = {"AP": 0, "AP50": 1, "AP75": 2, "APm": 3, "APl": 4, "AR": 5}
        assert 0.01 < plain.stats[0] < 0.99
        assert [scores[kind][key] for key in places] == pytest.approx(plain.stats[list(places.values())], abs=1e-12)
