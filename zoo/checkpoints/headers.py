"""Read a checkpoint's metadata without loading its tensors."""

from ..errors import ZooError
from ..files import PathLike
from ..formats import format_of
from ..registry.documents import KEY, parsed
from ..registry.metadata import Metadata


def read_checkpoint_metadata(path: PathLike) -> Metadata | None:
    """Return the metadata that this package stored in a checkpoint, or None for bare weights."""
    if format_of(path) != "safetensors":
        return None
    text = safetensors_metadata(path).get(KEY)
    if not text:
        return None
    with parsed(text, path) as document:
        return Metadata.from_dict(document)


def safetensors_metadata(path: PathLike) -> dict[str, str]:
    """Return the strings in a safetensors header, and check that the file is as long as the header says."""
    import safetensors

    try:
        with safetensors.safe_open(path, "np") as file:
            return file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ZooError(f"{path}: the file is damaged or cut short ({error}).") from None
