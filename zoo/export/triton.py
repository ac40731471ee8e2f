"""A model's folder for the Triton Inference Server, laid out as its docs/user_guide says."""

import shutil
from pathlib import Path

from ..earlier import FileGuard
from ..errors import ZooError
from ..files import atomic
from ..graph.contract import Contract
from ..registry.presets import Preset
from .sidecars import write_label_lines

MAX_BATCH_SIZE = 8
TYPES = {name: f"TYPE_{name.upper()}" for name in ("uint8", "uint16", "int16", "int64", "bool")} | {
    "float32": "TYPE_FP32"
}


def check_servable(folder: Path, preset: Preset) -> None:
    if preset.tunable:
        raise ZooError("A tunable file's thresholds have no axis, and Triton's inputs need one. Leave out --tunable.")
    if folder.exists() and not folder.is_dir():
        raise ZooError(f"{folder}: is a file. Name the model's folder in Triton's repository.")


def write_triton_folder(guard: FileGuard, file: Path, contract: Contract) -> None:
    """Adds the file as the model's next version, which is the one that Triton serves by default."""
    folder = guard.folder
    version = 1 + max((int(each.name) for each in folder.glob("*") if each.name.isdecimal()), default=0)
    with atomic(folder / str(version)) as draft:
        draft.mkdir()
        shutil.copyfile(file, draft / "model.onnx")
    write_label_lines(guard, folder / "labels.txt", contract)
    guard.write_bytes(folder / "config.pbtxt", _configuration(contract).encode())


def _configuration(contract: Contract) -> str:
    """Gives config.pbtxt. It has no name, so the model takes its folder's."""
    batches = contract.preset.batch is None
    lines = ['platform: "onnxruntime_onnx"', f"max_batch_size: {MAX_BATCH_SIZE if batches else 0}"]
    for name, (dtype, shape) in contract.declared_signature().items():
        dims = [-1 if isinstance(size, str) else size for size in shape[1 if batches else 0 :]]
        # Every tensor needs an axis beside the batch.
        sizes = f"dims: {dims}" if dims else "dims: [1] reshape { shape: [] }"
        side = "input" if name in contract.inputs else "output"
        lines.append(f'{side} {{ name: "{name}" data_type: {TYPES[dtype]} {sizes} }}')
    return "\n".join(lines) + "\n"
