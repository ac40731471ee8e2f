"""Makes the nano model's weights, with the lite model as its teacher. weights/README.md tells how to run it."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import cyclopts
import safetensors.torch
import timm
import torch
from inheriting import inherit_heads, inherit_pyramid_and_rpn, load_backbone
from make import HERE, MODEL, coco_part, listed_ids, write_in_fp16
from mimicking import mimic
from teacher_masks import add_missing_masks

import zoo
from zoo.data import load_dataset
from zoo.files import write_bytes
from zoo.registry.run_files import STATE
from zoo.text_files import read_json
from zoo.training.recipe import Recipe
from zoo.training.samples import Key, Samples

STUDENT = "maskkeypointrcnn_mobilenet_v4_fpn_nano"
IMAGENET_WEIGHTS = "mobilenetv4_conv_small.e2400_r224_in1k"
TRAIN, VAL, START = "labels/train.json", "labels/val.json", "start.safetensors"
RESULT = "mobilenet_v4_fpn_nano.safetensors"
VAL_EVERY = 119  # of the listed images. They only show progress, since the last epoch is the one that is kept.
TRAINABLE = {"backbone_norm": "batch", "trainable_backbone_layers": 5}
PRUNING_IMAGES = 96
MIMIC_AUGMENTATION = Recipe(epochs=1, crop=320, zoom=1.8, colour=0.3)

app = cyclopts.App()


@app.command
def label(*labels: Path, images: Path, output: Path, ids: Path = HERE / "pictures.txt") -> None:
    """Take the listed images from COCO person keypoint files, and let the teacher add any masks that they lack."""
    documents = [read_json(path) for path in labels]
    wanted = sorted(listed_ids(ids, documents))
    held_out = set(wanted[::VAL_EVERY])
    train = coco_part(documents, set(wanted) - held_out)
    by_name = {path.name: path for path in images.rglob("*")}
    files = {image["id"]: by_name[Path(image["file_name"]).name] for image in train["images"]}
    count = add_missing_masks(train, files, zoo.create_model(MODEL))
    write_bytes(output / TRAIN, json.dumps(train).encode())
    write_bytes(output / VAL, json.dumps(coco_part(documents, held_out)).encode())
    print(f"{count} masks are model-labelled.")


@app.command
def start(*, images: Path, output: Path, steps: int = 1600) -> None:
    """Prune the teacher's heads, and train the backbone to mimic its feature maps. The same command resumes."""
    torch.manual_seed(0)
    teacher = zoo.create_model(MODEL, skipped_levels=1, box_score_thresh=0.3)
    student = zoo.create_model(STUDENT, None, **TRAINABLE)
    student._metadata = replace(student._metadata, labels=teacher._metadata.labels)  # or `train` would reset predictors
    dataset = load_dataset(output / TRAIN, output / VAL, images)
    boxes_only = zoo.create_model("fasterrcnn_resnet18_fpn_lite", None)._metadata.spec  # so that no masks are drawn
    samples = Samples(dataset.splits["train"], boxes_only, dataset.flip, MIMIC_AUGMENTATION)

    load_backbone(student, timm.create_model(IMAGENET_WEIGHTS, pretrained=True))
    inherit_pyramid_and_rpn(student, teacher)
    indices = torch.randperm(len(samples.records))[:PRUNING_IMAGES].tolist()
    inherit_heads(student, teacher, (samples[Key(index)][0] for index in indices))
    mimic(student, teacher, samples, steps, output / "mimic.state")
    zoo.save_model(student, output / START)


@app.command
def train(*, images: Path, output: Path, recipe: Path = HERE / "nano_recipe.yaml") -> None:
    """Train the whole model on the labels. The same command resumes."""
    run = output / "run"

    def keep_last_epoch(_: dict) -> None:
        state = safetensors.torch.load_file(run / STATE)
        average = {key.removeprefix("average/"): value for key, value in state.items() if key.startswith("average/")}
        write_in_fp16(output / RESULT, average)

    data, val = output / TRAIN, output / VAL
    zoo.train(output / START, data, run, val=val, images=images, recipe=recipe, resume=True, callback=keep_last_epoch)


if __name__ == "__main__":
    try:
        app()
    except (zoo.ZooError, OSError) as error:
        sys.exit(str(error))
