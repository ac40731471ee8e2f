"""Write the class names and the threshold beside an export, for runtimes that cannot read its metadata."""

from pathlib import Path

from ..earlier import FileGuard
from ..files import write_json
from ..graph.contract import Contract
from ..text import printable

SIDECAR_VERSION = 1


def sidecars_of(path: Path) -> tuple[Path, Path]:
    """Return the paths of an export's `FILE.json` and `FILE.labels.txt`."""
    return path.with_name(f"{path.name}.json"), path.with_name(f"{path.name}.labels.txt")


def write_sidecars(guard: FileGuard, path: Path, contract: Contract) -> None:
    metadata = contract.metadata
    signature = contract.declared_signature()
    ports = {name: {"type": dtype, "shape": shape} for name, (dtype, shape) in signature.items()}
    document = {
        "format_version": SIDECAR_VERSION,
        "names": label_names(contract),
        "recommended_threshold": metadata.recommended_threshold,
        "keypoint_names": metadata.labels.keypoint_names,
        "skeleton": metadata.labels.skeleton,
        "mask_aligned": metadata.spec.mask.pastes_aligned,
        "bgr": contract.preset.bgr,
        "inputs": {name: ports[name] for name in contract.inputs},
        "outputs": {name: ports[name] for name in contract.outputs},
    }
    json_path, labels_path = sidecars_of(path)
    with guard.writing(json_path) as draft:
        write_json(draft, document)
    write_label_lines(guard, labels_path, contract)


def write_label_lines(guard: FileGuard, path: Path, contract: Contract) -> None:
    """Write one class name per line, starting at label 0."""
    lines = [" ".join(printable(name).splitlines()) + "\n" for name in label_names(contract)]
    guard.write_bytes(path, "".join(lines).encode())


def label_names(contract: Contract) -> list[str]:
    """Return the class name for each value of the output `labels`. mmdeploy's labels leave out the background."""
    first = 1 if contract.preset.interface == "mmdeploy" else 0
    return list(contract.metadata.labels.names[first:])
