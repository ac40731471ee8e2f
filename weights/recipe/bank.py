"""Every training picture and its people, as tensors on the device."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from PIL import Image

from zoo.data import Record
from zoo.errors import ZooError
from zoo.runtime.images import read_image

SIDE = 640  # no COCO picture is larger
MASK_SIDE = 56
EMPTY_ODDS = 0.3  # of drawing a picture without people, against one with


class Bank:
    """People are numbered from 1. Person 0 has an empty box, and pads each row of `people`."""

    def __init__(self, records: Sequence[Record], device: torch.device) -> None:
        def stacked(parts: list[np.ndarray]) -> torch.Tensor:
            values = np.concatenate(parts)
            return torch.from_numpy(np.concatenate([np.zeros_like(values[:1]), values])).to(device)

        for record in records:
            if max(record.height, record.width) > SIDE:
                raise ZooError(f"{record.path}: is over {SIDE} pixels on a side. Reduce it, with its labels.")
        self.pictures = torch.zeros(len(records), 3, SIDE, SIDE, dtype=torch.uint8, device=device)
        with ThreadPoolExecutor() as pool:
            for canvas, image in zip(self.pictures, pool.map(read_image, [r.path for r in records]), strict=True):
                canvas[:, : image.shape[0], : image.shape[1]] = torch.tensor(image, device=device).permute(2, 0, 1)
            self.masks = stacked(list(pool.map(_box_masks, records)))
        self.sizes = torch.tensor([[r.width, r.height] for r in records], dtype=torch.float32, device=device)
        self.boxes = stacked([record.boxes for record in records])
        self.crowd = stacked([record.crowd for record in records])
        self.has_mask = stacked([record.has_mask for record in records])
        self.joints = stacked([record.keypoints for record in records if record.keypoints is not None])

        counts = torch.tensor([len(record.boxes) for record in records], device=device)[:, None]
        place = torch.arange(int(counts.max()), device=device)
        self.people = (counts.cumsum(0) - counts + place + 1) * (place < counts)
        self.odds = torch.where(counts[:, 0] > 0, 1.0, EMPTY_ODDS)


def _box_masks(record: Record) -> np.ndarray:
    """Each mask, stretched over its own box: uint8 [N, MASK_SIDE, MASK_SIDE], with 255 inside."""
    masks = np.zeros((len(record.boxes), MASK_SIDE, MASK_SIDE), np.uint8)
    for i in np.flatnonzero(record.has_mask).tolist():
        whole = Image.fromarray(record.mask(i) * 255)
        box = tuple(record.boxes[i].tolist())
        masks[i] = np.asarray(whole.resize((MASK_SIDE, MASK_SIDE), Image.Resampling.BILINEAR, box))
    return masks
