"""What int8 does to ConvNeXt, Swin and ViT: python int8_backbones.py SHARED [NAME ...]

Each is fine-tuned on BCCD from ImageNet weights, and kept in out/bench-int8. Its files are scored on the test images.
"""

import json
import subprocess
import sys
from pathlib import Path

import timm
import torch
from predictors import every_detection
from printing import print_table

import zoo
from zoo.data import load_dataset
from zoo.evaluation import evaluate
from zoo.evaluation.timing import interleaved
from zoo.files import write_bytes
from zoo.media.images import read_image

OUT = Path("out/bench-int8")
QUICKLY = {"time": 200, "freeze": ["trunk"], "seed": 0}
RECIPES = {"convnext": {"time": 480, "seed": 2}, "swin": QUICKLY, "vit": QUICKLY}  # the first is large_models.py's run
SIZE = {"min_size": 224, "max_size": 320}
SWIN_KEYS = {
    "patch_embed.proj": "stages.0.downsample.projection",
    "patch_embed.norm": "stages.0.downsample.norm",
    "layers.": "stages.",
    ".attn.": ".attention.",
    "mlp.fc1": "mlp.0",
    "mlp.fc2": "mlp.2",
}


def convnext() -> torch.nn.Module:
    write_bytes(OUT / "convnext.yaml", b"family: faster\nbackbone: timm/convnext_tiny.fb_in1k\n")
    return zoo.create_model(OUT / "convnext.yaml", **SIZE)


def swin() -> torch.nn.Module:
    state = {}
    for key, values in timm.create_model("swin_tiny_patch4_window7_224.ms_in1k", True).state_dict().items():
        if "downsample" in key:  # timm joins four cells by column, row and channel, and we the other way round
            values = values.unflatten(-1, (2, 2, -1)).transpose(-1, -3).flatten(-3)
        for theirs, ours in SWIN_KEYS.items():
            key = key.replace(theirs, ours)
        state[key] = values
    return with_backbone("maskrcnn_swin_tiny_fpn_mmdetection_3x", state, **SIZE)


def vit() -> torch.nn.Module:
    state = timm.create_model("vit_base_patch16_224.augreg_in21k_ft_in1k", True).state_dict()
    settings = {"min_size": 224, "max_size": 224, "vit_image_size": 224, "fpn_channels": 64, "box_convs": []}
    return with_backbone("maskrcnn_vitdet_base_detectron2_100ep", state, **settings)


def with_backbone(name: str, state: dict, **settings: object) -> torch.nn.Module:
    model = zoo.create_model(name, None, heads=[], **settings)
    print(model.backbone.body.load_state_dict(state, strict=False))
    return model


STARTS = {start.__name__: start for start in (convnext, swin, vit)}


def trained(name: str, data: Path) -> Path:
    if not (OUT / name / "best.safetensors").exists():
        torch.manual_seed(RECIPES[name]["seed"])
        zoo.save_model(STARTS[name](), OUT / f"{name}.safetensors")
        keywords = json.dumps(RECIPES[name])
        script = Path(__file__).with_name("training_run.py")
        subprocess.run([sys.executable, script, OUT / f"{name}.safetensors", data, OUT / name, keywords], check=True)
    return OUT / name / "best.safetensors"


def row(name: str, data: Path) -> list[object]:
    dataset = load_dataset(data)
    samples = [record.source for record in dataset.splits["train"][:8]]
    files = {precision: OUT / f"{name}.{precision}.onnx" for precision in ("fp32", "int8")}
    for precision, path in files.items():
        try:
            if not path.exists():
                zoo.export_model(trained(name, data), path, precision=precision, samples=samples)
        except zoo.ZooError as error:
            return [name, f"{precision} is refused: {error}", "", ""]
    sides = {precision: every_detection(path, threads=torch.get_num_threads()) for precision, path in files.items()}
    scores = [evaluate(each._runner.engine, dataset.splits["test"], dataset.labels) for each in sides.values()]
    times = interleaved(sides, [read_image(samples[0])], rounds=3).values()
    columns = (
        [f"{each['bbox']['AP']:.3f}" for each in scores],
        [f"{each.milliseconds:.0f}" for each in times],
        [f"{path.stat().st_size / 1e6:.0f}" for path in files.values()],
    )
    return [name, *map(" → ".join, columns)]


if __name__ == "__main__":
    rows = (row(name, Path(sys.argv[1], "data/bccd")) for name in sys.argv[2:] or RECIPES)
    print_table("fp32 → int8", ["Backbone", "AP", "ms", "MB"], rows)
