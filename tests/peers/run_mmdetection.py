"""Runs in mmdetection's environment: builds each case from mmdetection's own configuration, saves it and predicts."""

import logging
import sys
from pathlib import Path
from types import SimpleNamespace

import cases
import checkouts
import mmdet.models
import numpy as np
import own_networks
import peer_side
import torch
import yaml
from mmdet.apis import inference_detector, init_detector
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.logging import MessageHub
from mmengine.optim import OptimWrapper
from mmengine.runner import Runner

CONFIGS = Path(mmdet.__file__).parent / ".mim" / "configs"
FIRST_REPOSITORIES = {
    "first_swin": ("Swin-Transformer-Object-Detection/mmdet/models/backbones/swin_transformer.py", "SwinTransformer"),
    "first_convnext": ("ConvNeXt/object_detection/mmdet/models/backbones/convnext.py", "ConvNeXt"),
}


def register_backbones(case):
    for network in (own_networks.GatedNet, own_networks.Widening):
        MODELS.register_module(module=network, force=True)
    if case in FIRST_REPOSITORIES:  # written for mmdetection 2, whose registry and loader they import
        path, name = FIRST_REPOSITORIES[case]
        sys.modules["first.builder"] = SimpleNamespace(
            BACKBONES=SimpleNamespace(register_module=lambda: lambda each: each)
        )
        mmdet.utils.get_root_logger = None
        module = checkouts.module_from(path, "first.backbones", ["first", "mmcv_custom"])
        MODELS.register_module(module=getattr(module, name), force=True)


def build(name, folder, size=(cases.HEIGHT, cases.WIDTH)):
    config, tensors, options = cases.MMDETECTION[name]
    register_backbones(name)
    cfg = Config.fromfile(CONFIGS / config)
    cfg.merge_from_dict({f"model.{key}": value for key, value in options.items()})
    if tensors == "lite":
        for key, changes in (("bbox_head", cases.LITE_BOX_HEAD), ("mask_head", cases.LITE_MASK_HEAD)):
            heads = cfg.model.roi_head[key]
            for head in heads if isinstance(heads, list) else [heads]:
                head.update(changes)
            cfg.model.roi_head[key.replace("head", "roi_extractor")].out_channels = 96
    pipeline = cfg.test_dataloader.dataset.pipeline
    next(step for step in pipeline if step.type == "Resize").scale = size[::-1]
    cfg.model.data_preprocessor.pop("batch_augments", None)
    text = cfg.pretty_text
    model = init_detector(cfg, device="cpu", palette="random")

    def detections(image):
        found = inference_detector(model, np.ascontiguousarray(image[:, :, ::-1])).pred_instances
        result = {"boxes": found.bboxes, "scores": found.scores, "labels": found.labels + 1}
        if "masks" in found:
            result["masks"] = found.masks
        return {key: value.numpy() for key, value in result.items()}

    preprocessor = cfg.model.data_preprocessor
    peer_side.put_tensors(model, tensors, not preprocessor.bgr_to_rgb, list(preprocessor.std), folder, detections)
    (folder / "config.py").write_text(text)
    save(
        model, text, cases.LITE_CLASSES if tensors == "lite" else model.dataset_meta["classes"], folder, "epoch_12.pth"
    )
    return detections


def save(model, config_text, classes, folder, name):
    """Through its trainer's own method, which is given only what it reads, since a trainer needs a dataset."""
    history = MessageHub("history")
    history.update_scalar("train/loss", 0.5)
    trainer = SimpleNamespace(
        model=model,
        epoch=11,
        iter=100,
        seed=0,
        experiment_name="peers",
        cfg=SimpleNamespace(pretty_text=config_text),
        train_dataloader=SimpleNamespace(dataset=SimpleNamespace(metainfo={"classes": tuple(classes)})),
        message_hub=history,
        optim_wrapper=OptimWrapper(torch.optim.SGD(model.parameters(), 0.1)),
        call_hook=lambda *_, **__: None,
        param_schedulers=[],
    )
    Runner.save_checkpoint(trainer, str(folder), name)


def save_small(folder):
    """A real file of its trainer, with a model that is small enough to keep."""
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 1), torch.nn.BatchNorm2d(2))
    save(model, "model = None", ["cat", "dög"], folder, "small.pth")
    np.savez(folder / "small.npz", **model.state_dict())


def official(config, folder, configs=CONFIGS):
    """A model of its zoo, the dump of its configuration, and the address of its checkpoint."""
    cfg = Config.fromfile(configs / config)
    text = cfg.pretty_text
    listed = yaml.safe_load((configs / config).with_name("metafile.yml").read_text())["Models"]
    url = next(entry["Weights"] for entry in listed if entry["Config"] == f"configs/{config}")
    return init_detector(cfg, device="cpu", palette="random"), text, url


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    peer_side.main(Path(sys.argv[1]), sys.argv[2:], build, {"small": save_small}, official, "mask")
