"""Exports and validates the lite and torchvision's models in every variant and preset, for docs/compatibility.md.

Cells are kept in out/compatibility, so a run that is stopped goes on. Remove that folder after changing the code.
"""

import json
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import torch
from printing import markdown_table

import zoo
from zoo.files import write_bytes, write_json
from zoo.validation.validate import validate

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from twins import REDUCED, conditioned  # noqa: E402

CELLS, PAGE, MARK = ROOT / "out/compatibility", ROOT / "docs/compatibility.md", "<!-- make compatibility -->\n"
MODELS = [name for name in zoo.list_models() if "detect" not in name and not name.startswith("maskkeypoint")]
MODELS.sort(key=lambda name: "lite" not in name)
PRESETS = ("dynamic", "dynamic-size", "dynamic-batch", "static")
COLUMNS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "torchscript": "TorchScript", "pt2": ".pt2"}


def run_cells(name: str, preset: str) -> dict[str, str]:
    if (path := CELLS / f"{name}.{preset}.json").exists():
        return json.loads(path.read_bytes())
    torch.set_num_threads(1)
    model = zoo.create_model(name, min_size=224, max_size=320) if "lite" in name else conditioned(name, **REDUCED)
    cells = {}
    with tempfile.TemporaryDirectory() as folder:
        for column, suffix in zip(COLUMNS, (".onnx", ".onnx", ".pt", ".pt2"), strict=True):
            file = Path(folder, f"model{suffix}")
            try:
                report = (
                    validate(file, model, runtime=column)
                    if column == "openvino"
                    else zoo.export_model(model, file, preset)
                )
                cells[column] = f"✓ {report['detections']}"
            except zoo.ZooError as error:
                print(f"{name}, {preset}, {column}: {error}", file=sys.stderr)
                cells[column] = "fails"
    write_json(path, cells)
    return cells


if __name__ == "__main__":
    rows = list(product(MODELS, PRESETS))
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 4), multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(run_cells, *zip(*rows, strict=True)))
    lines = [["Model", "Preset", *COLUMNS.values()]]
    lines += [[f"`{name}`", preset, *cells.values()] for (name, preset), cells in zip(rows, results, strict=True)]
    text = PAGE.read_text("utf-8").partition(MARK)[0] + MARK + markdown_table(lines[0], lines[1:]) + "\n"
    write_bytes(PAGE, text.encode())
    sys.exit(any("fails" in cells.values() for cells in results))
