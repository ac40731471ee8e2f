"""Exports and validates the bundled models, and stores each graph without the tensors that the weights file holds.

Run `make graphs` after changing the weights, a lite model's YAML file, or what the detectors compute.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import load_file

import zoo
from zoo.files import sha256, write_bytes, write_json
from zoo.formats.hollow_graphs import empty_tensors
from zoo.hub import bundled
from zoo.hub.downloads import weights_file
from zoo.nn.folding import fold_norms
from zoo.registry.catalogue import manifests


def hollow_graph(name: str, weights: dict[str, np.ndarray]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        zoo.export_model(name, Path(folder, "whole.onnx"))
        proto = onnx.load(Path(folder, "whole.onnx"))
    factors = {key: value.numpy() for key, value in fold_norms(zoo.create_model(name)).items()}
    empty_tensors(proto, weights, factors)
    return proto.SerializeToString()


def main() -> None:
    hashes = {}
    for manifest in (each for each in manifests() if each.file):
        for name in manifest.models:
            path = bundled.GRAPHS / f"{name}.onnx"
            write_bytes(path, hollow_graph(name, load_file(weights_file(manifest))))
            hashes[name] = sha256(path)
            print(f"{path.name}: {path.stat().st_size // 1000} kB")
    write_json(bundled.HASHES, hashes)


if __name__ == "__main__":
    main()
