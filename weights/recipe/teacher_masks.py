"""A teacher's masks for the people whose labels have only a box."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torchvision.ops import box_convert

from zoo.media.images import read_image
from zoo.media.masks import binary_window
from zoo.media.outlines import outlines_of
from zoo.nn.head import Regions
from zoo.nn.rcnn import RCNN

MIN_SIDE = 12  # pixels. The mask of a narrower box is a guess.


def add_missing_masks(document: dict[str, Any], files: dict[int, Path], teacher: RCNN) -> int:
    """Give a COCO document's people without a mask the teacher's, and return their number. `files` are by image id."""
    lacking = defaultdict(list)
    for entry in document["annotations"]:
        if not entry.get("segmentation") and not entry.get("iscrowd") and min(entry["bbox"][2:]) >= MIN_SIDE:
            lacking[entry["image_id"]].append(entry)
    for image_id, entries in lacking.items():
        image = torch.from_numpy(read_image(files[image_id])).permute(2, 0, 1) / 255
        size = image.size(1), image.size(2)
        boxes = box_convert(torch.tensor([entry["bbox"] for entry in entries]).float(), "xywh", "xyxy")
        for entry, box, mask in zip(entries, boxes, _masks_in(boxes, image, teacher), strict=True):
            polygons = outlines_of(*binary_window(mask.numpy(), box.numpy(), size, aligned=False))
            entry["segmentation"] = [polygon.ravel().tolist() for polygon in polygons]
    return sum(map(len, lacking.values()))


@torch.no_grad()
def _masks_in(boxes: torch.Tensor, image: torch.Tensor, teacher: RCNN) -> torch.Tensor:
    """Return the probabilities [N, M, M] of a person's mask in each of an image's boxes."""
    _, batch, sizes = teacher._batch([image])
    scaled = boxes * sizes[0, 0] / image.size(2)
    rois = torch.cat([torch.zeros(len(boxes), 1), scaled], 1)
    regions = Regions(teacher.backbone(batch), rois, torch.ones(len(boxes), dtype=torch.int64), {})
    head = teacher.roi_heads.second_stage().heads[0]
    return head.decode(head.predict(regions), regions)["masks"]
