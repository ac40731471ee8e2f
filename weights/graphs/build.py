"""Exports and validates the bundled models, and stores each graph without the tensors that the weights file holds.

Run `make graphs` after changing the weights, a lite model's YAML file, or what the detectors compute.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from safetensors.numpy import load_file

import zoo
from zoo.catalogue import bundle
from zoo.catalogue.downloads import weights_file
from zoo.catalogue.models import manifests
from zoo.export.graph import fold_norms
from zoo.files import sha256, write_bytes, write_json

SMALL = 1000  # values; these stay in the graph


def hollow_graph(name: str, weights: dict[str, np.ndarray]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        zoo.export_model(name, Path(folder, "whole.onnx"))
        model = onnx.load(Path(folder, "whole.onnx"))
    factors = {key: value.numpy() for key, value in fold_norms(zoo.create_model(name)).items()}
    for tensor in list(model.graph.initializer):
        if tensor.name in weights and weights[tensor.name].size > SMALL:
            filled = weights[tensor.name].astype(np.float32) * factors.get(tensor.name, 1)
            assert np.array_equal(filled, numpy_helper.to_array(tensor)), tensor.name
            tensor.ClearField("raw_data")
            if tensor.name in factors:
                model.graph.initializer.append(
                    numpy_helper.from_array(factors[tensor.name], tensor.name + bundle.SCALE)
                )
    return model.SerializeToString()


def main() -> None:
    hashes = {}
    for manifest in (each for each in manifests() if each.file):
        for name in manifest.models:
            path = bundle.GRAPHS / f"{name}.onnx"
            write_bytes(path, hollow_graph(name, load_file(weights_file(manifest))))
            hashes[name] = sha256(path)
            print(f"{path.name}: {path.stat().st_size // 1000} kB")
    write_json(bundle.HASHES, hashes)


if __name__ == "__main__":
    main()
