"""The bundled models' files, assembled on first use from one weights file and a small graph each.

A bundled graph is a normal export whose large tensors were emptied; they keep their state-dict keys as names. Where
a batch norm was folded into one, its factors stay in the graph under that name plus `SCALE`.
"""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

from ..errors import ZooError, require
from ..files import sha256, write_bytes
from .card import KEY
from .downloads import cache_folder, weights_file
from .formats import SUFFIXES
from .models import MODELS, PACKAGE, WEIGHTS, manifests_of

GRAPHS = WEIGHTS / "graphs"
HASHES = GRAPHS / "sha256.json"
SCALE = ":scale"


def holds(name: str) -> bool:
    return (GRAPHS / f"{name}.onnx").is_file()


def assemble(name: str, format: str) -> Path:
    """The model's self-contained "onnx" or "safetensors" file, in the cache."""
    graph, manifest = GRAPHS / f"{name}.onnx", manifests_of(name)[0]
    if (digest := sha256(graph)) != json.loads(HASHES.read_bytes())[name]:
        raise ZooError(f"{graph}: the bundled file fails its checksum. Install rcnn-zoo again.")
    make = filled_graph if format == "onnx" else _checkpoint
    path = cache_folder() / "bundled" / f"{digest[:8]}{manifest.sha256[:8]}" / f"{name}{SUFFIXES[format]}"
    return cached(path, lambda path: write_bytes(path, make(name)))


def cached(path: Path, build: Callable[[Path], None]) -> Path:
    """Builds the file unless it is there and has the hash that was noted beside it."""
    note = path.with_name(f"{path.name}.sha256")
    try:
        if not (path.is_file() and note.is_file() and note.read_bytes() == sha256(path).encode()):
            build(path)
            write_bytes(note, sha256(path).encode())
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}. Set RCNN_ZOO_CACHE to a folder that can be written.") from None
    return path


def filled_graph(name: str) -> bytes:
    require("A bundled ONNX file", "", "onnx")
    import onnx
    from onnx import numpy_helper
    from safetensors.numpy import load_file

    model, weights = onnx.load(GRAPHS / f"{name}.onnx"), load_file(weights_file(manifests_of(name)[0]))
    tensors = model.graph.initializer
    scales = {each.name: numpy_helper.to_array(each) for each in tensors if each.name.endswith(SCALE)}
    for i in reversed(range(len(tensors))):
        if tensors[i].name in scales:
            del tensors[i]
        elif tensors[i].name in weights and not tensors[i].raw_data:
            values = weights[tensors[i].name].astype("<f4")
            tensors[i].raw_data = (values * scales.get(tensors[i].name + SCALE, 1)).tobytes()
    return model.SerializeToString()


def _checkpoint(name: str) -> bytes:
    from safetensors.numpy import load_file, save

    manifest = manifests_of(name)[0]
    card = manifest.card(name)
    others = tuple(f"roi_heads.{head}_" for head in ("mask", "keypoint") if head != card.spec.family)
    tensors = {key: value for key, value in load_file(weights_file(manifest)).items() if not key.startswith(others)}
    return save(tensors, {KEY: json.dumps(card.to_dict())})


@cache
def source_hash() -> str:
    """Changes with the code and the catalogue, so that a file built by an earlier release is not served."""
    files = [*sorted(PACKAGE.rglob("*.py")), *sorted(MODELS.glob("*.yaml")), *sorted(WEIGHTS.rglob("*.yaml"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
