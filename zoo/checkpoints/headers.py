"""What a checkpoint says of itself without being loaded, and whether a model's file may be replaced."""

from contextlib import suppress
from pathlib import Path

from ..errors import ZooError
from ..files import PathLike, is_occupied
from ..formats import CHECKPOINT_FORMATS, format_of, read_contract
from ..registry.card import Card
from ..registry.documents import KEY, parsed


def check_replaceable(path: Path, by: str) -> None:
    """Refuses a path that holds anything but an earlier export, or an earlier checkpoint, of ours. `by` says which."""
    if not is_occupied(path):
        return
    held = "a file that rcnn-zoo did not write"
    with suppress(ZooError):
        is_export = format_of(path) not in CHECKPOINT_FORMATS
        is_ours = read_contract(path) if is_export else read_card(path)
        if is_ours and is_export == (by == "export"):
            return
        held = "an exported file" if is_export else "a checkpoint"
    raise ZooError(f"{path}: holds {held}, which the {by} would replace. Choose another name.")


def read_card(path: PathLike) -> Card | None:
    """Gives a checkpoint's description, or None for bare weights."""
    if format_of(path) != "safetensors":
        return None
    text = safetensors_metadata(path).get(KEY)
    if not text:
        return None
    with parsed(text, path) as document:
        return Card.from_dict(document)


def safetensors_metadata(path: PathLike) -> dict[str, str]:
    """Gives a safetensors file's metadata, and checks that the file is as long as its header says."""
    import safetensors

    try:
        with safetensors.safe_open(path, "np") as file:
            return file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ZooError(f"{path}: the file is damaged or cut short ({error}).") from None
