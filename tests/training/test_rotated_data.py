"""The labels that an oriented model can be trained on."""

import math

import pytest
import torch
from made_files import coco, image
from support import MINI
from torchvision.tv_tensors import BoundingBoxes

import zoo
from zoo.errors import ZooError
from zoo.registry.settings import RGB
from zoo.training.torch_datasets import copy_datasets


def copied(folder, **target):
    item = torch.zeros(3, 80, 100), {"labels": torch.tensor([1]), **target}
    return copy_datasets({"train": [item]}, None, folder, RGB)


def bounding_boxes(values, box_format):
    return BoundingBoxes([values], format=box_format, canvas_size=(80, 100), dtype=torch.float32)


ANGLE = math.atan2(3, 4)  # clockwise, while torchvision's degrees go the other way


@pytest.mark.parametrize(
    "target",
    [
        {"rotated_boxes": torch.tensor([[87, 39, 50, 10, ANGLE]])},
        {"boxes": bounding_boxes([87, 39, 50, 10, -math.degrees(ANGLE)], "CXCYWHR")},
        {"boxes": bounding_boxes([70, 20, 50, 10, -math.degrees(ANGLE)], "XYWHR")},
        {"boxes": bounding_boxes([70, 20, 110, 50, 104, 58, 64, 28], "XYXYXYXY")},
    ],
)
def test_a_torch_datasets_rotated_boxes_are_read_whole(tmp_path, target):
    dataset = copied(tmp_path, **target)
    (record,) = dataset.records
    assert record.rotated_boxes()[0] == pytest.approx([87, 39, 50, 10, ANGLE], abs=1e-4)
    assert record.boxes[0] == pytest.approx([64, 20, 100, 55], abs=1e-4) and not dataset.faults


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ({"rotated_boxes": [[50, 40, 30, 10, 45]]}, "radians"),
        ({"rotated_boxes": [[50, 40, 30, 10]]}, r"not \[N, 5\]"),
        ({"boxes": [[50, 40, 30, 10, 0.5]]}, "under the key 'rotated_boxes'"),
    ],
)
def test_rotated_boxes_in_another_form_are_refused(tmp_path, target, cause):
    with pytest.raises(ZooError, match=cause):
        copied(tmp_path, **target)


def test_an_oriented_model_refuses_data_with_only_upright_boxes(tmp_path):
    for split, size in (("train", 100), ("val", 90)):
        image(tmp_path / f"data/{split}/{split}.jpg", (size, 80))
        coco(tmp_path / f"data/{split}/labels.json", images=[{"file_name": f"{split}.jpg", "width": size}])
    with pytest.raises(ZooError, match="only upright boxes"):
        zoo.train(MINI["oriented"], tmp_path / "data", output=tmp_path / "run")
