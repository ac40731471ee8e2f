"""Export and validate the bundled and torchvision's models in each format and preset, for docs/compatibility.md.

Results are cached in out/compatibility, so a stopped run resumes. Remove that folder after changing the code.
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
from zoo.registry.catalogue import manifests_of
from zoo.validation.validate import validate

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from twins import REDUCED, conditioned  # noqa: E402

CACHE = ROOT / "out/compatibility"
PAGE = ROOT / "docs/compatibility.md"
TABLE_MARKER = "<!-- make compatibility -->\n"
BUNDLED = [name for name in zoo.list_models() if manifests_of(name)[0].file and "maskkeypoint" not in name]
MODELS = BUNDLED + [name for name in zoo.list_models() if manifests_of(name)[0].source == "torchvision"]
PRESETS = ("dynamic", "dynamic-size", "dynamic-batch", "static")
COLUMNS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "torchscript": "TorchScript", "pt2": ".pt2"}


def validate_formats(name: str, preset: str) -> dict[str, str]:
    """Return a table cell for each column: a tick with the number of detections compared, or "fails"."""
    path = CACHE / f"{name}.{preset}.json"
    if path.exists():
        return json.loads(path.read_bytes())
    torch.set_num_threads(1)
    model = zoo.create_model(name, min_size=224, max_size=320) if name in BUNDLED else conditioned(name, **REDUCED)
    cells = {}
    with tempfile.TemporaryDirectory() as folder:
        for column, suffix in zip(COLUMNS, (".onnx", ".onnx", ".pt", ".pt2"), strict=True):
            file = Path(folder, f"model{suffix}")
            try:
                if column == "openvino":  # it runs the file of the column before
                    report = validate(file, model, runtime=column)
                else:
                    report = zoo.export_model(model, file, preset)
                cells[column] = f"✓ {report['detections']}"
            except zoo.ZooError as error:
                print(f"{name}, {preset}, {column}: {error}", file=sys.stderr)
                cells[column] = "fails"
    write_json(path, cells)
    return cells


if __name__ == "__main__":
    cases = list(product(MODELS, PRESETS))
    names, presets = zip(*cases, strict=True)
    workers = min(os.cpu_count() or 1, 4)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(validate_formats, names, presets))
    rows = [[f"`{name}`", preset, *cells.values()] for (name, preset), cells in zip(cases, results, strict=True)]
    table = markdown_table(["Model", "Preset", *COLUMNS.values()], rows)
    introduction = PAGE.read_text("utf-8").partition(TABLE_MARKER)[0]
    write_bytes(PAGE, f"{introduction}{TABLE_MARKER}{table}\n".encode())
    sys.exit(any("fails" in cells.values() for cells in results))
