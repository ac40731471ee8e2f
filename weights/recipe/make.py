"""Makes weights like the bundled ones with `zoo.train`. weights/README.md tells how to run it."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cyclopts
import safetensors.torch

import zoo
from zoo.files import write_bytes
from zoo.text_files import read_json

HERE = Path(__file__).parent
MODEL = "maskkeypointrcnn_resnet18_fpn_lite"
RESULT = "resnet18_fpn_lite.safetensors"
VAL_IMAGES = 200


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
    wanted = set(ids.read_text().split())
    present = [str(image["id"]) for document in documents for image in document["images"]]
    if missing := sorted(wanted - set(present)):
        raise zoo.ZooError(f"{ids}: the labels lack {len(missing)} of these images, such as {missing[0]}.")
    others = [each for each in present if each not in wanted]
    data = _write_part(output / "labels/listed.json", documents, wanted)
    val = _write_part(output / "labels/others.json", documents, set(others[:VAL_IMAGES]))
    zoo.train(MODEL, data, output, val=val, images=images, weights=start, recipe=recipe, resume=True)

    state = safetensors.torch.load_file(output / "best.safetensors")
    smaller = {key: value.half() if value.ndim > 1 else value for key, value in state.items() if value.ndim}
    write_bytes(output / RESULT, safetensors.torch.save(smaller))


def _write_part(path: Path, documents: Sequence[dict[str, Any]], ids: set[str]) -> Path:
    part = {"categories": documents[0]["categories"]}
    for section, key in (("images", "id"), ("annotations", "image_id")):
        part[section] = [entry for document in documents for entry in document[section] if str(entry[key]) in ids]
    write_bytes(path, json.dumps(part).encode())
    return path


if __name__ == "__main__":
    try:
        cyclopts.run(main)
    except (zoo.ZooError, OSError) as error:
        sys.exit(str(error))
