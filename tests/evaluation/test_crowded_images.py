"""Images with thousands of objects, which are scored in parts."""

import numpy as np
import pytest
from made_files import coco, image

from zoo.data import load_dataset
from zoo.evaluation import crowded_images
from zoo.evaluation.scoring import Detections, score_detections
from zoo.registry.spec import Spec
from zoo.training.defaults import bounds_for_data


@pytest.fixture
def dataset(tmp_path):
    image(tmp_path / "a.jpg", (600, 600))
    objects = [{"bbox": [x, y, 30, 30]} for x in range(0, 570, 33) for y in range(0, 330, 33)]
    return load_dataset(
        coco(tmp_path / "a.json", objects, images=[{"file_name": "a.jpg", "width": 600, "height": 600}])
    )


def test_the_parts_give_the_figures_of_the_whole(dataset, monkeypatch):
    (record,) = dataset.records
    random = np.random.default_rng(0)
    corners = np.tile(record.boxes[:, :2], (2, 1))[100:] + random.normal(0, 4, (2 * len(record.boxes) - 100, 2))
    rows = [
        {"image_id": 1, "category_id": 1, "bbox": [x, y, 30, 30], "area": 900, "score": score, "exact_score": score}
        for (x, y), score in zip(corners.tolist(), random.random(len(corners)).tolist(), strict=True)
    ]
    detections = Detections(rows, {record: 1}, dataset.labels, [1], ["bbox"])
    whole = score_detections(detections)
    monkeypatch.setattr(crowded_images, "MAX_WHOLE", 100)
    assert len(crowded_images.in_parts([row | {"iscrowd": 0} for row in rows], [], {record: 1})[2]) > 3
    assert score_detections(detections) == whole and 0.1 < whole["bbox"]["AP"] < 0.9


def test_a_run_on_tiles_makes_room_for_a_tiles_objects_and_not_the_images(dataset):
    spec = Spec.from_dict({"family": "faster", "backbone": "resnet18"})
    assert bounds_for_data(spec, dataset.records, 0)["box_detections_per_img"] == 300
    assert bounds_for_data(spec, dataset.records, 256) == {}
