"""Records a release: one small file of each kind that it stores, its results, and the examples of its manual.

    git worktree add ../released COMMIT
    PYTHONPATH=../released python tests/release/record.py tests/release/COMMIT

It uses the public interface alone. A recorded folder is never changed.
"""

import errno
import json
import re
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import torch
from PIL import Image
from small_trunk import register_small_trunk
from torch.optim.optimizer import register_optimizer_step_pre_hook

import zoo
from zoo.cli import main

sys.path.append(str(Path(__file__).parents[1]))
from shapes import write_shapes

MODEL = """\
family: {family}
backbone: small_trunk
backbone_norm: batch
fpn_channels: 16
anchor_sizes: [[32], [48], [64]]
box_fcs: [32]
mask_convs: [16]
mask_hidden: 8
keypoint_convs: [16, 16]
min_size: 128
max_size: 160
rpn_pre_nms_top_n_test: 100
rpn_post_nms_top_n_test: 30
rpn_post_nms_top_n_train: 100
box_batch_size_per_image: 32
box_detections_per_img: 10
"""
PRESET = "batch: 2\nsize: 96x128\nopset: 16\npaste_masks: true\ntunable: true\n"
EXPORTS = {
    "faster.onnx": "",
    "keypoint.onnx": "",
    "keypoint.pt": "",
    "keypoint.pt2": "",
    "mask.preset.onnx": "--preset preset.yaml",
    "mask.fp16.onnx": "--precision fp16",
    "mask.int8.onnx": "--precision int8",
    "mask.edge.onnx": "--target edge --size 128x160",
}
IMAGE = "data/0.jpg"


def command(line):
    main(line.split())


def write_data():
    """As JPEG, which is a tenth of the size."""
    folder = write_shapes(Path("data"), 20)
    for path in folder.glob("*.png"):
        Image.open(path).save(path.with_suffix(".jpg"), quality=50)
        path.unlink()
    labels = folder / "labels.json"
    labels.write_text(labels.read_text().replace(".png", ".jpg"))


def write_checkpoints():
    for family in ("faster", "mask", "keypoint"):
        Path(f"{family}.yaml").write_text(MODEL.format(family=family))
        command(f"train {family}.yaml --data data -o run --epochs 40 --lr 0.005 --device cpu")
        shutil.move("run/best.safetensors", f"{family}.safetensors")
        if family == "faster":
            shutil.move("run/best.onnx", "faster.onnx")
        shutil.rmtree("run")


def write_half_run():
    """Stops a run in its second epoch of three, and gives the metrics that the release reaches by resuming it."""
    steps = []

    def stop(*_):
        steps.append(Path("half_run/metrics.json").exists())
        if sum(steps) == 4:
            raise KeyboardInterrupt

    arguments = {"epochs": 3, "lr": 0.001, "device": "cpu"}
    hook = register_optimizer_step_pre_hook(stop)
    try:
        zoo.train("mask.safetensors", "data", "half_run", **arguments)
    except KeyboardInterrupt:
        hook.remove()
    shutil.copytree("half_run", "run")
    metrics = zoo.train("mask.safetensors", "data", "run", resume=True, **arguments)
    shutil.rmtree("run")
    return metrics


def write_stopped_predictions():
    """One folder for each variant, with three images done."""
    for model in ("mask.safetensors", "published/mask.onnx"):
        folder = f"predicted_{Path(model).suffix[1:]}"
        command(f"predict {model} data/0.jpg data/1.jpg data/2.jpg -o {folder} --format coco,csv,yolo,coco-dataset")


def write_stopped_video():
    """Stop a run with every kind of output by a full disk, after two images and three frames of a video."""
    with av.open("clip.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=160, height=128)
        for number in range(6):
            container.mux(stream.encode(av.VideoFrame.from_image(Image.open(f"data/{number}.jpg"))))
        container.mux(stream.encode())
    drawn = []

    def draw(result, *arguments, **options):
        drawn.append(result)
        if len(drawn) == 6:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_draw(result, *arguments, **options)

    real_draw = zoo.Result.draw
    options = "--format coco,csv,geojson,coco-dataset,voc,yolo,labelme --crops"
    with patch.object(zoo.Result, "draw", draw), suppress(SystemExit):
        command(f"predict published/mask.onnx data/0.jpg data/1.jpg clip.mp4 -o predicted_video {options}")
    assert len(drawn) == 6


def detections(name, model, image, threshold=0.05):
    result = zoo.Predictor(model, score_threshold=threshold)(image)
    assert len(result) >= 2, name
    outputs = {key: getattr(result, key) for key in ("boxes", "scores", "labels", "masks", "keypoints")}
    return {f"{name}/{key}": values for key, values in outputs.items() if values is not None}


def write_files():
    write_data()
    write_checkpoints()
    Path("preset.yaml").write_text(PRESET)
    for name, options in EXPORTS.items():
        if not Path(name).exists():
            command(f"export {name.partition('.')[0]}.safetensors -o {name} --samples data --sidecar {options}")
    command("publish mask.safetensors -o published --samples data")

    files = [*Path().glob("*.safetensors"), *map(Path, EXPORTS), *Path("published").glob("mask.*")]
    files = [path for path in files if path.suffix != ".json"]
    results = {}
    for path in files:
        results |= detections(path.as_posix(), path, IMAGE)
    photo = next(Path(zoo.__file__).parent.rglob("astronaut.jpg"))
    for name in zoo.list_models("*_lite"):
        results |= detections(name, zoo.create_model(name, "PERSON_V2", box_score_thresh=0.3), photo, threshold=0.3)
    np.savez("results.npz", **results)
    descriptions = {path.as_posix(): zoo.Predictor(path).metadata for path in files}
    Path("descriptions.json").write_text(json.dumps(descriptions))
    write_stopped_predictions()
    write_stopped_video()
    Path("resumed_metrics.json").write_text(json.dumps(write_half_run()))


def examples():
    """The code blocks of each page of the release's manual."""
    root = Path(zoo.__file__).parents[1]
    pages = [root / "README.md", *sorted((root / "docs").glob("*.md"))]
    found = {page.stem: re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S) for page in pages}
    return {page: [block for block in blocks if block[0] != "text"] for page, blocks in found.items()}


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir(exist_ok=True)
    (target / "examples.json").write_text(json.dumps(examples(), indent=1) + "\n")
    register_small_trunk()
    torch.cpu.get_capabilities = dict  # so that it trains in float32 on any processor
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_files()
        with tarfile.open(target / "files.tar.xz", "w:xz") as archive:
            archive.add(".", filter=anonymous)
