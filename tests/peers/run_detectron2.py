"""Runs in detectron2's environment: builds each case from detectron2's own configuration, saves it and predicts."""

import logging
import pickle
import sys
from pathlib import Path

import numpy as np
import peer_side
import torch
from cases import DETECTRON2, DETECTRON2_FOR_PHOTOS, HEIGHT, WIDTH
from detectron2 import model_zoo
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import LazyConfig, get_cfg, instantiate
from detectron2.engine import DefaultPredictor
from detectron2.layers import NaiveSyncBatchNorm
from detectron2.modeling import build_model


def classic(config, options, folder, size):
    cfg = get_cfg()
    cfg.merge_from_file(model_zoo.get_config_file(config))
    options = options | {"MODEL.DEVICE": "cpu", "MODEL.WEIGHTS": "", "INPUT.MIN_SIZE_TEST": size[0]}
    cfg.merge_from_list([each for pair in (options | {"INPUT.MAX_SIZE_TEST": size[1]}).items() for each in pair])
    (folder / "config.yaml").write_text(cfg.dump())
    predictor = DefaultPredictor(cfg)
    return predictor.model, lambda image: predictor(image[:, :, ::-1]), cfg.INPUT.FORMAT == "BGR"


def lazy(config, folder):
    cfg = model_zoo.get_config(config)
    if "dataloader" not in cfg:
        cfg.dataloader = model_zoo.get_config("common/data/coco.py").dataloader
    resize = cfg.dataloader.test.mapper.augmentations[0]
    resize.short_edge_length, resize.max_size = HEIGHT, WIDTH
    cfg.model.proposal_generator.post_nms_topk = (1000, 60)
    heads = cfg.model.roi_heads
    for predictor in heads.get("box_predictors") or [heads.box_predictor]:
        predictor.test_topk_per_image = 10
    LazyConfig.save(cfg, str(folder / "config.yaml"))
    model = instantiate(cfg.model).eval()

    def predict(image):
        return model([{"image": torch.tensor(image[:, :, ::-1].transpose(2, 0, 1).astype(np.float32))}])[0]

    return model, predict, True


def build(name, folder, size=(HEIGHT, WIDTH)):
    config, tensors, options = DETECTRON2_FOR_PHOTOS if name == "photos" else DETECTRON2[name]
    made = lazy(config, folder) if config.endswith(".py") else classic(config, options, folder, size)
    model, predict, is_bgr = made

    def detections(image):
        found = predict(image)["instances"]
        result = {"boxes": found.pred_boxes.tensor, "scores": found.scores, "labels": found.pred_classes + 1}
        result |= {key: found.get(f"pred_{key}") for key in ("masks", "keypoints") if found.has(f"pred_{key}")}
        return {key: value.numpy() for key, value in result.items()}

    peer_side.put_tensors(model, tensors, is_bgr, model.pixel_std.flatten().tolist(), folder, detections)
    save(model, folder, as_pickle=tensors == "reference")
    return detections


def save(model, folder, as_pickle):
    if as_pickle:  # as its model zoo's files are
        arrays = {key: value.numpy() for key, value in model.state_dict().items()}
        content = {"model": arrays, "__author__": "Detectron2 Model Zoo"}
        (folder / "model_final.pkl").write_bytes(pickle.dumps(content, protocol=2))
        return
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    DetectionCheckpointer(model, str(folder), optimizer=optimizer).save("model_final", iteration=1)


def save_small(folder):
    """A real file of its trainer, with a model that is small enough to keep."""
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 1), NaiveSyncBatchNorm(2))
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [5])
    with torch.enable_grad():
        model(torch.rand(2, 1, 2, 2)).sum().backward()
    optimizer.step()
    DetectionCheckpointer(model, str(folder), optimizer=optimizer, scheduler=scheduler).save("small", iteration=1)
    np.savez(folder / "small.npz", **model.state_dict())


def official(config, folder):
    """A model of its zoo, the dump of its configuration, and the address of its checkpoint."""
    cfg = model_zoo.get_config(config)
    if config.endswith(".py"):
        LazyConfig.save(cfg, str(folder / "dump"))
        return instantiate(cfg.model), (folder / "dump").read_text(), model_zoo.get_checkpoint_url(config)
    cfg.MODEL.DEVICE = "cpu"
    return build_model(cfg), cfg.dump(), model_zoo.get_checkpoint_url(config)


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    peer_side.main(Path(sys.argv[1]), sys.argv[2:], build, save_small, official, "photos")
