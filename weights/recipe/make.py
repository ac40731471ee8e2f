"""Makes weights like the bundled ones with `zoo.train`. weights/README.md tells how to run it."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cyclopts
import safetensors.torch
from torch import Tensor

import zoo
from zoo.files import write_bytes
from zoo.text_files import read_json

HERE = Path(__file__).parent
MODEL = "maskkeypointrcnn_resnet18_fpn_lite"
RESULT = "resnet18_fpn_lite.safetensors"
VAL_IMAGES = 200

Document = dict[str, Any]


def main(
    *labels: Path,
    images: Path,
    start: Path,
    output: Path,
    ids: Path = HERE / "pictures.txt",
    recipe: Path = HERE / "recipe.yaml",
) -> None:
    """Train on COCO person keypoint files. The same command resumes a run that was stopped.

    Parameters
    ----------
    start
        The weights to go on from, with all three heads.
    ids
        The ids of the images to use, one to a line.
    """
    documents = [read_json(path) for path in labels]
    wanted = listed_ids(ids, documents)
    others = [each for each in _image_ids(documents) if each not in wanted]
    data, val = output / "labels/listed.json", output / "labels/others.json"
    write_bytes(data, json.dumps(coco_part(documents, wanted)).encode())
    write_bytes(val, json.dumps(coco_part(documents, set(others[:VAL_IMAGES]))).encode())
    zoo.train(MODEL, data, output, val=val, images=images, weights=start, recipe=recipe, resume=True)
    write_in_fp16(output / RESULT, safetensors.torch.load_file(output / "best.safetensors"))


def listed_ids(ids: Path, documents: Sequence[Document]) -> set[str]:
    """Read the ids of the images to use, and check that the labels have them all."""
    wanted = set(ids.read_text().split())
    if missing := sorted(wanted - set(_image_ids(documents))):
        raise zoo.ZooError(f"{ids}: the labels lack {len(missing)} of these images, such as {missing[0]}.")
    return wanted


def _image_ids(documents: Sequence[Document]) -> list[str]:
    return [str(image["id"]) for document in documents for image in document["images"]]


def coco_part(documents: Sequence[Document], ids: set[str]) -> Document:
    """Return one COCO document with these images and their labels."""
    part = {"categories": documents[0]["categories"]}
    for section, key in (("images", "id"), ("annotations", "image_id")):
        part[section] = [entry for document in documents for entry in document[section] if str(entry[key]) in ids]
    return part


def write_in_fp16(path: Path, state: dict[str, Tensor]) -> None:
    """Write a state dict without its counters. Biases and norms stay in fp32."""
    smaller = {key: value.half() if value.ndim > 1 else value for key, value in state.items() if value.ndim}
    write_bytes(path, safetensors.torch.save(smaller))


if __name__ == "__main__":
    try:
        cyclopts.run(main)
    except (zoo.ZooError, OSError) as error:
        sys.exit(str(error))
