"""Measures the rounds and candidates that NMS needs on crowded images, and prints that table of docs/speed.md."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from files import their_model
from PIL import Image
from printing import print_table

import zoo
from zoo.ops.edge import suppression
from zoo.ops.edge.capture import Capture, edge_forms
from zoo.ops.edge.floats import LOWEST
from zoo.registry.presets import MAX_NMS_BOXES

MODELS = {"fasterrcnn_resnet18_fpn_lite": 100, "fasterrcnn_resnet50_fpn": 24}  # with the number of photos
MOSAIC_SIDES = (2, 3)


def crowded(shared: Path, count: int) -> Iterator[Image.Image]:
    """Yields COCO's photos with the most objects, and then mosaics of those."""
    coco = json.loads((shared / "data/coco/annotations/boxes_val.json").read_bytes())
    names = {image["id"]: image["file_name"] for image in coco["images"]}
    ranked = Counter(each["image_id"] for each in coco["annotations"]).most_common(count)
    photos = [Image.open(shared / "data/coco/val" / names[key]).convert("RGB") for key, _ in ranked]
    yield from photos
    for side in MOSAIC_SIDES:
        for start in range(0, count - side**2 + 1, side**2):
            cells = [np.asarray(photo.resize((400, 300))) for photo in photos[start : start + side**2]]
            yield Image.fromarray(np.vstack([np.hstack(cells[row::side]) for row in range(side)]))


def needs(model: torch.nn.Module, image: Image.Image) -> list[int]:
    """Gives the fewest rounds for the RPN's NMS and the last one, and the fewest candidates, that raise no flag."""
    rounds, candidates = [], []
    survivors = suppression._survivors
    capture = Capture(1, MAX_NMS_BOXES)

    def measured(scores, present, beats, limit):
        for capture.nms_rounds in range(1, 1000):
            best, index = survivors(scores, present, beats, limit)
            if not capture.out_of_rounds[-1].item():
                break
        rounds.append(capture.nms_rounds)
        candidates.append(int(index[0, -1] + 1 if best[0, -1] > LOWEST else present.sum()))
        return best, index

    pixels = torch.tensor(np.asarray(image)).permute(2, 0, 1) / 255
    _, batch, sizes = model._batch([pixels])
    thresholds = torch.tensor([model.roi_heads.score_thresh, model.roi_heads.nms_thresh])
    with (
        torch.no_grad(),
        patch.object(suppression, "_survivors", measured),
        edge_forms(capture, model.backbone),
    ):
        model._detect(batch, sizes, sizes, *thresholds)
    return [*rounds, candidates[-1]]


if __name__ == "__main__":
    shared, rows = Path(sys.argv[1]), []
    for name, count in MODELS.items():
        model = zoo.from_torchvision(their_model(shared, name))
        found = np.array([needs(model, image) for image in crowded(shared, count)])
        rows.append([name, len(found), *(f"{np.median(column):.0f}, {column.max()}" for column in found.T)])
    header = ["Model", "Images", "Rounds in the RPN", "Rounds in the last NMS", "Candidates"]
    print_table("What NMS needs: the median, and the most", header, rows)
