"""The class names and the threshold in files beside an export, for runtimes that cannot read its description."""

from pathlib import Path

from ..earlier import FileGuard
from ..files import write_json
from ..graph.contract import Contract
from ..text import printable

SIDECAR_VERSION = 1


def sidecars_of(path: Path) -> tuple[Path, Path]:
    return path.with_name(f"{path.name}.json"), path.with_name(f"{path.name}.labels.txt")


def write_sidecars(guard: FileGuard, path: Path, contract: Contract) -> None:
    card = contract.card
    ports = {name: {"type": dtype, "shape": shape} for name, (dtype, shape) in contract.declared_signature().items()}
    document = {
        "format_version": SIDECAR_VERSION,
        "names": label_names(contract),
        "recommended_threshold": card.recommended_threshold,
        "keypoint_names": card.labels.keypoint_names,
        "skeleton": card.labels.skeleton,
        "mask_aligned": card.spec.mask.pastes_aligned,
        "bgr": contract.preset.bgr,
        "inputs": {name: ports[name] for name in contract.inputs},
        "outputs": {name: ports[name] for name in contract.outputs},
    }
    description, labels = sidecars_of(path)
    with guard.writing(description) as draft:
        write_json(draft, document)
    write_label_lines(guard, labels, contract)


def write_label_lines(guard: FileGuard, path: Path, contract: Contract) -> None:
    """Writes a line for each label, from 0."""
    lines = [" ".join(printable(name).splitlines()) + "\n" for name in label_names(contract)]
    guard.write_bytes(path, "".join(lines).encode())


def label_names(contract: Contract) -> list[str]:
    """Gives the name of each value of the file's output `labels`. mmdeploy's has none for the background."""
    return list(contract.card.labels.names[1 if contract.preset.interface == "mmdeploy" else 0 :])
