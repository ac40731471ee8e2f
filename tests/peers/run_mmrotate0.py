"""Runs in mmrotate 0.3's environment: builds each case from its own configuration, saves it and predicts."""

import copy
import logging
import sys
from functools import partial
from pathlib import Path

import cases
import mmrotate
import mmrotate_side
import numpy as np
import peer_side
import rotated_ops
from mmcv import Config
from mmcv.runner import save_checkpoint
from mmdet.apis import inference_detector, init_detector
from mmrotate.core import MidpointOffsetCoder

CONFIGS = Path(mmrotate.__file__).parent / ".mim" / "configs"


def build(name, folder, size=(cases.HEIGHT, cases.WIDTH)):
    config, _, options = cases.MMROTATE_0[name]
    cfg = Config.fromfile(str(CONFIGS / config))
    cfg.merge_from_dict(mmrotate_side.model_changes(options, size))
    cfg.data.test.pipeline[1].img_scale = size[::-1]
    model = init_detector(copy.deepcopy(cfg), device="cpu")

    def detections(image):
        by_class = inference_detector(model, mmrotate_side.bgr(image))
        rows = np.concatenate(by_class)
        labels = np.repeat(np.arange(len(by_class)) + 1, [len(found) for found in by_class])
        return {"rotated_boxes": rows[:, :5], "scores": rows[:, 5], "labels": labels}

    mmrotate_side.put_tensors(model, cfg, folder, size, detections)
    (folder / "config.py").write_text(cfg.pretty_text)
    model.CLASSES = mmrotate_side.class_names(cfg)
    save_checkpoint(model, str(folder / "epoch_12.pth"), meta={"config": cfg.pretty_text})  # as its trainer does
    return detections


def decode_proposals(deltas, anchors, angles):
    return MidpointOffsetCoder(target_stds=rotated_ops.MIDPOINT_STDS, angle_range=angles).decode(anchors, deltas)


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    writers = {"ops": partial(mmrotate_side.save_ops, decode_proposals=decode_proposals)}
    peer_side.main(Path(sys.argv[1]), sys.argv[2:], build, writers, timed_size=cases.AERIAL_SIZE)
