"""Measures each catalogue model's time and size, and writes weights/costs.json: python costs.py [NAME ...]

Each runs as `Predictor` runs it, on one photo of 640×480, with random weights and 20 detections. Its time is
given as a multiple of the lite Faster R-CNN's, which is timed just before it. A stopped run goes on.
With names, only those models are measured, and the others keep their costs.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import zoo
from zoo.building.factory import with_full_state_dict
from zoo.export.from_template import build_onnx_from_template
from zoo.files import write_json
from zoo.inference.onnx_copies import write_copy
from zoo.registry.catalogue import manifests_of
from zoo.registry.costs import COSTS, UNIT
from zoo.resolving.resolve import resolve
from zoo.validation.probes import PHOTOS

PROGRESS = Path("out/bench-costs.json")
PHOTO = np.array(Image.open(PHOTOS / "astronaut.jpg").resize((640, 480)))
LOAD = {"box_score_thresh": 0.0, "box_detections_per_img": 20}
ENOUGH_SECONDS = 3


def seconds(predictor: zoo.Predictor) -> float:
    """Gives the quickest of several calls, or the only one of a model that takes seconds."""
    spent: list[float] = []
    while len(spent) < 4 and sum(spent) < ENOUGH_SECONDS:
        began = time.perf_counter()
        found = predictor(PHOTO)
        spent.append(time.perf_counter() - began)
    assert len(found) == 20
    return min(spent)


def opened(name: str) -> tuple[zoo.Predictor, int]:
    """Also gives the bytes of the model's tensors. Its last layers are 0, so that boxes and scores stay finite."""
    torch.manual_seed(0)
    model = with_full_state_dict(resolve(name, None, **LOAD))
    tensors = {key: values.numpy() for key, values in model.tensors.items()}
    tensors |= {key: 0 * values for key, values in tensors.items() if "bbox_pred" in key or "cls_score" in key}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        build_onnx_from_template(replace(model, tensors=tensors), path)
        if model.metadata.spec.is_wide:
            write_copy(path, path, None, for_cpu=True)
        return zoo.Predictor(path, score_threshold=0), sum(values.nbytes for values in tensors.values())


def known_costs(names_to_measure: list[str]) -> dict[str, dict]:
    if names_to_measure:
        return {name: cost for name, cost in json.loads(COSTS.read_bytes()).items() if name not in names_to_measure}
    return json.loads(PROGRESS.read_bytes()) if PROGRESS.exists() else {}


def main(names: list[str]) -> None:
    costs = known_costs(names)
    unit, _ = opened(UNIT)
    for name in names or zoo.list_models():
        if name not in costs:
            predictor, size = opened(name)
            unit_seconds, own_seconds = seconds(unit), seconds(predictor)
            del predictor
            costs[name] = {"time": 1 if name == UNIT else float(f"{own_seconds / unit_seconds:.2g}")}
            costs[name]["megabytes"] = 0 if manifests_of(name)[0].file else round(size / 1e6)
            if not names:
                write_json(PROGRESS, costs)
            print(name, costs[name], f"{own_seconds:.2f} s against {unit_seconds:.3f} s", flush=True)
    lines = [f'  "{name}": {json.dumps(each)}' for name, each in sorted(costs.items())]
    COSTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1:])
