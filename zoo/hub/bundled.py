"""The bundled models' files, assembled on first use from one weights file and a small graph each."""

import json
from pathlib import Path

from ..errors import ZooError, require
from ..files import sha256, write_bytes
from ..formats.document import KEY
from ..formats.headers import SUFFIXES
from ..registry.catalogue import WEIGHTS, manifests_of
from ..registry.spec import HEADS
from .cache import cache_folder, cached
from .downloads import weights_file

GRAPHS = WEIGHTS / "graphs"
HASHES = GRAPHS / "sha256.json"


def is_bundled(name: str) -> bool:
    return (GRAPHS / f"{name}.onnx").is_file()


def bundled_file(name: str, format: str) -> Path:
    """The model's self-contained "onnx" or "safetensors" file, in the cache."""
    graph = GRAPHS / f"{name}.onnx"
    digest = sha256(graph)
    if digest != json.loads(HASHES.read_bytes())[name]:
        raise ZooError(f"{graph}: the bundled file fails its checksum. Install rcnn-zoo again.")
    assemble = _onnx_content if format == "onnx" else _checkpoint_content
    folder = cache_folder() / "bundled" / f"{digest[:8]}{manifests_of(name)[0].sha256[:8]}"
    return cached(folder / f"{name}{SUFFIXES[format]}", lambda path: write_bytes(path, assemble(name)))


def _onnx_content(name: str) -> bytes:
    require("A bundled ONNX file", "", "onnx")
    import onnx
    from safetensors.numpy import load_file

    from ..formats.hollow_graphs import fill_tensors

    proto = onnx.load(GRAPHS / f"{name}.onnx")
    fill_tensors(proto, load_file(weights_file(manifests_of(name)[0])))
    return proto.SerializeToString()


def _checkpoint_content(name: str) -> bytes:
    from safetensors.numpy import load_file, save

    manifest = manifests_of(name)[0]
    card = manifest.card(name)
    other_heads = tuple(f"roi_heads.{head}_" for head in HEADS if head not in card.spec.heads)
    tensors = load_file(weights_file(manifest))
    own = {key: values for key, values in tensors.items() if not key.startswith(other_heads)}
    return save(own, {KEY: json.dumps(card.to_dict())})
