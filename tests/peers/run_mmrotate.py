"""Runs mmrotate 1.x in mmdetection's environment: builds each case from its configuration, saves it and predicts."""

import collections.abc
import logging
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cases
import mmdet
import mmrotate_side
import peer_side
import rotated_ops
import run_mmdetection
from mmdet.apis import inference_detector, init_detector
from mmengine import Config

# Its last release refuses any later mmdetection, and was written for Python 3.9.
mmdet.__version__ = "3.1.0"
collections.Sequence = collections.abc.Sequence
CONFIGS = Path(find_spec("mmrotate").origin).parent / ".mim" / "configs"


def build(name, folder, size=(cases.HEIGHT, cases.WIDTH)):
    config, _, options = cases.MMROTATE[name]
    cfg = Config.fromfile(CONFIGS / config)
    cfg.merge_from_dict(mmrotate_side.model_changes(options, size))
    next(step for step in cfg.test_dataloader.dataset.pipeline if step.type == "mmdet.Resize").scale = size[::-1]
    model = init_detector(cfg.copy(), device="cpu", palette="random")

    def detections(image):
        found = inference_detector(model, mmrotate_side.bgr(image)).pred_instances
        result = {"rotated_boxes": found.bboxes, "scores": found.scores, "labels": found.labels + 1}
        return {key: value.numpy() for key, value in result.items()}

    mmrotate_side.put_tensors(model, cfg, folder, size, detections)
    (folder / "config.py").write_text(cfg.pretty_text)
    run_mmdetection.save(model, cfg.pretty_text, mmrotate_side.class_names(cfg), folder, "epoch_12.pth")
    return detections


def decode_proposals(deltas, anchors, angles):
    from mmrotate.models import MidpointOffsetCoder

    coder = MidpointOffsetCoder(target_stds=rotated_ops.MIDPOINT_STDS, angle_version=angles, use_box_type=False)
    return coder.decode(anchors, deltas)


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    official = partial(run_mmdetection.official, configs=CONFIGS)
    writers = {"ops": partial(mmrotate_side.save_ops, decode_proposals=decode_proposals)}
    peer_side.main(Path(sys.argv[1]), sys.argv[2:], build, writers, official, timed_size=cases.AERIAL_SIZE)
